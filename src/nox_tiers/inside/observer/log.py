"""One process's log: a file of facts, each written at once, so that it outlives a SIGKILL."""

from __future__ import annotations

import marshal
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VARIABLE = "TIERS_OBSERVER"
# No path, argument or variable holds a NUL. The colon keeps an empty field from ending the fact.
BETWEEN_FIELDS = "\0:"
END_OF_FACT = "\0\0"
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class Real:
    """Tests patch `os` and `time`, and pyfakefs and freezegun also patch other modules' globals."""

    open = os.open
    read = os.read
    write = os.write
    close = os.close
    stat = os.stat
    lstat = os.lstat
    access = os.access
    readlink = os.readlink
    listdir = os.listdir
    unlink = os.unlink
    getcwd = os.getcwd
    getpid = os.getpid
    getppid = os.getppid
    urandom = os.urandom
    kill = os.kill
    time = time.time


class Log:
    def __init__(self, folder: str) -> None:
        self.noted: set[tuple[str, ...]] = set()
        self._lineage = ""
        self._children = ""
        self.held: list[str] | None = None
        """A pytest process collects here what it will write at the end of the test."""
        self.settings: dict[str, Any] = marshal.loads(_content(folder + os.sep + "settings"))
        self.folder = folder + os.sep
        self._begin()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._begin)

    def note(self, *fields: str) -> None:
        """Write a fact, unless it is already known."""
        if fields not in self.noted:
            self.noted.add(fields)
            self.write(*fields)

    def note_both(self, first: tuple[str, str], second: tuple[str, str]) -> None:
        """In one write, since every import has two facts."""
        if second not in self.noted:
            self.noted.add(second)
            self.write(first[0], first[1] + END_OF_FACT + second[0], second[1])

    def write(self, *fields: str) -> None:
        text = BETWEEN_FIELDS.join(fields) + END_OF_FACT
        if self.held:
            held = self.held[:]
            del self.held[: len(held)]  # another thread may have added more
            text = "".join(held) + text
        _append(self._file, text.encode("utf-8", "surrogatepass"))

    def write_later(self, *fields: str) -> None:
        if self.held is None:
            self.write(*fields)
        else:
            self.held.append(BETWEEN_FIELDS.join(fields) + END_OF_FACT)

    def become_a_runner(self) -> None:
        """From now on, each Python below this process tells it of itself."""
        os.makedirs(self._children, exist_ok=True)
        self.write("mark", "runner")
        self.held = []

    def children(self) -> list[str]:
        """The names of the logs of those that have lived since the last call."""
        try:
            names = Real.listdir(self._children)
            for name in names:
                if not _may_be_alive(int(name.partition("-")[0])):
                    Real.unlink(self._children + os.sep + name)
        except OSError:  # this is a fork of the runner
            return []
        return names

    def lineage(self) -> str:
        if not self._lineage:
            self._lineage = " ".join([str(Real.getpid()), *_ancestors()])
        return self._lineage

    def _begin(self) -> None:
        name = f"{Real.getpid()}-{Real.urandom(4).hex()}"
        self._file = f"{self.folder}processes{os.sep}{name}"
        self._children = f"{self.folder}runners{os.sep}{Real.getpid()}"
        self._lineage = ""
        self.held = None
        self.noted.clear()
        self.write("began", sys.executable, "", "", "", "", "", *_own_command())
        if self.settings["functions_below"]:
            self._announce(name)

    def _announce(self, name: str) -> None:
        """Tell the pytest process above us of this child. If that is unknown, tell them all."""
        try:
            runners = Real.listdir(f"{self.folder}runners")
        except OSError:
            return
        above = [pid for pid in self.lineage().split() if pid in runners]
        for runner in above[:1] or runners:
            _append(os.sep.join([f"{self.folder}runners", runner, name]), b"")


def find_folder() -> str:
    """A child that was started with no variables asks its ancestors."""
    if VARIABLE in os.environ:
        return os.environ[VARIABLE]
    for pid in _ancestors():
        variables = "\0" + _text(f"/proc/{pid}/environ")
        folder = variables.partition(f"\0{VARIABLE}=")[2].partition("\0")[0]
        if folder:
            return folder
    return ""


def _ancestors() -> list[str]:
    """Only Linux tells more than the parent."""
    pids = [str(Real.getppid())]
    while pids[-1] not in ("0", "1"):
        status = _text(f"/proc/{pids[-1]}/stat")
        if not status:
            break
        pids.append(status.rpartition(")")[2].split()[1])
    return pids


if sys.platform == "win32":  # where signal 0 is Ctrl-C

    def _may_be_alive(pid: int) -> bool:
        import _winapi

        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError:
            return False
        is_running = _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
        _winapi.CloseHandle(handle)
        return is_running

else:

    def _may_be_alive(pid: int) -> bool:
        try:
            Real.kill(pid, 0)
        except ProcessLookupError:
            return False
        except OSError:
            pass
        return True


def _own_command() -> list[str]:
    if hasattr(sys, "orig_argv"):  # since Python 3.10
        return sys.orig_argv
    return _text("/proc/self/cmdline").split("\0")[:-1]


def _append(path: str, content: bytes) -> None:
    """No file stays open: a daemon closes them all, and the number would then be another's."""
    try:
        file = Real.open(path, _APPEND, 0o666)
        try:
            Real.write(file, content)
        finally:
            Real.close(file)
    except OSError:
        pass


def _text(path: str) -> str:
    try:
        return os.fsdecode(_content(path))
    except OSError:
        return ""


def _content(path: str) -> bytes:
    file = Real.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        return Real.read(file, 1 << 18)
    finally:
        Real.close(file)
