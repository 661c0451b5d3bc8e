"""Which files something depends on, and a digest of them that reads only those that changed."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from nox_tiers.errors import UsageError
from nox_tiers.files import digest_of, sha256_of, signature_of, walk, write_atomically
from nox_tiers.git import git
from nox_tiers.platforms import WINDOWS
from nox_tiers.provision.cache import Cache, cache_root

_OUTPUTS = ("dist/", ".tiers/", ".nox/")  # unless they are committed
_NEVER_INPUTS = {
    *(".git", ".tiers", ".nox", ".tox", ".venv", "__pycache__", ".DS_Store"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".coverage"),
}
_SETTLED_NS = 2_000_000_000  # a write within one tick of a coarse clock keeps the signature


def list_inputs(root: Path, declared: Sequence[str] | None, key: str = "inputs") -> list[str]:
    """The files that `declared` names; by default, all that git does not ignore."""
    if declared is None:
        cache = cache_root()
        inside = [f"{cache.relative_to(root).as_posix()}/"] if cache.is_relative_to(root) else []
        return sorted(name for name in _unignored(root) if not name.startswith(tuple(inside)))
    found: set[str] = set()
    for pattern in declared:
        if Path(pattern).is_absolute() or not pattern or re.search(r"[^/]\*\*|\*\*[^/]", pattern):
            fix = "Give a path or a glob from the project's root, as in src/**/*.py."
            raise UsageError(f"{key}: `{pattern}` is not a relative path or glob.", fix)
        matches = [root / pattern] if (root / pattern).exists() else list(root.glob(pattern))
        if not matches:
            raise UsageError(
                f"{key}: `{pattern}` matches nothing in {root}.", "Correct or drop it."
            )
        for path in matches:
            name = Path(os.path.relpath(path, root)).as_posix()
            if _NEVER_INPUTS.isdisjoint(Path(name).parts) or path == root / pattern:
                found.update(_below(root, name) if path.is_dir() else [name])
    return sorted(name for name in found if not name.startswith("dist/") or "." not in declared)


def fingerprint(
    root: Path, names: Iterable[str], cache: Cache, purpose: str, *, modes: bool = True
) -> str:
    """A digest of these files' names and content, and of which ones are executable."""
    store = cache.work_folder("hashes", root) / f"{digest_of(purpose)[:12]}.msgpack"
    known: dict[bytes, tuple[str, str]] = {}
    # On Windows the change time is the time of creation, so no signature can be trusted.
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        if not WINDOWS:
            known = msgspec.msgpack.decode(store.read_bytes(), type=dict[bytes, tuple[str, str]])
    settled, digests, now = {}, {}, time.time_ns()
    for name, status in _files(root, names):
        signature, key = f"{signature_of(status)}:{status.st_ino}", os.fsencode(name)
        old_signature, digest = known.get(key, ("", ""))
        if old_signature != signature:
            digest = signature  # of a file that cannot be read, or has just gone
            with contextlib.suppress(FileNotFoundError, PermissionError):
                digest = sha256_of(f"{root}/{name}")
        if now - status.st_ctime_ns > _SETTLED_NS:
            settled[key] = (signature, digest)
        digests[name] = digest + "x" * bool(modes and status.st_mode & stat.S_IXUSR)
    if settled != known:
        write_atomically(store, msgspec.msgpack.encode(settled))
    return digest_of(digests)


def newest_change(root: Path, names: Iterable[str]) -> tuple[float, str]:
    return max(((status.st_mtime, name) for name, status in _files(root, names)), default=(0, ""))


def _unignored(root: Path) -> set[str]:
    outputs = (f"--exclude={name}" for name in _OUTPUTS)
    listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", *outputs)
    if not listed:  # no repository, or one that ignores this whole folder
        return {name for name in _below(root, ".") if not name.startswith(_OUTPUTS)}
    return {
        name.rstrip("/")
        for name in listed.split("\0")
        if name and "__pycache__/" not in name and ".egg-info/" not in name
    }


def _below(root: Path, folder: str) -> Iterator[str]:
    prefix = "" if folder == "." else f"{folder}/"
    names = (prefix + name for name, _ in walk(root / folder, _NEVER_INPUTS))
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
            if not any(parent.is_relative_to(real) for parent in (root, *above)):
                inner = (f"{name}/{each}" for each in sorted(_unignored(real)))
                yield from _files(root, inner, (*above, real))
