"""Names for evidence that upload-artifact accepts, and that unpack on every platform."""

import itertools
from pathlib import PurePosixPath

# upload-artifact refuses a whole artifact for one of " : < > | * ? CR LF in any path. Windows also
# refuses control characters, a last dot or space, and the names of its devices.
_REFUSED = dict.fromkeys([*b'":<>|*?\\', *range(32)], "_")
_DEVICES = {
    "con",
    "prn",
    "aux",
    "nul",
    *(f"{port}{n}" for port in ("com", "lpt") for n in range(10)),
}
_LONGEST = 255  # bytes, on the usual file systems


def portable(name: str) -> str:
    """One part of a path, with `_` in place of whatever would be refused."""
    name = name.encode(errors="replace").decode().translate(_REFUSED)
    if name.endswith((".", " ")):
        name = f"{name[:-1]}_"
    return f"_{name}" if name.partition(".")[0].lower() in _DEVICES else name


def is_portable(path: str) -> bool:
    return all(portable(part) == part for part in path.split("/"))


class Names:
    """Gives each file a path of its own, also where the file system ignores case."""

    def __init__(self, reserved: list[str]) -> None:
        self._taken = {name.casefold() for name in reserved}
        self._folders = {"": ""}

    def claim(self, path: str) -> str:
        """A new path on every call. The files of one folder stay together."""
        parent, _, name = path.rpartition("/")
        if parent not in self._folders:
            self._folders[parent] = f"{self.claim(parent)}/"
        wanted = portable(name)
        places = (self._folders[parent] + _numbered(wanted, n) for n in itertools.count(1))
        free = next(place for place in places if place.casefold() not in self._taken)
        self._taken.add(free.casefold())
        return free


def _numbered(name: str, number: int) -> str:
    """`server.log`, then `server-2.log`. A name that has no room for the number is shortened."""
    if number == 1 and len(name.encode()) <= _LONGEST:
        return name
    suffix = PurePosixPath(name).suffix[-20:]
    end = f"-{number}{suffix}"
    stem = name.removesuffix(suffix).encode()[: _LONGEST - len(end.encode())]
    return stem.decode(errors="ignore") + end
