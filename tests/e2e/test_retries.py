"""Retries, flaky tests and `--repeat`."""

import json
from xml.etree import ElementTree

import pytest
from support.project import posix_only

from nox_tiers.system.platforms import current

pytestmark = [posix_only, pytest.mark.slow]
ON_PUSH = f'ci.on = ["push"]\nci.platforms = ["{current().name}"]\n'
EVERY_OTHER_TIME = """
    import pathlib
    def test_steady(): pass
    def test_wobbly():
        count = pathlib.Path("../count")
        count.write_text(count.read_text() + "x" if count.exists() else "x")
        print("the log of this attempt")
        assert len(count.read_text()) % 2 == 0, "odd"
"""


def wobbly_tier(project, settings=""):
    project.pytest_tier(EVERY_OTHER_TIME, f'writable = [".."]\n{settings}')


def results(project):
    found = json.loads((project.evidence() / "results.json").read_bytes())["results"]
    return {result["test"].partition("::")[2]: result for result in found}


@pytest.mark.parametrize("how", ["retries = 1", 'args = ["--reruns=1"]\nretries = 3\nworkers = 2'])
def test_a_pass_after_a_retry_is_flaky_everywhere_and_is_never_reused(project, how):
    wobbly_tier(project, ON_PUSH + how)
    project.commit()
    output = project.tiers("run", "t", env={"GITHUB_ACTIONS": "true"})
    assert "2 passed, 0 failed, 0 skipped, 1 flaky" in output
    assert "Flaky: tests/test_it.py::test_wobbly passed after 1 failure" in output
    assert "::warning file=tests/test_it.py" in output
    first, second = results(project)["test_wobbly"]["attempts"]
    assert (first["outcome"], second["outcome"]) == ("failed", "passed")
    assert "AssertionError: odd" in first["failure"]
    assert "the log of this attempt" in first["output"]
    junit = ElementTree.parse(project.evidence() / "junit.xml")
    assert len(junit.findall(".//testcase")) == 2
    assert [c.get("name") for c in junit.findall(".//testcase[flakyFailure]")] == ["test_wobbly"]
    assert "flaky: tests/test_it.py::test_wobbly" in project.tiers("gate", "--on", "push")
    assert "(cached)" not in project.tiers("run", "t", "--cached")


def test_max_flaky_is_a_limit_and_more_retries_than_the_tiers_are_no_proof(project):
    wobbly_tier(project, "max-flaky = 0")
    assert "max-flaky is 0" in project.tiers("run", "t", "--retries", "1", code=1)
    assert project.report()["partial"]


def test_a_pass_after_a_failure_is_flaky_only_if_nothing_changed(project):
    wobbly_tier(project)
    project.tiers("run", "t", code=1)
    assert "failed in an earlier run" in project.tiers("run", "t")
    assert "(cached)" not in project.tiers("run", "t", "--cached", code=1)
    project.write("fix.py")
    project.tiers("run", "t")
    assert project.report()["counts"]["flaky"] == 0


def test_repeat_gives_each_tests_failure_rate(project):
    wobbly_tier(project)
    output = project.tiers("run", "t", "--repeat", "4", code=1)
    assert "50%  2/4  tests/test_it.py::test_wobbly" in output
    assert len(results(project)["test_steady"]["attempts"]) == 4
    assert len(ElementTree.parse(project.evidence() / "junit.xml").findall(".//failure")) == 1


ONCE = """
import pytest
calls = []
def once():
    calls.append(1)
    assert len(calls) > 1, "only the first time"
"""
RETRIED = {
    "then_skip": "def test_it(): once(); pytest.skip()",
    "then_xfail": "def test_it(): once(); pytest.xfail()",
    "unused_teardown": """
@pytest.fixture(scope="module")
def server(): yield; raise OSError("the server crashed")
def test_first(server): pass
def test_it(): pass""",
    "used_teardown": """
@pytest.fixture(scope="module")
def server(request): request.addfinalizer(once)
def test_first(server): pass
def test_it(server): pass""",
    "next_parameter": """
@pytest.fixture(scope="module", params="ab")
def server(): yield; once()
def test_it(server): pass""",
    "own_teardown": """
@pytest.fixture(scope="module")
def server(): yield
@pytest.fixture
def client(server): yield; once()
def test_it(client): pass""",
    "shared_setup": """
@pytest.fixture(scope="module")
def server(): once()
def test_it(server): pass""",
}


@pytest.mark.parametrize(
    "deps", ['["pytest"]', '["pytest==7.0.1", "pytest-rerunfailures==10.3"]'], ids=["new", "old"]
)
def test_a_retry_clears_a_failure_only_if_the_same_thing_ran_again_and_passed(project, deps):
    project.pytest_tier("", f"retries = 2\npython.deps = {deps}")
    for name, tests in RETRIED.items():
        project.write(f"tests/test_{name}.py", ONCE + tests)

    output = project.tiers("run", "t", code=1)

    found = json.loads((project.evidence() / "results.json").read_bytes())["results"]
    failed = {each["file"][11:-3] for each in found if each["outcome"] == "failed"}
    flaky = {each["file"][11:-3] for each in found if each.get("flaky")}
    assert flaky == {"own_teardown", "shared_setup"}
    assert failed == RETRIED.keys() - flaky
    assert "test_then_skip.py::test_it stays failed, though its retry skipped" in output
    assert "the server crashed" in output
    junit = ElementTree.parse(project.evidence() / "junit.xml")
    assert len(junit.findall(".//testcase[failure]")) == project.report()["counts"]["failed"] == 5
