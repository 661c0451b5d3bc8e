"""Keeping the cache bounded: first by dropping what served checkouts that are gone, and then the
least recently used entries above the limit."""

import os
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from nox_tiers.cache.store import Cache, label_of
from nox_tiers.system import console
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import digest_of, remove, walk, write_atomically

# Folders that all runs share without a lease. Any of their files can be fetched or found again.
SHARED = ("uv-downloads", "memos")
_MEASURE_AFTER_SECONDS = 86400
# Trimming leaves some room, or every new entry would have the whole cache measured again.
_SHARE_TO_KEEP = 0.9


class Usage(NamedTuple):
    path: Path
    kind: str
    label: str
    last_used: float
    files: dict[int, int]
    """The size of each, by its inode: uv links one file into many environments."""


def trim(cache: Cache) -> None:
    """Call it at the end of a run, while the cache is open, so that the run's own entries stay.
    Usually it only reads a few small files. It never fails a run."""
    with ignoring(OSError):
        drop_orphans(cache)
    with ignoring(OSError):
        if _may_be_too_large(cache):
            shrink(cache)


def drop_orphans(cache: Cache) -> list[Path]:
    """Drop the entries of checkouts that are gone, and return those checkouts."""
    gone = set()
    for home, checkout in cache.checkouts().items():
        if not os.path.isdir(checkout) and drop(cache, home):  # noqa: PTH112 - it never raises
            console.debug(f"cache drop: {home.parent.name}/{home.name}: {checkout} is gone")
            gone.add(checkout)
    for checkout in gone:
        _drop_bytecode(cache, checkout)
    return sorted(gone)


def shrink(cache: Cache) -> None:
    """Measure the cache, and if it is above its limit, drop the least recently used."""
    remove(cache.root / "trash")
    remove(cache.root / "growth")
    usages = sorted(measure(cache), key=lambda usage: usage.last_used)
    holders: Counter[int] = Counter()
    sizes: dict[int, int] = {}
    for usage in usages:
        holders.update(usage.files.keys())
        sizes.update(usage.files)
    total = sum(sizes.values())
    goal = cache.limit * _SHARE_TO_KEEP if total > cache.limit else total
    for usage in usages:
        if total > goal and drop(cache, usage.path):
            console.debug(f"cache drop: {usage.path}: the cache is above its limit")
            holders.subtract(usage.files.keys())
            total -= sum(size for inode, size in usage.files.items() if not holders[inode])
    write_atomically(cache.root / "measured", f"{total} {cache.limit}".encode())


def measure(cache: Cache) -> list[Usage]:
    usages = []
    for home in cache.entries():
        with ignoring(FileNotFoundError):  # another run has dropped it
            used = home.stat().st_mtime
            usages.append(Usage(home, home.parent.name, label_of(home), used, _files_of(home)))
    for name in SHARED:
        folder = cache.root / name
        with ignoring(FileNotFoundError):
            used = max(path.lstat().st_mtime for path in (folder, *folder.iterdir()))
            usages.append(Usage(folder, name, "", used, _files_of(folder)))
    return usages


def drop(cache: Cache, path: Path) -> bool:
    """Remove an entry or a shared folder, unless it is in use."""
    with ignoring(OSError):  # Windows refuses while any program has a file of it open
        if path.parent == cache.root:
            if cache.in_use_by_others():
                return False
            cache.discard(path)
        elif not cache.drop(path):
            return False
        _drop_bytecode(cache, path)
        return True
    return False


def _may_be_too_large(cache: Cache) -> bool:
    """By its last measurement and the entries added since. Work folders and downloads grow
    unseen, so a measurement is trusted for a day."""
    measured = cache.root / "measured"
    growth = cache.root / "growth"
    try:
        size, limit = map(int, measured.read_bytes().split())
        added = sum(map(int, growth.read_bytes().split())) if growth.exists() else 0
    except (FileNotFoundError, ValueError):
        return True
    if time.time() - measured.stat().st_mtime > _MEASURE_AFTER_SECONDS:
        return True
    # If what is in use fills the cache by itself, measuring again would change nothing.
    is_news = added > cache.limit * (1 - _SHARE_TO_KEEP) or size <= limit or limit != cache.limit
    return is_news and size + added > cache.limit


def _files_of(folder: Path) -> dict[int, int]:
    files = {}
    for _, entry in walk(folder):
        try:
            files[entry.inode()] = entry.stat(follow_symlinks=False).st_size
        except FileNotFoundError:
            continue
    return files


def _drop_bytecode(cache: Cache, folder: Path) -> None:
    """PYTHONPYCACHEPREFIX keeps a folder's bytecode under that folder's whole path."""
    prefix = cache.root / "work" / digest_of("bytecode")[:20]
    remove(prefix / folder.relative_to(folder.anchor))
