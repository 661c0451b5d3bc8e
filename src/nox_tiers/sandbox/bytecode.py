"""The bytecode that runs keep in the cache. It must behave as a fresh compilation would.

Python trusts a source's size and whole-second time, fails on a file that is cut short, and warns
only while it compiles. So each file is checked once, after the run that wrote it, and sealed with
its own and its source's signature. A later run keeps only what still matches its seal. A new
checkout or environment starts with copies from others, of the files whose sources are the same.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.provision.prepare import Prepared
from nox_tiers.system import console, process
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import digest_of, signature_of, walk, write_atomically
from nox_tiers.system.package import INSIDE

_Seals = dict[bytes, str]
_MOST_DONORS = 50
_FILES_WORTH_A_PROCESS = 200


class _Sealed(msgspec.Struct):
    folder: bytes = b""
    is_edited: bool = False
    seals: _Seals = {}


class _Check(NamedTuple):
    """One order for `inside/check_bytecode.py`."""

    name: bytes
    donor: str = ""
    """The folder from whose bytecode the file is to be copied."""


def bytecode_of(folder: Path, prefix: Path) -> Path:
    """Where PYTHONPYCACHEPREFIX puts the bytecode of a folder."""
    return prefix / folder.relative_to(folder.anchor)


class Bytecode:
    def __init__(self, prepared: Prepared) -> None:
        self._prefix = prepared.bytecode
        self._tree = prepared.tree
        self._python = Path(sys.executable)
        self._edited = {self._tree.root}
        self._installed: set[Path] = set()
        if environment := prepared.environment:
            self._python = environment.python
            self._edited.update(environment.editables)
            self._installed = {environment.path, environment.python.resolve().parent.parent / "lib"}

    def drop_unsealed(self) -> None:
        for folder in self._edited | self._installed:
            if not self._seal_file(folder).exists():
                self._copy_from_others(folder)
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
        for parent in {Path(name).parent for name in sources_read if not name.startswith(known)}:
            for file in bytecode_of(parent, self._prefix).glob("*.pyc"):
                file.unlink(missing_ok=True)
        for folder in self._edited | self._installed:
            self._seal(folder)

    def _seal(self, folder: Path) -> None:
        seals = self._seals(folder)
        found = self._found(folder)
        if seals == found:
            return
        kept = {}
        checks = []
        for name, seal in found.items():
            if seals.get(name) == seal:
                kept[name] = seal
            elif folder in self._edited:
                if self._is_current(folder, name):
                    checks.append(_Check(name))
            elif name not in seals:  # or it changed under its seal
                checks.append(_Check(name))
        for name in self._passed(folder, checks):
            kept[name] = found[name]
        for name in found.keys() - kept.keys():
            self._drop(folder, name)
        self._write_seals(folder, kept)

    def _copy_from_others(self, folder: Path) -> None:
        donors: dict[bytes, tuple[str, str]] = {}
        absent = set()
        is_edited = folder in self._edited
        for other in self._recently_sealed():
            if other.is_edited != is_edited:
                continue
            donor = os.fsdecode(other.folder)
            for name, seal in other.seals.items():
                if name in donors or name in absent:
                    continue
                source = _content(_source(folder, name))
                if source is None:
                    absent.add(name)
                elif source == _content(_source(donor, name)):
                    donors[name] = (donor, seal)
        checks = [_Check(name, donor) for name, (donor, _) in donors.items()]
        copied = self._passed(folder, checks)
        found = self._found(folder)
        kept = {}
        for name in copied & found.keys():
            # Only now can we know that neither side changed while it was copied.
            donor, seal = donors[name]
            now = _signature(self._compiled(Path(donor), name))
            if is_edited:
                now += _signature(_source(donor, name))
            if now == seal and (not is_edited or self._is_current(folder, name)):
                kept[name] = found[name]
            else:
                self._drop(folder, name)
        console.debug(f"bytecode: {len(kept)} files for {folder} were copied from other folders")
        self._write_seals(folder, kept)

    def _recently_sealed(self) -> Iterator[_Sealed]:
        times = {}
        for file in self._prefix.glob("seals/*"):
            with ignoring(OSError):
                times[file] = file.stat().st_mtime
        for file in sorted(times, key=times.__getitem__, reverse=True)[:_MOST_DONORS]:
            yield _read_seals(file)

    def _found(self, folder: Path) -> _Seals:
        found = {}
        is_edited = folder in self._edited
        with ignoring(FileNotFoundError):
            for name, entry in walk(bytecode_of(folder, self._prefix)):
                if name.endswith(".pyc"):
                    with ignoring(FileNotFoundError):  # another run has dropped it
                        seal = signature_of(entry.stat())
                        if is_edited:
                            seal += _signature(f"{folder}/{_source_name(name)}")
                        found[os.fsencode(name)] = seal
        return found

    def _is_current(self, folder: Path, name: bytes) -> bool:
        """Whether its source has stayed the same since the run compiled it."""
        try:
            source = Path(_source(folder, name)).stat()
            compiled = Path(self._compiled(folder, name)).stat()
        except OSError:
            return False
        before = self._tree.statuses.get(_source_name(os.fsdecode(name)))
        if folder == self._tree.root and before:
            return signature_of(before) == signature_of(source)
        return max(source.st_ctime_ns, source.st_mtime_ns) < compiled.st_mtime_ns

    def _passed(self, folder: Path, checks: list[_Check]) -> set[bytes]:
        if not checks:
            return set()

        def check(share: list[_Check]) -> list[bytes]:
            paths = []
            for name, donor in share:
                paths += [self._compiled(folder, name), _source(folder, name)]
                if donor:
                    paths += [self._compiled(Path(donor), name), _source(donor, name)]
                else:
                    paths += ["", ""]
            order = "\0".join(paths).encode(errors="surrogatepass")
            program = str(INSIDE / "check_bytecode.py")
            command = [str(self._python), "-I", "-S", "-B", program]
            answer = process.run(command, env=os.environ, stdin=order)
            return [share[int(number)].name for number in answer.stdout.split()]

        count = min(os.cpu_count() or 1, 1 + len(checks) // _FILES_WORTH_A_PROCESS)
        passed = set()
        with ThreadPoolExecutor(count) as pool:
            for names in pool.map(check, [checks[start::count] for start in range(count)]):
                passed.update(names)
        return passed

    def _compiled(self, folder: Path, name: bytes) -> str:
        return f"{bytecode_of(folder, self._prefix)}/{os.fsdecode(name)}"

    def _drop(self, folder: Path, name: bytes) -> None:
        with ignoring(OSError):
            Path(self._compiled(folder, name)).unlink()

    def _seals(self, folder: Path) -> _Seals:
        return _read_seals(self._seal_file(folder)).seals

    def _write_seals(self, folder: Path, seals: _Seals) -> None:
        sealed = _Sealed(os.fsencode(folder), folder in self._edited, seals)
        write_atomically(self._seal_file(folder), msgspec.msgpack.encode(sealed))

    def _seal_file(self, folder: Path) -> Path:
        return self._prefix / "seals" / digest_of(folder)[:20]


def _read_seals(file: Path) -> _Sealed:
    with ignoring(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode(file.read_bytes(), type=_Sealed)
    return _Sealed()


def _source(folder: Path | str, name: bytes) -> str:
    return os.path.normpath(f"{folder}/{_source_name(os.fsdecode(name))}")


def _source_name(name: str) -> str:
    """`a.b/c.py` for `a.b/c.cpython-312-pytest-8.3.pyc`."""
    folder, slash, file = name.rpartition("/")
    stem = file.rpartition(".cpython-")[0] or file.partition(".")[0]
    return f"{folder}{slash}{stem}.py"


def _signature(path: str) -> str:
    try:
        return signature_of(os.stat(path))  # noqa: PTH116 - Path triples the time
    except OSError:
        return "gone"


def _content(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except OSError:
        return None
