"""The probe works on the oldest and the newest pytest, and on one that lacks its private names."""

import pytest

from nox_tiers.runners.pytest import arguments

pytestmark = pytest.mark.slow
TESTS = """
    import pytest
    def test_passes(cache): cache.set("key", 1)
    def test_skips(): pytest.skip("no printer")
    @pytest.mark.live
    def test_fails(): assert False
"""
# pytest and xdist go on using these names themselves, so only the probe finds them gone.
WITHOUT_PRIVATE_NAMES = """
    import sys, xdist.dsession, xdist.scheduler
    from nox_tiers_probe import private_api

    class Hiding:
        def __init__(self, real): self.real = real
        def __getattr__(self, name):
            if name.startswith("_") or name == "sendcommand": raise AttributeError(name)
            return getattr(self.real, name)

    for name in ("flags_by_destination", "ignore_sends_to_the_dead"):
        setattr(private_api, name, lambda real, f=getattr(private_api, name): f(Hiding(real)))
    sys.modules["_pytest.mark.expression"] = None
    xdist.scheduler.LoadGroupScheduling = type("Renamed", (), {})
"""


def declare(project, deps="[]", args="[]"):
    project.write("pytest.ini", "[pytest]\nmarkers = live\npythonpath = .")
    online = '[tier.online]\nbase = "t"\nmarkers = "live"'
    settings = f'markers = "not live"\nworkers = 2\npython.deps = {deps}\nargs = {args}\n{online}'
    project.pytest_tier(TESTS, settings)


def assert_judges_rightly(project):
    """Returns the output of a run that `-k` narrowed to a test which the markers drop."""
    assert "1 passed, 0 failed, 1 skipped" in project.tiers("run", "t", "-q", "--tb=short")
    assert not project.report()["partial"]
    assert not (project.root / ".pytest_cache").exists()
    assert "1 failed:\n    tests/test_it.py::test_fails" in project.tiers("run", "online", code=1)
    project.write("tests/test_it.py", "import pytest\n@pytest.mark.live\ndef test_it(): pass")
    output = project.tiers("run", "t", "--workers=1", "-k", "test_it", code=1)
    assert project.report()["partial"]
    assert "No tests ran." in output
    return output


@pytest.mark.parametrize(
    "deps", ['["pytest==7.0.0", "pytest-xdist==3.0.2"]', "[]"], ids=["oldest", "newest"]
)
def test_the_oldest_and_the_newest_pytest(project, deps):
    declare(project, deps)
    output = assert_judges_rightly(project)
    assert "They are in the tier online." in output
    assert "-k changed its selection" in output


def test_without_the_private_names_only_hints_are_lost(project):
    declare(project, args='["-p", "future"]')
    project.write("future.py", WITHOUT_PRIVATE_NAMES)
    output = assert_judges_rightly(project)
    assert "They are in the tier" not in output
    assert "keyword changed its selection" in output


def test_pytest_agrees_with_the_forecast_of_which_options_are_harmless(project):
    values = {"-r": "a", "--tb": "no", "--color": "no", "--capture": "no", "--dist": "load"}
    values |= {"--show-capture": "no", "--basetemp": "temp", "--cov-report": "term"}
    words = sorted(arguments._NEUTRAL_FLAGS)
    for option in arguments._NEUTRAL_WITH_VALUE:
        words += [option, values.get(option, "0")]
    project.pytest_tier("def test_it(): pass", 'python.deps = ["pytest-cov"]')
    project.tiers("run", "t", "--", *words)
    assert not project.report()["partial"]
