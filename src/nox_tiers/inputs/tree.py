"""One snapshot of a project's files: the answer to "what changed?" for every stage."""

import copy
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import msgspec

from nox_tiers.cache.store import Cache, cache_root
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import digest_of, sha256_of, signature_of, walk, write_atomically
from nox_tiers.system.git import git
from nox_tiers.system.platforms import WINDOWS

_OUTPUTS = ("dist/", ".tiers/", ".nox/")  # unless they are committed
NEVER_SCANNED = frozenset({".git", ".tiers"})
TOOL_CACHES = frozenset(
    {
        "__pycache__",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
        ".hypothesis",
        ".coverage",
        ".nox",
        ".tox",
        ".DS_Store",
    }
)
NEVER_INPUTS = NEVER_SCANNED | TOOL_CACHES | {".venv"}
SETTLED_NS = 2_000_000_000  # a write within one tick of a coarse clock keeps the signature
_Hashes = dict[bytes, tuple[str, str]]  # a file's signature and digest, by its name


class Tree:
    """The files' metadata at one moment. Content is read on demand, and only if it is new."""

    def __init__(self, root: Path, cache: Cache, names: Iterable[str]) -> None:
        self.root = root
        self.cache = cache
        self.listed = self.names = sorted(names)
        self.untracked: set[str] = set()
        self.statuses = dict(_files(root, self.names))
        self.outside: list[str] = []
        """The files of the folders that it covers beside the root."""
        self._folders: list[Path] = []
        """The folders whose files git was asked for."""

    def beside(self, folders: Iterable[Path]) -> "Tree":
        """A copy that also covers all that git does not ignore in these folders."""
        tree = self.including([])
        for folder in folders:
            names, untracked = _listing(folder)
            if folder == self.root:
                tree = tree.including(names)
            else:
                moved = {name: _name_of(folder / name, self.root) for name in names}
                names = set(moved.values())
                untracked = {moved[name] for name in untracked}
                tree = tree.including(names)
                tree.outside = [*tree.outside, *(name for name in names if name.startswith("../"))]
            tree.listed = sorted({*tree.listed, *names})
            tree.untracked = tree.untracked | untracked
            tree._folders = [*tree._folders, folder]
        return tree

    def including(self, names: Iterable[str]) -> "Tree":
        """A copy that also covers these files, from now on."""
        tree = copy.copy(self)
        new = set(names).difference(self.names)
        if new:
            tree.names = sorted([*self.names, *new])
            tree.statuses = dict(_files(self.root, new)) | self.statuses
        return tree

    def again(self) -> "Tree":
        """The same folders and files, as they are now."""
        return self.emptied().beside(self._folders).including(self.names)

    def emptied(self) -> "Tree":
        """One that remembers no file's status, and so looks at each anew."""
        return Tree(self.root, self.cache, [])

    def changed_in(self, later: "Tree") -> set[str]:
        """Its files that were written, replaced or removed since, even if they were put back."""
        return {
            name
            for name, status in self.statuses.items()
            if name not in later.statuses
            or signature_of(later.statuses[name]) != signature_of(status)
        }

    def names_of(self, paths: Iterable[str]) -> Iterator[str]:
        """Each path as seen from the root. Our cache is left out: it has digests of its own."""
        inside = f"{self.root}{os.sep}"
        cache = f"{self.cache.root}{os.sep}"
        for path in paths:
            whole = os.path.normpath(os.path.join(inside, path))  # noqa: PTH118 - Path is slow
            if f"{whole}{os.sep}".startswith(cache):
                continue
            if whole.startswith(inside):
                yield whole.removeprefix(inside).replace(os.sep, "/")
                continue
            try:
                yield _name_of(Path(whole), self.root)
            except ValueError:  # Windows: it is on another drive
                yield whole

    def select(self, declared: Sequence[str] | None, key: str = "inputs") -> list[str]:
        """The files that the config's `key` names. With none declared, the whole tree."""
        return self.names if declared is None else _matching(self.root, declared, key)

    def digest(self, names: Iterable[str], *, modes: bool = True) -> str:
        """A digest of these files' names and content, and of which ones are executable."""
        return digest_of(self.digests(names, modes=modes))

    def digests(self, names: Iterable[str], *, modes: bool = True) -> dict[str, str]:
        """Each file's own digest. A name may be a folder, or lie outside the snapshot."""
        learnt: _Hashes = {}
        digests = {}
        now = time.time_ns()
        for name, status in self._statuses_of(names):
            signature = signature_of(status)
            key = os.fsencode(name)
            known_signature, digest = self._hashes.get(key, ("", ""))
            if known_signature != signature:
                digest = signature  # of a file that cannot be read, or has just gone
                with ignoring(FileNotFoundError, PermissionError):
                    digest = sha256_of(f"{self.root}/{name}")
                if now - status.st_ctime_ns > SETTLED_NS:
                    learnt[key] = (signature, digest)
            digests[name] = f"{digest}x" if modes and status.st_mode & stat.S_IXUSR else digest
        if learnt:
            self._hashes = self._hashes | learnt
            write_atomically(self._store, msgspec.msgpack.encode(self._hashes))
        return digests

    def newest_change(self, names: Iterable[str]) -> tuple[float, str]:
        times = ((status.st_mtime, name) for name, status in self._statuses_of(names))
        return max(times, default=(0, ""))

    def _statuses_of(self, names: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
        for name in names:
            if name in self.statuses:
                yield name, self.statuses[name]
            else:
                yield from _files(self.root, [name])

    @cached_property
    def _store(self) -> Path:
        return self.cache.work_folder("hashes", self.root) / "hashes.msgpack"

    @cached_property
    def _hashes(self) -> _Hashes:
        # On Windows the change time is the time of creation, so no signature can be trusted.
        if not WINDOWS:
            with ignoring(FileNotFoundError, msgspec.DecodeError):
                return msgspec.msgpack.decode(self._store.read_bytes(), type=_Hashes)
        return {}


def snapshot(root: Path, cache: Cache, *, has_checkout: bool = True) -> Tree:
    """All below `root` that git does not ignore."""
    return Tree(root, cache, []).beside([root] if has_checkout else [])


def unignored(root: Path) -> set[str]:
    return _listing(root)[0]


def _listing(root: Path) -> tuple[set[str], set[str]]:
    """All that git does not ignore, and those of them that it does not track."""
    outputs = (f"--exclude={name}" for name in (*_OUTPUTS, ".coverage"))
    listed = git(root, "ls-files", "-zt", "--cached", "--others", "--exclude-standard", *outputs)
    lines = [line.rstrip("/") for line in (listed or "").split("\0") if line]
    names = {line[2:] for line in lines if "__pycache__/" not in line and ".egg-info/" not in line}
    if not listed:  # no repository, or one that ignores this whole folder
        names = {name for name in _below(root, ".") if not name.startswith(_OUTPUTS)}
    # git lists another repository as one name, which ends in a slash.
    for line in (listed or "").split("\0"):
        if line.endswith("/") and is_worktree(root / line[2:], of=root):
            names.discard(line[2:-1])
    if (cache := cache_root()).is_relative_to(root):
        inside = f"{cache.relative_to(root).as_posix()}/"
        names = {name for name in names if not name.startswith(inside)}
    return names, names - {line[2:] for line in lines if not line.startswith("?")}


def is_worktree(folder: Path, *, of: Path) -> bool:
    """Whether the folder is another worktree of the same repository."""
    if not (folder / ".git").is_file():
        return False
    question = ("rev-parse", "--path-format=absolute", "--git-common-dir")
    repository = git(folder, *question)
    return bool(repository) and repository == git(of, *question)


def _name_of(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _matching(root: Path, declared: Sequence[str], key: str) -> list[str]:
    found: set[str] = set()
    for pattern in declared:
        if Path(pattern).is_absolute() or not pattern or re.search(r"[^/]\*\*|\*\*[^/]", pattern):
            fix = "Give a path or a glob from the project's root, as in src/**/*.py."
            raise UsageError(f"{key}: `{pattern}` is not a relative path or glob.", fix)
        matches = [root / pattern] if (root / pattern).exists() else list(root.glob(pattern))
        if not matches:
            cause = f"{key}: `{pattern}` matches nothing in {root}."
            raise UsageError(cause, "Correct or drop it.")
        for path in matches:
            name = _name_of(path, root)
            if NEVER_INPUTS.isdisjoint(Path(name).parts) or path == root / pattern:
                found.update(_below(root, name) if path.is_dir() else [name])
    return sorted(name for name in found if not name.startswith("dist/") or "." not in declared)


def _below(root: Path, folder: str) -> Iterator[str]:
    prefix = "" if folder == "." else f"{folder}/"
    names = (prefix + name for name, _ in walk(root / folder, NEVER_INPUTS))
    return (name for name in names if ".egg-info/" not in name)


def _files(
    root: Path, names: Iterable[str], above: tuple[Path, ...] = ()
) -> Iterator[tuple[str, os.stat_result]]:
    """The regular files among `names`, and those inside submodules and linked folders."""
    for name in names:
        try:
            status = os.stat(f"{root}/{name}")  # noqa: PTH116 - Path triples the time
        except OSError:
            continue  # deleted but still tracked, or a dangling link
        if stat.S_ISREG(status.st_mode):
            yield name, status
        elif stat.S_ISDIR(status.st_mode):
            real = (root / name).resolve()
            is_a_loop = any(parent.is_relative_to(real) for parent in (root, *above))
            if not is_a_loop and any(real.glob("*")):  # an unused submodule is not worth asking git
                inner = (f"{name}/{each}" for each in sorted(unignored(real)))
                yield from _files(root, inner, (*above, real))
