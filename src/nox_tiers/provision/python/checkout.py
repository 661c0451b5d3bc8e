"""What git and the file system say of the folder of a package."""

import datetime
import os
from collections.abc import Iterator
from pathlib import Path

from nox_tiers.system.console import ignoring
from nox_tiers.system.git import files_in, git, ignored_in


def repository_of(folder: Path) -> Path:
    top = (git(folder, "rev-parse", "--show-toplevel") or "").strip()
    return Path(top).resolve() if top else folder


def history(folder: Path) -> list[str | None]:
    """The commit, the branch, the edits and the tags: all that a version is made from."""
    status = git(folder, "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno")
    state = [line for line in (status or "").splitlines() if not line.startswith("# branch.ab")]
    if not all(line.startswith("#") for line in state):  # setuptools-scm dates an edited tree
        state.append(str(datetime.datetime.now(datetime.UTC).date()))
    distance = git(folder, "describe", "--tags", "--long", "--always")
    return [*state, distance, git(folder, "show-ref", "--tags")]


def tracked(folder: Path) -> set[Path]:
    return {folder / name for name in files_in(folder)}


def ignored(folder: Path) -> list[Path]:
    names = ignored_in(folder)
    return [folder / name for name in names if not any(map(_is_cache, name.split("/")))]


def _is_cache(name: str) -> bool:
    return name.startswith(".") or name == "__pycache__"


def changed_since(began: int, folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        if "CACHEDIR.TAG" in names or "pyvenv.cfg" in names:  # Cargo's target/, an environment
            folders.clear()
            continue
        folders[:] = [name for name in folders if not _is_cache(name)]
        for name in names:
            path = Path(parent, name)
            with ignoring(OSError):
                if not _is_cache(name) and path.stat().st_ctime_ns >= began:
                    yield path
