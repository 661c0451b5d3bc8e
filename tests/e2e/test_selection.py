"""Shards, --failed and the order of tests."""

import json

import pytest

from nox_tiers.system.platforms import usable_cores

pytestmark = pytest.mark.long

TESTS = """
    import pytest
    @pytest.mark.parametrize("n", range(7))
    def test_alone(n): pass
    @pytest.mark.xdist_group("home")
    @pytest.mark.parametrize("n", range(3))
    def test_grouped(n): pass
"""


def results(project):
    return json.loads((project.evidence() / "results.json").read_bytes())


def ran(project):
    return [result["test"].partition("::")[2] for result in results(project)["results"]]


def test_shards_run_each_test_once_and_keep_a_group_together(project):
    project.pytest_tier(TESTS, "min-tests = 10")
    shards = []
    for index, workers in ((1, "2"), (2, "2"), (3, "1")):
        project.tiers("run", "t", "--shard", f"{index}/3", "--workers", workers)
        shards.append(ran(project))
    assert sorted(map(len, shards)) == [3, 3, 4]
    everything = sorted(test.partition("::")[2] for test in results(project)["selection"])
    assert sorted(test for shard in shards for test in shard) == everything
    assert sum(any("grouped" in test for test in shard) for shard in shards) == 1
    assert (project.report()["partial"], project.report()["shard"]) == (
        False,
        {"index": 3, "total": 3},
    )


def test_a_shard_with_nothing_to_do_passes_unless_the_tier_is_empty(project):
    project.pytest_tier("def test_only(): pass")
    project.tiers("run", "t", "--shard", "2/2")
    project.pytest_tier("")
    assert "No tests ran" in project.tiers("run", "t", "--shard", "2/2", code=1)


def test_saved_durations_balance_shards_and_put_the_longest_first(project):
    project.pytest_tier(TESTS, 'durations = "times.json"')
    project.tiers("run", "t", "--save-durations")
    times = json.loads((project.root / "times.json").read_bytes())
    assert len(times) == 10
    project.write("times.json", json.dumps(times | {"tests/test_it.py::test_alone[5]": 60}))
    project.tiers("run", "t", "--shard", "1/2")
    assert ran(project) == ["test_alone[5]"]


@pytest.mark.slow
def test_workers_take_the_longest_test_first(project):
    project.pytest_tier(
        TESTS + "    def test_slow():\n        import time; time.sleep(0.6)", "workers = 2"
    )
    project.tiers("run", "t")
    assert not results(project)["assigned"][0].endswith("test_slow")
    project.tiers("run", "t")
    assert results(project)["assigned"][0].endswith("test_slow")


def test_failed_reruns_the_failures_and_collects_only_their_files(project):
    project.pytest_tier("def test_good(): pass\ndef test_bad(): open('fixed')")
    project.write("tests/test_other.py", "open('collected', 'w')\ndef test_other(): pass")
    project.tiers("run", "t", code=1)
    (project.root / "collected").unlink()
    project.write("fixed")
    assert "--failed is ours" in project.tiers("run", "t", "-x", "--failed", code=1)
    project.tiers("run", "t", "--failed")
    assert (ran(project), project.report()["partial"]) == (["test_bad"], True)
    assert not (project.root / "collected").exists()
    assert "no test failed" in project.tiers("run", "t", "--failed", code=2)


@pytest.mark.slow
def test_bytecode_is_made_on_all_cores_only_where_it_is_missing(project):
    project.pytest_tier("def test_it(): pass", "workers = 2")
    assert ("Making bytecode" in project.tiers("run", "t")) == (usable_cores() > 1)
    project.config('[tier.t]\npaths = ["tests/test_it.py"]\nworkers = 2')
    assert "Making bytecode" not in project.tiers("run", "t")
