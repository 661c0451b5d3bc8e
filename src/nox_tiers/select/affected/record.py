"""What is kept between runs: the project's files as they were, and each test's footprint."""

import hashlib
import zlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

from nox_tiers.system.console import ignoring
from nox_tiers.system.files import write_atomically
from nox_tiers.system.masking import Masker


class Test(msgspec.Struct, frozen=True, array_like=True):
    footprint: bytes = b""
    """Empty while the test is owed: it is new, or was affected and has not finished since."""
    seconds: float = 0
    failed: bool = False


class Baseline(msgspec.Struct, frozen=True):
    files: dict[bytes, str] = {}
    """A digest, FOLDER or MISSING for each name. Names are bytes, since not all are UTF-8."""
    listings: dict[bytes, str] = {}
    binary: str = ""
    commit: str = ""


class Record(msgspec.Struct, frozen=True, kw_only=True):
    setting: dict[str, str]
    """A digest of each thing that every test depends on, by the words that name it."""
    baseline: Baseline = Baseline()
    facts: list[bytes] = []
    tests: dict[str, Test] = {}
    files: dict[str, bytes] = {}
    """The footprint of collecting each test file, also where the tier selects nothing in it."""
    complete: bool = False
    """Whether it is known to list every test."""


def pack(footprint: int) -> bytes:
    return zlib.compress(footprint.to_bytes(footprint.bit_length() // 8 + 1, "little"), 1)


def unpack(packed: bytes) -> int:
    return int.from_bytes(zlib.decompress(packed), "little") if packed else 0


class Store:
    """One record, and the Python files that it describes. Damage to either is noticed."""

    def __init__(self, folder: Path) -> None:
        self._file, self._sources = folder / "record", folder / "sources"

    def exists(self) -> bool:
        return self._file.exists()

    def load(self) -> Record | None:
        with ignoring(OSError, zlib.error, msgspec.DecodeError):
            # zlib's checksum is what tells a damaged record from a sound one.
            return msgspec.msgpack.decode(zlib.decompress(self._file.read_bytes()), type=Record)
        return None

    def save(self, record: Record) -> None:
        write_atomically(self._file, zlib.compress(msgspec.msgpack.encode(record), 1))
        wanted = set(record.baseline.files.values())
        for source in self._sources.glob("*"):
            if source.name not in wanted:
                source.unlink(missing_ok=True)

    def source(self, digest: str) -> bytes | None:
        return read_exactly(self._sources / digest, digest)

    def keep_sources(self, files: Mapping[Path, str], masker: Masker) -> None:
        """Copies are far cheaper than outlines, and only an edited file ever needs one."""
        self._sources.mkdir(exist_ok=True)
        kept = {source.name for source in self._sources.iterdir()}
        for path, digest in files.items():
            source = None if digest in kept else read_exactly(path, digest)
            if source is not None and not masker.finds_any(source):
                (self._sources / digest).write_bytes(source)


def read_exactly(path: Path, digest: str) -> bytes | None:
    """The content, if it still has this digest. Tree marks an executable file with a final x."""
    with ignoring(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() == digest.removesuffix("x"):
            return content
    return None
