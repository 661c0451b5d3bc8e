"""`tiers clean`: remove a project's evidence and kept homes, and show or prune the cache."""

import sys
import time
from collections import Counter
from pathlib import Path

from nox_tiers.cache import trim
from nox_tiers.cache.store import Cache
from nox_tiers.commands import command_parser
from nox_tiers.config.load import find_root
from nox_tiers.sandbox.workspace import sweep
from nox_tiers.system import console
from nox_tiers.system.files import remove, size_of

# Environments and nox-tiers itself run from these, so they go only when the cache is emptied.
_PROGRAMS = ("pythons", "bootstrap")

parser = command_parser("clean")
parser.add_argument(
    "--cache", action="store_true", help="also remove every cache entry that is not in use"
)
parser.add_argument(
    "--older-than",
    type=float,
    metavar="DAYS",
    help="also remove the cache entries that no run has used for this many days",
)


def main(words: list[str]) -> int:
    given = parser.parse_args(words)
    root = find_root()
    if root and (root / ".tiers").is_dir():
        console.say(f"Removed {root / '.tiers'} ({_megabytes(size_of(root / '.tiers'))})")
        remove(root / ".tiers")
    for workspace in sweep(kept_for=root):
        console.say(f"Removed {workspace}")
    days = given.older_than
    if given.cache and days is None:
        days = 0
    with Cache() as cache:
        for checkout in trim.drop_orphans(cache):
            console.say(f"Removed the cache entries of {checkout}, which is gone")
        sizes = _prune(cache, days)
        console.say(f"Cache: {cache.root} (limit: {_megabytes(cache.limit)})")
    rows = [(*key, _megabytes(size)) for key, size in sorted(sizes.items())]
    console.table(("Kind", "What", "State", "Size"), rows)
    if days is None:
        console.say("`tiers clean --cache` empties it, and `--older-than DAYS` prunes it.")
    return 0


def _prune(cache: Cache, days: float | None) -> Counter[tuple[str, str, str]]:
    """Drop what has been idle for so long. Returns the sizes by kind, label and state."""
    sizes: Counter[tuple[str, str, str]] = Counter()
    for usage in trim.measure(cache):
        state = "kept"
        if days is not None and (not days or time.time() - usage.last_used >= days * 86400):
            state = "removed" if trim.drop(cache, usage.path) else "in use"
        sizes[usage.kind, usage.label, state] += sum(usage.files.values())
    for name in _PROGRAMS:
        folder = cache.root / name
        if not folder.is_dir():
            continue
        size = size_of(folder)
        state = "kept"
        if Path(sys.prefix).is_relative_to(folder):
            state = "in use"
        elif days == 0:
            state = "removed" if trim.drop(cache, folder) else "in use"
        sizes[name, "", state] += size
    return sizes


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
