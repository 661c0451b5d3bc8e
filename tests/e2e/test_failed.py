"""`--failed` remembers each test until it passes."""

import json

import pytest
from support.project import posix_only

pytestmark = [posix_only, pytest.mark.slow]


def results(project):
    found = json.loads((project.evidence() / "results.json").read_bytes())["results"]
    return {result["test"].partition("::")[2]: result for result in found}


def test_failed_remembers_each_test_until_it_passes(project):
    tests = "".join(f"def test_{name}(): open('../{name}')\n" for name in "abc")
    project.pytest_tier(tests)
    assert "no earlier run" in project.tiers("run", "t", "--failed", code=2)
    project.tiers("run", "t", "-x", code=1)
    project.write("../a")
    project.tiers("run", "t", "-k", "test_a")
    project.tiers("run", "t", "--failed", "-x", code=1)
    assert list(results(project)) == ["test_b"]
    project.write("../b")
    project.tiers("run", "t", "--failed", code=1)
    assert list(results(project)) == ["test_b", "test_c"]
    project.write("tests/test_it.py", tests.replace("test_c", "renamed"))
    project.tiers("run", "t")
    assert "no test failed" in project.tiers("run", "t", "--failed", code=2)


def test_failed_runs_the_tests_of_a_file_that_could_not_be_collected(project):
    project.pytest_tier("import absent")
    project.write("tests/test_other.py", "def test_never_ran(): pass")
    project.tiers("run", "t", code=1)
    project.write("tests/test_it.py", "def test_mended(): pass")
    project.tiers("run", "t", "--failed")
    assert set(results(project)) == {"test_mended", "test_never_ran"}


def test_a_collection_that_is_cut_short_neither_adds_to_the_failures_nor_forgets_one(project):
    project.pytest_tier("def test_it(): pass", 'args = ["-k", "not other"]')
    project.write("tests/test_a.py", "def test_other(): pass")
    project.write("tests/test_z.py", "def test_last(): assert False")
    project.tiers("run", "t", code=1)
    stop = project.write("tests/test_stop.py", "raise KeyboardInterrupt")
    assert "not run" not in project.tiers("run", "t", code=1)
    stop.unlink()
    project.tiers("run", "t", "--failed", code=1)
    assert list(results(project)) == ["test_last"]
