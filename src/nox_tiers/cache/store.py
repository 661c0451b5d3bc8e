"""The cache. An entry is named by its inputs, filled under a lock and published by a rename.

KIND/KEY/entry.json    points at the folder beside it, and holds that folder's digest
KIND/KEY/a1b2c3d4/     the content; environments cannot be moved, so the pointer is what is
                       renamed, and a filler that outlives its run writes where nobody reads
locks/, leases/        who is filling an entry, and who is using one
checkouts/KIND-KEY     the path of the one checkout that an entry serves, if there is only one
growth                 the size of each entry that was added since the cache was last measured
"""

import contextlib
import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import filelock
import msgspec
import platformdirs

from nox_tiers.system import console
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import (
    digest_of,
    remove,
    sha256_of,
    signature_of,
    size_of,
    walk,
    write_atomically,
)

KINDS = ("environments", "binaries", "runtimes", "repositories", "passes", "work")
_DEFAULT_SIZE = "10GB"
_UNITS = {"K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
# Two threads that both look at files trade the GIL at each one, which doubles their time.
_ONE_WALK = threading.Lock()
_BYTECODE = ("__pycache__",)
Remember = Callable[[object, Callable[[], str]], str]


class Entry(NamedTuple):
    path: Path
    digest: str
    notes: Mapping[str, str]
    fresh: bool = False


class _Record(msgspec.Struct):
    folder: str
    digest: str
    signature: str
    notes: dict[str, str]


def cache_root() -> Path:
    chosen = os.environ.get("TIERS_CACHE_DIR")
    return Path(chosen or platformdirs.user_cache_dir("nox-tiers", appauthor=False)).resolve()


def size_limit() -> int:
    """In bytes."""
    given = os.environ.get("TIERS_CACHE_SIZE") or _DEFAULT_SIZE
    size = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([KMGT])B?", given.strip().upper())
    if not size:
        fix = "Give a number with MB or GB, such as 20GB."
        raise UsageError(f"TIERS_CACHE_SIZE is `{given}`, which is not a size.", fix)
    return round(float(size[1]) * _UNITS[size[2]])


def forgetful(key: object, find_out: Callable[[], str]) -> str:
    """Stands in for `Cache.remember` where nothing may be written."""
    return find_out()


class Cache:
    """Entries that it hands out are safe from pruning until it is closed."""

    def __init__(self) -> None:
        self.root = cache_root()
        self.cancelled = threading.Event()
        self._lease = self.root / "leases" / os.urandom(8).hex()
        self._lease_lock = self._lock(f"lease-{self._lease.name}")

    def __enter__(self) -> Self:
        self.limit = size_limit()
        self._lease.parent.mkdir(parents=True, exist_ok=True)
        self._lease_lock.acquire()
        return self

    def __exit__(self, *exception: object) -> None:
        self._lease_lock.release()
        self._drop_lease(self._lease)

    def find(self, kind: str, key: str) -> Entry | None:
        """The entry, if it is there and whole."""
        with self.holding(kind, key) as home:
            entry = _verified(home)
            if entry:
                _log("hit", home, entry.notes.get("label", "it is whole"))
            return entry

    def ensure(
        self,
        kind: str,
        key: str,
        fill: Callable[[Path], Mapping[str, str]],
        *,
        checkout: Path | None = None,
        refill: bool = False,
        check_files: bool = True,
        is_current: Callable[[Entry], bool] = lambda entry: True,
        update: Callable[[Entry], Mapping[str, str] | None] = lambda entry: None,
    ) -> Entry:
        """The entry. Where it is absent or damaged, `fill` gets an empty folder and returns notes
        to keep with it; the note "label" is what `tiers clean` shows.

        One that is whole but not current goes to `update`, unless another run is using it. That
        changes it in place and returns new notes, or returns None to have it filled anew.

        An entry that serves only one `checkout` is dropped when that folder is gone. A caller
        that wants only the notes can save the time of `check_files`."""
        with self.holding(kind, key) as home:
            if checkout:
                self._tie(home, checkout)
            record = None if check_files else _record(home)
            if record:
                unchecked = Entry(home / record.folder, record.digest, record.notes)
                if unchecked.path.is_dir() and is_current(unchecked):
                    _log("hit", home, "only its notes are needed")
                    return unchecked
            if refill:
                _log("write", home, "there is a new result to keep")
            elif entry := _verified(home):
                if is_current(entry):
                    _log("hit", home, entry.notes.get("label", "it is whole"))
                    return entry
                _log("miss", home, "what it was made from has changed")
                notes = None if self._is_shared(home) else update(entry)
                if notes:
                    return _publish(entry.path, notes)
            folder = home / os.urandom(4).hex()
            folder.mkdir(parents=True)
            try:
                entry = _publish(folder, fill(folder))
            except BaseException:
                remove(folder if (home / "entry.json").exists() else home)
                raise
            with (self.root / "growth").open("a", encoding="utf-8") as growth:
                growth.write(f"{size_of(folder)}\n")
            if not self._is_shared(home):
                for old in set(home.iterdir()) - {folder, home / "entry.json"}:
                    with ignoring(OSError):  # a killed run's filler may be at work
                        remove(old)
            return entry

    def work_folder(self, *name: object) -> Path:
        """A folder that is kept between runs, and that anything may write to. If a part of its
        name is the `Path` of a checkout, it is dropped when that checkout is gone."""
        with self.holding("work", digest_of(*name)) as home:
            home.mkdir(parents=True, exist_ok=True)
            for part in name:
                if isinstance(part, Path) and part.is_dir():
                    self._tie(home, part)
            return home

    def remember(self, key: object, find_out: Callable[[], str]) -> str:
        """A small answer that would take a process to find out again. An empty one is not kept."""
        memo = self.root / "memos" / digest_of(key)[:20]
        topic = key[0] if isinstance(key, list | tuple) else key
        try:
            answer = msgspec.json.decode(memo.read_bytes(), type=str)
        except (FileNotFoundError, msgspec.DecodeError):
            _log("miss", memo, f"no answer is kept for this {str(topic)[:40]}")
        else:
            _log("hit", memo, str(topic)[:40])
            return answer
        answer = find_out()
        if answer:
            write_atomically(memo, msgspec.json.encode(answer))
        return answer

    def forget(self, kind: str, key: str) -> None:
        with self.holding(kind, key) as home:
            (home / "entry.json").unlink(missing_ok=True)

    def entries(self) -> Iterator[Path]:
        """Each entry's own folder."""
        for kind in KINDS:
            yield from sorted((self.root / kind).glob("[0-9a-f]" * 20))

    def checkouts(self) -> dict[Path, Path]:
        """The entries that serve only one checkout, each with that checkout."""
        found = {}
        for note in self.root.glob("checkouts/*"):
            kind, _, key = note.name.partition("-")
            if kind in KINDS and key.isalnum():
                with ignoring(FileNotFoundError):
                    found[self.root / kind / key] = Path(os.fsdecode(note.read_bytes()))
        return found

    def drop(self, home: Path) -> bool:
        """Remove an entry, unless a run is filling or using it."""
        lock = self._lock(f"{home.parent.name}-{home.name}")
        if not _acquired(lock, 0):
            return False
        try:
            if f"{home.parent.name}/{home.name}" in self._leased():
                return False
            self.discard(home)
            self._checkout_note(home).unlink(missing_ok=True)
        finally:
            lock.release()
        return True

    def discard(self, folder: Path) -> None:
        """It is moved away first, so that a removal that is cut short leaves no half behind."""
        trash = self.root / "trash" / os.urandom(4).hex()
        trash.parent.mkdir(exist_ok=True)
        if folder.exists():
            folder.rename(trash)
            remove(trash)

    def in_use_by_others(self) -> bool:
        return bool(self._leased(by_others=True))

    def _checkout_note(self, home: Path) -> Path:
        return self.root / "checkouts" / f"{home.parent.name}-{home.name}"

    def _tie(self, home: Path, checkout: Path) -> None:
        note = self._checkout_note(home)
        if not note.exists():
            write_atomically(note, os.fsencode(checkout.absolute()))

    def _is_shared(self, home: Path) -> bool:
        return f"{home.parent.name}/{home.name}" in self._leased(by_others=True)

    def _lock(self, name: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self.root / "locks" / name, thread_local=False)

    @contextlib.contextmanager
    def holding(self, kind: str, key: str) -> Iterator[Path]:
        """An entry's own folder, with every other run kept out."""
        home = self.root / kind / key[:20]
        lock = self._lock(f"{kind}-{home.name}")
        waits = 0
        while not _acquired(lock, 0.25):
            if self.cancelled.is_set():
                raise KeyboardInterrupt
            waits += 1
            if waits == 8:
                console.say(f"Waiting for another run that is filling the cache of {kind}")
        try:
            with self._lease.open("a", encoding="utf-8") as lease:
                lease.write(f"{kind}/{home.name}\n")
            if home.exists():
                os.utime(home)  # the time of its last use
            yield home
        finally:
            lock.release()

    def _leased(self, *, by_others: bool = False) -> set[str]:
        names: set[str] = set()
        for lease in self._lease.parent.iterdir():
            if by_others and lease == self._lease:
                continue
            lock = self._lock(f"lease-{lease.name}")
            if _acquired(lock, 0):
                lock.release()
                self._drop_lease(lease)
                continue
            with ignoring(FileNotFoundError):
                names.update(lease.read_text(encoding="utf-8").split())
        return names

    def _drop_lease(self, lease: Path) -> None:
        for path in (lease, self.root / "locks" / f"lease-{lease.name}"):
            with ignoring(OSError):
                path.unlink()


def label_of(home: Path) -> str:
    record = _record(home)
    return record.notes.get("label", "") if record else ""


def _log(what: str, place: Path, reason: str) -> None:
    console.debug(f"cache {what}: {place.parent.name}/{place.name}: {reason}")


def _acquired(lock: filelock.BaseFileLock, timeout: float) -> bool:
    try:
        lock.acquire(timeout=timeout)
    except filelock.Timeout:
        return False
    return True


def _publish(folder: Path, notes: Mapping[str, str]) -> Entry:
    record = _Record(folder.name, _content(folder), _signature(folder), dict(notes))
    write_atomically(folder.parent / "entry.json", msgspec.json.encode(record))
    return Entry(folder, record.digest, record.notes, fresh=True)


def _record(home: Path) -> _Record | None:
    try:
        return msgspec.json.decode((home / "entry.json").read_bytes(), type=_Record)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _verified(home: Path) -> Entry | None:
    record = _record(home)
    if not record:
        _log("miss", home, "no entry was made from these inputs")
        return None
    folder = home / record.folder
    if not folder.is_dir():
        _log("miss", home, "its files are gone")
        return None
    signature = _signature(folder)
    if signature != record.signature:
        if _content(folder) != record.digest:
            _log("miss", home, "its files have changed")
            console.warn(f"The cache entry {home} was changed or damaged, and is not used.")
            return None
        record.signature = signature  # it was only copied or restored
        write_atomically(home / "entry.json", msgspec.json.encode(record))
    return Entry(folder, record.digest, record.notes)


def _signature(folder: Path) -> str:
    with _ONE_WALK:
        lines = sorted(
            f"{name}:{signature_of(entry.stat(follow_symlinks=False))}"
            for name, entry in walk(folder, _BYTECODE)
        )
    return hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()


def _content(folder: Path) -> str:
    files: dict[str, object] = {}
    for name, entry in walk(folder, _BYTECODE):
        if entry.is_symlink():
            files[name] = str(Path(entry).readlink())
        else:
            files[name] = (sha256_of(entry.path), entry.stat().st_mode & 0o100)
    return digest_of(files)
