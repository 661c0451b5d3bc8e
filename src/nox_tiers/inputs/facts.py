"""What observed Python processes did. `inside/observer/` writes the log, and this reads it."""

import enum
import marshal
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from nox_tiers.inside.observer.log import BETWEEN_FIELDS, END_OF_FACT, VARIABLE
from nox_tiers.system.files import remove, write_atomically

__all__ = ["ABSENT", "VARIABLE", "Fact", "Kind", "Log", "module_of", "noticed_among", "paths_of"]

ABSENT = "absent"
_MARSHAL_VERSION = 4  # which every Python since 3.4 reads


class Kind(enum.StrEnum):
    # The subject of these is an absolute path. It never lies in the Python installation or
    # environment, in /proc, /sys or /dev, or in the run's own folder.
    READ = "read"
    """It opened the file, or tried to. Starting a program and opening a database count."""
    IMPORTED = "imported"
    """It ran the file as a module or a script, from its source or from bytecode."""
    LOOKED = "looked"
    """It asked for the path's status. The detail is ABSENT if there was none."""
    LISTED = "listed"
    SOUGHT = "sought"
    """An import asked a folder for a module. The path has no suffix: see `module_of`."""
    LINKED = "linked"
    """It made a link to the file or folder, and may have read all of it under another name."""
    WROTE = "wrote"
    """It changed, replaced or removed what was there."""
    CREATED = "created"
    """It wrote a file or made a folder where there was none."""

    # These also name the process and its ancestors.
    STARTED = "started"
    """A program: its whole path if it was found. The detail is its working folder."""
    ENDED = "ended"
    """A test waited for a program. The detail is its CPU seconds, with its descendants'."""
    LOOKUP = "lookup"
    """The name of a program that `shutil.which` searched for."""
    HOST = "host"
    VARIABLE = "variable"
    """One that the caller has and the tier withholds."""
    HOME = "home"
    """A file that was to be read from the private home."""

    BEGAN = "began"
    """A process's first fact, with its Python and its arguments."""
    BLIND = "blind"
    """The observer failed, so the process may have done more than its log says."""
    BUILDS = "builds"
    """The process belongs to the build backend of this folder."""

    # These are logged only while functions are recorded, for `--affected`.
    RAN = "ran"
    """A file. The detail is one of its functions, or is empty where Python cannot tell which."""
    TOLD = "told"
    """A variable of the program that is started next holds a path in the project."""
    MARK = "mark"
    """Our pytest plugin says whom the facts that follow count for."""


class Fact(NamedTuple):
    kind: Kind
    subject: str = ""
    detail: str = ""
    callers: tuple[str, ...] = ()
    """The file of the nearest code outside the standard library, and on request those beyond."""
    function: str = ""
    time: float = 0
    """When the process first did it. Imports have none."""
    pids: tuple[int, ...] = ()
    """The process and its ancestors, as the sandbox numbers them."""
    words: tuple[str, ...] = ()
    """A command, as it was given."""

    @property
    def at_import(self) -> bool:
        return self.function == "<module>"

    @property
    def caller(self) -> str:
        """The file of the project's own code that asked. It is empty for a library."""
        if not self.callers or "site-packages" in Path(self.callers[0]).parts:
            return ""
        return self.callers[0]


class Log:
    """A folder with one file for each process. VARIABLE tells a process which folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._parsed: dict[str, Fact] = {}  # most processes of a run do much the same

    def begin(
        self,
        *,
        run: Path | None = None,
        withheld: Iterable[str] = (),
        bytecode: Path | None = None,
        stacks: Path | None = None,
        all_callers: bool = False,
        extensions: bool = False,
    ) -> None:
        """Empty the log. `run` is the run's own folder, and `withheld` holds names of variables.
        A process with no variables is told of `bytecode`. On SIGURG it writes to `stacks`.
        With `extensions`, loading an extension module counts as starting a program."""
        remove(self.folder)
        (self.folder / "processes").mkdir(parents=True)
        settings = {
            "run": str(run or ""),
            "withheld": set(withheld),
            "bytecode": str(bytecode or ""),
            "stacks": str(stacks or ""),
            "all_callers": all_callers,
            "extensions": extensions,
            "functions_below": "",
        }
        self._write_settings(settings)

    def record_functions(self, root: Path) -> None:
        """From now on, new processes also log which functions of the project they run."""
        (self.folder / "runners").mkdir(exist_ok=True)
        settings = marshal.loads((self.folder / "settings").read_bytes())
        self._write_settings(settings | {"functions_below": str(root)})

    def facts(self) -> list[Fact]:
        """The earliest first, and without those that only `--affected` has a use for."""
        lines: dict[str, None] = {}
        for _, written in self._lines():
            lines.update(dict.fromkeys(written))
        wanted = [line for line in lines if not line.startswith((Kind.RAN, Kind.MARK, Kind.TOLD))]
        return sorted(map(self._parse, wanted), key=lambda fact: fact.time)

    def processes(self) -> Iterator[tuple[str, list[Fact]]]:
        """The name of each process's file, and its facts in their order."""
        for name, lines in self._lines():
            yield name, [self._parse(line) for line in lines]

    def _lines(self) -> Iterator[tuple[str, list[str]]]:
        for file in sorted(self.folder.glob("processes/*")):
            text = file.read_bytes().rpartition(END_OF_FACT.encode())[0]  # it may be cut short
            if text:
                yield file.name, text.decode(errors="surrogatepass").split(END_OF_FACT)

    def _parse(self, line: str) -> Fact:
        if line not in self._parsed:
            try:
                self._parsed[line] = _fact_of(*line.split(BETWEEN_FIELDS))
            except (TypeError, ValueError):  # a full disk has torn it
                self._parsed[line] = Fact(Kind.BLIND)
        return self._parsed[line]

    def _write_settings(self, settings: Mapping[str, object]) -> None:
        write_atomically(self.folder / "settings", marshal.dumps(dict(settings), _MARSHAL_VERSION))


def paths_of(facts: Iterable[Fact], *kinds: Kind) -> set[str]:
    return {fact.subject for fact in facts if fact.kind in kinds}


def module_of(path: str) -> str:
    """The subject of the SOUGHT facts that a file or folder at this path would answer.

    It is `src/tool` for `src/tool.py`, `src/tool.abi3.so`, `src/tool/` and `src/tool/__init__.py`.
    """
    name = os.path.basename(path)  # noqa: PTH119 - it must keep the path's own separators
    stem = name.partition(".")[0]
    folder = path.removesuffix(name)
    return folder[:-1] if stem == "__init__" else folder + stem


def noticed_among(
    files: Iterable[str], listed: Collection[str], looked: Collection[str], sought: Collection[str]
) -> set[str]:
    """The files, and folders above them, whose mere existence a process with these facts notices.

    All are names from one root, which is "". Those of the facts are in lower case, since macOS
    and Windows find a file by any spelling."""
    paths = set()
    for path in files:
        while path and path not in paths:
            paths.add(path)
            path = path.rpartition("/")[0]
    noticed = set()
    for path in paths:
        name = path.lower()
        if name.rpartition("/")[0] in listed or name in looked or module_of(name) in sought:
            noticed.add(path)
    return noticed


def _fact_of(
    kind: str,
    subject: str = "",
    detail: str = "",
    callers: str = "",
    function: str = "",
    time: str = "",
    pids: str = "",
    *words: str,
) -> Fact:
    return Fact(
        kind=Kind(kind),
        subject=subject,
        detail=detail,
        callers=tuple(callers.split("\n")) if callers else (),
        function=function,
        time=float(time or 0),
        pids=tuple(map(int, pids.split())),
        words=words,
    )
