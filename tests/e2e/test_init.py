"""`tiers init`, and the scripts that it writes."""

import json
import re
import sys

import pytest
from support.project import PYTHON, REPOSITORY, posix_only

from nox_tiers.config.load import load

APM = '[project]\nname = "apm-cli"\nversion = "1"\n'
OWN = "{}.{}".format(*sys.version_info)
PASSES = "def test_it(): pass"
PLUM = """
    [project]
    name = "plum"
    version = "1"
    description = ""
    scripts.plum = "plum:main"
    optional-dependencies = { test = ["six"], more = ["iniconfig", "idna"] }
    [build-system]
    requires = ["flit_core"]
    build-backend = "flit_core.buildapi"
    """


def init_and_follow(project, *options):
    """Run `init`, and then the command with which it ends."""
    output = project.tiers("init", *options)
    project.run(*re.fullmatch(r"Next: `(.+)`", output.splitlines()[-1])[1].split())
    return output


@pytest.mark.slow
def test_every_test_lands_in_a_tier_and_a_new_one_does_too(project):
    project.write(
        "pytest.ini", "[pytest]\ntestpaths = tests\naddopts = -m 'not live'\nmarkers = live"
    )
    project.write(
        "tests/unit/test_a.py", f"import pytest\n@pytest.mark.live\ndef test_b(): 1/0\n{PASSES}"
    )
    project.write("tests_e2e/test_a.py", PASSES)
    project.tiers("init")
    project.write("tests/new/test_new.py", PASSES)
    output = project.tiers("check")
    assert "unit selects 2 tests.\ntests_e2e selects 1 test." in output
    config = load(project.root).config
    assert config.check.allow_unselected == ["live"]


@pytest.mark.slow
def test_the_conftests_of_a_glob_in_testpaths_load_first_as_in_a_run(project):
    project.write("pytest.ini", "[pytest]\ntestpaths = packages/*/checks\naddopts = --shade=red")
    project.write(
        "packages/a/checks/conftest.py", "def pytest_addoption(parser): parser.addoption('--shade')"
    )
    project.write("packages/a/checks/test_a.py", PASSES)
    project.tiers("init")
    assert "selects 1 test." in project.tiers("check")


@pytest.mark.slow
def test_it_finds_the_packages_and_the_spec(project):
    project.write("pyproject.toml", PLUM)
    project.write("plum.py", "def main(): pass")
    project.write("build/app.spec", "Analysis([])\nCOLLECT(EXE(name='inner'), name='plum')")
    project.write("tests/unit/test_a.py", f"import six\n{PASSES}")
    project.write("tests/e2e/deep/test_a.py", PASSES)  # one pytest cannot import both
    init_and_follow(project)
    config = load(project.root).config
    assert (config.binary.name, config.binary.spec) == ("plum", "build/app.spec")
    assert config.python.extras == ["test"]
    assert {name: tier.binary for name, tier in config.tier.items()} == {
        "unit": "source",
        "e2e": "source",
    }

    project.write("tests/e2e/test_cli.py", f"import idna\n{PASSES}")
    output = init_and_follow(project, "--force")
    assert load(project.root).config.python.extras == ["more", "test"]
    assert 'with extras = ["test"]: The tests cannot import idna.' in output


@pytest.mark.slow
def test_it_carries_over_the_test_step_of_a_workflow(project):
    project.write("pyproject.toml", PLUM + '[dependency-groups]\n    exe = ["PyInstaller"]')
    project.write("plum.py", "def main(): pass")
    project.write("plum.spec", "Analysis([])")
    project.write("config/own.ini", "[pytest]\npython_functions = check_*\nmarkers = live")
    project.write("helper.py")
    project.write("manual/test_other.py", "def check_it(): 1/0")
    project.write(
        "checks/test_a.py",
        """
        import os, pytest, helper, idna
        def check_it(): assert os.environ["SHAPE"] == "{round}"
        @pytest.mark.live
        def check_live(): 1/0
        """,
    )
    project.write(
        ".github/workflows/ci.yml",
        f"""
        on: pull_request
        jobs:
          test:
            strategy:
              matrix: {{os: [ubuntu-latest, windows-2022], py: [{OWN}, 3.99, 2.7]}}
            runs-on: ${{{{ matrix.os }}}}
            steps:
              - uses: actions/setup-python@v5
                with: {{python-version: "${{{{ matrix.py }}}}"}}
              - run: pip install -e ".[more]" && flake8
              - run: python -m pytest -c config/own.ini --rootdir . -m "not live" -v checks/
                env: {{SHAPE: "{{round}}", TOKEN: "${{{{ secrets.TOKEN }}}}"}}
        """,
    )
    output = init_and_follow(project)
    assert project.report("tests")["counts"]["passed"] == 1
    for difference in ("the command `flake8`", "Python 2.7", "the variable TOKEN"):
        assert difference in output.partition("Not carried over:")[2]
    loaded = load(project.root)
    assert loaded.config.tier["tests"].paths == ["checks"]
    assert loaded.config.tier["tests"].ci.platforms == ["linux-x86_64", "windows-x86_64"]
    assert [each.settings.python.version for each in loaded.variants["tests_pythons"]] == ["3.99"]
    assert loaded.config.binary.python.groups == ["exe"]
    assert loaded.config.check.allow_unselected == ["live", "manual"]


@pytest.mark.slow
def test_unittest_under_tox_gives_each_result_and_a_run_names_what_it_lacks(project):
    command = 'python -m unittest discover -s tests -p "*_checks.py"'
    project.write("tox.ini", f"[testenv]\nset_env = SIZE=3\ncommands = {command}")
    project.write(
        "tests/size_checks.py",
        """
        import os, unittest
        class Size(unittest.TestCase):
            def test_size(self): self.assertEqual(os.getenv("SIZE"), "3")
            @unittest.skip("later")
            def test_later(self): pass
        """,
    )
    init_and_follow(project)
    counts = project.report("tests")["counts"]
    assert (counts["passed"], counts["skipped"]) == (1, 1)
    config = project.root / "tiers.toml"
    config.write_text(config.read_text().replace("env.SIZE", "env.OTHER"))
    assert "sets SIZE, which the tier does not apply" in project.tiers("run", "tests", code=1)


@pytest.mark.slow
def test_a_sub_project_gets_a_tier_or_is_named(project):
    project.write("tests/test_a.py", PASSES)
    project.write("packages/plum/pyproject.toml", PLUM)
    project.write("packages/plum/src/plum.py", "def main(): pass")
    project.write("packages/plum/tests/test_a.py", f"import plum, six\n{PASSES}")
    project.write("packages/pear/pyproject.toml")
    project.write("packages/pear/tests/test_a.py", "import absent")
    assert "are in no tier: packages/pear." in init_and_follow(project)
    assert project.report("plum")["counts"]["passed"] == 1
    project.tiers("check")


@pytest.mark.slow
@pytest.mark.parametrize(
    "files",
    [
        {
            "go.mod": "module example.invalid/plum\n\ngo 1.21\n",
            "a_test.go": 'package a\nimport "testing"\nfunc TestIt(t *testing.T) { /*FAIL*/ }',
            "FAIL": "t.Fail()",
        },
        {
            "Cargo.toml": '[package]\nname = "plum"\nversion = "1.0.0"\nedition = "2021"',
            "src/lib.rs": "#[test] fn it() { /*FAIL*/ }",
            ".gitignore": "Cargo.lock",
            "FAIL": "panic!()",
        },
        {
            "package.json": '\ufeff{"scripts": {"test": "node --test"}}',
            "a.test.js": "require('node:test')('it', () => { /*FAIL*/ })",
            "FAIL": "throw Error()",
        },
    ],
    ids=["go", "cargo", "node"],
)
def test_another_language_gets_a_command_tier_that_runs_its_tests(project, files):
    for name, text in files.items():
        project.write(name, text)
    init_and_follow(project)
    for name, text in files.items():
        project.write(name, text.replace("/*FAIL*/", files["FAIL"]))
    project.tiers("run", "tests", code=1)


def test_where_nothing_is_recognised_it_says_so_and_writes_no_tier(project):
    project.write("package.json", '{"scripts": {"test": "echo Error: no test specified"}}')
    assert "Found no tests" in project.tiers("init", "--no-tasks", "--no-scripts")
    assert not load(project.root).config.tier
    written = {path.name for path in project.root.iterdir()}
    assert written == {"package.json", "noxfile.py", "tiers.toml"}


def test_it_adds_two_lines_to_a_noxfile_and_a_dry_run_only_shows_them(project):
    project.write("package.json", '{"scripts": {"test": "true"}}')
    own = "import nox\r\n@nox.session(default=False)\r\ndef tests(s): 'Mine'"
    noxfile = project.root / "noxfile.py"
    noxfile.write_bytes(own.encode())
    output = project.tiers("init", "--dry-run")
    assert '+nox_tiers.register(prefix="tier_")' in output
    assert "+[tier.tests]" in output
    assert {path.name for path in project.root.iterdir()} == {"package.json", "noxfile.py"}
    assert noxfile.read_bytes() == own.encode()

    project.tiers("init", "--force")
    assert noxfile.read_bytes().count(b"\n") == noxfile.read_bytes().count(b"\r\n")
    listing = project.nox("-l")
    assert "- tests -> Mine" in listing
    assert "* tier_tests" in listing


def test_a_noxfile_that_our_nox_cannot_load_is_left_alone(project):
    noxfile = project.write("noxfile.py", "import absent_plugin\n")
    assert "No module named 'absent_plugin'" in project.tiers("init")
    assert noxfile.read_text() == "import absent_plugin\n"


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
        if starter.is_file() and starter.suffix != ".py":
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
