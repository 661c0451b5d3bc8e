"""The programs that a process starts, and what to assume of those that keep no journal."""

from __future__ import annotations

import os
import sys
from os import X_OK, access, fsdecode, getcwd, stat
from os.path import basename, dirname, join, normcase, normpath
from zlib import crc32

from .journal import Places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from typing import Any

    from .journal import Journal

ASSUMPTION = "\x1f"  # between the facts that hold if a child keeps no journal
_BETWEEN_WORDS = str.maketrans(dict.fromkeys("'\"=,;()<>|&`" + os.pathsep, " "))
_QUOTING = str.maketrans("", "", ' "\\')  # on Windows a command is one quoted string
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish", "cmd", "pwsh", "powershell", "env", "xargs")
_VERSION_QUERIES = (["--version"], ["version"], ["-V"])
# These leave the files of the working folder alone. Any other command of git may read them all.
_GIT_ELSEWHERE = ("clone", "config", "init", "ls-remote", "check-ref-format")
_GIT_HISTORY = ("rev-parse", "log")
_NO_HINTS = ("PATH", "PWD", "OLDPWD", "_", "VIRTUAL_ENV", "PYTHONPYCACHEPREFIX")
_open = open


def start_key(program: str, arguments: Sequence[str]) -> str:
    """The same in the process that starts a program and, if it is a Python of ours, in that."""
    text = (normcase(normpath(program)) + "".join(arguments)).translate(_QUOTING)
    return f"{crc32(text.encode('utf-8', 'surrogatepass')):x}"


def own_keys() -> Iterator[str]:
    """This process may have been started as Python, or as a script with a #! line."""
    words = getattr(sys, "orig_argv", [])
    if not words and sys.platform == "linux":  # before Python 3.10
        with _open("/proc/self/cmdline", "rb") as file:
            words = fsdecode(file.read()).split("\0")[:-1]
    yield start_key(sys.executable, words[1:])
    if words[1:]:
        yield start_key(join(getcwd(), words[1]), words[2:])


class Programs:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._places = journal, Places(journal.settings)

    def started(self, program: Any, argv: Any, cwd: Any, env: Mapping[Any, Any] | None) -> None:
        if isinstance(argv, (str, bytes)):
            argv = fsdecode(argv).replace('"', "").split()
        words = [fsdecode(word) for word in argv]
        folder = join(getcwd(), fsdecode(cwd)) if cwd else getcwd()
        given = os.environ if env is None else env
        variables = {fsdecode(name): fsdecode(value) for name, value in given.items()}
        path = self._find(fsdecode(program or words[0]), folder, variables)
        if path:
            words[0] = path
            facts = assumptions(self._places, words, folder, variables, works_there=True)
            key = start_key(self._journal.settings["aliases"].get(path, path), words[1:])
            self._journal.note("started", key, ASSUMPTION.join(facts))

    def shell(self, command: Any) -> None:
        shell = os.environ.get("COMSPEC", "/bin/sh")
        self.started(shell, [shell, "-c", command], None, None)

    def _find(self, program: str, cwd: str, variables: Mapping[str, str]) -> str | None:
        folders = [""] if dirname(program) else variables.get("PATH", os.defpath).split(os.pathsep)
        for folder in folders:
            path = normpath(join(cwd, folder, program))
            if name := self._journal.name_of(path):
                self._journal.note("read", name)
            if access(path, X_OK):
                return path
        return program if sys.platform == "win32" else None  # Windows searches by its own rules


def assumptions(
    places: Places, argv: list[str], cwd: str, variables: dict[str, str], *, works_there: bool
) -> Iterator[str]:
    """The facts that stand in for a program's journal. `argv` begins with its whole path."""
    program, *arguments = argv
    name = basename(program).lower()
    name = name[:-4] if name.endswith(".exe") else name
    runs_code = _runs_code(program, name, places.settings["launchers"])
    if arguments in _VERSION_QUERIES and not runs_code:
        binary = places.settings["binary"]
        if binary and places.settings["aliases"].get(program, program).startswith(binary):
            yield "binary"
        return
    while name == "git" and arguments[:1] in (["-c"], ["-C"]) and arguments[1:]:
        cwd = join(cwd, arguments[1]) if arguments[0] == "-C" else cwd
        arguments = arguments[2:]
    is_inside = works_there and places.name_of(cwd) is not None
    if name == "git" and arguments and arguments[0] in _GIT_ELSEWHERE + _GIT_HISTORY:
        if is_inside and arguments[0] in _GIT_HISTORY:
            yield "commit"
        is_inside = False
    named = list(_named(places, [program, *arguments], cwd))
    yield from (f"beneath\t{path}" for path in named)
    unread = _NO_HINTS if runs_code else (*_NO_HINTS, "PYTHONPATH")
    values = (value for variable, value in variables.items() if variable not in unread)
    is_told = any(places.settings["root"] in value for value in values)
    reach = "project" if runs_code or is_inside or is_told or named else "data"
    yield f"unseen\t{reach}\t{name}"


def _runs_code(program: str, name: str, launchers: str) -> bool:
    """A shell, a Python or a script may find the project by itself, wherever it is started."""
    if name.startswith(("python", "pypy")) or name in _SHELLS:
        return True
    if dirname(program) == launchers:
        return False
    try:
        with _open(program, "rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return True


def _named(places: Places, arguments: list[str], cwd: str) -> Iterator[str]:
    """The project's files and folders that a command names, even inside a shell's line."""
    pieces = " ".join(arguments).translate(_BETWEEN_WORDS).split()
    for word in dict.fromkeys([*arguments, *pieces]):
        path = dirname(word.partition("*")[0]) if "*" in word else word
        try:
            if path and (name := places.name_of(join(cwd, path))):
                stat(join(cwd, path))
                yield name
        except (OSError, ValueError):
            pass
