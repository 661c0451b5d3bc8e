"""What a release stored still opens, and the names that it offered still exist."""

import importlib
import json
import shutil

import msgspec
import pytest
from support.project import REPOSITORY, posix_only

from nox_tiers.cli import parsers
from nox_tiers.config.load import from_raw
from nox_tiers.config.schema.document import Document
from nox_tiers.history.report import Report
from nox_tiers.provision.binary.receipt import Receipt
from nox_tiers.runners.outcome import Results
from nox_tiers.system import platforms
from nox_tiers.system.records import read_record
from nox_tiers.tasks import namespace

RELEASED = REPOSITORY / "tests" / "released" / "b1f5e6f"
NAMES = json.loads((RELEASED / "names.json").read_bytes())
SAMPLE_COMMIT = "27eaeb5881f3cd9ee03001971f8caedc043d7f1d"


def holds(new, old):
    """Whether every field of `old` is in `new`, with the same value."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.fixture
def sample(project):
    """The released project at the very commit that its reports name, with those reports."""
    project.copy(RELEASED / "project")
    for stored in project.root.rglob("*.in"):
        stored.rename(stored.with_suffix(""))
    project.write(".gitignore", "dist\n")
    (project.root / "tool.sh").chmod(0o755)
    project.env |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
    project.git("init", "-q")
    project.git("add", "-A")
    project.git("commit", "-qm", "Sample")
    assert project.git("rev-parse", "HEAD") == SAMPLE_COMMIT
    shutil.copytree(RELEASED / "reports", project.root / ".tiers")
    project.write(".tiers/.gitignore", "*\n")
    return project


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("reports/**/report.json", Report),
        ("reports/**/results.json", Results),
        ("dist/*.receipt.json", Receipt),
    ],
)
def test_stored_files_open_whole(pattern, kind):
    files = list(RELEASED.glob(pattern))
    assert files
    for file in files:
        opened = json.loads(msgspec.json.encode(read_record(file, kind)))
        assert holds(opened, json.loads(file.read_bytes())), file


@posix_only
def test_the_gate_accepts_released_reports_and_misses_a_shard(sample):
    assert "The gate passed" in sample.tiers("gate", "--on", "push")
    shutil.rmtree(min(sample.root.glob(".tiers/unit/2*")))
    assert "shard 1/2 is missing" in sample.tiers("gate", "--on", "push", code=1)


@posix_only
def test_released_durations_split_the_shards_as_they_did(sample):
    released = json.loads(min(sample.root.glob(".tiers/unit/2*/results.json")).read_bytes())
    sample.tiers("run", "unit", "--shard", "1/2")
    now = json.loads((sample.evidence("unit") / "results.json").read_bytes())
    assert now["assigned"] == released["assigned"]


@posix_only
def test_failed_reruns_what_a_released_run_failed(sample):
    assert "0 passed, 1 failed" in sample.tiers("run", "red", "--failed", code=1)


@pytest.mark.skipif(platforms.current().name != "linux-x86_64", reason="the receipt is for Linux")
def test_a_released_receipt_still_vouches_for_its_build(sample):
    shutil.copytree(RELEASED / "dist", sample.root / "dist")
    sample.write("dist/tool-linux-x86_64/tool", (sample.root / "tool.sh").read_text())
    sample.tiers("run", "unit", env={"CI": "true"})
    binary = sample.report("unit")["binary"]
    assert (binary["origin"], binary["verified"]) == ("dist", True)


def test_released_config_keys_and_profile_tiers_exist(tmp_path):
    tables = msgspec.json.schema(Document)["$defs"]
    for table, keys in NAMES["config"].items():
        assert set(keys) <= tables[table]["properties"].keys()
    profile = from_raw(tmp_path, "tiers.toml", {"extends": "apm"})
    assert set(NAMES["apm tiers"]["all"]) <= profile.config.tier.keys()


def test_released_options_and_tasks_exist():
    commands = parsers()[1]
    for command, options in NAMES["options"].items():
        assert set(options) <= commands[command]._option_string_actions.keys()
    for task, arguments in NAMES["tasks"].items():
        assert set(arguments) <= {each.name for each in namespace.tasks[task].get_arguments()}


@pytest.mark.parametrize("module", NAMES["modules"])
def test_released_names_can_be_imported(module):
    imported = importlib.import_module(module)
    assert [name for name in NAMES["modules"][module] if not hasattr(imported, name)] == []
