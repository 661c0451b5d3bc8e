"""Make the edits of one step of nox-tiers' "Migrating APM": `python scripts/adopt_tiers.py 1|2`.

It retires the tests that pin the text of the old scripts and workflows, with the code that only
they used. It writes nothing unless every edit applies. Step 2 removes this script.
"""

import ast
import re
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NoReturn

TOPOLOGY = "tests/quality/test_ci_topology.py"
ADO = "tests/unit/test_ado_live_workflow_contract.py"
SHARED = "tests/workflow_contracts.py"
GUARDS = '''\
"""What the workflows that nox-tiers generates must keep, whatever tiers.toml says."""

from __future__ import annotations

import re
from pathlib import Path

import pytest

from tests.workflow_contracts import load_workflow, workflow_job, workflow_step

GITHUB = Path(__file__).resolve().parents[2] / ".github"
PLATFORMS = ("linux-x86_64", "linux-arm64", "darwin-x86_64", "darwin-arm64", "windows-x86_64")


def _text(event: str) -> str:
    return (GITHUB / "workflows" / f"tiers-{event}.yml").read_text(encoding="utf-8")


def _events_that_name(word: str) -> set[str]:
    events = ("pull-request", "merge-group", "push", "tag", "schedule", "manual")
    return {event for event in events if re.search(rf"\\b{word}\\b", _text(event))}


def test_the_merge_gate_waits_for_the_tiers_and_each_unit_shard() -> None:
    gate = workflow_job(load_workflow(GITHUB / "workflows" / "merge-gate.yml"), "gate")
    expression = workflow_step(gate, "Wait for all required checks")["env"]["EXPECTED_CHECKS"]
    _, in_the_queue, on_a_pull_request = re.findall(r"'([^']*)'", expression)
    required = {"Tiers gate", "Build & Test Shard 1 (Linux)", "Build & Test Shard 2 (Linux)"}
    assert required <= set(in_the_queue.split(","))
    assert required <= set(on_a_pull_request.split(","))


@pytest.mark.parametrize("tier", ["lifecycle_smoke", "quality", "integration_sealed"])
def test_a_tier_runs_before_the_merge(tier: str) -> None:
    assert {"pull-request", "merge-group"} <= _events_that_name(tier)


@pytest.mark.parametrize(
    "word",
    ["unit", "core_smoke", "integration", "lifecycle_built", "installer_windows", *PLATFORMS],
)
def test_a_release_covers_each_tier_and_platform(word: str) -> None:
    assert "tag" in _events_that_name(word)


def test_a_pull_request_gets_no_secret() -> None:
    assert "secrets." not in _text("pull-request")


@pytest.mark.parametrize("tier", ["core_smoke", "installer_windows"])
def test_a_tier_that_starts_what_users_download_gets_no_token(tier: str) -> None:
    steps = []
    for job in load_workflow(GITHUB / "workflows" / "tiers-tag.yml")["jobs"].values():
        steps += [step for step in job.get("steps", []) if f"-s {tier}" in step.get("run", "")]
    assert steps
    assert not re.search(r"secrets\\.|github\\.token", str(steps))


def test_only_the_merge_queue_gets_the_ado_token() -> None:
    assert _events_that_name("ADO_APM_PAT") <= {"merge-group"}


def test_the_live_hero_runs_only_on_trusted_events() -> None:
    assert _events_that_name("live_hero") == {"schedule", "manual"}


def test_only_a_draft_may_have_provisional_baselines() -> None:
    name = "APM_ALLOW_PROVISIONAL_BASELINES"
    for path in (GITHUB / "workflows").glob("*.yml"):
        assert name not in path.read_text(encoding="utf-8")
    steps = load_workflow(GITHUB / "actions" / "tiers-setup" / "action.yml")["runs"]["steps"]
    [condition] = [step.get("if", "") for step in steps if name in str(step)]
    assert "github.event_name == 'pull_request' && github.event.pull_request.draft" in condition
    assert "||" not in condition
'''
ACTION_CHECK = """\
name: The release, through apm-action
on:
  workflow_call:
    inputs:
      tag: {type: string, required: true}
permissions: {contents: read}
jobs:
  pack:
    runs-on: ubuntu-24.04
    continue-on-error: true  # outside services can fail it
    steps:
      - id: apm
        uses: microsoft/apm-action@v1
        with:
          apm-version: ${{ inputs.tag }}
          dependencies: '- microsoft/apm-sample-package'
          working-directory: ${{ runner.temp }}/consumer
          target: claude
          isolated: true
          pack: true
          archive: true
      - run: test -f "$BUNDLE"
        env: {BUNDLE: '${{ steps.apm.outputs.bundle-path }}'}
      - if: failure()
        run: echo "::warning::apm-action could not use this release. Look before the next one."
"""

# For comments and docs, in this order.
NEW_NAMES = [
    (r"(guardrail.*)build-release\.yml", r"\1ci.yml"),
    (r"(post-merge.*)build-release\.yml", r"\1tiers-push.yml"),
    (r"build-release\.yml(?=.*(post-merge|full))", "tiers-push.yml"),
    (r"build-release\.yml", "tiers-tag.yml"),
    (r"`\S*ci-integration\.yml` \(`--fail-under`\)", "`ci.coverage` in `tiers config`"),
    (r"ci-integration\.yml", "tiers-merge-group.yml"),
    (r"ci-runtime\.yml", "tiers-schedule.yml"),
    (r"CI/CD Pipeline release job", "release job of tiers-tag.yml"),
    (r"ci\.yml's lifecycle-smoke job", "the tier lifecycle_smoke"),
]
NOT_RENAMED = [
    "CHANGELOG.md",
    # These describe the old jobs, so they need new text and not only new names.
    ".apm/instructions/cicd.instructions.md",
    "docs/src/content/docs/contributing/integration-testing.md",
    # `apm install` copies these from .apm/.
    ".agents",
    ".github/instructions",
]

# The new text of each file. None removes it.
edits: dict[str, str | None] = {}


def refuse(path: str, wanted: str) -> NoReturn:
    sys.exit(
        f"error: {path} lacks {wanted}, so nothing was changed.\n"
        "  Run step 1 and then step 2, once each, in the checkout's root. If APM has changed\n"
        "  since commit 3aa0365, adapt this script's step to it."
    )


def read(path: str) -> str:
    if not Path(path).is_file():
        refuse("The checkout", path)
    return edits.get(path) or Path(path).read_text(encoding="utf-8")


def replace(path: str, pattern: str, new: str) -> None:
    edits[path], count = re.subn(pattern, new, read(path))
    if not count:
        refuse(path, f"`{pattern}`")


def names_used(node: ast.AST) -> set[str]:
    """With arguments, since that is how a test names its fixtures."""
    names = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load):
            names.add(each.id)
        elif isinstance(each, ast.arg):
            names.add(each.arg)
        elif isinstance(each, ast.alias):
            names.add(each.name)
    return names


def definitions(path: str) -> dict[str, ast.stmt]:
    found: dict[str, ast.stmt] = {}
    for node in ast.parse(read(path)).body:
        if isinstance(node, ast.FunctionDef):
            found[node.name] = node
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            found[node.targets[0].id] = node
    return found


def delete(path: str, nodes: list[ast.stmt]) -> None:
    """Delete statements with their comments, and then the definitions that only they used."""
    lines = read(path).splitlines(keepends=True)
    for node in sorted(nodes, key=lambda node: -node.lineno):
        start = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])]) - 1
        while lines[start - 1].lstrip().startswith("#") or not lines[start - 1].strip():
            start -= 1
        del lines[start : node.end_lineno]
    edits[path] = "".join(lines)
    released = set().union(*map(names_used, nodes)) - names_used(ast.parse(read(path)))
    unused = [node for name, node in definitions(path).items() if name in released]
    if unused:
        delete(path, unused)


def drop(path: str, *globs: str) -> None:
    """Delete the functions with these names, and the tests that use one as a fixture."""
    found = definitions(path)
    names = set()
    for glob in globs:
        matching = {name for name in found if fnmatchcase(name, glob)}
        if not matching:
            refuse(path, f"`{glob}`")
        names |= matching
    delete(path, [node for name, node in found.items() if names & {name, *names_used(node)}])


def shorten(path: str, function: str, *names: str) -> None:
    """Delete the statements of a function that use or set one of these names."""
    node = definitions(path).get(function)
    if not isinstance(node, ast.FunctionDef):
        refuse(path, f"`{function}`")
    chosen = []
    for statement in node.body:
        if any(isinstance(each, ast.Name) and each.id in names for each in ast.walk(statement)):
            chosen.append(statement)
    if not chosen:
        refuse(path, f"`{names[0]}` in `{function}`")
    delete(path, chosen)


def step_1() -> None:
    wiring = "tests/unit/integration/test_integration_wiring_invariants.py"
    drop(wiring, "test_script_uses_directory_invocation")
    drop(ADO, "test_integration_script_owns_explicit_marker_selection")
    shorten(TOPOLOGY, "_assert_merge_group_full_lifecycle_path", "script")


def step_2() -> None:
    for job in ("test-architecture", "lifecycle-smoke"):
        replace(".github/workflows/ci.yml", rf"(?m)(^  #.*\n)*^  {job}:\n(^(    .*|\s*)\n)*", "")
    gate = ".github/workflows/merge-gate.yml"
    replace(
        gate, r"Build \(Linux\),Smoke Test [^']*' \|\| '([^']*)", r"Tiers gate' || '\1,Tiers gate"
    )

    drop(ADO, "test_release_*")
    drop("tests/unit/test_guardrailing_hero_topology.py", "test_runtime_workflow_runs_live_hero_*")
    shorten(TOPOLOGY, "_assert_topology", "ci", "ratchet", "ratchet_callers", "RATCHET_CHECK")
    lifecycle = "test_lifecycle_smoke_is_required_and_hermetic"
    shorten(TOPOLOGY, lifecycle, "ci", "job", "timeout", "_assert_merge_group_full_lifecycle_path")
    drop(TOPOLOGY, "test_provisional_ci_opt_in_*", "provisional_ci", "provisional_lifecycle_job")
    # They now check where the ratchets lie, and that the lifecycle tests are required.
    replace(TOPOLOGY, "ratchets_remain_non_required", "ratchets_lie_in_their_folders")
    replace(
        TOPOLOGY,
        rf'(?s){lifecycle}(\(\) -> None:\n) +""".*?"""\n+',
        r"test_lifecycle_smoke_is_required\1",
    )
    edits["tests/unit/test_tiers_workflow_contract.py"] = GUARDS
    edits[".github/workflows/gh-aw-compat.yml"] = ACTION_CHECK

    for path in (
        *(
            f".github/workflows/{name}.yml"
            for name in ("build-release", "ci-integration", "ci-runtime")
        ),
        "scripts/test-dependency-integration.sh",
        "scripts/windows/test-dependency-integration.ps1",
        "scripts/windows/test-release-validation.ps1",
        "tests/unit/test_platform_contract_workflow.py",
        "scripts/adopt_tiers.py",
    ):
        read(path)
        edits[path] = None
    drop_unused_helpers()
    rename_mentions()


def rename_mentions() -> None:
    old = "build-release|ci-integration|ci-runtime|lifecycle-smoke"
    search = ["git", "grep", "-lzE", old, "--", *(f":!{path}" for path in NOT_RENAMED)]
    for path in subprocess.check_output(search, encoding="utf-8").split("\0")[:-1]:
        if path in edits and edits[path] is None:
            continue
        text = read(path)
        for pattern, new in NEW_NAMES:
            text = re.sub(pattern, new, text)
        if text != read(path):
            edits[path] = text


def drop_unused_helpers() -> None:
    used = names_used(ast.parse(read(SHARED)))
    for path in {*edits, *(each.as_posix() for each in Path("tests").rglob("*.py"))}:
        text = edits[path] if path in edits else read(path)
        if text and path.endswith(".py") and "workflow_contracts" in text:
            for node in ast.parse(text).body:
                if not isinstance(node, ast.ImportFrom):
                    used |= names_used(node)
    delete(SHARED, [node for name, node in definitions(SHARED).items() if name not in used])


def main() -> None:
    steps = {"1": step_1, "2": step_2}
    if len(sys.argv) != 2 or sys.argv[1] not in steps:
        sys.exit("usage: python scripts/adopt_tiers.py 1|2")
    steps[sys.argv[1]]()
    for path, text in edits.items():
        if text is None:
            Path(path).unlink()
        else:
            Path(path).write_text(text, encoding="utf-8", newline="\n")
        print("Removed" if text is None else "Wrote", path)


if __name__ == "__main__":
    main()
