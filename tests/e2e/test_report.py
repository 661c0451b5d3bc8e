"""`tiers report` in a terminal. tests/e2e/test_report_page.py looks at its page."""

import re
import shlex
import shutil
import zipfile

import pytest
from support.artifacts import download, edit
from support.project import REPOSITORY, eventually, posix_only

pytestmark = pytest.mark.long

RELEASED = REPOSITORY / "tests" / "released" / "b1f5e6f" / "reports"


def words(output):
    return [" ".join(line.split()) for line in output.splitlines()]


@posix_only
def test_it_shows_a_failure_from_the_checkout_and_from_a_zip_with_a_command_that_works(project):
    project.pytest_tier(
        """
        import pytest, time
        def test_slow(): time.sleep(0.3)
        @pytest.mark.parametrize("word", ["it's $HOME", "fine"])
        def test_word(word): assert word == "fine", "not fine"
        """
    )
    project.tiers("run", "t", code=1)
    shown = project.tiers("report")
    assert project.tiers("report", download(project)) == shown
    lines = words(shown)
    assert re.fullmatch(r"t on \S+ failed 2 1 0 .* 1 of 1", lines[1])
    failure = lines.index("tests/test_it.py::test_word[it's $HOME]")
    assert lines[failure + 1] == "AssertionError: not fine"
    assert "s tests/test_it.py::test_slow " in lines[lines.index("Time Slowest test Run") + 1]
    assert lines[-1] == "1 of 1 run failed."
    rerun = shlex.split(re.search(r"Rerun: (.*)", shown)[1])
    assert "0 passed, 1 failed" in project.run(*rerun, code=1).stdout


@pytest.mark.slow
@posix_only
def test_a_flaky_tests_rate_counts_each_attempt_once_and_only_for_the_same_code(project):
    project.pytest_tier("def test_it(): assert False")
    project.commit()
    project.tiers("run", "t", code=1)
    project.pytest_tier(
        """
        import os, pathlib
        def test_it():
            mark = pathlib.Path(os.environ["MARKS"], "tried")
            was_there = mark.exists()
            mark.touch()
            assert was_there
        """,
        'env.MARKS = "{cache}"',
    )
    project.commit()
    for code in (1, 0, 0, 0):
        project.tiers("run", "t", code=code)
    waits = "import time\ndef test_it(): open('../began', 'w'); time.sleep(600)"
    project.pytest_tier(waits, 'writable = [".."]')
    stopped = project.start("tiers", "run", "t")
    eventually((project.root.parent / "began").exists)
    stopped.terminate()
    project.finish(stopped, code=130)
    shown = "\n".join(words(project.tiers("report")))
    assert "1 of 4 (25%) tests/test_it.py::test_it" in shown
    assert " 2 of 5\n" in shown


def test_it_shows_released_reports_and_says_what_they_do_not_prove(project):
    shutil.copytree(RELEASED, project.root / "ci")
    shutil.rmtree(min(project.root.glob("ci/unit/2*")))
    project.write("ci/script/plain/20270101T000000.000000Z-0000/output.log")
    project.write("ci/other/20270101T000000.000000Z-0000/report.json", "{")
    edit(next(project.root.glob("ci/red/*/report.json")), problems=["\x1b[2Jwiped"])
    shown = project.tiers("report", "ci", "--html", "out/page.html")
    assert "Rerun: tiers run red red/test_red.py::test_red" in shown
    assert "unit on linux-x86_64 has 2 shards, and only 1 reported here." in shown
    assert "0000 has no report: it is still going, or it was killed." in shown
    assert "report.json cannot be read" in shown
    assert r"\x1b[2Jwiped" in shown
    # The first release kept this line only in its JUnit.
    assert "red/test_red.py:9: AssertionError" in (project.root / "out/page.html").read_text(
        "utf-8"
    )


def test_a_command_tier_is_shown_from_its_junit(project):
    project.write(
        "junit.xml",
        """
        <testsuites><testsuite>
          <testcase classname="pkg" name="TestBad" time="2.5">
            <failure message="want 1, got 2">bad_test.go:7</failure>
          </testcase>
          <testcase classname="pkg" name="shaky" time="1,5">
            <flakyFailure>once</flakyFailure><flakyFailure>twice</flakyFailure>
          </testcase>
        </testsuite></testsuites>
        """,
    )
    project.script_tier(
        """
        import pathlib, shutil, sys
        shutil.copy("junit.xml", sys.argv[1])
        pathlib.Path(sys.argv[1], "results.json").write_text("[]")
        """,
        'args = ["{evidence}"]\njunit = "{evidence}/junit.xml"',
    )
    project.tiers("run", "t", code=1)
    shown = "\n".join(words(project.tiers("report")))
    assert "pkg.TestBad\nwant 1, got 2\nRerun: nox -s t\n" in shown
    assert "2 of 3 (67%) pkg.shaky" in shown
    assert "2.50s pkg.TestBad" in shown
    assert (project.evidence() / "results-2.json").read_text() == "[]"
    (project.evidence() / "results.json").write_text("[]")
    shown = "\n".join(words(project.tiers("report")))
    assert "2 of 3 (67%) pkg.shaky" in shown
    assert re.search("results.json cannot be read: .* Only its JUnit is used.", shown)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No run is stored in"),
        (["absent.zip"], "absent.zip does not exist."),
        (["cut.zip"], "cut.zip is truncated or damaged"),
        (["escape.zip"], "leaves the folder"),
        (["gate.zip"], "gate.zip holds no report of a run."),
        (["--html", "gate.zip", "."], "--html would write over gate.zip."),
    ],
)
def test_a_path_with_no_runs_gets_one_message(project, arguments, message):
    for archive, entry in (("escape.zip", "../escaped"), ("gate.zip", "gate-push/junit.xml")):
        with zipfile.ZipFile(project.root / archive, "w") as bundle:
            bundle.writestr(entry, "x")
    (project.root / "cut.zip").write_bytes((project.root / "gate.zip").read_bytes()[:40])
    assert message in project.tiers("report", *arguments, code=2)
    assert list(project.temp.iterdir()) == []


@posix_only
def test_the_programs_that_take_a_tiers_time_are_named_with_a_way_to_see_their_imports(project):
    project.write("costly.py", "import time\nwhile time.process_time() < 0.3: pass")
    project.write("tool.py", "import costly")
    project.pytest_tier("""
        import subprocess
        def test_it():
            for _ in range(3): subprocess.run(["python", "tool.py"], check=True)
    """)
    assert "led by 3 starts of python tool.py" in project.tiers("run", "t")
    shown = project.tiers("report")
    assert re.search(r"\d\.\d\ds +3 +python tool.py", shown)
    command = shlex.split(re.search("a Python program: (.*)", shown)[1])
    assert re.search(r"import time: .*\| costly", project.run(*command).stdout)
