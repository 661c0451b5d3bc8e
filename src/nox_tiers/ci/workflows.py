"""`tiers workflows`, and how the files on disk differ from what it would write."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path

from nox_tiers.ci.hand_written import name_clashes, refused_calls
from nox_tiers.ci.install import can_move, disagreeing_pins
from nox_tiers.ci.render import ALL_FILES, MARK, render, workflows
from nox_tiers.ci.rules import unknown_permissions
from nox_tiers.config.project import Project
from nox_tiers.system import console
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import write_atomically
from nox_tiers.system.git import git


def write_workflows(project: Project) -> int:
    wanted = render(project)
    found = _on_disk(project.root)
    if not wanted and not _ours(found):
        fix = 'Give a tier its events, like ci.on = ["pull_request"].'
        raise UsageError("No tier runs in CI, so there is no workflow to write.", fix)
    for path in wanted:
        if path in found and path not in _ours(found):
            cause = f"{path} was not written by `tiers workflows`, so nothing was changed."
            raise UsageError(cause, "Rename that file, then run this again.")
    for path, text in wanted.items():
        if found.get(path) == text:
            console.say(f"unchanged {path}")
        else:
            write_atomically(project.root / path, text.encode())
            console.say(f"wrote {path}")
    for path in sorted(_ours(found).keys() - wanted.keys()):
        (project.root / path).unlink()
        console.say(f"removed {path}")
    for warning in _warnings(project):
        console.warn(warning)
    return 0


def problems(project: Project) -> Iterator[str]:
    """All that `tiers check` holds against the workflows."""
    yield from disagreeing_pins(project)
    diffs = drift(project)
    if diffs is None:
        console.say("No workflows to compare: ci.install is not set.")
        return
    for diff in diffs:
        yield f"A generated file differs from the config. Run `tiers workflows`.\n{diff}"
    yield from refused_calls(project)
    yield from name_clashes(project, workflows(project))


def drift(project: Project) -> list[str] | None:
    """A diff for each file that is out of date, or None if the project generates no workflows."""
    found = _on_disk(project.root)
    if not project.config.ci.install and not _ours(found):
        return None
    wanted = render(project)
    diffs = []
    for path in sorted({*wanted, *_ours(found)}):
        if found.get(path) != wanted.get(path):
            lines = difflib.unified_diff(
                found.get(path, "").splitlines(),
                wanted.get(path, "").splitlines(),
                f"{path} ({'on disk' if path in found else 'missing'})",
                f"{path} ({'from the config' if path in wanted else 'no longer generated'})",
                lineterm="",
            )
            diffs.append("\n".join(lines) or f"{path} differs in its last line break.")
    return diffs


def _on_disk(root: Path) -> dict[str, str]:
    """Read as text, so that a checkout with Windows line ends is no difference."""
    return {
        path: (root / path).read_text(encoding="utf-8-sig", errors="replace")
        for path in ALL_FILES
        if (root / path).exists()
    }


def _ours(files: dict[str, str]) -> dict[str, str]:
    return {path: text for path, text in files.items() if text.startswith(MARK)}


def _warnings(project: Project) -> Iterator[str]:
    if (git(project.root, "rev-parse", "--show-prefix") or "").strip():
        yield "GitHub reads workflows only at a repository's root, and this project is below it."
    if can_move(project):
        yield "ci.install can change under CI. End it with @COMMIT, or with #sha256=HASH."
    yield from disagreeing_pins(project)
    tier = project.config.validate.tier
    if (
        tier
        and "github" in project.config.ci.publish
        and "tag" not in project.tier(tier).ci.triggers
    ):
        yield f'No upgrade is tested before a release. Add "tag" to tier.{tier}.ci.on.'
    for step in project.config.ci.setup_steps:
        if "uses" in step and not re.search(r"^\./|[@:][0-9a-f]{40,}$", str(step["uses"])):
            yield f"ci.setup-steps: {step['uses']} is not pinned to a commit."
    for key, scope in unknown_permissions(project):
        yield f"{key}: `{scope}` is new to nox-tiers. If GitHub lacks it too, no job will start."
    yield from refused_calls(project)
    yield from name_clashes(project, workflows(project))
