"""Time limits: a test that hangs, and a tier that is only slow."""

import json
import time
from xml.etree import ElementTree

import pytest
from support.project import alive, posix_only

pytestmark = [posix_only, pytest.mark.slow]


def results(project):
    found = json.loads((project.evidence() / "results.json").read_bytes())["results"]
    return {result["test"].partition("::")[2]: result for result in found}


HANGS = """
    import signal, subprocess, sys, time, pytest
    @pytest.fixture(scope="session")
    def server():
        with subprocess.Popen(["sleep", "600"]) as child:
            yield child
            child.kill()
    def stuck_here():
        @STUCK@
    def test_hangs(server): stuck_here()
    def test_later(server): assert server.poll() is None
"""
WAITS_FOR_A_CHILD = "subprocess.run([sys.executable, 'child.py', '@MARK@'])"
DEAF = "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); time.sleep(600)"


def hanging(project, stuck, settings):
    mark = f"child-{time.time_ns()}"
    project.write("child.py", "import time\ndef asleep(): time.sleep(600)\nasleep()")
    project.pytest_tier(HANGS.replace("@STUCK@", stuck).replace("@MARK@", mark), settings)
    return mark


@pytest.mark.parametrize("workers", [1, 2])
def test_test_timeout_fails_one_test_with_its_stacks_and_ends_only_its_children(project, workers):
    mark = hanging(project, WAITS_FOR_A_CHILD, f'test-timeout = "4s"\nworkers = {workers}')
    summary = project.tiers("run", "t", code=1).partition("\nt: ")[2]
    for part in ("1 passed, 1 failed", "test-timeout is 4s", "in stuck_here", mark, "in asleep"):
        assert part in summary
    assert not alive(mark)


@pytest.mark.parametrize("workers", [1, 2])
def test_the_rest_run_after_a_test_that_no_signal_reaches(project, workers):
    hanging(project, DEAF, f'test-timeout = "2s"\nworkers = {workers}')
    assert "1 passed, 1 failed" in project.tiers("run", "t", code=1)
    assert "test-timeout" in results(project)["test_hangs"]["message"]
    assert len(ElementTree.parse(project.evidence() / "junit.xml").findall(".//testcase")) == 2


def test_the_tiers_time_out_shows_the_stacks_and_the_tests_that_never_ran(project):
    mark = hanging(project, WAITS_FOR_A_CHILD, 'timeout = "12s"')
    summary = project.tiers("run", "t", code=124).partition("\nt: ")[2]
    for part in (
        "in stuck_here",
        mark,
        "in asleep",
        "1 never ran:\n    tests/test_it.py::test_later",
    ):
        assert part in summary
    assert "test-timeout" in summary
    assert project.report()["counts"]["not_run"] == 1


ENDLESS = """
    import time, pytest
    def test_first(): time.sleep(@SECONDS@)
    @pytest.mark.parametrize("n", range(2000))
    def test_step(n): time.sleep(0.3)
"""


def test_a_tier_whose_tests_are_still_finishing_was_slow_and_shows_no_stacks(project):
    project.pytest_tier(ENDLESS.replace("@SECONDS@", "1"), 'timeout = "12s"')
    summary = project.tiers("run", "t", code=124).partition("\nt: ")[2]
    assert "slow" in summary
    assert "--timeout" in summary
    assert "in test_step" not in summary
    assert "test-timeout" not in summary


def test_one_worker_that_hangs_is_stuck_though_another_goes_on(project):
    project.pytest_tier(ENDLESS.replace("@SECONDS@", "600"), 'timeout = "15s"\nworkers = 2')
    assert "in test_first" in project.tiers("run", "t", code=124).partition("\nt: ")[2]
