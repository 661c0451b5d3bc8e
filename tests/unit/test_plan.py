import pytest

from nox_tiers.config.load import from_raw
from nox_tiers.config.options import parse_options
from nox_tiers.plan import make_plan
from nox_tiers.runners.choose import runner_for
from nox_tiers.select.selection import Selection, why_partial
from nox_tiers.system import platforms
from nox_tiers.system.errors import PrerequisiteError, UsageError


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "test_a.py").touch()
    project = from_raw(
        tmp_path, "tiers.toml", {"extends": "apm", "tier": {"integration": {"network": "allow"}}}
    )

    def make(*arguments, tier="integration", cwd=tmp_path, **caller):
        options = parse_options(arguments, cwd)
        variant = project.variants[tier][0]
        return make_plan(project, variant, options, platforms.current(), caller, cores=2)

    return make


@pytest.mark.parametrize(
    ("caller", "token", "pat", "models"),
    [
        ({"GITHUB_TOKEN": "x"}, "GITHUB_TOKEN", "GITHUB_TOKEN", "GITHUB_TOKEN"),
        ({"GITHUB_TOKEN": "", "GITHUB_APM_PAT": "x"}, *["GITHUB_APM_PAT"] * 3),
        (
            {"GITHUB_TOKEN": "x", "GITHUB_APM_PAT": "y"},
            "GITHUB_TOKEN",
            "GITHUB_APM_PAT",
            "GITHUB_TOKEN",
        ),
        ({"GITHUB_MODELS_KEY": "x", "ADO_APM_PAT": "y"}, None, None, "GITHUB_MODELS_KEY"),
    ],
)
def test_tokens_fall_back_as_apms_helper_does(plan, caller, token, pat, models):
    assert {secret.name: secret.source for secret in plan(**caller).secrets} == {
        "GITHUB_TOKEN": token,
        "GITHUB_APM_PAT": pat,
        "GITHUB_MODELS_KEY": models,
        "ADO_APM_PAT": "ADO_APM_PAT" if "ADO_APM_PAT" in caller else None,
    }


def is_partial(plan):
    return bool(why_partial(plan, Selection()) or runner_for(plan).narrowed)


def test_a_plan_holds_no_secrets_value(plan):
    made = plan(GITHUB_TOKEN="hush-hush", HTTPS_PROXY="http://me:hush-hush@proxy.invalid")
    assert {"GITHUB_TOKEN", "HTTPS_PROXY"} <= made.variables.keys()
    assert "hush-hush" not in repr(made)


def test_offline_binds_no_secret_and_is_partial_only_for_a_networked_tier(plan):
    made = plan("--offline", GITHUB_TOKEN="x", HTTPS_PROXY="http://proxy.invalid")
    assert (made.secrets, made.network_open, is_partial(made)) == ([], False, True)
    assert "HTTPS_PROXY" not in made.variables
    assert not is_partial(plan("--offline", tier="lifecycle_smoke"))


@pytest.mark.parametrize(
    ("arguments", "partial"),
    [
        ("-vv -x --tb=short -n 4 --dist loadgroup --maxfail 10 --cov --cov-fail-under=0", False),
        ("--shard 1/4 --keep --workers 1", False),
        ("-k lock", True),
        ("-vk lock", True),
        ("-m live", True),
        ("--splits 4 --group 2", True),
        ("--deselect tests/test_a.py", True),
        ("tests/test_a.py", True),
        ("--an-option-of-some-plugin", True),
        ("--interactive", True),
    ],
)
def test_a_run_is_partial_unless_its_selection_is_known_to_be_whole(plan, arguments, partial):
    assert is_partial(plan(*arguments.split())) is partial


def test_a_test_path_replaces_paths_but_an_options_value_does_not(plan, tmp_path):
    runner = runner_for(plan("test_a.py::test_x", cwd=tmp_path / "tests"))
    assert "tests/integration" not in runner.own
    assert runner.given == ["tests/test_a.py::test_x"]
    assert "tests/integration" in runner_for(plan("-k", "tests", "--ignore", "tests/test_a.py")).own


def test_the_value_of_an_unknown_option_stays_its_value(plan, tmp_path):
    (tmp_path / "out").mkdir()
    runner = runner_for(plan("--alluredir", "out", "-q"))
    assert ("tests/integration" in runner.own, runner.given) == (True, ["--alluredir", "out", "-q"])
    assert "tests/integration" not in runner_for(plan("--stepwise", "tests")).own


def test_the_callers_workers_win(plan):
    runner = runner_for(plan("--workers", "3", "-n", "4", "--dist", "load"))
    assert {"-n", "--dist"}.isdisjoint(runner.own)
    assert runner.workers == 4


def test_our_options_end_at_the_first_that_is_not_ours():
    options = parse_options(["--timeout=90s", "--keep", "-k", "a or b", "--offline"])
    assert (options.timeout, options.keep, options.offline) == (90, True, False)
    assert options.runner_args == ["-k", "a or b", "--offline"]
    assert parse_options(["--", "--timeout", "5"]).runner_args == ["--timeout", "5"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shard 5/4", "I/N"),
        ("--workers 0", "1 to 256"),
        ("--timeout soon", "90s"),
        ("--row codex", "NAME=VALUE"),
        ("--timeout", "expected one argument"),
        ("--json --watch", "one document"),
        ("--pdb", "--interactive"),
        ("--shard 1/2 --splits 2", "twice"),
    ],
)
def test_bad_options_are_explained(plan, arguments, message):
    with pytest.raises(UsageError, match=message):
        runner_for(plan(*arguments.split()))


@pytest.mark.parametrize(
    ("ci", "strict"), [("true", True), ("1", True), ("", False), ("0", False), ("False", False)]
)
def test_ci_is_strict_by_default(plan, ci, strict):
    assert plan(CI=ci).strict is strict
    assert plan("--no-strict", CI=ci).strict is False


def test_the_five_platforms_are_known_and_others_refused():
    assert platforms.identify("Windows", "AMD64").name == "windows-x86_64"
    assert platforms.identify("Linux", "aarch64").name == "linux-arm64"
    with pytest.raises(PrerequisiteError, match=r"(?s)FreeBSD on amd64.*linux-x86_64"):
        platforms.identify("FreeBSD", "amd64")
