"""A red run names what its tests missed, and the line of config that supplies it."""

import os
import re

import pytest
from support.project import linux_only, posix_only

pytestmark = [posix_only, pytest.mark.slow]


def hints(project):
    return "\n".join(project.report()["hints"])


@pytest.mark.parametrize("workers", [1, 2])
def test_each_hint_names_its_test_and_its_line_cures_it(project, workers):
    project.write("../host/helper", "#!/bin/sh\n")
    project.write("../home/.config/app/settings", "mine")
    tests = """
        import os, pathlib, subprocess, sys
        def test_variable(): assert os.environ.get("REGION")
        def test_other_variable(): assert os.environ.get("ZONE")
        def test_program(): subprocess.run(["helper"])
        def test_file():
            child = "open(os.path.expanduser('~/.config/app/settings'))"
            subprocess.run([sys.executable, "-c", f"import os; {child}"], check=True)
    """
    project.pytest_tier(tests, f"workers = {workers}\n")
    path = f"{project.root.parent}/host:{os.environ['PATH']}"
    env = {"REGION": "its-value", "ZONE": "z", "PATH": path, "HOME": project.root.parent / "home"}
    output = project.tiers("run", "t", env=env, code=1)
    assert "its-value" not in output
    for test, name in (("variable", "REGION"), ("program", "helper"), ("file", "app/settings")):
        assert re.search(rf"Hint: tests/test_it.py::test_{test} looked for .*{name}", output)
    lines = set(re.findall(r"^ +([a-z-]+ = .*)$", hints(project), re.MULTILINE))
    project.pytest_tier(tests, "\n".join([f"workers = {workers}", *lines]))
    assert "4 passed" in project.tiers("run", "t", env=env)


@linux_only
def test_the_host_that_a_scrubbed_child_tried_is_named(project):
    project.pytest_tier(
        """
        import subprocess, sys
        def test_it():
            code = "import socket; socket.getaddrinfo('api.example.invalid', 443)"
            assert subprocess.run([sys.executable, "-c", code], env={}, stderr=-3).returncode == 0
        """
    )
    project.tiers("run", "t", code=1)
    assert re.search(
        r'(?s)reach api.example.invalid.*network = \["api.example.invalid"\]', hints(project)
    )


def test_a_shell_that_misses_a_program_gets_a_hint_too(project):
    project.write("../host/helper", "#!/bin/sh\n")
    project.config('[tier.t]\ncommand = ["sh", "-c", "helper"]')
    project.tiers("run", "t", env={"PATH": f"{project.root.parent}/host:/usr/bin:/bin"}, code=1)
    assert 'tools = ["helper"]' in hints(project)


def test_a_plain_failure_gets_no_hint_and_no_word_of_optional_tools(project):
    project.pytest_tier(
        """
        import os, shutil
        def test_passes(): os.environ.get("REGION"), shutil.which("absent")
        def test_fails():
            shutil.get_terminal_size()
            import does_without
            assert 1 == 2
        """,
        'optional-tools = ["absent"]',
    )
    project.write("tests/does_without.py", "import shutil\nshutil.which('absent')")
    output = project.tiers("run", "t", env={"REGION": "x", "COLUMNS": "90"}, code=1)
    assert project.report()["hints"] == []
    assert "optional tool" not in output


def test_an_optional_tool_is_named_where_a_test_wanted_it(project):
    test = "import shutil\ndef test_it(): assert shutil.which('absent')"
    project.pytest_tier(test, 'optional-tools = ["absent"]')
    assert "the optional tool absent is missing" in project.tiers("run", "t", code=1)


@linux_only
def test_a_refused_write_is_explained(project):
    project.pytest_tier("def test_it(): open('/usr/tiers-test', 'w')", "read-only-host = true")
    project.tiers("run", "t", code=1)
    assert re.search(r'(?s)write /usr/tiers-test.*writable = \["/usr"\]', hints(project))


def test_the_checkouts_own_environment_is_named_and_its_pass_is_not_reused(project):
    project.pytest_tier("import subprocess\ndef test_it(): subprocess.run('.venv/bin/tool')")
    project.write(".venv/pyvenv.cfg")
    project.write(".venv/bin/tool", "#!/bin/sh\n")
    for _ in range(2):
        assert "program of .venv, which is code from outside" in project.tiers(
            "run", "t", "--cached"
        )
        assert not project.report()["cached"]


def test_a_path_that_selects_nothing_names_the_marker_and_the_tier(project):
    project.write("pytest.ini", "[pytest]\nmarkers = live")
    settings = 'markers = "not live"\n[tier.online]\npaths = ["tests"]\nmarkers = "live"'
    project.pytest_tier("import pytest\n@pytest.mark.live\ndef test_it(): pass", settings)
    output = project.tiers("run", "t", "tests/test_it.py", code=1)
    assert "`not live` dropped 1 test, marked live. They are in the tier online." in output


def test_a_test_that_counts_on_the_checkouts_venv_is_told_where_the_program_is(project):
    test = "import os, subprocess\ndef test_it(): subprocess.run([{}, '--version'], check=True)"
    project.pytest_tier(test.format("os.path.abspath('.venv/bin/pytest')"))
    project.tiers("run", "t", code=1)
    assert "started .venv/bin/pytest, which does not exist" in hints(project)
    project.pytest_tier(test.format("'build/bin/other'"))
    project.tiers("run", "t", code=1)
    assert not hints(project)
    project.pytest_tier(test.format("'pytest'"))
    project.tiers("run", "t")
