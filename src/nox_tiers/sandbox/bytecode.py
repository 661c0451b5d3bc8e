"""The bytecode that runs keep in the cache. Stale or damaged bytecode never runs.

Python trusts a source's size and whole-second time, and fails on a file that is cut short. So each
file is checked once, after the run that wrote it, and sealed with its own and its source's
signature. A later run keeps only what still matches its seal.
"""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

import msgspec

from nox_tiers.provision.prepare import Prepared
from nox_tiers.system import process
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import digest_of, signature_of, walk, write_atomically

_Seals = dict[bytes, str]
# Only the Python that wrote it can load it. This prints the number of each file that is whole.
_CHECK = """
import importlib.util, marshal, sys
for number, name in enumerate(sys.stdin.buffer.read().split(b"\\0")):
    try:
        with open(name, "rb") as file:
            if file.read(16)[:4] == importlib.util.MAGIC_NUMBER and marshal.loads(file.read()):
                print(number)
    except Exception:
        pass
"""


def bytecode_of(folder: Path, prefix: Path) -> Path:
    """Where PYTHONPYCACHEPREFIX puts the bytecode of a folder."""
    return prefix / folder.relative_to(folder.anchor)


class Bytecode:
    def __init__(self, prepared: Prepared) -> None:
        self._prefix, self._tree, environment = (
            prepared.bytecode,
            prepared.tree,
            prepared.environment,
        )
        self._python = environment.python if environment else Path(sys.executable)
        self._edited = {self._tree.root, *(environment.editables if environment else ())}
        self._installed: set[Path] = set()
        if environment:
            self._installed = {environment.path, environment.python.resolve().parent.parent / "lib"}

    def drop_unsealed(self) -> None:
        for folder in self._edited:
            seals = self._seals(folder)
            for name, seal in self._found(folder).items():
                if seals.get(name) != seal:
                    self._drop(folder, name)
        for folder in self._installed:  # other projects' runs write there too
            self._seal(folder)

    def seal(self, sources_read: Iterable[str]) -> None:
        """`sources_read` may name sources that nothing watches, whose bytecode is not kept."""
        known = tuple(f"{folder}{os.sep}" for folder in self._edited | self._installed)
        for source in (Path(name) for name in sources_read if not name.startswith(known)):
            for file in bytecode_of(source.parent, self._prefix).glob("*.pyc"):
                file.unlink(missing_ok=True)
        for folder in self._edited | self._installed:
            self._seal(folder)

    def _seal(self, folder: Path) -> None:
        seals, found = self._seals(folder), self._found(folder)
        if seals == found:
            return
        new = [name for name, seal in found.items() if seals.get(name) != seal]
        if folder in self._edited:
            new = [name for name in new if self._is_current(folder, os.fsdecode(name))]
        else:
            new = [name for name in new if name not in seals]  # or it changed under its seal
        whole = self._whole(folder, new)
        kept = {
            name: seal for name, seal in found.items() if name in whole or seals.get(name) == seal
        }
        for name in found.keys() - kept.keys():
            self._drop(folder, name)
        write_atomically(self._seal_file(folder), msgspec.msgpack.encode(kept))

    def _found(self, folder: Path) -> _Seals:
        mirror, found, is_edited = bytecode_of(folder, self._prefix), {}, folder in self._edited
        with ignoring(FileNotFoundError):
            for name, entry in walk(mirror):
                if name.endswith(".pyc"):
                    with ignoring(FileNotFoundError):  # another run has dropped it
                        seal = signature_of(entry.stat())
                        if is_edited:
                            seal += _signature(f"{folder}/{_source_of(name)}")
                        found[os.fsencode(name)] = seal
        return found

    def _is_current(self, folder: Path, name: str) -> bool:
        """Whether its source has stayed the same since the run compiled it."""
        try:
            source = (folder / _source_of(name)).stat()
            compiled = (bytecode_of(folder, self._prefix) / name).stat()
        except OSError:
            return False
        if folder == self._tree.root and (before := self._tree.statuses.get(_source_of(name))):
            return signature_of(before) == signature_of(source)
        return max(source.st_ctime_ns, source.st_mtime_ns) < compiled.st_mtime_ns

    def _whole(self, folder: Path, names: list[bytes]) -> set[bytes]:
        if not names:
            return set()
        mirror = os.fsencode(bytecode_of(folder, self._prefix))
        paths = b"\0".join(mirror + b"/" + name for name in names)
        command: list[str | Path] = [self._python, "-I", "-S", "-B", "-c", _CHECK]
        checked = process.run(command, env=os.environ, stdin=paths)
        return {names[int(number)] for number in checked.stdout.split()}

    def _drop(self, folder: Path, name: bytes) -> None:
        with ignoring(OSError):
            (bytecode_of(folder, self._prefix) / os.fsdecode(name)).unlink()

    def _seals(self, folder: Path) -> _Seals:
        with ignoring(OSError, msgspec.DecodeError):
            return msgspec.msgpack.decode(self._seal_file(folder).read_bytes(), type=_Seals)
        return {}

    def _seal_file(self, folder: Path) -> Path:
        return self._prefix / "seals" / digest_of(folder)[:20]


def _source_of(name: str) -> str:
    return f"{name.rpartition('.cpython-')[0] or name.partition('.')[0]}.py"


def _signature(path: str) -> str:
    try:
        return signature_of(os.stat(path))  # noqa: PTH116 - Path triples the time
    except OSError:
        return "gone"
