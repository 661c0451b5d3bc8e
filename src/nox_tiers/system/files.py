"""Writing, walking, hashing and removing files without ever following a link out."""

import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Container, Iterator
from pathlib import Path

from nox_tiers.system.console import ignoring
from nox_tiers.system.platforms import WINDOWS

_JUNCTION = 0xA0000003  # how Windows tags its own kind of link to a folder
_WINDOWS_PAUSES = [0.01 * 2**attempt for attempt in range(10)]  # ten seconds in all, like uv


def digest_of(*parts: object) -> str:
    """A hash of JSON-like values that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def sha256_of(path: Path | str) -> str:
    with open(path, "rb") as file:  # noqa: PTH123 - called for every file, where Path is slow
        return hashlib.file_digest(file, "sha256").hexdigest()


def signature_of(status: os.stat_result) -> str:
    """Changes on every write. The change time, unlike the modification time, cannot be put back."""
    times = f"{status.st_mtime_ns}:{status.st_ctime_ns}"
    return f"{status.st_size}:{times}:{status.st_mode}:{status.st_ino}"


def walk(folder: Path | str, skip: Container[str] = ()) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Every file and link below `folder`, with its relative POSIX path."""
    pending = [("", os.fspath(folder))]
    while pending:
        prefix, path = pending.pop()
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.name in skip:
                    continue
                if entry.is_dir(follow_symlinks=False) and not (WINDOWS and _is_link(entry.path)):
                    pending.append((f"{prefix}{entry.name}/", entry.path))
                else:
                    yield prefix + entry.name, entry


def size_of(folder: Path) -> int:
    return sum(entry.stat(follow_symlinks=False).st_size for _, entry in walk(folder))


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.write_bytes(content)
        rename(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def rename(old: Path, new: Path) -> None:
    """Move a file or a folder. A file that is at `new` is replaced."""
    _patiently(lambda: old.replace(new))


def make_executable(path: Path) -> None:
    if not os.access(path, os.X_OK):
        path.chmod(path.stat().st_mode | 0o111)


def remove(path: Path) -> None:
    """Remove a file, a link or a tree, read-only parts included."""
    _patiently(lambda: _remove(_at_any_length(path)))


def _patiently(action: Callable[[], object]) -> None:
    """Windows refuses while another program, such as a virus scanner, has a file open."""
    pauses = _WINDOWS_PAUSES if WINDOWS else ()
    for pause in pauses:
        try:
            action()
        except PermissionError:
            time.sleep(pause)
        else:
            return
    action()


def _at_any_length(path: Path) -> Path:
    """Unless a setting says otherwise, Windows takes over 260 characters only in this form."""
    if not WINDOWS or (full := os.path.abspath(path)).startswith("\\\\?\\"):  # noqa: PTH100
        return path
    return Path(f"\\\\?\\UNC{full[1:]}" if full.startswith("\\\\") else f"\\\\?\\{full}")


def _remove(path: Path) -> None:
    if not path.is_dir() or _is_link(path):
        _allow_removal(path)
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        _allow_removal(path)
        with ignoring(FileNotFoundError):  # another run may be sweeping it too
            shutil.rmtree(path)


def _is_link(path: Path | str) -> bool:
    status = os.lstat(path)
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _JUNCTION


def _allow_removal(path: Path) -> None:
    with ignoring(FileNotFoundError):
        if _is_link(path):
            return
        if path.is_dir():
            path.chmod(stat.S_IRWXU)
            for child in path.iterdir():
                _allow_removal(child)
        elif WINDOWS:  # elsewhere a file's mode is no obstacle, and it may be a hard link
            path.chmod(stat.S_IWRITE)
