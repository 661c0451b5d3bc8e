"""Looking at the project's files again once a run is over: does the report name what ran?"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.inputs.declared import filled, junit_files
from nox_tiers.inputs.facts import Fact, Kind, paths_of
from nox_tiers.inputs.scan import entries_of, is_in_a_tool_cache, is_never_an_input
from nox_tiers.inputs.tree import Tree, is_worktree
from nox_tiers.plan import Plan
from nox_tiers.system.console import ignoring
from nox_tiers.system.git import files_in, ignored_in


class Usage(NamedTuple):
    """What a run was seen to do with files, wherever they lie. Names are relative to the root."""

    read: frozenset[str] = frozenset()
    looked: frozenset[str] = frozenset()
    listed: frozenset[str] = frozenset()
    wrote: frozenset[str] = frozenset()
    read_first: frozenset[str] = frozenset()
    """Those that it read before it wrote to them, if it ever did."""
    looked_first: frozenset[str] = frozenset()
    linked: frozenset[str] = frozenset()
    """It made a link to these, and may have read all below them under another name."""
    is_incomplete: bool = False
    """The observer failed in some process."""


class Audit(NamedTuple):
    changed: Sequence[str] = ()
    """The files that were edited during the run, even if the edit was undone."""
    untracked: Sequence[str] = ()
    """The files that the run could read or did read, and that no commit holds."""
    appeared: Sequence[str] = ()
    """The new files that git does not ignore, and that the run was not seen to write."""


def usage_of(plan: Plan, tree: Tree, facts: Sequence[Fact], loaded: Sequence[str]) -> Usage:
    """`facts` come in the order in which they happened."""
    read = set(loaded)
    looked = set()
    wrote = set()
    read_first = set()
    looked_first = set()
    for fact in facts:
        path = fact.subject
        is_first = fact.time and path not in wrote  # an import has no time
        if fact.kind in (Kind.WROTE, Kind.CREATED):
            wrote.add(path)
        elif fact.kind in (Kind.READ, Kind.IMPORTED, Kind.LINKED):
            read.add(path)
            if is_first:
                read_first.add(path)
        elif fact.kind is Kind.LOOKED:
            looked.add(path)
            if is_first:
                looked_first.add(path)
        elif fact.kind is Kind.SOUGHT:
            looked.update([path, f"{path}.py", f"{path}{os.sep}__init__.py"])
    return Usage(
        read=frozenset(tree.names_of(read)),
        looked=frozenset(tree.names_of(looked)),
        listed=frozenset(tree.names_of(_listed(plan, facts))),
        wrote=frozenset(tree.names_of(wrote)),
        read_first=frozenset(tree.names_of(read_first | (read - wrote))),
        looked_first=frozenset(tree.names_of(looked_first | (looked - wrote))),
        linked=frozenset(tree.names_of(paths_of(facts, Kind.LINKED))),
        is_incomplete=any(fact.kind is Kind.BLIND for fact in facts),
    )


def _listed(plan: Plan, facts: Sequence[Fact]) -> Iterator[str]:
    """On its way to the tier's tests, pytest lists folders whose other names it has no use for."""
    tests = [plan.root / path for path in filled(plan, plan.settings.paths or [])]
    on_the_way = {str(folder) for path in tests for folder in path.parents}
    for fact in facts:
        if fact.kind is Kind.LISTED:
            by_pytest = fact.callers and "_pytest" in Path(fact.callers[0]).parts
            if not (by_pytest and fact.subject in on_the_way):
                yield fact.subject


def audit(tree: Tree, usage: Usage, loaded: set[str], outputs: set[str], began_ns: int) -> Audit:
    """`loaded` is the runner's code and config. `outputs` is what the run was told to write."""
    now = tree.again()
    # What the tests themselves write is their output, unless it is in the commit.
    outputs = outputs | (usage.wrote & (tree.untracked | now.untracked))
    outputs |= usage.wrote - tree.statuses.keys()
    appeared = now.statuses.keys() - tree.statuses.keys() - outputs
    listed = set(tree.listed)
    unlisted_code = loaded - listed - outputs
    vanished = {name for name in unlisted_code if _has_vanished(tree.root, name)}
    changed = (tree.changed_in(now) - outputs) | (appeared & (usage.read | loaded)) | vanished
    used = unlisted_code | _used_in_the_project(usage) - listed - (outputs - usage.read_first)
    untracked = (tree.untracked - outputs) | appeared | _uncommitted(tree.root, used, began_ns)
    return Audit(sorted(changed), sorted(untracked), sorted(appeared))


def outputs_of(plan: Plan, tree: Tree, also: Iterable[Path | str]) -> set[str]:
    """What a run is told to write, and the files that our own output is sent to."""
    paths = list(map(str, also))
    for pattern in filled(plan, filter(None, [plan.settings.junit])):
        paths += [pattern, *map(str, junit_files(plan.root, pattern))]
    if plan.options.save_durations and plan.settings.durations:
        paths.append(plan.settings.durations)
    outputs = set(tree.names_of(paths))
    for name in tree.untracked & tree.statuses.keys():
        if is_our_stream(tree.statuses[name]):
            outputs.add(name)
    return outputs - {"."}


def ignored_inputs(plan: Plan, tree: Tree) -> list[str]:
    """What git ignores and a test could read unseen. A wholly ignored folder is one name.

    Virtual environments are left out, since a test that uses one is seen to start its programs."""
    if plan.in_ci or not plan.has_checkout or plan.settings.inputs is not None:
        return []
    found: list[str] = []
    for name in sorted(ignored_in(plan.root)):
        is_covered = found and found[-1].endswith("/") and name.startswith(found[-1])
        if not is_covered and _may_be_read(tree, name):
            found.append(name)
    return found


def _may_be_read(tree: Tree, name: str) -> bool:
    path = tree.root / name
    if is_never_an_input(name) or is_in_a_tool_cache(name):
        return False
    if name.startswith("dist/") or ".egg-info/" in name or path.is_relative_to(tree.cache.root):
        return False
    if not path.is_dir() or path.is_symlink():
        return not (path.is_file() and is_our_stream(path.stat()))
    if (path / "pyvenv.cfg").is_file() or is_worktree(path, of=tree.root):
        return False
    for inner in entries_of(str(path)):
        if _may_be_read(tree, f"{name}{inner}/" if (path / inner).is_dir() else name + inner):
            return True
    return False


def is_our_stream(status: os.stat_result) -> bool:
    return (status.st_dev, status.st_ino) in our_streams()


def our_streams() -> set[tuple[int, int]]:
    """The device and inode of each file that our output is sent to."""
    identities = set()
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream:
            status = os.fstat(stream.fileno())
            identities.add((status.st_dev, status.st_ino))
    return identities


def _used_in_the_project(usage: Usage) -> set[str]:
    used = set()
    for name in usage.read | usage.looked:
        is_outside = name.startswith("../") or Path(name).is_absolute()
        if not (is_outside or is_never_an_input(name) or is_in_a_tool_cache(name)):
            used.add(name)
    return used


def _has_vanished(root: Path, name: str) -> bool:
    path = root / name
    is_in_an_archive = any(parent.is_file() for parent in path.parents)
    return not name.startswith("../") and not path.exists() and not is_in_an_archive


def _uncommitted(root: Path, names: set[str], began_ns: int) -> set[str]:
    """Those of the files that were there before the run, and that git does not track."""
    older = set()
    for name in names:
        with ignoring(OSError, ValueError):
            if (root / name).is_file() and (root / name).stat().st_ctime_ns < began_ns:
                older.add(name)
    if not older:
        return set()
    tracked = files_in(root, "--recurse-submodules", "--", ":/")
    return older - set(tracked) if tracked else set()
