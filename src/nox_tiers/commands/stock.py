"""`tiers build`, `tiers runtimes` and `tiers clean`: filling and emptying what we keep."""

import contextlib
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

from nox_tiers import console, platforms
from nox_tiers.config.project import Project
from nox_tiers.errors import UsageError, suggest
from nox_tiers.files import remove, size_of
from nox_tiers.interrupts import handling_interrupts
from nox_tiers.provision.build import Build
from nox_tiers.provision.cache import Cache
from nox_tiers.provision.provide import ensure_runtime
from nox_tiers.provision.release import write_release
from nox_tiers.provision.runtimes import is_cached
from nox_tiers.provision.tools import find_tool
from nox_tiers.sandbox.workspace import sweep


def build(project: Project, *, rebuild: bool, strict: bool) -> int:
    binary = project.config.binary
    if not binary or not binary.has_source:
        fix = "Give [binary] a name, and one of spec, script, entry-point or build."
        raise UsageError(f"{project.file} declares no binary to build.", fix)
    with handling_interrupts(), Cache() as cache:
        job = Build(project.root, binary, platforms.current(), cache, strict=strict)
        dist = write_release(job, rebuild=rebuild)
    for path in (dist.executable, dist.archive):
        console.say(f"Wrote {path.relative_to(project.root).as_posix()}")
    return 0


def runtimes(project: Project, names: Sequence[str], *, fetch: bool) -> int:
    """List the runtimes. Named ones, or with `fetch` all that tiers use, are installed first."""
    known = project.config.runtime
    users: dict[str, list[str]] = {name: [] for name in known}
    for tier, variants in project.variants.items():
        for name in {name for variant in variants for name in variant.settings.runtimes}:
            users[name].append(tier)
    for name in (name for name in names if name not in known):
        raise UsageError(f"There is no runtime `{name}`.", suggest(name, known))
    python = project.config.python
    with handling_interrupts(), Cache() as cache:
        for name in names or [name for name in known if fetch and users[name]]:
            node = known[name].node
            tools = [find_tool(f"node{node}", project.root)] if node else []
            ensure_runtime(name, known[name], python, tools, cache)
        rows = [
            (name, runtime.version, "yes" if is_cached(name, runtime, cache) else "no")
            for name, runtime in known.items()
        ]
    header = ("Runtime", "Version", "Cached", "Used by")
    console.table(header, [(*row, ", ".join(users[row[0]])) for row in rows])
    return 0


def clean(root: Path | None, *, cache_too: bool, older_than: float | None) -> int:
    """Remove a project's evidence and kept homes; show the cache, and prune it if asked."""
    if root and (evidence := root / ".tiers").is_dir():
        console.say(f"Removed {evidence} ({_megabytes(size_of(evidence))})")
        remove(evidence)
    for workspace in sweep(kept_for=root):
        console.say(f"Removed {workspace}")
    prune = cache_too or older_than is not None
    with Cache() as cache:
        rows = []
        for usage in list(cache.usage()):
            due = prune and usage.idle_days >= (older_than or 0)
            fate = ("removed" if cache.prune(usage) else "in use") if due else "kept"
            rows.append((usage.kind, usage.label, fate, usage.size))
        for name in ("uv-downloads", "pythons", "bootstrap", "memos"):
            with contextlib.suppress(FileNotFoundError):
                size, fate = size_of(cache.root / name), "kept"
                if Path(sys.prefix).is_relative_to(cache.root / name) or cache.in_use_by_others():
                    fate = "in use"
                elif prune and not older_than:
                    remove(cache.root / name)
                    fate = "removed"
                rows.append((name, "", fate, size))
        console.say(f"Cache: {cache.root}")
    summed = [
        (*key, _megabytes(sum(row[3] for row in group)))
        for key, group in itertools.groupby(sorted(rows), key=lambda row: row[:3])
    ]
    console.table(("Kind", "What", "State", "Size"), summed)
    if not prune:
        console.say("`tiers clean --cache` empties it, and `--older-than DAYS` prunes it.")
    return 0


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
