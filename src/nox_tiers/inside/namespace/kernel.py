"""The system calls that Python does not wrap."""

# ruff: noqa: PTH101, PTH123
import ctypes
import os
import struct
import sys

assert sys.platform == "linux"

NEW_MOUNTS = 0x20000
NEW_IPC = 0x8000000
NEW_USER = 0x10000000
NEW_PIDS = 0x20000000
NEW_NETWORK = 0x40000000
NO_SUID_OR_DEVICES = 0x2 | 0x4
NO_EXEC = 0x8
BIND = 0x1000
RECURSIVE = 0x4000
SLAVE = 0x80000
AT_CWD = -100
NOBODY = 65534
# glibc wraps these only since 2.36. Their numbers are the same on every architecture.
_OPEN_TREE = 428
_MOVE_MOUNT = 429
_MOUNT_SETATTR = 442

_AT_RECURSIVE = 0x8000
_CLONE_TREE = 0x1
_FROM_DESCRIPTOR = 0x4
_READ_ONLY = 0x1

libc = ctypes.CDLL(None, use_errno=True)


def call(what: str, result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")
    return result


def unshare(flags: int) -> None:
    call("unshare", libc.unshare(flags))


def unshare_as(uid: int, flags: int) -> None:
    """Enter a user namespace too, in which this user has `uid` and may change the others."""
    outside = os.geteuid()
    gid = os.getegid()
    unshare(flags | NEW_USER)
    settings = {"setgroups": "deny", "uid_map": f"{uid} {outside} 1", "gid_map": f"{gid} {gid} 1"}
    for name, text in settings.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def mount(kind: str, target: str, flags: int = NO_SUID_OR_DEVICES, options: str = "") -> None:
    name = kind.encode()
    where = os.fsencode(target)
    call(f"mount {target}", libc.mount(name, where, name, flags, os.fsencode(options) or None))


def bind(source: str, target: str) -> None:
    paths = os.fsencode(source), os.fsencode(target)
    call(f"mount {target}", libc.mount(*paths, None, BIND | RECURSIVE, None))


def cover(target: str, content: bytes, private: str, mode: int = 0o644) -> None:
    """Show `content` in place of a file, in this mount namespace alone."""
    source = f"{private}/{os.urandom(4).hex()}"
    with open(source, "wb") as file:
        file.write(content)
    os.chmod(source, mode)
    bind(source, target)


def clone_mounts(path: str) -> int:
    """A descriptor for a detached copy of the mounts at `path`, with the flags they have now."""
    flags = _CLONE_TREE | _AT_RECURSIVE | os.O_CLOEXEC
    return call(f"open_tree {path}", _syscall(_OPEN_TREE, AT_CWD, os.fsencode(path), flags))


def attach_mounts(clone: int, path: str) -> None:
    result = _syscall(_MOVE_MOUNT, clone, b"", AT_CWD, os.fsencode(path), _FROM_DESCRIPTOR)
    call(f"move_mount {path}", result)
    os.close(clone)


def make_read_only(path: str) -> None:
    """The mount at `path`, and all below it. This needs Linux 5.12."""
    change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    where = os.fsencode(path)
    result = _syscall(_MOUNT_SETATTR, AT_CWD, where, _AT_RECURSIVE, change, len(change))
    call("mount_setattr", result)


def _syscall(*arguments: int | bytes) -> int:
    # ctypes would pass a number as 32 bits, and the kernel reads 64.
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    return int(libc.syscall(*words))
