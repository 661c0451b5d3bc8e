import textwrap

import pytest

from nox_tiers.config.load import load
from nox_tiers.config.schema.base import seconds
from nox_tiers.system.errors import UsageError

TIER = '[tier.a]\npaths = ["tests"]\n'


@pytest.fixture
def loaded(tmp_path):
    def write_and_load(text, name="tiers.toml"):
        content = text if isinstance(text, bytes) else textwrap.dedent(text).encode()
        (tmp_path / name).write_bytes(content)
        return load(tmp_path)

    return write_and_load


def settings(project, tier="a", row=0):
    return project.variants[tier][row].settings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TIER + 'timout = "3m"', ["tier.a.timout", "Did you mean `timeout`?"]),
        (TIER + 'pass_env = ["A"]', ["tier.a.pass_env", "Did you mean `pass-env`?"]),
        (TIER + 'network = "open"', ["tier.a.network", '"deny"', '"allow"', '"open"']),
        (TIER + 'workers = "many"', ["tier.a.workers", '"auto"']),
        (TIER + 'timeout = "soon"', ["tier.a.timeout", '"3m"']),
        (TIER + 'timeout = "0s"', ["tier.a.timeout"]),
        (TIER + "timeout = -1", ["tier.a.timeout"]),
        (TIER + "env.A = true", ["tier.a.env.A", "quotes"]),
        (TIER + "env.A = 3.10", ["tier.a.env.A", "quotes"]),
        (TIER + 'env."A=B" = "1"', ["tier.a.env.A=B", "name of a variable"]),
        (TIER + "python.version = 3.10", ["tier.a.python.version", '"3.12"']),
        (TIER + 'ci.on = ["pr"]', ["tier.a.ci.on[0]", '"pull_request"']),
        (TIER + 'platforms = ["solaris"]', ["tier.a.platforms[0]", '"linux-x86_64"']),
        ('[tier.a]\npaths = "tests"', ["tier.a.paths", "square brackets"]),
        ("[tier.a]\ncommand = []", ["tier.a.command", "a command like"]),
        ('[tier.a]\ncommand = ["make"]\nmax-skips = 0', ["tier.a", "cannot count", "`junit`"]),
        ("[tier.a]", ["tier.a", "paths, modules, command"]),
        (TIER + 'command = ["make"]', ["tier.a", "both `paths` and `command`"]),
        (TIER + 'base = "b"\n[tier.b]\nbase = "a"', ["cycle", "a -> b -> a"]),
        (TIER + '[tier.b]\nbase = "aa"', ["tier.b.base", "Did you mean `a`?"]),
        (TIER + 'ci.needs = ["z"]', ["tier.a.ci.needs", "`z`", "Choose from: a"]),
        (TIER + 'ci.needs = ["a"]', ["tier.a.ci.needs", "cycle"]),
        (TIER + 'secrets = ["K"]\nci.on = ["pull_request"]', ["tier.a.secrets", "pull requests"]),
        (
            TIER + 'ci.on = ["pull_request"]\nmatrix.m.x.optional-secrets = ["K"]',
            ["tier.a.optional-secrets", "pull requests"],
        ),
        (TIER + 'args = ["{hom}"]', ["tier.a.args", "{hom}", "`home`"]),
        (TIER + 'env.A = "{port}"', ["tier.a.env", "{port}"]),
        (TIER + 'args = ["{binary}"]', ["the tier has no `binary`"]),
        (TIER + 'binary = "built"', ["tier.a.binary", "[binary]"]),
        (TIER + 'runtimes = ["codx"]', ["tier.a.runtimes", "`codex`"]),
        (TIER + 'services = ["db"]', ["tier.a.services", "`db`"]),
        ("[service.db]\nready.tcp = true", ["service.db", "`command` is required"]),
        ('[binary]\nspec = "a.spec"', ["binary", "`name` is required"]),
        ('extends = "apn"', ["extends", "Did you mean `apm`?"]),
        ('[tier."../up"]\npaths = ["t"]', ["tier.../up", "lower-case"]),
        ('[runtime."../up"]\nversion = "1"', ["runtime.../up"]),
        (TIER + 'matrix.m = ["../up"]', ["tier.a.matrix.m[0]"]),
        (TIER + 'canaries.files = ["../up"]', ["tier.a.canaries.files[0]", "no `..`"]),
        (TIER + 'runtime-folder = "/etc"', ["tier.a.runtime-folder"]),
        (TIER + "matrix.m = []", ["tier.a.matrix", "0 rows"]),
        (TIER + f"matrix.m = {[f'v{i}' for i in range(257)]}", ["257 rows", "256"]),
        ("[tier.a\n", ["not valid TOML", "line 1"]),
        (TIER.encode("utf-16"), ["not UTF-8"]),
        ("#" * (1024 * 1024 + 1), ["larger than 1 MiB"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_config_names_the_file_the_key_and_the_fix(loaded, text, expected):
    with pytest.raises(UsageError) as raised:
        loaded(text)
    assert raised.value.exit_code == 2
    for part in ("tiers.toml", *expected):
        assert part in str(raised.value)


@pytest.mark.parametrize(
    "saved",
    [
        (TIER + 'timeout = "3m"\n').replace("\n", "\r\n").encode(),
        (TIER + 'timeout = "3m"\n').encode("utf-8-sig"),
        TIER + 'timeout = "3 min"',
        TIER + "timeout = 180",
    ],
)
def test_config_as_people_save_it_means_the_same(loaded, saved):
    found = settings(loaded(saved))
    assert (found.paths, seconds(found.timeout)) == (["tests"], 180)


def test_config_can_live_in_pyproject_but_not_in_both(loaded):
    assert list(loaded('[tool.tiers.tier.a]\npaths = ["t"]', "pyproject.toml").variants) == ["a"]
    with pytest.raises(UsageError, match="Keep only one"):
        loaded(TIER)


def test_layers_apply_in_order_and_additions_extend(loaded):
    project = loaded("""
        [python]
        version = "3.12"
        deps = ["one"]
        [defaults]
        env = { A = "defaults", B = "defaults", C = "defaults", D = "defaults" }
        tools = ["git"]
        ci.platforms = ["linux"]
        [tier.parent]
        enabled = false
        description = "Not inherited"
        ci.on = ["push"]
        paths = ["tests"]
        env = { B = "base", C = "base", D = "base" }
        tools = { add = ["node"] }
        [tier.a]
        base = "parent"
        env = { C = "tier", D = "tier" }
        python.deps = { add = ["two"] }
        [tier.a.matrix.client.x]
        env.D = "row"
        tools = { add = ["go"] }
    """)
    found = settings(project)
    assert found.env == {"A": "defaults", "B": "base", "C": "tier", "D": "row"}
    assert found.tools == ["git", "node", "go"]
    assert (found.python.version, found.python.deps) == ("3.12", ["one", "two"])
    assert list(project.config.tier) == ["a"]
    assert project.tier("a").ci.platforms == ["linux"]
    assert (project.tier("a").description, project.tier("a").ci.on) == ("", [])


def test_a_project_overrides_its_profile(loaded):
    project = loaded("""
        extends = "apm"
        binary.entry-point = "apm"
        tier.quality.enabled = false
        tier.lifecycle_smoke.command = ["make"]
        tier.core_smoke.ci.on.pull_request = {}
        tier.scaling_guards.ci.on.push.paths = ["src/**"]
    """)
    binary = project.config.binary
    assert (binary.spec, binary.stamp, binary.inputs) == (None, None, None)
    assert "quality" not in project.variants
    smoke = settings(project, "lifecycle_smoke")
    assert (smoke.paths, smoke.markers, smoke.timeout) == (None, None, "5m")
    assert {"pull_request", "tag"} <= project.tier("core_smoke").ci.triggers.keys()
    assert list(project.tier("scaling_guards").ci.triggers) == ["merge_group", "push"]


def test_names_that_look_like_our_keys_are_only_names(loaded):
    project = loaded("""
        defaults.env.paths = "kept"
        tier.a = { paths = ["t"], env.command = "too" }
        tier.paths.command = ["make"]
        tier.env.base = "a"
        tier.env.command = ["make"]
    """)
    assert settings(project).env == {"paths": "kept", "command": "too"}
    assert settings(project, "env").paths is None


def test_a_matrix_is_the_product_of_its_keys(loaded):
    project = loaded(TIER + 'matrix.os = ["a", "b"]\nmatrix.db = ["x"]')
    sessions = [variant.session for variant in project.variants["a"]]
    assert sessions == ["a(os='a', db='x')", "a(os='b', db='x')"]


def test_a_character_that_only_looks_right_is_named(tmp_path):
    (tmp_path / "tiers.toml").write_text('[python]\nversion =\u00a0"3.12"\n', encoding="utf-8")
    with pytest.raises(UsageError, match=r"U\+00A0 NO-BREAK SPACE"):
        load(tmp_path)
