"""`tiers init`, and the scripts that it writes."""

import json

import pytest
from support.project import PYTHON, REPOSITORY, posix_only

from nox_tiers.config.load import load

APM = '[project]\nname = "apm-cli"\nversion = "1"\n'


def test_it_proposes_tiers_from_what_it_finds(project):
    project.write(
        "pyproject.toml",
        """
        project = { name = "x", scripts.tool = "x:main", optional-dependencies.test = [] }
        """,
    )
    project.write("build/app.spec", "a = Analysis([])\nexe = EXE(name='tool')")
    for name in ("unit/test_a.py", "e2e/deep/b_test.py", "data/readme.txt"):
        project.write(f"tests/{name}")
    project.tiers("init")
    config = load(project.root).config
    assert (config.binary.name, config.binary.spec) == ("tool", "build/app.spec")
    assert config.python.extras == ["test"]
    assert {name: (tier.paths, tier.binary) for name, tier in config.tier.items()} == {
        "unit": (["tests/unit"], "source"),
        "e2e": (["tests/e2e"], "source"),
        "frozen": (["tests/e2e"], "built"),
    }


def test_it_overwrites_nothing_without_force(project):
    project.write("pyproject.toml", APM)
    mine = project.write("scripts/test-integration.sh", "mine")
    assert "--force" in project.tiers("init")
    assert mine.read_text() == "mine"
    assert load(project.root).config.extends == "apm"
    assert "inside the project" in project.tiers("init", cwd=mine.parent, code=2)
    project.tiers("init", "--force")
    assert "nox" in mine.read_text()


def test_this_repository_uses_the_scripts_that_it_hands_out():
    for starter in REPOSITORY.glob("src/nox_tiers/*/starter/scripts/*"):
        if starter.is_file():
            assert (REPOSITORY / "scripts" / starter.name).read_bytes() == starter.read_bytes()


@posix_only
@pytest.mark.parametrize(
    ("command", "env", "expected"),
    [
        ("test-integration.sh", {}, "-s|integration|--"),
        (
            "test-integration.sh --offline",
            {"PYTEST_EXTRA_ARGS": "-n 2 -k *", "PYTEST_MARK_EXPR": "not live"},
            "-s|integration|--|--offline|-n|2|-k|*|-m|not live",
        ),
        ("build-binary.sh --rebuild", {}, "-s|build|--|--rebuild"),
        ("test-release-validation.sh", {}, "-s|release_validation|--"),
        (
            "test-release-validation.sh ./apm",
            {"GITHUB_TOKEN": "x"},
            "-s|release_validation|release_live|--|--binary|./apm",
        ),
    ],
)
def test_apms_scripts_hand_over_to_nox(project, command, env, expected):
    project.write("pyproject.toml", APM)
    project.tiers("init")
    project.write("scripts/nox", '#!/bin/sh\nIFS="|"; echo "$*"')
    assert project.run(*f"./scripts/{command}".split(), env=env).stdout.strip() == expected


@posix_only
def test_apms_present_workflow_settings_reach_pytest(project):
    project.write("pyproject.toml", APM)
    project.tiers("init")
    project.write("scripts/nox", f'#!/bin/sh\nexec "{json.loads(PYTHON)}" -m nox "$@" 2>/dev/null')
    extra = "--splits 4 --group 2 -n 3 --dist loadgroup --maxfail 10 --cov --cov-fail-under=0"
    env = {
        "PYTEST_EXTRA_ARGS": extra,
        "APM_RUN_INTEGRATION_TESTS": "1",
        "GITHUB_APM_PAT": "hush-hush",
    }
    plan = json.loads(
        project.run("./scripts/test-integration.sh", "--plan", "--json", env=env).stdout
    )
    assert " ".join(plan["command"]).endswith(extra)
    assert plan["command"].count("-n") == 1
    assert plan["variables"]["APM_RUN_INTEGRATION_TESTS"]["value"] == "1"
    assert plan["variables"]["GITHUB_TOKEN"]["origin"] == "secret, from GITHUB_APM_PAT"
