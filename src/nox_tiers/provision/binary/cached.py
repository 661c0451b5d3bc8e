"""Builds in the cache.

A build's key holds the state of the files that it read, and those are known only afterwards. So
the entry under the target's own key is an index: it lists what that target's last builds read.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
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
from nox_tiers.system.files import digest_of, remove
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


def ensure_binary(
    target: Target,
    *,
    again: bool = False,
    may_patch: bool = False,
    on_build: Callable[[], None] = lambda: None,
) -> Built:
    """`on_build` is called when all is in place and the build itself begins."""
    with target.cache.holding("work", digest_of("building", target.key)) as scratch:
        index = _read_index(target)
        if not again:
            if found := _current(target, index):
                return found
            if may_patch and (found := _patched(target, index)):
                return found
        with console.step(f"Building {target.binary.name}"), _fresh_folder(scratch) as draft:
            stamp = commit(target.root)
            provenance = build(target, stamp, draft, on_build)
            key = _key(target, provenance.reads, provenance.state)

            def publish(folder: Path) -> dict[str, str]:
                for path in list(draft.iterdir()):
                    path.rename(folder / path.name)
                (folder / "provenance.json").write_bytes(_encode(provenance))
                return {"label": _label(target), "stamp": stamp or ""}

            entry = target.cache.ensure(_KIND, key, publish, refill=True)
        others = [listed for listed in index if listed.key != key]
        _write_index(target, [_Listed(key, provenance.reads), *others])
        return Built(entry, provenance.reads)


def _current(target: Target, index: list[_Listed]) -> Built | None:
    for reads in dict.fromkeys(listed.reads for listed in index):
        if entry := target.cache.find(_KIND, _key(target, reads, target.sources.state(reads))):
            return Built(entry, reads)
    return None


def _patched(target: Target, index: list[_Listed]) -> Built | None:
    """A patch of the newest full build that differs in nothing but code."""
    for listed in index:
        if not (base := target.cache.find(_KIND, listed.key)):
            continue
        earlier = msgspec.json.decode((base.path / "provenance.json").read_bytes(), type=Provenance)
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
    key, wanted = digest_of(target.key, target.root, "patched"), digest_of(base.digest, state)
    if (entry := target.cache.find(_KIND, key)) and entry.notes["state"] == wanted:
        return entry

    def fill(folder: Path) -> dict[str, str]:
        patch(target, base, earlier, state, folder)
        return {**base.notes, "state": wanted}

    return target.cache.ensure(_KIND, key, fill, refill=True)


def _key(target: Target, reads: Reads, state: dict[str, str]) -> str:
    return digest_of(target.key, _encode(reads), state)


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
    return f"{target.binary.name} for {target.root}"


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
