"""Each example really runs, turns red on a planted fault, and generates workflows that lint."""

import os
import re

import pytest
from support.project import REPOSITORY, linux_only
from support.workflows import install_parser, lint_workflows

from nox_tiers.cache.store import cache_root

pytestmark = [pytest.mark.slow, linux_only]

EXAMPLES = REPOSITORY / "examples"
NAMES = sorted(config.parent.name for config in EXAMPLES.glob("*/tiers.toml"))
NONE_FLAKY_OR_LEFT = {"flaky": 0, "not_run": 0}


def plant(project, name, right, wrong):
    file = project.root / name
    text = file.read_text(encoding="utf-8")
    assert text.count(right) == 1
    file.write_text(text.replace(right, wrong), encoding="utf-8")


def assert_passed(project, tier, row="", *, tests):
    report = project.report(tier, row)
    assert (report["status"], report["partial"]) == ("passed", False)
    assert report["counts"] == {"passed": tests, "failed": 0, "skipped": 0} | NONE_FLAKY_OR_LEFT


def test_go_cli(project):
    project.copy(EXAMPLES / "go-cli")
    # Each copy has an empty {cache}, and would compile Go's standard library twice.
    config = (project.root / "tiers.toml").read_text(encoding="utf-8")
    shared = cache_root() / "go-build"
    config = config.replace("{cache}/go", str(shared))
    project.write(
        "tiers.toml", config.replace("[tier.e2e]", f"[tier.e2e]\nwritable = ['{shared}']")
    )

    project.nox()

    rows = ("npm", "pip", "pnpm")
    for row in rows:
        assert_passed(project, "e2e", row, tests=3)
    assert len({project.report("e2e", row)["binary"]["path"] for row in rows}) == 1

    plant(project, "main.go", '"pmguard: withheld", name', '"pmguard: withheld", variable')
    project.tiers("run", "e2e", "--row", "manager=pnpm", code=1)

    report = project.report("e2e", "pnpm")
    assert report["counts"] == {"passed": 3, "failed": 0, "skipped": 0} | NONE_FLAKY_OR_LEFT
    assert report["problems"] == [
        f"The canary {name} reached the output or the evidence."
        for name in ("NPM_TOKEN", "GITHUB_TOKEN")
    ]


def test_agent_clients(project):
    project.copy(EXAMPLES / "agent-clients")

    project.nox()

    for client in ("codex", "claude", "grok", "opencode", "pi"):
        assert_passed(project, "mock", client, tests=1)
        assert list(project.report("mock", client)["runtimes"]) == [client]
    assert_passed(project, "tmux", tests=1)
    assert not (project.root / ".tiers" / "live").exists()

    plant(project, "errand.py", "*HEADLESS[client], prompt]", '*HEADLESS[client], "Hello"]')
    output = project.tiers("run", "mock", "--row", "client=codex", code=1)

    assert "assert 'Mock answer " in output
    assert "' in []" in output  # the client answered, but the model never got the prompt


@pytest.mark.parametrize(
    ("client", "own", "other"),
    [
        ("claude", "ANTHROPIC_API_KEY", "CODEX_API_KEY"),
        ("codex", "CODEX_API_KEY", "ANTHROPIC_API_KEY"),
    ],
)
def test_a_live_client_needs_its_own_key_and_is_given_no_other(project, client, own, other):
    project.copy(EXAMPLES / "agent-clients")
    run = ("run", "live", "--row", f"client={client}")

    refusal = project.tiers(*run, env={own: None, other: "not-a-real-key"}, code=3)
    plan = project.tiers(*run, "--plan", env=dict.fromkeys((own, other), "not-a-real-key"))

    assert f"The secret {own} is missing" in refusal
    assert own in plan
    assert other not in plan


def test_fake_github(project):
    project.copy(EXAMPLES / "fake-github")

    project.nox()

    assert_passed(project, "scenarios", tests=5)
    assert not (project.root / ".tiers" / "record_shapes").exists()

    plant(project, "autofix.py", 'if result["is_error"]:', "if False:")
    plant(project, "tests/fakes.py", '"stop_reason"', '"finish_reason"')
    output = project.tiers("run", "scenarios", "-k", "gives_up or shape", code=1)

    assert (
        project.report("scenarios")["counts"]
        == {"passed": 0, "failed": 2, "skipped": 0} | NONE_FLAKY_OR_LEFT
    )
    assert "its output lacks 'the agent gave up'" in output
    assert "missing assistant.message.stop_reason" in output


def test_the_real_claude_has_the_recorded_shape_and_a_change_is_red(project):
    project.copy(EXAMPLES / "fake-github")
    shape = project.root / "tests" / "shapes" / "claude.json"
    committed = shape.read_bytes()

    project.nox("-s", "record_shapes")

    assert_passed(project, "record_shapes", tests=1)

    plant(project, shape, "result.total_cost_usd", "result.cost_usd")
    output = project.tiers("run", "record_shapes", code=1)

    assert "missing result.cost_usd" in output
    assert shape.read_bytes() == committed


def test_services(project):
    project.copy(EXAMPLES / "services")

    project.nox()

    assert_passed(project, "system", tests=2)
    assert not (project.evidence("system") / "database.sql").exists()

    plant(
        project, "chat.py", "CREATE TABLE IF NOT EXISTS", "DROP TABLE IF EXISTS turn; CREATE TABLE"
    )
    output = project.tiers("run", "system", "-k", "restart", code=1)

    assert "b'NO-TOKEN-IN-HISTORY' == b'lantern-4711'" in output
    assert "What was the token?" in (project.evidence("system") / "database.sql").read_text()


def test_kubernetes(project):
    project.copy(EXAMPLES / "kubernetes")

    project.nox()

    assert_passed(project, "system", tests=4)
    assert project.report("system")["isolation"] == "namespace"
    assert not (project.evidence("system") / "cluster.yaml").exists()
    assert not (project.root / ".tiers" / "kind").exists()

    plant(project, "controller.py", '"phase": "Failed"', '"phase": "Answered"')
    output = project.tiers("run", "system", "-k", "models_error", code=1)

    assert "assert 'Answered' == 'Failed'" in output
    assert "prompt: Name a desert" in (project.evidence("system") / "cluster.yaml").read_text()
    assert "HTTP Error 503" in (project.evidence("system") / "controller.log").read_text()


def test_the_kind_tier_needs_an_engine_behind_the_docker_client(project):
    project.copy(EXAMPLES / "kubernetes")
    # Stand-ins, so that no engine of this machine is asked.
    programs = {"docker": '[ -e "$0.engine" ] || { echo No daemon >&2; exit 1; }', "kind": "exit 9"}
    for name, script in programs.items():
        project.write(f"programs/{name}", f"#!/bin/sh\n{script}\n")
        (project.root / "programs" / name).chmod(0o755)
    env = {"PATH": f"{project.root / 'programs'}:{os.environ['PATH']}"}

    assert re.search(
        r"kind +no +It needs a working container engine.*No daemon",
        " ".join(project.tiers("doctor", env=env).split()),
    )
    assert "It needs a working container engine" in project.tiers("run", "kind", env=env, code=3)

    project.write("programs/docker.engine", "")
    assert re.search(r"kind +yes", project.tiers("doctor", env=env))


@pytest.fixture(scope="module")
def parser(tmp_path_factory):
    return install_parser(tmp_path_factory.mktemp("parser"))


@pytest.mark.parametrize("name", NAMES)
def test_its_config_is_short_and_its_workflows_lint(project, parser, name):
    project.copy(EXAMPLES / name)
    config = (project.root / "tiers.toml").read_text(encoding="utf-8")
    install = 'install = "nox-tiers @ git+https://example.invalid/nox-tiers@v1"\n'
    before, _, after = config.partition("[ci]\n")
    project.write("tiers.toml", f"{before}[ci]\n{install}{after}")
    project.commit()

    project.tiers("workflows")

    assert len(config.splitlines()) < 40
    assert f"[{name}]({name})" in (EXAMPLES / "README.md").read_text(encoding="utf-8")
    lint_workflows(project.root, parser)
