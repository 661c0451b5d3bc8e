"""Everything below the project, whether git ignores it or not, and whether it has changed."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from nox_tiers.inputs.tree import NEVER_SCANNED, TOOL_CACHES, is_worktree
from nox_tiers.system.files import digest_of, signature_of

_LEFT_OUT = NEVER_SCANNED | TOOL_CACHES


class Item(NamedTuple):
    """What a name stood for at one moment."""

    shape: str
    """Its type and mode, and where it leads if it is a link."""
    signature: str = ""
    """Of a regular file. It changes with every write."""
    changed_ns: int = 0
    identity: tuple[int, int] | None = None
    """A regular file's device and inode."""


ABSENT = Item("absent")
Scan = dict[str, Item]


class TooManyFilesError(Exception):
    pass


def scan(root: Path, cache: Path, limit: int) -> Scan:
    """Links to folders outside the project are followed. Our cache and worktrees are left out."""
    items: Scan = {}
    followed = {root}
    pending = [""]
    while pending:
        folder = pending.pop()
        path = f"{root}/{folder}"
        names = _names_in(path)
        if folder and ".git" in names and is_worktree(Path(path), of=root):
            _drop_worktree(items, folder.removesuffix("/"), root)
            continue
        for name in names:
            if name in _LEFT_OUT:
                continue
            item = items[folder + name] = item_of(path + name)
            if item.shape.startswith("folder") and _enters(path + name, item, cache, followed):
                pending.append(f"{folder}{name}/")
        if len(items) > limit:
            raise TooManyFilesError
    return items


def item_of(path: str) -> Item:
    link = ""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            link = f" -> {os.readlink(path)!a}"  # noqa: PTH115 - Path triples the time
            status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return Item(ABSENT.shape + link)
    mode = f"{status.st_mode:o}{link}"
    if stat.S_ISREG(status.st_mode):
        identity = (status.st_dev, status.st_ino)
        return Item(f"file {mode}", signature_of(status), status.st_ctime_ns, identity)
    return Item(f"folder {mode}" if stat.S_ISDIR(status.st_mode) else mode)


def entries_of(folder: str) -> list[str]:
    """Its names, less those that a scan leaves out."""
    return sorted(set(_names_in(folder)) - _LEFT_OUT)


def listing_of(folder: str) -> str:
    return digest_of(entries_of(folder))


def is_never_an_input(name: str) -> bool:
    return not NEVER_SCANNED.isdisjoint(name.split("/"))


def is_in_a_tool_cache(name: str) -> bool:
    return not TOOL_CACHES.isdisjoint(name.split("/"))


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except (OSError, ValueError):  # it has just gone, or we may not look
        return []


def _enters(folder: str, item: Item, cache: Path, followed: set[Path]) -> bool:
    if " -> " not in item.shape:
        return os.path.normpath(folder) != str(cache)
    real = Path(folder).resolve()
    for seen in (cache, *followed):
        if real.is_relative_to(seen) or seen.is_relative_to(real):
            return False
    followed.add(real)
    return True


def _drop_worktree(items: Scan, name: str, root: Path) -> None:
    """The folders that are there only to hold it go too."""
    del items[name]
    parent = name.rpartition("/")[0]
    if parent and not any(f"{parent}/{each}" in items for each in _names_in(f"{root}/{parent}")):
        _drop_worktree(items, parent, root)
