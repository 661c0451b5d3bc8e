"""Law 2: a tier gives each test the result that the project's own pytest gives it."""

import json
import re
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.slow
PLUGINS = ("cov", "randomly", "rerunfailures", "timeout", "asyncio")
TESTS = """
    import asyncio, os, pathlib, time, unittest, warnings
    import pytest
    import kettle

    def test_passes(): assert kettle.boil() == 100
    def test_fails(): assert kettle.boil() == 0
    def test_warns(): warnings.warn("old", DeprecationWarning)
    def test_skips(): pytest.skip("not today")
    @pytest.mark.xfail
    def test_xfails(): assert False
    @pytest.mark.xfail
    def test_xpasses(): pass
    @pytest.mark.chosen
    def test_marked(): pass
    async def test_async(): await asyncio.sleep(0)
    def test_second_time(tmp_path_factory):
        tried = tmp_path_factory.getbasetemp() / "tried"
        assert tried.exists() or tried.touch()
    def test_sleeps(request):
        time.sleep(60 if request.config.getoption("timeout") else 0)
    def test_subtests(subtests):
        for n in range(3):
            with subtests.test(n=n):
                if n == 1: pytest.skip("one")
                assert n != 2
    class Unit(unittest.TestCase):
        def test_subtests(self):
            for n in range(3):
                with self.subTest(n=n):
                    if n == 1: self.skipTest("one")
"""
IN_ORDER = """
    import os
    seen = []
    def test_first(): seen.append(1)
    def test_second(): assert seen
    def test_workers(): assert os.environ.get("PYTEST_XDIST_WORKER_COUNT", "3") == "3"
"""


def outcomes(junit):
    found = {}
    for case in ElementTree.parse(junit).iter("testcase"):
        name = case.get("classname"), case.get("name")
        failed = case.find("failure") is not None or case.find("error") is not None
        found[name] = (
            "failed" if failed else "skipped" if case.find("skipped") is not None else "passed"
        )
    return found


def counted(output, *words):
    """From the last line of pytest's own summary."""
    line = re.findall(r"^=* ?(\d+ \w+.* in [\d.]+s)", output, re.MULTILINE)[-1]
    return sum(int(n) for n, word in re.findall(r"(\d+) (\w+)", line) if word in words)


@pytest.fixture
def kettle(project):
    project.write("kettle/__init__.py", "def boil():\n    return 100\ndef never():\n    return 0\n")
    project.write("kettle/unused.py", "A = 1\n")
    return project


def configure(project, addopts, settings="", deps=()):
    deps = json.dumps(deps or [f"pytest-{name}" for name in PLUGINS])
    ini = f"[pytest]\npythonpath = .\nmarkers = chosen\naddopts = {addopts}\n"
    project.write("pytest.ini", ini)
    project.config(
        f'[tier.t]\npaths = ["tests"]\nwritable = [".."]\npython.deps = {deps}\n{settings}'
    )


def compare(project):
    plain = project.run("tiers", "shell", "t", "--", "pytest", "--junitxml=../plain.xml", code=None)
    tier = project.run("tiers", "run", "t", code=None)
    assert outcomes(project.evidence() / "junit.xml") == outcomes(project.root / "../plain.xml")
    counts = project.report()["counts"]
    assert (counts["passed"], counts["failed"], counts["skipped"]) == (
        counted(plain.stdout, "passed", "xpassed"),
        counted(plain.stdout, "failed", "error", "errors"),
        counted(plain.stdout, "skipped", "xfailed"),
    )
    assert (tier.returncode, project.report()["partial"]) == (plain.returncode, False)
    return plain.stdout, tier.stdout


@pytest.mark.parametrize(
    ("addopts", "settings"),
    [
        ("-v -p no:randomly", ""),
        ("-p no:cacheprovider -p no:randomly -p no:asyncio -W error --strict-config", ""),
        ("-p no:xdist -p no:cacheprovider -p no:randomly -m chosen", "workers = 2"),
        ("--randomly-seed=7 --asyncio-mode=auto --timeout=1 --import-mode=importlib", ""),
        ("--reruns 1 --randomly-seed=3", "workers = 2\nretries = 4"),
        ("-p no:randomly -x", ""),
    ],
)
def test_each_test_has_the_same_result(kettle, addopts, settings):
    kettle.write("tests/test_it.py", TESTS)
    configure(kettle, addopts, settings)
    compare(kettle)


def test_the_projects_workers_and_their_mode_stand(kettle):
    kettle.write("tests/test_it.py", IN_ORDER)
    configure(kettle, "-p no:randomly -n 3 --dist loadfile", "workers = 2")
    compare(kettle)
    assert kettle.report()["counts"]["passed"] == 3


def test_the_projects_coverage_settings_stand_and_the_summary_names_what_was_measured(kettle):
    kettle.write("tests/test_it.py", "import kettle\ndef test_it(): kettle.boil()")
    addopts = "--cov=kettle --cov-fail-under=70 --cov-report=json:../own.json --cov-report=term"
    configure(kettle, addopts, "min-coverage = 50")
    plain, tier = compare(kettle)
    assert "Total coverage: 60.00%" in plain
    assert "Coverage: 60.00% of 2 files, in kettle" in tier
    (kettle.root / "../own.json").unlink()
    kettle.tiers("run", "t", "--cov-fail-under=0")
    assert (kettle.root / "../own.json").exists()
    assert kettle.report()["partial"]


def test_subtests_of_the_plugin_for_an_older_pytest_count_as_it_counts_them(kettle):
    kettle.write("tests/test_it.py", TESTS)
    configure(kettle, "-k subtests", deps=["pytest<9", "pytest-subtests==0.13.1"])
    compare(kettle)
