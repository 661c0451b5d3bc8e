"""Looking at the project's files again once a run is over: does the report name what ran?"""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.inputs.declared import filled
from nox_tiers.inputs.scan import is_in_a_tool_cache, is_never_an_input
from nox_tiers.inputs.tree import Tree
from nox_tiers.plan import Plan
from nox_tiers.system.console import ignoring
from nox_tiers.system.git import git


class Usage(NamedTuple):
    """What a run was seen to do with files, wherever they lie. Names are relative to the root."""

    read: frozenset[str] = frozenset()
    looked: frozenset[str] = frozenset()
    listed: frozenset[str] = frozenset()
    wrote: frozenset[str] = frozenset()
    read_first: frozenset[str] = frozenset()
    """Those that it read before it wrote to them, if it ever did."""
    looked_first: frozenset[str] = frozenset()


class Audit(NamedTuple):
    changed: Sequence[str] = ()
    """The files that were edited during the run, even if the edit was undone."""
    untracked: Sequence[str] = ()
    """The files that the run could read or did read, and that no commit holds."""
    appeared: Sequence[str] = ()
    """The new files that git does not ignore, and that the run was not seen to write."""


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
    paths = [*map(str, also), *filled(plan, [plan.settings.junit or ""])]
    if plan.options.save_durations and plan.settings.durations:
        paths.append(plan.settings.durations)
    outputs = set(tree.names_of(paths))
    for name in tree.untracked & tree.statuses.keys():
        if is_our_stream(tree.statuses[name]):
            outputs.add(name)
    return outputs - {"."}


def is_our_stream(status: os.stat_result) -> bool:
    streams = [stream for stream in (sys.__stdout__, sys.__stderr__) if stream]
    return any(os.path.samestat(status, os.fstat(stream.fileno())) for stream in streams)


def _used_in_the_project(usage: Usage) -> set[str]:
    used = set()
    for name in usage.read | usage.looked:
        if not (name.startswith("../") or is_never_an_input(name) or is_in_a_tool_cache(name)):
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
    tracked = git(root, "ls-files", "-z", "--recurse-submodules", "--", ":/")
    return older - set(tracked.split("\0")) if tracked else set()
