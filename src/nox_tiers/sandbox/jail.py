"""Holding a run's processes: in Linux namespaces, or as a family of plain processes."""

import errno
import marshal
import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from nox_tiers.network.gateway import NAME_SERVER
from nox_tiers.sandbox.no_namespaces import cause_of
from nox_tiers.system import process
from nox_tiers.system.console import ignoring
from nox_tiers.system.package import BARE_PYTHON, INSIDE
from nox_tiers.system.platforms import WINDOWS, own_python_variables


class Command(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    watched: str | None
    """A program, whose execution by this command or its descendants the jail should notice."""


class Layout(NamedTuple):
    """The mounts of a jail in namespaces. Every path exists, and has no link in it."""

    private: str | None = None
    """An empty folder, on which the jail mounts a file system for its own files."""
    used: Sequence[str] = ()
    """What a private /tmp or /dev/shm must not cover."""
    writable: Sequence[str] | None = None
    """All else becomes read-only. None leaves the whole host writable."""
    protected: Sequence[str] = ()
    """Read-only even inside a writable folder."""
    ssh: Sequence[str] = ()
    addresses: Sequence[str] = ()
    """The allowed IP addresses that lie outside loopback."""
    keep_aliases: bool = True
    """Whether the names that /etc/hosts gives to loopback still lead there."""
    covers: Sequence[tuple[str, str]] = ()
    """Each path, and the copy that is shown in its place."""


class Jail(Protocol):
    def start(self, command: Command, stdin: int, output: int) -> int:
        """Start a command in a session of its own, and return its process id."""

    def wait(self, pid: int, seconds: float) -> int | None:
        """Its exit code, or None if it is still running after `seconds`."""

    def signal(self, pid: int, number: int) -> None: ...

    def saw_execution(self) -> bool | None:
        """Whether a command executed its watched program, or None if this jail cannot tell."""

    def cpu_seconds(self) -> float | None:
        """Of the commands that have ended, with their descendants. Windows does not tell."""

    def close(self) -> None:
        """End every process, and return once they are gone."""


class NamespacesRefusedError(Exception):
    """Says which call failed, and names the cause where the system shows it."""

    def __init__(self, number: int, reason: str) -> None:
        cause = cause_of(number, reason)
        super().__init__(f"{reason}; {cause}" if cause else reason)


class PlainJail:
    def __init__(self, mark: str) -> None:
        self._family = process.Family(mark)
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._cpu_before = _childrens_cpu()

    def start(self, command: Command, stdin: int, output: int) -> int:
        argv, env, cwd, _ = command
        child = self._family.start(argv, env=env, cwd=cwd, stdin=stdin, stdout=output)
        self._children[child.pid] = child
        return child.pid

    def wait(self, pid: int, seconds: float) -> int | None:
        return self._family.wait(self._children[pid], seconds)

    def signal(self, pid: int, number: int) -> None:
        process.signal_group(self._children[pid], number)

    def saw_execution(self) -> bool | None:
        return None

    def cpu_seconds(self) -> float | None:
        return None if WINDOWS else _childrens_cpu() - self._cpu_before

    def close(self) -> None:
        self._family.end()


class NamespaceJail:
    """The orchestrator's side of `inside/namespace/`."""

    def __init__(self, *, deny_network: bool, layout: Layout | None = None) -> None:
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._sockets, their_sockets = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._exits: dict[int, int] = {}
        self._executed: bool | None = False
        self._cpu_seconds = 0.0
        needs = [f"{name}={value}" for name, value in own_python_variables().items()]
        ssh_wrapper = ["/usr/bin/env", *needs, *_inside("ssh")]
        more = {
            "deny_network": deny_network,
            "ssh_wrapper": ssh_wrapper,
            "name_server": NAME_SERVER,
        }
        self._channel.send(marshal.dumps((layout or Layout())._asdict() | more))
        with theirs, their_sockets:
            self._init = subprocess.Popen(
                [*_inside("init"), str(theirs.fileno()), str(their_sockets.fileno())],
                # It is visible from inside, as /proc/1/environ.
                env=own_python_variables(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), their_sockets.fileno()],
                start_new_session=True,
            )
        kind, number, reason = self._receive()
        if kind != "ready":
            self.close()
            raise NamespacesRefusedError(number, str(reason))
        self.read_only_refusal = str(reason)
        """Why the host is still writable, if the layout asked otherwise."""

    def start(self, command: Command, stdin: int, output: int) -> int:
        if sys.platform == "win32":
            raise NotImplementedError
        process.log_command(command.argv, command.cwd)
        with tempfile.TemporaryFile() as order:
            marshal.dump(tuple(command), order)
            order.seek(0)
            socket.send_fds(self._channel, [b"start"], [stdin, output, order.fileno()])
        kind = ""
        while kind not in ("started", "gone"):
            kind, pid, error = self._receive()
        if not pid:
            raise OSError(error, os.strerror(error) if isinstance(error, int) else error)
        self._exits.pop(pid, None)
        return pid

    def wait(self, pid: int, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while pid not in self._exits:
            if not select.select([self._channel], [], [], max(0, deadline - time.monotonic()))[0]:
                return None
            if self._receive()[0] == "gone":
                return -9
        return self._exits[pid]

    def signal(self, pid: int, number: int) -> None:
        with ignoring(OSError):
            self._channel.send(marshal.dumps((pid, int(number))))

    def saw_execution(self) -> bool | None:
        self.wait(0, 0)  # no process has this id, so it only reads the messages that are waiting
        return self._executed

    def cpu_seconds(self) -> float | None:
        return self._cpu_seconds

    def close(self) -> None:
        self._channel.close()
        self._init.wait()
        self._sockets.close()

    def path_to(self, path: Path) -> Path:
        """Where the file that the jail sees at this absolute path can be read from outside."""
        return Path(f"/proc/{self._init.pid}/root{path}")

    def make_socket(self, family: socket.AddressFamily, kind: socket.SocketKind) -> socket.socket:
        """A socket in the jail's network. We own that namespace, so it can bind any port."""
        if sys.platform == "win32":
            raise NotImplementedError
        self._sockets.send(bytes([family, kind]))
        answer, made, _, _ = socket.recv_fds(self._sockets, 1, 1)
        if not made:
            number = answer[0] if answer else errno.EPIPE
            raise OSError(number, os.strerror(number))
        os.set_inheritable(made[0], False)
        return socket.socket(fileno=made[0])

    def _receive(self) -> tuple[str, int, int | str]:
        message = b""
        with ignoring(ConnectionError):
            message = self._channel.recv(4096)
        kind, pid, detail = marshal.loads(message) if message else ("gone", 0, "the sandbox ended")
        if kind == "exited":
            self._exits[pid] = int(detail)
        elif kind == "used":
            self._cpu_seconds = int(detail) / 1000
        elif kind == "executed":
            self._executed = True
        elif kind in ("blind", "gone"):
            self._executed = self._executed or None
        return kind, pid, detail


def _childrens_cpu() -> float:
    used = os.times()
    return used.children_user + used.children_system


def _inside(module: str) -> list[str]:
    """Imported, not run as a script, so that its bytecode is kept."""
    code = f"import sys; sys.path.append(sys.argv.pop(1)); import namespace.{module} as m; m.main()"
    return [*BARE_PYTHON, "-c", code, str(INSIDE)]
