"""What is kept between runs: the project's files as they were, and what each test depends on."""

import enum
import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.inputs.fingerprint import Fingerprint
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import write_atomically
from nox_tiers.system.masking import Masker

SHARED = "shared"  # the part that counts for every test


class Use(enum.StrEnum):
    RAN = "ran"
    """The detail is a function. It is empty where Python cannot tell which ones run."""
    IMPORTED = "imported"
    READ = "read"
    LOOKED = "looked"
    LISTED = "listed"
    SOUGHT = "sought"
    BENEATH = "beneath"
    """It gave the file or folder to a program that cannot be seen into, or linked to it."""
    UNSEEN = "unseen"
    """It started a program that may read any file. The detail is its name."""
    BINARY = "binary"
    COMMIT = "commit"
    BLIND = "blind"
    COLLECTED = "collected"
    """Collecting a test file imported this one."""
    ASKER = "asker"
    """This function started a program or used a file, and may keep what it got."""


class Dependency(NamedTuple):
    use: Use
    path: str = ""
    """From the project's root, so that the record holds for any checkout."""
    detail: str = ""


class Part(msgspec.Struct, array_like=True):
    """A piece of work: a test, a fixture, a child process, or the collection of a file.

    Tests share parts, so that the record grows no faster than the run."""

    numbers: list[int] = []
    """Places in `Record.dependencies`."""
    needs: list[str] = []
    is_child: bool = False


class State(msgspec.Struct, frozen=True):
    files: dict[str, str] = {}
    listings: dict[str, str] = {}
    ignored: dict[str, str] = {}
    """For a folder that a program may read: a digest of what git ignores in it."""
    binary: str = ""
    commit: str = ""


class Record(msgspec.Struct, frozen=True, kw_only=True):
    fingerprint: Fingerprint = Fingerprint()
    state: State = State()
    dependencies: list[Dependency] = []
    parts: dict[str, Part] = {}
    tests: dict[str, str] = {}
    """The part of each. It has none until it has passed since it was last affected."""
    files: dict[str, str] = {}
    """The same for collecting each test file, also where the tier selects nothing in it."""
    unstarted: list[str] = []
    """The tests that did not get their turn. The history lists them among the failing."""
    complete: bool = False
    """Whether it is known to list every test."""

    def paths(self, *uses: Use) -> set[str]:
        return {each.path for each in self.dependencies if each.use in uses}

    def loaded(self) -> set[str]:
        """The Python files whose code can matter. Other tiers' test files are only collected."""
        with_tests = {test.partition("::")[0] for test in self.tests}
        return self.paths(Use.IMPORTED) - (self.files.keys() - with_tests) | self.paths(Use.RAN)


def compacted(record: Record) -> Record:
    """Without the parts and dependencies that no test has any more."""
    parts = {}
    numbers: dict[int, int] = {}
    pending = [SHARED, *record.tests.values(), *record.files.values()]
    while pending:
        name = pending.pop()
        if name in record.parts and name not in parts:
            part = record.parts[name]
            renumbered = [numbers.setdefault(old, len(numbers)) for old in set(part.numbers)]
            parts[name] = Part(renumbered, list(set(part.needs)), part.is_child)
            pending += part.needs
    dependencies = [record.dependencies[old] for old in numbers]
    return msgspec.structs.replace(record, parts=parts, dependencies=dependencies)


class Store:
    """One record, and the Python files that it describes. Damage to either is noticed."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "record"
        self._sources = folder / "sources"
        self.outlines = folder / "outlines"

    def exists(self) -> bool:
        return self._file.exists()

    def load(self) -> Record | None:
        with ignoring(OSError, zlib.error, ValueError, msgspec.ValidationError):
            # zlib's checksum is what tells a damaged record from a sound one.
            return msgspec.convert(json.loads(zlib.decompress(self._file.read_bytes())), Record)
        return None

    def save(self, record: Record) -> None:
        # Unlike msgspec, `json` can write the name of a file that is not UTF-8.
        text = json.dumps(msgspec.to_builtins(record), separators=(",", ":"))
        write_atomically(self._file, zlib.compress(text.encode(), 1))
        wanted = set(record.state.files.values())
        for file in (*self._sources.glob("*"), *self.outlines.glob("*")):
            if file.name not in wanted:
                file.unlink(missing_ok=True)

    def source(self, digest: str) -> bytes | None:
        return read_exactly(self._sources / digest, digest)

    def keep_sources(
        self, root: Path, names: Iterable[str], digests: Mapping[str, str], masker: Masker
    ) -> None:
        """Copies are far cheaper than outlines, and few files ever need one."""
        self._sources.mkdir(exist_ok=True)
        kept = {source.name for source in self._sources.iterdir()}
        for name in names:
            if digests[name] not in kept:
                source = read_exactly(root / name, digests[name])
                if source is not None and not masker.finds_any(source):
                    (self._sources / digests[name]).write_bytes(source)


def read_exactly(path: Path, digest: str) -> bytes | None:
    """The content, if it still has this digest. Tree marks an executable file with a final x."""
    with ignoring(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() == digest.removesuffix("x"):
            return content
    return None
