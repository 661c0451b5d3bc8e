"""The generated workflows of a small project, run by act."""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile

import pytest
from support.act import Act
from support.project import REPOSITORY
from support.repository import Repository
from support.workflows import read_yaml
from uv import find_uv_bin

from nox_tiers.ci.workflows import write_workflows
from nox_tiers.config.load import load
from nox_tiers.system import platforms

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="act plays a Linux runner"),
    pytest.mark.xdist_group("act"),
]

PLATFORM = platforms.current().name
SECRET = "hV3kq9Zr7TbW2xLm5NcY8d"
SHARED = """
[ci]
install = "vendor/WHEEL"
publish = PUBLISH
MORE
[defaults]
ci.platforms = ["PLATFORM"]
"""
SHARDS = """
[tier.unit]
paths = ["tests"]
min-tests = 4
min-coverage = 100
ci = { on = ["pull_request"], shards = 2, name = "Unit tests" }
"""
BINARY = """
[binary]
name = "hello"
build = ["install", "-m", "755", "hello.sh", "{binary}"]
inputs = ["hello.sh"]
sign = ["sh", "{project}/sign.sh", "{binary}"]
stamp = { file = "hello.sh", find = "hello", replace = "hello" }
[validate]
tier = "smoke"

[tier.docs]
command = ["false"]
ci.on.pull_request.paths = ["docs/**"]

[tier.smoke]
binary = "built"
command = ["sh", "smoke.sh", "{binary}", "{matrix.name}"]
matrix.name = ["world"]
ci = { on = ["pull_request", "merge_group", "tag"], needs = ["docs"] }
"""
ADVISORY = """
[tier.live]
command = ["sh", "-c", "echo key=$API_KEY; exit 1"]
secrets = ["API_KEY"]
ci = { on = ["tag"], advisory = true, secrets.API_KEY = "LIVE_KEY" }
"""
RELEASE = """
[ci.job.installer]
uses = "./.github/workflows/installer.yml"
on = ["tag"]
needs = ["build"]

[ci.job.announce]
uses = "./.github/workflows/announce.yml"
needs = ["release"]
"""
FILES = {
    ".gitignore": "dist/\n",
    "noxfile.py": "import nox_tiers\n\nnox_tiers.register(prefix='tier_')\n",
    "hello.sh": '#!/bin/sh\necho "hello $1"\necho 1.0.0\n',
    "install.sh": "exit 0\n",
    "sign.sh": '[ "$SIGN_KEY" != revoked-certificate ] && echo "echo signed" >> "$1"\n',
    "smoke.sh": '"$@" && echo "signing key: ${SIGN_KEY-none}" && ${TIERS_PREVIOUS_BINARY:-true}\n',
    "greeting.py": "def greet(n):\n"
    + "".join(f"    if n == {n}:\n        return {n}\n" for n in range(4)),
    "tests/test_greeting.py": "import pytest\nfrom greeting import greet\n\n"
    "@pytest.mark.parametrize('n', range(4))\ndef test_greet(n):\n    assert greet(n) == n\n",
    "pyproject.toml": '[build-system]\nrequires = ["hatchling"]\n'
    'build-backend = "hatchling.build"\n'
    '[project]\nname = "greeting"\nversion = "1.0.0"\n'
    '[tool.hatch.build]\ninclude = ["greeting.py"]\n[tool.coverage.run]\nsource = ["greeting"]\n',
    ".github/workflows/installer.yml": """
on: workflow_call
jobs:
  install:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c
        with: {pattern: tiers-*-binary-*, path: dist}
      - run: ls dist/hello-*.tar.gz && sh install.sh
""",
    ".github/workflows/announce.yml": """
on:
  workflow_call:
    inputs: {tag: {type: string}, prerelease: {type: boolean}}
jobs:
  post:
    runs-on: ubuntu-24.04
    steps:
      - run: gh announce ${{ inputs.tag }} ${{ inputs.prerelease && 'early' || 'final' }}
""",
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [find_uv_bin(), "build", "-q", "--wheel", "-o", folder]
    subprocess.run(build, cwd=REPOSITORY, check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def act(tmp_path_factory, wheel):
    return Act(tmp_path_factory.mktemp("act"), wheel)


@pytest.fixture
def project_with(tmp_path, wheel):
    """Each job costs seconds, so a test takes only the parts of the config that it needs."""

    def make(*parts, single_job=False):
        repository = Repository(tmp_path / "project")
        (repository.root / "vendor").mkdir()
        (repository.root / "vendor" / wheel.name).write_bytes(wheel.read_bytes())
        shared = SHARED.replace("WHEEL", wheel.name).replace("PLATFORM", PLATFORM)
        shared = shared.replace("PUBLISH", '["github", "pypi"]' if RELEASE in parts else "[]")
        more = [f'single-job = ["{PLATFORM}"]'] if single_job else []
        if BINARY in parts:
            more.append('sign-secrets = ["SIGN_KEY"]')
        shared = shared.replace("MORE", "\n".join(more))
        repository.commit({"tiers.toml": "".join([shared, *parts]), **FILES})
        write_workflows(load(repository.root))
        repository.base = repository.commit({})
        return repository

    return make


def pull_request(act, repository, change):
    repository.commit(change)
    payload = {"number": 1, "pull_request": {"number": 1, "base": {"sha": repository.base}}}
    return act.run(repository.root, "tiers-pull-request.yml", "pull_request", payload)


def tag(act, repository, name, *options, key="valid-certificate"):
    secrets = [f"--secret=LIVE_KEY={SECRET}", f"--secret=SIGN_KEY={key}"]
    payload = {"ref": f"refs/tags/{name}"}
    return act.run(repository.root, "tiers-tag.yml", "push", payload, *secrets, *options)


def offer_release(act, name):
    bundle = act.folder / "releases" / name / f"hello-{PLATFORM}"
    bundle.mkdir(parents=True)
    (bundle / "hello").write_text(f"#!/bin/sh\necho upgrading from {name}\n")
    (bundle / "hello").chmod(0o755)
    shutil.make_archive(str(bundle), "gztar", bundle.parent, bundle.name)
    shutil.rmtree(bundle)


def test_a_pull_request_reaches_a_green_gate(act, project_with):
    repository = project_with(SHARDS, BINARY)
    run = pull_request(act, repository, {"README.md": "A change outside docs/.\n"})
    jobs = ["tiers-check", "tiers-changes", "tiers-build", "unit", "unit-result", "smoke"]
    assert run.results == dict.fromkeys([*jobs, "tiers-gate"], "success"), run.whole_log
    table = " ".join(run.logs["tiers-gate"].split())
    assert f"unit {PLATFORM} 2/2 4 0 0 100.0% passed" in table
    assert "not due" in table
    assert "\nhello world\n" in run.logs["smoke"]
    assert "passed the inspection" in run.logs["tiers-build"]
    (report,) = run.artifacts.glob("*-evidence-smoke-attempt-1/smoke/world/latest.json")
    assert '"origin": "dist"' in report.read_text()


def test_a_failed_shard_and_an_edited_workflow_turn_the_gate_red(act, project_with):
    repository = project_with(SHARDS)
    path = ".github/workflows/tiers-pull-request.yml"
    change = {
        "greeting.py": FILES["greeting.py"].replace("return 3", "return 4"),
        path: (repository.root / path).read_text().replace("name: Tiers check", "name: Edited"),
    }
    run = pull_request(act, repository, change)
    failed = {job for job, result in run.results.items() if result == "failure"}
    assert failed == {"tiers-check", "unit", "unit-result", "tiers-gate"}, run.whole_log
    assert f"unit {PLATFORM} 2/2 3 1 0 " in " ".join(run.logs["tiers-gate"].split())
    assert "The job tiers-check ended as failure." in run.logs["tiers-gate"]
    assert "-    name: Edited\n+    name: Tiers check" in run.logs["tiers-check"]


@pytest.mark.parametrize("single_job", [False, True], ids=["many jobs", "single job"])
def test_a_green_tag_is_signed_tested_upgraded_and_published(act, project_with, single_job):
    repository = project_with(BINARY, ADVISORY, RELEASE, single_job=single_job)
    for name in ("v0.9.0", "v0.10.0", "v2.0.0"):
        offer_release(act, name)
    run = tag(act, repository, "v1.0.0")
    run.results.pop("live", None)
    assert set(run.results.values()) == {"success"}, run.whole_log
    assert "failed (advisory)" in run.logs["tiers-gate"]
    tested = run.logs[f"tiers-{PLATFORM}" if single_job else "smoke"]
    assert "hello world\n1.0.0\nsigned\nsigning key: none\nupgrading from v0.10.0\n" in tested
    (log,) = run.artifacts.glob("*-evidence-*/live/*/output.log")
    assert "key=***" in log.read_text()
    assert SECRET not in log.read_text()
    assert "PASSED" in run.logs["tiers-package"]
    assert "It starts:" in run.logs["tiers-package"]

    archive = f"dist/hello-{PLATFORM}.tar.gz"
    (uploaded,) = run.artifacts.glob("tiers-tag-binary-*/*.tar.gz")
    with tarfile.open(uploaded) as opened:
        assert opened.extractfile(f"hello-{PLATFORM}/hello").read().endswith(b"echo signed\n")
    attest, release, *later = run.calls
    assert attest == f"attest {hashlib.sha256(uploaded.read_bytes()).hexdigest()}  {archive}"
    assert release.endswith(f"--prerelease=false {archive} {archive}.sha256")
    package = "greeting-1.0.0-py2.py3-none-any.whl greeting-1.0.0.tar.gz"
    assert sorted(later) == ["gh announce v1.0.0 final", f"pypi {package}"]


def test_a_first_pre_release_is_marked_and_stays_off_pypi(act, project_with):
    repository = project_with(BINARY, RELEASE)
    repository.commit({"hello.sh": FILES["hello.sh"].replace("1.0.0", "1.0.0rc1")})
    run = tag(act, repository, "v1.0.0rc1")
    assert len(run.calls) == 3, run.whole_log
    assert "This is the first release" in run.logs["smoke"]
    assert "--prerelease=true" in run.calls[1]
    assert run.calls[2] == "gh announce v1.0.0rc1 early"


@pytest.mark.parametrize(
    ("key", "single_job"), [("revoked-certificate", False), ("", True)], ids=["failed", "no key"]
)
def test_a_build_that_is_not_signed_publishes_nothing(act, project_with, key, single_job):
    repository = project_with(BINARY, RELEASE, single_job=single_job)
    run = tag(act, repository, "v1.0.0", key=key)
    build = f"tiers-{PLATFORM}" if single_job else "tiers-build"
    assert "binary.sign" in run.logs[build], run.whole_log
    assert f"The job {build} ended as failure." in run.logs["tiers-gate"], run.whole_log
    assert not list(run.artifacts.glob("*-binary-*"))
    assert run.calls == []


def test_a_failed_hand_written_job_stops_the_release(act, project_with):
    repository = project_with(BINARY, RELEASE)
    # act gives up at a called workflow that fails, where Actions goes on to the gate. So that the
    # gate is what stops the release, act gets a copy with the called job in the call's place.
    folder = repository.root / ".github/workflows"
    workflow = read_yaml(folder / "tiers-tag.yml")
    call = workflow["jobs"]["installer"]
    call |= read_yaml(repository.root / call.pop("uses"))["jobs"]["install"]
    repository.commit({"install.sh": "exit 1\n", ".github/inlined.yml": json.dumps(workflow)})
    run = act.run(
        repository.root,
        "../inlined.yml",
        "push",
        {"ref": "refs/tags/v1.0.0"},
        "--secret=SIGN_KEY=valid-certificate",
    )
    assert run.results["smoke"] == run.results["tiers-check"] == "success", run.whole_log
    assert "The job installer ended as failure." in run.logs["tiers-gate"]
    assert run.results["tiers-gate"] == "failure"
    assert run.calls == []


def test_a_tag_that_the_binary_does_not_print_fails_the_build(act, project_with):
    repository = project_with(BINARY)
    run = tag(act, repository, "v2.0.0", "--job=tiers-build")
    assert run.results == {"tiers-build": "failure"}, run.whole_log
    assert "Wrong version: expected v2.0.0" in run.logs["tiers-build"]


def test_the_merge_queue_reuses_the_main_branchs_build_and_saves_nothing(act, project_with):
    repository = project_with(BINARY.replace("stamp =", "# stamp ="))  # it would follow the commit
    main, only_build = {"ref": "refs/heads/main"}, "--job=tiers-build"
    first = act.run(repository.root, "tiers-cache.yml", "push", main, only_build)
    assert "Building hello" in first.logs["tiers-build"], first.whole_log

    repository.commit({"README.md": "No input of the binary.\n"})
    queue = "--env=GITHUB_REF=refs/heads/gh-readonly-queue/main/pr-1"
    second = act.run(repository.root, "tiers-merge-group.yml", "merge_group", {}, only_build, queue)
    assert second.results == {"tiers-build": "success"}, second.whole_log
    assert "Building hello" not in second.logs["tiers-build"]
    assert [ref.name for ref in act.folder.glob("caches/refs/heads/*")] == ["main"]
