import pytest
from support.plans import plan_of

from nox_tiers.history.history import History
from nox_tiers.runners.outcome import CaseOutcome, Outcome, Result, Results
from nox_tiers.sandbox.supervisor import Ending
from nox_tiers.system.masking import Masker


@pytest.fixture
def history(tmp_path):
    return History(tmp_path, plan_of().variant)


def add(history, outcomes, *, collected_all=True):
    results = [Result(test, CaseOutcome(outcome), 1.5) for test, outcome in outcomes.items()]
    tests = [test for test in outcomes if "::" in test]
    outcome = Outcome(
        ending=Ending(0), results=Results(selection=tests, assigned=tests, results=results)
    )
    history.add_results(outcome, Masker({"KEY": "hush-hush"}), collected_all=collected_all)


def test_a_failure_is_kept_until_the_test_passes(history):
    assert history.failing() is None
    add(history, {"a.py::one": "failed", "a.py::two": "failed"})
    add(history, {"a.py::one": "passed"}, collected_all=False)
    assert history.failing() == ["a.py::two"]
    assert history.seconds() == {"a.py::one": 1.5, "a.py::two": 1.5}


def test_a_test_that_no_longer_exists_is_forgotten_unless_its_file_is_broken(history):
    add(history, {"a.py::old": "failed"})
    add(history, {"a.py": "failed"})
    assert history.failing() == ["a.py::old", "a.py"]
    add(history, {"a.py::new": "passed"})
    assert history.failing() == []


def test_a_secret_in_a_tests_id_is_not_stored(history):
    add(history, {"a.py::one[hush-hush]": "failed"})
    assert history.failing() == ["a.py::one"]
    assert all(b"hush-hush" not in file.read_bytes() for file in history.folder.iterdir())
