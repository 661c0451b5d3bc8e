"""Learning from the kernel that a program was executed, by whatever path and with any variables.

Without privileges, fanotify reports that a file was executed but not by whom. So a watched command
gets a copy of its own, mounted over the real path, which no other process can reach.
"""

# ruff: noqa: PTH101, PTH116, PTH123
import ctypes
import os
import sys

from . import kernel

assert sys.platform == "linux"

_CLOSE_ON_EXEC = 0x1
_REPORT_FILE_IDS = 0x200  # an ordinary user must ask for file ids
_ADD_MARK = 0x1
_REMOVE_MARKS = 0x80
_OPENED_TO_EXECUTE = 0x1000


class ExecWatch:
    def __init__(self) -> None:
        self.groups: list[int] = []
        """One of these becomes readable when a copy is executed."""

    def cover(self, program: str, private: str) -> None:
        """Give the calling thread its own mounts, in which `program` is a watched copy."""
        if not self.groups:
            group = kernel.libc.fanotify_init(_CLOSE_ON_EXEC | _REPORT_FILE_IDS, os.O_RDONLY)
            self.groups.append(kernel.call("fanotify_init", group))
        copy = f"{private}/{os.urandom(4).hex()}"
        _copy(program, copy)
        self._mark(_ADD_MARK, _OPENED_TO_EXECUTE, os.fsencode(copy))
        read_only = os.statvfs(program).f_flag & os.ST_RDONLY
        kernel.unshare(kernel.NEW_MOUNTS)
        kernel.bind(copy, program)
        if read_only:
            kernel.make_read_only(program)

    def stop(self) -> None:
        """The kernel takes 15 ms to free a mark. Removed now, it does not delay the run's end."""
        self._mark(_REMOVE_MARKS, 0, None)
        self.groups.clear()

    def _mark(self, action: int, events: int, path: bytes | None) -> None:
        mask = ctypes.c_uint64(events)
        result = kernel.libc.fanotify_mark(self.groups[0], action, mask, kernel.AT_CWD, path)
        kernel.call("fanotify_mark", result)


def _copy(source: str, target: str) -> None:
    with open(source, "rb") as original, open(target, "wb") as copy:
        while os.sendfile(copy.fileno(), original.fileno(), None, 1 << 30):
            pass
    status = os.stat(source)
    # The copy is ours, so its owner needs the rights that we have to the original as anyone else.
    os.chmod(target, status.st_mode & 0o777 | (0o500 if os.access(source, os.X_OK) else 0))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
