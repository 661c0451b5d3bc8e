"""Builds in the cache.

A build's key holds the state of the files that it read, and those are known only afterwards. So
the entry under the target's own key is an index: it lists what that target's last builds read.

No key holds the checkout's path, so worktrees share their builds. The exception is a bundle that
names its checkout, and so may run the code that lies there.
"""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.cache.store import Entry
from nox_tiers.provision.binary.build import build
from nox_tiers.provision.binary.patch import edited_code, patch
from nox_tiers.provision.binary.reads import Provenance, Reads
from nox_tiers.provision.binary.target import Target
from nox_tiers.system import console
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import digest_of, remove, rename, walk
from nox_tiers.system.git import commit

_KIND = "binaries"
_REMEMBERED_BUILDS = 8


class Built(NamedTuple):
    entry: Entry
    """Its folder `bundle` holds the binary."""
    reads: Reads
    patched: str = ""
    """The files whose code was replaced, if it is no full build."""

    @property
    def stamp(self) -> str | None:
        return self.entry.notes["stamp"] or None


class _Listed(msgspec.Struct):
    key: str
    reads: Reads
    ignored_before: str = ""
    ignored_after: str = ""
    """The build may write ignored files, and what it left there is no reason for another."""
    stamp: str | None = None


def ensure_binary(
    target: Target, *, again: bool = False, may_patch: bool = False, any_stamp: bool = False
) -> Built:
    with target.cache.holding("work", digest_of("building", target.key)) as scratch:
        index = _read_index(target)
        ignored = target.ignored_state()
        stamp = commit(target.root)
        if not again:
            stamps = [stamp]
            if any_stamp:
                stamps += [listed.stamp for listed in index]
            if found := _current(target, index, ignored, stamps):
                return found
            console.debug(f"no cached {target.binary.name}: {_why_missed(target, index)}")
            if may_patch and (found := _patched(target, index)):
                return found
        with console.step(f"Building {target.binary.name}"), _fresh_folder(scratch) as draft:
            provenance = build(target, stamp, draft)
            checkout = target.root if _names_checkout(draft / "bundle", target) else None
            key = _key(target, provenance.reads, provenance.state, ignored, checkout, stamp)

            def publish(folder: Path) -> dict[str, str]:
                for path in list(draft.iterdir()):
                    rename(path, folder / path.name)
                (folder / "provenance.json").write_bytes(_encode(provenance))
                return {
                    "label": _label(target),
                    "stamp": stamp or "",
                    "checkout": str(checkout or ""),
                }

            entry = target.cache.ensure(_KIND, key, publish, checkout=checkout, refill=True)
        others = [listed for listed in index if listed.key != key]
        newest = _Listed(key, provenance.reads, ignored, target.ignored_state(), stamp)
        _write_index(target, [newest, *others])
        return Built(entry, provenance.reads)


def _current(
    target: Target, index: list[_Listed], ignored: str, stamps: list[str | None]
) -> Built | None:
    candidates = []
    for listed in index:
        before = listed.ignored_before if listed.ignored_after == ignored else ignored
        candidates.append((listed.reads, before))
    for reads, before in dict.fromkeys(candidates):
        state = target.sources.state(reads)
        for stamp, checkout in itertools.product(stamps, (None, target.root)):
            key = _key(target, reads, state, before, checkout, stamp)
            if entry := target.cache.find(_KIND, key):
                return Built(entry, reads)
    return None


def _why_missed(target: Target, index: list[_Listed]) -> str:
    for _, earlier in _earlier_builds(target, index):
        differing = target.sources.state(earlier.reads).items() ^ earlier.state.items()
        names = sorted({name.lstrip("\0") for name, _ in differing})
        changed = ", ".join(names[:5]) or "the commit, or ignored files"
        return f"since the last build, these changed: {changed}"
    return (
        f"none was built with this config ({target.settings[:8]}), Python and tools "
        f"({target.toolchain[:8]}) and packages ({target.packages.code[:8]})"
    )


def _earlier_builds(target: Target, index: list[_Listed]) -> Iterator[tuple[Entry, Provenance]]:
    """Those that this checkout may use, the newest first."""
    for listed in index:
        entry = target.cache.find(_KIND, listed.key)
        if entry and entry.notes["checkout"] in ("", str(target.root)):
            recorded = (entry.path / "provenance.json").read_bytes()
            yield entry, msgspec.json.decode(recorded, type=Provenance)


def _patched(target: Target, index: list[_Listed]) -> Built | None:
    """A patch of the newest full build that differs in nothing but code."""
    for base, earlier in _earlier_builds(target, index):
        state = target.sources.state(earlier.reads)
        if edited := edited_code(earlier, state):
            try:
                entry = _ensure_patch(target, base, earlier, state)
            except PrerequisiteError as error:
                console.say(f"Not patching {target.binary.name}: {error}")
                return None
            return Built(entry, earlier.reads, ", ".join(edited))
    return None


def _ensure_patch(target: Target, base: Entry, earlier: Provenance, state: dict[str, str]) -> Entry:
    """Each patch takes the place of the last, or every edit would add a bundle to the cache."""
    key = digest_of(target.key, target.root, "patched")
    wanted = digest_of(base.digest, state)
    if (entry := target.cache.find(_KIND, key)) and entry.notes["state"] == wanted:
        return entry

    def fill(folder: Path) -> dict[str, str]:
        patch(target, base, earlier, state, folder)
        return {**base.notes, "state": wanted}

    return target.cache.ensure(_KIND, key, fill, checkout=target.root, refill=True)


def _key(
    target: Target,
    reads: Reads,
    state: dict[str, str],
    ignored: str,
    checkout: Path | None,
    stamp: str | None,
) -> str:
    held = stamp if target.holds_commit(reads) else None
    return digest_of(target.key, _encode(reads), state, ignored, checkout, held)


def _names_checkout(bundle: Path, target: Target) -> bool:
    """Whether it holds the path of the checkout, or of a folder of the cache that serves it."""
    places = [target.root, target.cache.work_folder("build", target.root)]
    if target.environment:
        places += [target.environment.path, *target.environment.editables]
    spellings: set[bytes] = set()
    for place in places:  # Windows has three
        spellings.update(map(os.fsencode, (str(place), place.as_posix(), repr(str(place))[1:-1])))
    for name, file in walk(bundle):
        if name.endswith(".dist-info/direct_url.json"):  # it only says where a package came from
            continue
        content = (
            os.fsencode(Path(file).readlink()) if file.is_symlink() else Path(file).read_bytes()
        )
        if any(spelling in content for spelling in spellings):
            return True
    return False


def _read_index(target: Target) -> list[_Listed]:
    if not (entry := target.cache.find(_KIND, target.key)):
        return []
    return msgspec.json.decode((entry.path / "index.json").read_bytes(), type=list[_Listed])


def _write_index(target: Target, index: list[_Listed]) -> None:
    def fill(folder: Path) -> dict[str, str]:
        (folder / "index.json").write_bytes(_encode(index[:_REMEMBERED_BUILDS]))
        return {"label": _label(target)}

    target.cache.ensure(_KIND, target.key, fill, refill=True)


def _encode(value: object) -> bytes:
    return msgspec.json.encode(value, order="deterministic")


def _label(target: Target) -> str:
    return f"{target.binary.name}, built in {target.root.name}"


@contextlib.contextmanager
def _fresh_folder(scratch: Path) -> Iterator[Path]:
    """Its name is new each time: the compiler of a killed run may still write to the last one."""
    with ignoring(OSError):
        remove(scratch)
    folder = scratch / os.urandom(4).hex()
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        remove(scratch)
