import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support.workflows import install_parser, jobs, lint_workflows, read_yaml, run_step

from nox_tiers.ci.render import ACTION_FILE, CACHE_FILE, WORKFLOW_FILES, render
from nox_tiers.ci.workflows import drift, problems, write_workflows
from nox_tiers.config.load import load
from nox_tiers.system.errors import ConfigError, UsageError

THIS_REPOSITORY = Path(__file__).parents[3]
UNIT = '[tier.unit]\npaths = ["tests"]\n'
SMALL = f'ci.install = "."\n{UNIT}ci.on = ["pull_request"]\n'
LIVE = f'ci.install = "."\n{UNIT}ci.on = ["schedule"]\n'
FULL = """
[ci]
install = "nox-tiers @ git+https://example.invalid/nox-tiers@0123abc"
publish = ["github", "pypi"]
pypi-environment = "release"
sign-secrets = { CERTIFICATE = "WINDOWS_PFX" }
runners.linux-arm64 = "ubuntu-22.04-arm"
setup-steps = [{ run = "make tools\\nmake more\\n", if = "${{ runner.os == 'Linux' }}" }]
[python]
version = "3.10"
[binary]
name = "tool"
script = "cli.py"
sign.windows = ["sign", "{binary}"]
[validate]
tier = "unit"
[defaults]
paths = ["tests"]
[ci.job.after]
uses = "./.github/workflows/own.yml"
needs = ["release"]
[tier.unit]
timeout = "90s"
ci.name = "Unit: \\"fast\\" $(id) # it's"
ci.shards = 2
ci.on.pull_request = { platforms = ["linux-x86_64"], paths = ["src/**"] }
ci.on.promotion = {}
[tier.absent]
ci = { on = ["merge_group"], needs = ["unit"] }
[tier.clients]
matrix.client.npm = { binary = "built" }
matrix.client.choco = { platforms = ["windows"], timeout = "1h" }
ci.needs = ["absent"]
ci.on = ["pull_request", "tag"]
ci.platforms = ["linux", "windows"]
[tier.live]
secrets = ["API_KEY"]
[tier.live.ci]
on = ["push", "promotion"]
platforms = ["darwin-arm64"]
name = "Live"
advisory = true
concurrency = "paid account"
permissions = { copilot-requests = "write" }
"""
SINGLE = FULL.replace("[ci]", '[ci]\nsingle-job = ["linux-x86_64", "darwin", "windows"]')
CALLS = """
[ci.job.own]
uses = "./.github/workflows/own.yml"
on = ["promotion"]
needs = ["build"]
with.tag = "why? [a]: {{b}} #c"
"""
OWN_WORKFLOW = """
on: {workflow_call: {inputs: {tag: {type: string}, prerelease: {type: boolean}}}}
jobs: {own: {runs-on: ubuntu-24.04, steps: [{run: "true"}]}}
"""
NOXFILE = "import nox_tiers\nnox_tiers.register({})\n"


def set_up(job):
    return job["steps"][1].get("with", {})


def secrets_of(job):
    env = run_step(job)["env"]
    return {k: found[1] for k, v in env.items() if (found := re.search(r"secrets\.(\w+)", v))}


def runs(job, *keys):
    assert job["strategy"]["fail-fast"] is False
    return [tuple(run[key] for key in keys) for run in job["strategy"]["matrix"]["include"]]


def test_a_tier_runs_on_linux_for_pull_requests_and_everywhere_at_promotion(repository):
    project = repository.configure(FULL)
    early = jobs(project, "pull_request")["unit"]
    assert early["runs-on"] == "ubuntu-24.04"
    assert early["strategy"]["matrix"] == {"shard": ["1", "2"]}
    assert run_step(early)["env"] == {"TIERS_SHARD": "${{ matrix.shard }}/2"}
    assert early["timeout-minutes"] == 2 + 15
    late = jobs(project, "tag")
    assert {name: job["runs-on"] for name, job in late.items() if "Run unit" in str(job)} == {
        "unit-linux-x86_64": "ubuntu-24.04",
        "unit-linux-arm64": "ubuntu-22.04-arm",
        "unit-darwin-x86_64": "macos-15-intel",
        "unit-darwin-arm64": "macos-latest",
        "unit-windows-x86_64": "windows-latest",
    }


def test_an_event_can_have_its_own_number_of_shards(repository):
    events = 'ci.platforms = ["windows"]\nci.on = { push = {}, merge_group.shards = 3 }'
    project = repository.configure(f'ci.install = "."\n{UNIT}{events}')
    assert "strategy" not in jobs(project, "push")["unit"]
    assert jobs(project, "merge_group")["unit"]["strategy"]["matrix"] == {"shard": ["1", "2", "3"]}


def test_a_row_keeps_to_its_platforms_and_the_binary_is_built_once_for_each(repository):
    graph = jobs(repository.configure(FULL), "tag")
    windows = graph["clients-windows-x86_64"]
    assert runs(windows, "TIERS_ROW_1") == [
        ("clients(client='npm')",),
        ("clients(client='choco')",),
    ]
    assert windows["timeout-minutes"] == 60 + 15
    assert run_step(graph["clients-linux-arm64"])["env"] == {"TIERS_ROW_1": "clients(client='npm')"}
    assert [job["name"] for name, job in graph.items() if name.startswith("tiers-build")] == [
        "Tiers build (linux-x86_64)",
        "Tiers build (linux-arm64)",
        "Tiers build (windows-x86_64)",
    ]


def test_order_passes_through_a_tier_that_the_event_does_not_run(repository):
    graph = jobs(repository.configure(FULL), "tag")
    assert graph["clients-linux-arm64"]["needs"] == ["tiers-build-linux-arm64", "unit-linux-arm64"]
    assert graph["tiers-gate"]["if"] == "always()"
    unjudged = ["unit-result", "tiers-gate", "tiers-release", "tiers-pypi", "after"]
    assert [name for name in graph if name not in graph["tiers-gate"]["needs"]] == unjudged


def test_the_files_have_no_anchors_and_no_flow_style(repository):
    for path, text in render(repository.configure(FULL)).items():
        if path.endswith(".yml"):
            for event in YAML().parse(text):
                assert not getattr(event, "anchor", None), path
                assert not getattr(event, "flow_style", None), path


def test_a_fixed_name_is_exact_and_stays_text(repository):
    graph = jobs(repository.configure(FULL), "tag")
    assert (graph["live"]["name"], "strategy" in graph["live"]) == ("Live", False)
    assert graph["unit-result"]["name"] == 'Unit: "fast" $(id) # it\'s'
    assert graph["live"]["concurrency"] == {"group": "paid account", "queue": "max"}
    assert graph["live"]["continue-on-error"] is True


def test_privileges_go_only_where_they_are_asked_for(repository):
    project = repository.configure(FULL)
    files, graph = render(project), jobs(project, "tag")
    assert {name: job["permissions"] for name, job in graph.items() if "permissions" in job} == {
        "live": {"contents": "read", "copilot-requests": "write"},
        "tiers-release": {"contents": "write", "id-token": "write", "attestations": "write"},
        "tiers-pypi": {"id-token": "write"},
    }
    assert graph["tiers-pypi"]["environment"]["name"] == "release"
    assert files[WORKFLOW_FILES["tag"]].count("secrets.") == 2
    assert secrets_of(graph["live"]) == {"API_KEY": "API_KEY"}
    assert "secrets" not in files[WORKFLOW_FILES["pull_request"]] + files[ACTION_FILE]
    for path in files.keys() & WORKFLOW_FILES.values():
        workflow = read_yaml(files[path])
        assert workflow["permissions"] == {"contents": "read"}
        assert "workflow_call" in workflow["on"]
        scripts = [
            step.get("run", "")
            for job in workflow["jobs"].values()
            for step in job.get("steps", [])
        ]
        assert "${{" not in "".join(scripts)


def test_no_cache_feeds_a_release_or_keeps_the_work_of_a_tier_with_secrets(repository):
    project = repository.configure(FULL)
    assert "cache-work" in set_up(jobs(project, "manual")["unit-linux-arm64"])
    assert "cache-work" not in set_up(jobs(project, "manual")["live"])
    assert "cache" not in render(project)[WORKFLOW_FILES["tag"]]


def test_jobs_with_the_same_runtimes_share_one_cache_and_others_save_none(repository):
    config = """
    ci.install = "."
    defaults = { command = ["true"], ci.on = ["push"], ci.platforms = ["linux-x86_64"] }
    tier.one.runtimes = ["llm", "codex"]
    tier.two.runtimes = ["codex", "llm"]
    tier.bare = {}
    """
    project = repository.configure(config)
    graph = jobs(project, "push")
    names = [set_up(graph[tier]).get("cache-runtimes") for tier in ("one", "two", "bare")]
    assert names == ["codex+llm", "codex+llm", None]
    keys = re.findall(r"keys?: .*", render(project)[ACTION_FILE])
    assert keys and all("steps.tiers-image.outputs.name" in key for key in keys)


def test_publishing_is_opt_in(repository):
    config = FULL.replace('needs = ["release"]', 'on = ["tag"]')
    project = repository.configure(config.replace('publish = ["github", "pypi"]', ""))
    assert list(jobs(project, "tag"))[-1] == "tiers-gate"


def test_set_up_has_the_projects_steps(repository):
    project = repository.configure(FULL)
    steps = read_yaml(render(project)[ACTION_FILE])["runs"]["steps"]
    assert steps[-1] == {
        "if": "inputs.project-steps == 'true' && (runner.os == 'Linux')",
        "run": "make tools\nmake more\n",
        "shell": "bash",
    }


def test_a_job_adds_its_own_python_to_the_hosts_and_leaves_an_exact_one_to_uv(repository):
    rows = 'matrix.py.new.python.version = "3.13"\nmatrix.py.exact.python.version = "3.13.9"\n'
    other = '[tier.win]\npaths = ["w"]\npython.version = "3.7"\n'
    other += 'ci = { on = ["schedule"], platforms = ["windows"] }'
    project = repository.configure(LIVE + 'ci.platforms = ["linux-x86_64"]\n' + rows + other)
    graph = jobs(project, "schedule")
    assert runs(graph["unit"], "python") == [("3.13",), ("",)]
    assert set_up(graph["win"])["python"] == "3.7"
    assert set_up(graph["tiers-check"])["python"] == "3.13"
    assert "python" not in set_up(graph["tiers-gate"])
    first = read_yaml(render(project)[ACTION_FILE])["runs"]["steps"][0]
    assert first["with"] == {"python-version": "${{ inputs.python }}\n3.12"}


@pytest.mark.parametrize(
    ("noxfile", "check", "tier", "choice"),
    [
        (NOXFILE.format(""), "nox -s check", 'nox -s "$TIERS_ROW_1" --', "unit(os='a')"),
        (
            NOXFILE.format("helpers=False"),
            "tiers check",
            'nox -s "$TIERS_ROW_1" --',
            "unit(os='a')",
        ),
        (
            NOXFILE.format("prefix='t_'"),
            "nox -s t_check",
            'nox -s "$TIERS_ROW_1" --',
            "t_unit(os='a')",
        ),
        ("import nox\n", "tiers check", 'tiers run unit "$TIERS_ROW_1"', "--row=os=a"),
    ],
)
def test_a_step_calls_what_really_runs_the_tier(repository, noxfile, check, tier, choice):
    project = repository.configure(SMALL + 'ci.shards = 2\nmatrix.os = ["a", "b"]')
    repository.commit({"noxfile.py": noxfile})
    graph = jobs(project, "pull_request")
    assert run_step(graph["tiers-check"])["run"] == f"exec {check}"
    assert run_step(graph["unit-linux-arm64"])["run"] == f'exec {tier} --shard "$TIERS_SHARD"'
    assert runs(graph["unit-linux-arm64"], "TIERS_ROW_1")[0] == (choice,)


def test_git_bash_is_told_to_leave_secrets_alone(repository):
    job = jobs(repository.configure(LIVE + 'secrets = ["A", "B"]'), "schedule")[
        "unit-windows-x86_64"
    ]
    assert run_step(job)["env"]["MSYS2_ENV_CONV_EXCL"] == "A;B"


@pytest.mark.parametrize(
    ("more", "runner"),
    [
        ("", "ubuntu-24.04"),
        ('validate.max-glibc = "2.39"', "ubuntu-24.04"),
        ('validate.max-glibc = "2.35"', "ubuntu-22.04"),
        ('validate.max-glibc = "2.35"\nci.runners.linux-x86_64 = "own"', "own"),
        ('ci.runners.linux-x86_64 = "own"\nci.build-runners.linux-x86_64 = "old"', "old"),
    ],
)
def test_every_build_is_inspected_and_made_where_its_glibc_allows(repository, more, runner):
    binary = 'binary = { name = "t", script = "t.py" }\nvalidate.tier = "unit"\n'
    config = f'{more}\n{binary}{SMALL}binary = "built"\nci.platforms = ["linux-x86_64"]'
    build = jobs(repository.configure(config), "pull_request")["tiers-build"]
    assert build["runs-on"] == runner
    assert any("--inspect-only" in step.get("run", "") for step in build["steps"])
    assert build["timeout-minutes"] > 60


@pytest.mark.parametrize(
    ("other", "filled"),
    [
        ('ci.on = ["pull_request"]', ["tiers-check", "tiers-build"]),
        ('ci.on = ["push"]', ["tiers-build"]),
        ('ci.on = ["push"]\nbinary = "built"', []),
    ],
)
def test_the_main_branch_saves_the_caches_that_the_merge_queue_reads(repository, other, filled):
    queued = '[tier.q]\ncommand = ["t"]\nbinary = "built"\nci.on = ["merge_group"]\n'
    queued += 'ci.platforms = ["windows"]\n'
    binary = 'ci.install = "."\nbinary = { name = "t", script = "t.py" }\n'
    files = render(repository.configure(binary + queued + UNIT + other))
    assert list(read_yaml(files.get(CACHE_FILE, "jobs: {}"))["jobs"]) == filled


def test_a_permission_that_is_new_to_us_is_written_with_a_warning(repository, capsys):
    project = repository.configure(LIVE + 'ci.permissions.teleport = "write"')
    write_workflows(project)
    assert jobs(project, "schedule")["unit-linux-arm64"]["permissions"]["teleport"] == "write"
    assert "`teleport` is new to nox-tiers" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("on", "job", "clash"),
    [
        ("pull_request", "{name: Smoke 1}", "Smoke 1"),
        ("[push, workflow_call]", "{name: Tiers gate}", "Tiers gate"),
        ("push", "{name: 'Smoke ${{matrix.n}}', strategy: {matrix: {n: [1, 2]}}}", "Smoke 1"),
        ("push", "{name: Smoke 1, strategy: {matrix: {n: [1, 2]}}}", None),
        ("workflow_call", "{name: Smoke 1}", None),
        ("push", "{name: Smoke 2}", None),
        ("push", "[not, a, job", None),
    ],
)
def test_another_workflows_job_cannot_have_one_of_our_names(repository, on, job, clash):
    project = repository.configure(SMALL + 'ci.name = "Smoke 1"')
    write_workflows(project)
    text = f"\ufeffon: {on}\r\njobs:\r\n  old: {job}\r\n"
    (repository.root / ".github/workflows/ci.yaml").write_bytes(text.encode())
    found = [problem.partition(", and so")[0] for problem in problems(project)]
    expected = f".github/workflows/ci.yaml: the job `old` is named `{clash}`"
    assert found == ([expected] if clash else [])


def test_a_job_with_no_name_clashes_by_its_id(repository):
    project = repository.configure(SMALL + 'ci.platforms = ["windows"]')
    write_workflows(project)
    repository.commit({".github/workflows/ci.yml": "on: push\njobs: {unit: {runs-on: x}}"})
    assert "the job `unit` is named `unit`" in next(problems(project))


@pytest.mark.parametrize(
    ("config", "bound"),
    [
        ('optional-secrets = ["KEY"]\nci.secrets.KEY = "CI_KEY"', {"KEY": "CI_KEY"}),
        ('optional-secrets = ["A", "B"]\nci.secrets.A = false', {"B": "B"}),
        ('secrets = ["GITHUB_TOKEN"]', {"GITHUB_TOKEN": "GITHUB_TOKEN"}),
        ('secrets = ["A"]\n[secret.A]\nfrom = ["A", "B"]', {"A": "A", "B": "B"}),
        ('secrets = ["A"]\nci.secrets.A = "C"\n[secret.A]\nfrom = ["B"]', {"B": "C"}),
        (
            'secrets = ["GITHUB_TOKEN"]\nci.secrets.GITHUB_PAT = "GH_PAT"\n'
            '[secret.GITHUB_TOKEN]\nfrom = ["GITHUB_TOKEN", "GITHUB_PAT"]',
            {"GITHUB_PAT": "GH_PAT"},
        ),
    ],
)
def test_secrets_are_bound_so_that_their_fallbacks_work(repository, config, bound):
    graph = jobs(repository.configure(LIVE + config), "schedule")
    assert secrets_of(graph["unit-linux-arm64"]) == bound


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (LIVE + 'secrets = ["GITHUB_PAT"]', 'ci.secrets = { GITHUB_PAT = "GH_PAT" }'),
        (LIVE + 'secrets = ["A"]\nci.secrets.A = "GITHUB_A"', "cannot be named GITHUB_A"),
        (LIVE + 'secrets = ["KEY"]\nci.secrets.KEYS = "B"', "Did you mean `KEY`"),
        (LIVE + 'secrets = ["KEY"]\nci.secrets.KEY = false', "KEY cannot be false"),
        (LIVE + 'ci.name = "${{ github.token }}"', "tier.unit.ci.name: must be one line"),
        (LIVE + 'ci.concurrency = "a\\nb"', "tier.unit.ci.concurrency: must be one line"),
        (LIVE + 'ci.permissions.model = "read"', "Did you mean `models`"),
        (LIVE + 'platforms = ["linux"]\nci.platforms = ["darwin"]', "names no platform"),
        (LIVE + 'ci.shards = 130\nmatrix.n = ["a", "b"]', "needs 260 jobs"),
        ('ci.schedule = "daily"\n' + LIVE, "is not a cron line"),
        ('ci.publish = ["pypi"]\n' + LIVE, "no tier would test a tag"),
        ('ci.setup-steps = [{ name = "Go" }]\n' + LIVE, "either `uses` or `run`"),
        ('ci.setup-steps = [{ run = "echo ${{ secrets.A }}" }]\n' + LIVE, "reads a secret"),
        (f"""ci.setup-steps = [{{ run = "a", if = "SECRETS['A']" }}]\n{LIVE}""", "reads a secret"),
        ('ci.setup-steps = [{ run = "a", env.A = "${{ toJSON(vars) }}" }]\n' + LIVE, "`vars`"),
        ('ci.setup-steps = [{ uses = "a/b@1", with.a = "${{ needs.a }}" }]\n' + LIVE, "`needs`"),
        ('ci.sign-secrets = ["KEY"]\n' + LIVE, "Set `binary.sign`"),
        ('ci.coverage.all = { tiers = ["unti"], min = 1 }\n' + LIVE, "Did you mean `unit`"),
        ('ci.coverage.all = { tiers = ["unit"], min = 1 }\n' + LIVE, "records no coverage"),
        (
            f'ci.coverage.all = {{ tiers = ["unit", "b"], min = 1 }}\n{LIVE}min-coverage = 0\n'
            '[tier.b]\nbase = "unit"\nci.on = ["push"]',
            "the floor would never apply",
        ),
        (UNIT + 'ci.on = ["push"]', "ci.install: is not set"),
    ],
)
def test_config_that_actions_would_misread_is_refused(repository, config, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        write_workflows(repository.configure(config))
    assert not (repository.root / ".github").exists()


def test_a_set_up_step_may_hold_a_contexts_name_as_text(repository):
    step = """{ run = "cat vars.txt ${{ env.needs }}", if = "github.ref_name == 'secrets'" }"""
    assert (
        "vars.txt"
        in render(repository.configure(f"ci.setup-steps = [{step}]\n{LIVE}"))[ACTION_FILE]
    )


@pytest.mark.parametrize(
    ("files", "config", "inputs"),
    [
        ({"pyproject.toml": 'project.version = "1"', ".gitattributes": "# filter=lfs"}, "", {}),
        ({"pyproject.toml": 'project.dynamic = ["version"]'}, "", {"fetch-depth": 0}),
        ({"pyproject.toml": "[tool.poetry-dynamic-versioning]"}, "", {"fetch-depth": 0}),
        ({"setup.py": ""}, "", {"fetch-depth": 0}),
        (
            {"a.spec": "run(['git'])"},
            'binary = { name = "a", spec = "a.spec" }',
            {"fetch-depth": 0},
        ),
        ({".gitmodules": ""}, "", {"submodules": "recursive"}),
        ({"data/.gitattributes": "*.bin filter=lfs\r\n"}, "", {"lfs": True}),
        (
            {},
            "ci.checkout = { lfs = true, submodules = true }",
            {"lfs": True, "submodules": "recursive"},
        ),
        (
            {"setup.py": "", ".gitmodules": "", ".gitattributes": "* filter=lfs"},
            "ci.checkout = { depth = 5, submodules = false, lfs = false }",
            {"fetch-depth": 5},
        ),
    ],
)
def test_the_checkout_gets_what_the_project_needs(repository, files, config, inputs):
    repository.commit(files)
    project = repository.configure(f'{config}\n{SMALL}ci.platforms = ["windows"]')
    checkout = jobs(project, "pull_request")["unit"]["steps"][0]
    assert checkout["with"] == {"persist-credentials": False, **inputs}


def test_a_hand_written_file_is_never_overwritten(repository):
    project = repository.configure(SMALL)
    repository.commit({WORKFLOW_FILES["pull_request"]: "name: Mine\n"})
    with pytest.raises(UsageError, match="was not written by"):
        write_workflows(project)
    assert repository.git("status", "--porcelain") == ""


def test_only_our_own_stale_files_are_removed(repository):
    repository.commit({WORKFLOW_FILES["push"]: "name: Mine\n"})
    write_workflows(repository.configure(LIVE))
    project = repository.configure(SMALL)
    assert any("tiers-schedule.yml (no longer generated)" in diff for diff in drift(project))
    write_workflows(project)
    left = sorted(path.name for path in (repository.root / ".github/workflows").iterdir())
    assert (left, drift(project)) == (["tiers-pull-request.yml", "tiers-push.yml"], [])


def test_drift_shows_an_edited_line_and_overlooks_line_ends(repository):
    project = repository.configure(SMALL)
    write_workflows(project)
    file = repository.root / WORKFLOW_FILES["pull_request"]
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert drift(project) == []
    file.write_bytes(file.read_bytes().replace(b"nox -s unit", b"true"))
    (diff,) = drift(project)
    assert "-        run: exec true\n+        run: exec nox -s unit" in diff


def test_only_a_project_that_says_where_to_install_from_must_have_workflows(repository):
    assert drift(repository.configure(UNIT + 'ci.on = ["push"]')) is None
    assert "(missing)" in drift(repository.configure(SMALL))[0]


def test_this_repositorys_workflows_are_current():
    assert drift(load(THIS_REPOSITORY)) == []


@pytest.fixture(scope="module")
def parser(tmp_path_factory):
    return install_parser(tmp_path_factory.mktemp("parser"))


@pytest.mark.slow
@pytest.mark.xdist_group("linters")
def test_this_repositorys_workflows_pass_the_linters(parser):
    lint_workflows(THIS_REPOSITORY, parser)


@pytest.mark.slow
@pytest.mark.xdist_group("linters")
@pytest.mark.parametrize(
    "config", [FULL, SINGLE, 'extends = "apm"\nci.install = "."'], ids=["full", "single", "apm"]
)
def test_generated_workflows_pass_the_linters(repository, parser, config):
    repository.commit({".github/workflows/own.yml": OWN_WORKFLOW})
    write_workflows(repository.configure(config + CALLS))
    lint_workflows(repository.root, parser)
