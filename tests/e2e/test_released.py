"""What a release stored still opens, and the names that it offered still exist."""

import importlib
import json
import re
import shutil
import sys

import msgspec
import pytest
from ruamel.yaml import YAML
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

SAMPLES = REPOSITORY / "tests" / "released"
RELEASES = ["b1f5e6f", "ada0d56"]
LATEST = SAMPLES / RELEASES[-1]


def read_json(file):
    return json.loads(file.read_bytes())


def holds(new, old):
    """Whether every field of `old` is in `new`, with the same value."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.fixture(params=RELEASES)
def release(request):
    return SAMPLES / request.param


@pytest.fixture
def names(release):
    return read_json(release / "names.json")


@pytest.fixture
def sample(project, release):
    """The released project at the very commit that its reports name, with those reports."""
    project.copy(release / "project")
    for stored in project.root.rglob("*.in"):
        stored.rename(stored.with_suffix(""))
    project.write(".gitignore", "dist\n")
    (project.root / "tool.sh").chmod(0o755)
    project.env |= dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")
    project.git("init", "-q")
    project.git("add", "-A")
    project.git("commit", "-qm", "Sample")
    assert (
        project.git("rev-parse", "HEAD")
        == read_json(release / "reports/unit/latest.json")["commit"]
    )
    shutil.copytree(release / "reports", project.root / ".tiers")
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
def test_stored_files_open_whole(release, pattern, kind):
    files = list(release.glob(pattern))
    assert files
    for file in files:
        opened = json.loads(msgspec.json.encode(read_record(file, kind)))
        assert holds(opened, read_json(file)), file


@posix_only
def test_the_gate_accepts_released_reports_and_misses_a_shard(sample):
    assert "The gate passed" in sample.tiers("gate", "--on", "push")
    shutil.rmtree(min(sample.root.glob(".tiers/unit/2*")))
    assert "shard 1/2 is missing" in sample.tiers("gate", "--on", "push", code=1)


@posix_only
@pytest.mark.parametrize("release", ["b1f5e6f"], indirect=True)
def test_released_durations_split_the_shards_as_they_did(sample):
    released = read_json(min(sample.root.glob(".tiers/unit/2*/results.json")))
    sample.tiers("run", "unit", "--shard", "1/2")
    now = read_json(sample.evidence("unit") / "results.json")
    assert now["assigned"] == released["assigned"]


@posix_only
@pytest.mark.parametrize("release", ["b1f5e6f"], indirect=True)
def test_failed_reruns_what_a_released_run_failed(sample):
    assert "0 passed, 1 failed" in sample.tiers("run", "red", "--failed", code=1)


@posix_only
@pytest.mark.parametrize("release", ["ada0d56"], indirect=True)
def test_failed_reruns_a_released_list_that_outlived_its_run(sample):
    """The list holds one test that failed, and one that the run never reached."""
    shutil.rmtree(min(sample.root.glob(".tiers/red/2*")))
    assert "1 passed, 1 failed" in sample.tiers("run", "red", "--failed", code=1)


@posix_only
def test_report_shows_released_runs(sample):
    assert "red/test_red.py::test_red" in sample.tiers("report")


@pytest.mark.skipif(platforms.current().name != "linux-x86_64", reason="the receipt is for Linux")
def test_a_released_receipt_still_vouches_for_its_build(sample, release):
    shutil.copytree(release / "dist", sample.root / "dist")
    sample.write("dist/tool-linux-x86_64/tool", (sample.root / "tool.sh").read_text())
    sample.tiers("run", "unit", env={"CI": "true"})
    binary = sample.report("unit")["binary"]
    assert (binary["origin"], binary["verified"]) == ("dist", True)


def test_released_config_keys_and_profile_tiers_exist(tmp_path, names):
    tables = msgspec.json.schema(Document)["$defs"]
    for table, keys in names["config"].items():
        assert set(keys) <= tables[table]["properties"].keys()
    profile = from_raw(tmp_path, "tiers.toml", {"extends": "apm"})
    assert set(names["apm tiers"]["all"]) <= profile.config.tier.keys()


def test_released_options_and_tasks_exist(names):
    commands = parsers()[1]
    for command, options in names["options"].items():
        assert set(options) <= commands[command]._option_string_actions.keys()
    for task, arguments in names["tasks"].items():
        assert set(arguments) <= {each.name for each in namespace.tasks[task].get_arguments()}


def test_released_names_can_be_imported(names):
    for module, exported in names["modules"].items():
        imported = importlib.import_module(module)
        assert [name for name in exported if not hasattr(imported, name)] == []


def test_released_fixtures_and_markers_exist(project):
    plugin = read_json(LATEST / "names.json")["apm plugin"]
    pytest_with_plugin = [sys.executable, "-m", "pytest", "-p", "nox_tiers.apm.plugin"]
    fixtures = project.run(*pytest_with_plugin, "--fixtures").stdout
    assert set(plugin["fixtures"]) <= set(re.findall(r"^(\w+) .*-- ", fixtures, re.MULTILINE))
    markers = project.run(*pytest_with_plugin, "--markers").stdout
    assert set(plugin["markers"]) <= set(re.findall(r"@pytest\.mark\.(\w+)", markers))


def test_released_workflows_and_checks_keep_their_names(project):
    workflows = read_json(LATEST / "names.json")["apm workflows"]
    project.config('extends = "apm"\nci.install = "nox-tiers @ https://example.invalid/tiers.zip"')
    project.commit()
    project.tiers("workflows")
    assert [file for file in workflows["files"] if not (project.root / file).is_file()] == []
    workflow = YAML(typ="safe").load(project.root / ".github/workflows/tiers-pull-request.yml")
    checks = {job.get("name") for job in workflow["jobs"].values()}
    assert set(workflows["pull request checks"]) <= checks
