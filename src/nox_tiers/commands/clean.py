"""`tiers clean`: remove a project's evidence and kept homes, and show or prune the cache."""

import itertools
import sys
from pathlib import Path

from nox_tiers.cache.store import Cache
from nox_tiers.commands import command_parser
from nox_tiers.config.load import find_root
from nox_tiers.sandbox.workspace import sweep
from nox_tiers.system import console
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import remove, size_of

parser = command_parser("clean")
parser.add_argument(
    "--cache", action="store_true", help="also remove every cache entry that is not in use"
)
parser.add_argument("--older-than", type=float, metavar="DAYS", help="only entries idle so long")


def main(words: list[str]) -> int:
    given, root = parser.parse_args(words), find_root()
    older_than = given.older_than
    if root and (evidence := root / ".tiers").is_dir():
        console.say(f"Removed {evidence} ({_megabytes(size_of(evidence))})")
        remove(evidence)
    for workspace in sweep(kept_for=root):
        console.say(f"Removed {workspace}")
    prune = given.cache or older_than is not None
    with Cache() as cache:
        rows = []
        for usage in list(cache.usage()):
            fate = "kept"
            if prune and usage.idle_days >= (older_than or 0):
                fate = "removed" if cache.prune(usage) else "in use"
            rows.append((usage.kind, usage.label, fate, usage.size))
        for name in ("uv-downloads", "pythons", "bootstrap", "memos"):
            with ignoring(FileNotFoundError):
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
