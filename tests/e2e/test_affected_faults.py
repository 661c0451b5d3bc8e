"""The law of `--affected`: each test that fails in a full run is one that it chose."""

import json
import random
import re
import sys

import pytest
from support.project import Project, posix_only
from support.seed import SEED
from support.shop import FAULTS, FILES, write_shop

pytestmark = [pytest.mark.slow, posix_only]
BYSTANDER = "tests/test_bystander.py::test_bystander"


def failures(project):
    results = json.loads((project.evidence() / "results.json").read_bytes())["results"]
    return {each["test"] for each in results if each["outcome"] == "failed"}


def failures_of_a_full_run(project):
    """By plain pytest, which shares no code with what is under test."""
    env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = ["-p", "no:cacheprovider", "--assert=plain", "--tb=no", "-rfE", "tests"]
    run = project.run(sys.executable, "-m", "pytest", *options, env=env, code=None)
    if "ImportError while loading conftest" in run.stdout:  # then no test can run at all
        return {BYSTANDER}
    return set(re.findall(r"^(?:FAILED|ERROR) (\S+)", run.stdout, re.MULTILINE))


def repair(project, fault):
    if fault.file in FILES:
        project.write(fault.file, FILES[fault.file])
    else:
        (project.root / fault.file).unlink()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shop"))
    write_shop(project)
    project.commit()
    project.tiers("run", "t", "--affected")
    yield project
    project.close()


@pytest.mark.xdist_group("recorded-shop")
@pytest.mark.parametrize("name", FAULTS)
def test_each_test_that_a_fault_breaks_is_chosen(recorded, name):
    fault = FAULTS[name]
    fault.plant(recorded.root)
    try:
        plan = json.loads(recorded.tiers("run", "t", "--plan", "--json", "--affected"))["affected"]
        broken = failures_of_a_full_run(recorded)
    finally:
        repair(recorded, fault)
    assert not plan["all"]
    assert broken
    assert broken <= plan["tests"].keys()
    assert fault.is_wide or BYSTANDER not in plan["tests"].keys() - broken


def test_a_seeded_series_of_edits_on_two_workers_misses_nothing(project):
    """Here each record comes from partial runs, in another order and on other workers."""
    write_shop(project)
    project.tiers("run", "t", "--affected", "--workers", "2")
    narrow = [
        name for name, fault in FAULTS.items() if not fault.is_wide and "teardown" not in name
    ]
    chance = random.Random(SEED)
    for _ in range(3):
        faults = [FAULTS[name] for name in chance.sample(narrow, 5)]
        for fault in faults:
            fault.plant(project.root)
        project.tiers("run", "t", "--affected", code=1)
        assert failures(project) == failures_of_a_full_run(project), faults
        for fault in faults:
            repair(project, fault)
        project.tiers("run", "t", "--affected")
    assert "0 of " in project.tiers("run", "t", "--affected")
