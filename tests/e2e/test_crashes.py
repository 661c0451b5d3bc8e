"""A crashed xdist worker costs one failed test."""

import pytest

pytestmark = pytest.mark.slow
THREE_CRASHES = """
    import os, pytest
    @pytest.mark.parametrize("n", range(12))
    def test_step(n):
        if n in (2, 3, 9): os._exit(1)
"""
# The controller reads each worker's pipe in a thread. Holding that thread up keeps the news of a
# death from the scheduler, as a busy machine does.
LATE_NEWS = """
    import time
    def pytest_report_from_serializable(data):
        if data["nodeid"].endswith(("[2]", "[3]")): time.sleep(1)
    def pytest_runtest_logreport(report):
        if hasattr(report, "node"): time.sleep(0.03)
"""


def run_crashing_tests(project, xdist, mode):
    project.pytest_tier(
        THREE_CRASHES,
        f"""
        workers = 2
        timeout = "3m"
        args = ["--dist", "{mode}"]
        python.deps = ["pytest-xdist=={xdist}"]
        """,
    )
    output = project.tiers("run", "t", code=1)
    assert "9 passed, 3 failed, 0 skipped |" in output
    assert output.count("node down") == 3
    assert "BrokenPipeError" not in output


@pytest.mark.parametrize("xdist", ["3.8.0", "3.9.0"])
def test_each_crashed_worker_costs_one_test(project, xdist):
    run_crashing_tests(project, xdist, "loadgroup")


@pytest.mark.parametrize("mode", ["loadgroup", "worksteal"])
def test_work_that_is_sent_to_a_dead_worker_goes_to_another(project, mode):
    project.write("tests/conftest.py", LATE_NEWS)
    run_crashing_tests(project, "3.9.0", mode)


@pytest.mark.parametrize(
    "conftest",
    [
        "import atexit\nif worker: atexit.register(os._exit, 9)",
        "def pytest_sessionfinish():\n    if worker: os._exit(9)",
    ],
)
def test_a_worker_that_fails_after_its_last_test_fails_the_tier(project, conftest):
    is_worker = "import os\nworker = os.environ.get('PYTEST_XDIST_WORKER') == 'gw1'"
    project.write("tests/conftest.py", f"{is_worker}\n{conftest}")
    project.pytest_tier("def test_a(): pass\ndef test_b(): pass", "workers = 2")
    project.tiers("run", "t", code=1)
    assert project.report()["problems"] == ["The worker gw1 exited with 9, outside any test."]
