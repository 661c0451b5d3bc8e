"""What to assume of a program that keeps no log: any but a Python of the tier's environment."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from nox_tiers.select.affected.record import Dependency, Use
from nox_tiers.system.console import ignoring

_BETWEEN_WORDS = str.maketrans(dict.fromkeys("'\"=,;()<>|&`" + os.pathsep, " "))
_QUOTING = str.maketrans("", "", ' "\\')  # on Windows a command is one quoted string
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish", "cmd", "pwsh", "powershell", "env", "xargs")
_VERSION_QUERIES = (["--version"], ["version"], ["-V"])
# These leave the files of the working folder alone. Any other command of git may read them all.
_GIT_ELSEWHERE = ("clone", "config", "init", "ls-remote", "check-ref-format")
_GIT_HISTORY = ("rev-parse", "log")


class Places:
    """`areas` hold the project's files. `launchers` holds the links to the tier's programs."""

    def __init__(
        self, root: Path, areas: Sequence[Path], outside: Sequence[Path], launchers: Path
    ) -> None:
        self.root = root
        self.launchers = launchers
        self._areas = tuple(f"{area}{os.sep}" for area in areas)
        self._outside = tuple(f"{f}{os.sep}" for f in outside if not root.is_relative_to(f))

    def name_of(self, path: str, *, anywhere: bool = False) -> str | None:
        """A path as seen from the project's root, or None if it is not the project's."""
        folder = os.path.normpath(path) + os.sep
        if folder.startswith(self._outside) or not (anywhere or folder.startswith(self._areas)):
            return None
        with ignoring(ValueError):  # Windows: it is on another drive
            return os.path.relpath(path, self.root).replace(os.sep, "/")
        return None


def command_key(words: Sequence[str]) -> str:
    """The same in the process that starts a command and, if it is a Python of ours, in that."""
    name = _name_of_program(words[0])
    return ("python" if name.startswith("python") else name) + "".join(words[1:]).translate(
        _QUOTING
    )


def assumed(places: Places, words: Sequence[str], cwd: str, told: set[str]) -> Iterator[Dependency]:
    """`words` begins with the program's whole path. `told` are variables that name the project."""
    program, *arguments = words
    name = _name_of_program(program)
    runs_code = _runs_code(Path(program), name, places.launchers)
    if arguments in _VERSION_QUERIES and not runs_code:
        if Path(program).parent == places.launchers:
            yield Dependency(Use.BINARY)
        return
    yield Dependency(Use.BINARY)
    while name == "git" and arguments[:1] in (["-c"], ["-C"]) and arguments[1:]:
        if arguments[0] == "-C":
            cwd = str(Path(cwd, arguments[1]))
        arguments = arguments[2:]
    is_inside = bool(cwd) and places.name_of(cwd) is not None
    if name == "git" and arguments and arguments[0] in _GIT_ELSEWHERE + _GIT_HISTORY:
        if is_inside and arguments[0] in _GIT_HISTORY:
            yield Dependency(Use.COMMIT)
        is_inside = False
    named = list(_named(places, [program, *arguments], Path(cwd or places.root)))
    for path in named:
        yield Dependency(Use.BENEATH, path)
    if runs_code or is_inside or named or told - {"PYTHONPATH"}:
        yield Dependency(Use.UNSEEN, ".", name)


def _name_of_program(program: str) -> str:
    return Path(program).name.lower().removesuffix(".exe")


def _runs_code(program: Path, name: str, launchers: Path) -> bool:
    """A shell, a Python or a script may find the project by itself, wherever it is started."""
    if name.startswith(("python", "pypy")) or name in _SHELLS:
        return True
    if program.parent == launchers:
        return False
    with ignoring(OSError), program.open("rb") as file:
        return file.read(2) == b"#!"
    return True  # it is gone, so a test may have written it


def _named(places: Places, arguments: list[str], cwd: Path) -> Iterator[str]:
    """The project's files and folders that a command names, even inside a shell's line."""
    pieces = " ".join(arguments).translate(_BETWEEN_WORDS).split()
    for word in dict.fromkeys([*arguments, *pieces]):
        if "*" in word:
            word = word.partition("*")[0].rpartition("/")[0]
        name = word and places.name_of(str(cwd / word))
        if name and os.path.exists(cwd / word):  # noqa: PTH110 - Path fails on a long word
            yield name
