"""A process's journal: one line for each thing that it did, as words with tabs between them."""

from __future__ import annotations

import marshal
import mmap
import os
import sys
from os import O_CREAT, O_RDWR, close, getcwd, getpid, listdir, readlink, urandom
from os import open as open_descriptor
from os.path import isabs, join, normpath, relpath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

SIGNPOSTS = ".recording"  # the suffix of a folder beside the environment, one file to a run
STANDARD = join(os.path.dirname(os.__file__), "")  # the library of this Python
_PAGE = 1 << 17
_open = open


class Places:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self._root = settings, join(settings["root"], "")
        self._areas, self._outside = tuple(settings["areas"]), (*settings["outside"], STANDARD)

    def name_of(self, path: Any, *, anywhere: bool = False) -> str | None:
        """A path as seen from the project's root, or None if it is not the project's."""
        if isinstance(path, int) or path is None:
            return None
        text = os.fsdecode(path)
        whole = normpath(text if isabs(text) else join(getcwd(), text))
        folder = whole + os.sep
        if folder.startswith(self._outside) or not (anywhere or folder.startswith(self._areas)):
            return None
        if folder.startswith(self._root):
            return (whole[len(self._root) :] or ".").replace(os.sep, "/")
        return relpath(whole, self._root).replace(os.sep, "/")


class Journal:
    """Written through mapped memory: a line costs no system call, and outlives a SIGKILL."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.folder = settings, settings["folder"]
        self.name_of = Places(settings).name_of
        self.noted: set[tuple[str, ...]] = set()
        self.renew()

    def renew(self) -> None:
        """Begin the journal of this process, which may be a fork of the last one."""
        self.name, self._pages = f"{getpid()}-{urandom(4).hex()}", 0
        self.noted.clear()
        self._turn_page()

    def write(self, *words: str) -> None:
        line = "\t".join(words).replace("\n", " ").encode("utf-8", "surrogatepass") + b"\n"
        try:
            self._page.write(line)
        except ValueError:
            self._turn_page(len(line))
            self._page.write(line)

    def note(self, *words: str) -> None:
        """Write a fact, unless it is already known."""
        if words not in self.noted:
            self.noted.add(words)
            self.write(*words)

    def _turn_page(self, at_least: int = 0) -> None:
        self._pages += 1
        path = join(self.folder, "journals", f"{self.name}.{self._pages:05}")
        descriptor = open_descriptor(path, O_RDWR | O_CREAT)
        try:
            os.ftruncate(descriptor, _PAGE + at_least)
            self._page = mmap.mmap(descriptor, _PAGE + at_least)
        finally:
            close(descriptor)


def find_recording() -> dict[str, Any] | None:
    """The settings of the run that this process belongs to. Several may share the environment."""
    live = list(_live_recordings())
    for settings in live:
        if _parent_among(_runners(settings)):
            return settings
    if seed := os.environ.get("TIERS_HOME_SEED"):  # every run has its own
        return next((settings for settings in live if settings["seed"] == seed), None)
    if len(live) == 1:
        return live[0]
    for settings in live:  # a child with no journal may have done anything
        announce(settings, f"{getpid()}-unknown")
    return None


def announce(settings: dict[str, Any], journal: str) -> None:
    """Tell the pytest process above us of this child. If that is unknown, tell them all."""
    runners = _runners(settings)
    parent = _parent_among(runners)
    for runner in [parent] if parent else runners:
        close(open_descriptor(join(settings["folder"], "runners", runner, journal), O_CREAT))


def identity(pid: int) -> str:
    """Two sandboxes use the same process ids, each in its own namespace."""
    try:
        return f"{readlink('/proc/self/ns/pid')[5:-1]}-{pid}"
    except OSError:
        return str(pid)


def _runners(settings: dict[str, Any]) -> list[str]:
    return listdir(join(settings["folder"], "runners"))


def _parent_among(runners: list[str]) -> str | None:
    pid = os.getppid()
    while runners and pid:
        if (name := identity(pid)) in runners:
            return name
        try:
            with _open(f"/proc/{pid}/stat", "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
        except OSError:
            break
    return None


def _live_recordings() -> Iterator[dict[str, Any]]:
    folder = sys.prefix + SIGNPOSTS
    for name in listdir(folder):
        try:
            with _open(join(folder, name), "rb") as file:
                settings = marshal.load(file)
            _runners(settings)
        except (OSError, EOFError, ValueError):
            continue  # a run that has just ended, or was killed
        yield settings
