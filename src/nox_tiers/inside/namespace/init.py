"""Enters new namespaces, then starts and signals commands as the orchestrator asks over a socket.

When that socket closes, even by SIGKILL, it exits, and the kernel ends all in the namespace.
`sandbox/jail.py` is the other side, and describes the layout that it is given.
"""

# ruff: noqa: PTH112, SIM105
import _thread
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable

from . import exec_watch, kernel, network, read_only

assert sys.platform == "linux"

_SHARED_MEMORY = "/dev/shm"


class Layout:
    deny_network: bool
    private: str | None
    used: list[str]
    writable: list[str] | None
    protected: list[str]
    ssh: list[str]
    ssh_wrapper: list[str]
    name_server: str
    addresses: list[str]
    keep_aliases: bool
    covers: list[tuple[str, str]]


def enter_namespaces(layout: Layout) -> bool:
    """Returns whether it took a user namespace, in which root's files belong to nobody."""
    flags = kernel.NEW_MOUNTS | kernel.NEW_IPC | kernel.NEW_PIDS
    if layout.deny_network:
        flags |= kernel.NEW_NETWORK
    try:
        kernel.unshare(flags)
    except OSError:
        kernel.unshare_as(os.geteuid(), flags)
        return True
    return False


def set_up(layout: Layout, in_user_namespace: bool) -> str:
    """Returns why the host cannot be read-only, where that was asked for and refused."""
    kernel.mount("none", "/", kernel.RECURSIVE | kernel.SLAVE)
    refusal = ""
    if layout.writable is not None:
        try:
            read_only.seal(layout.writable, layout.protected)
        except OSError as error:
            refusal = str(error.strerror)
    # Without its own /proc, `ps` and psutil would describe the host's processes.
    kernel.mount("proc", "/proc", kernel.NO_SUID_OR_DEVICES | kernel.NO_EXEC)
    scratch = [os.path.realpath("/tmp")]
    if any(read_only.is_within(path, _SHARED_MEMORY) for path in layout.used):
        scratch.append(_SHARED_MEMORY)
    elif os.path.isdir(_SHARED_MEMORY):
        kernel.mount("tmpfs", _SHARED_MEMORY)
    if layout.deny_network:
        network.raise_loopback(layout.addresses)
    if not layout.private:
        return refusal
    kernel.mount("tmpfs", layout.private)
    if layout.deny_network:
        network.resolve_through(
            layout.name_server, layout.private, keep_aliases=layout.keep_aliases
        )
    for target, source in layout.covers:
        kernel.bind(source, target)
    if in_user_namespace and os.geteuid() not in (0, kernel.NOBODY):
        from . import ssh

        for program in layout.ssh:
            ssh.wrap(program, layout.private, layout.ssh_wrapper)
    if layout.writable is not None and not refusal:
        for folder in filter(os.path.isdir, scratch):
            if not any(read_only.is_within(folder, path) for path in layout.writable):
                read_only.make_private(folder, layout.used, layout.private)
    return refusal


class Server:
    def __init__(self, channel: socket.socket, private: str | None) -> None:
        self._channel = channel
        self._private = private
        self._watch = exec_watch.ExecWatch()
        self._children: list[subprocess.Popen[bytes]] = []

    def send(self, *message: str | int | None) -> None:
        self._channel.send(marshal.dumps(message))

    def serve(self, sockets: socket.socket) -> None:
        """The gateway's thread asks over `sockets` for sockets of this network."""
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # which process 1 never receives from inside
        while True:
            sources = [self._channel.fileno(), sockets.fileno(), woken, *self._watch.groups]
            readable = select.select(sources, [], [])[0]
            if woken in readable:
                os.read(woken, 4096)
            self._report()
            if sockets.fileno() in readable and not network.hand_out_socket(sockets):
                return
            if self._channel.fileno() not in readable:
                continue
            message, streams, _, _ = socket.recv_fds(self._channel, 4096, 3)
            if not message:
                return
            if streams:
                self._start(streams)
                continue
            try:
                os.killpg(*marshal.loads(message))
            except OSError:
                pass

    def _report(self) -> None:
        """That a command executed the watched program is always told before that it ended."""
        ended = []
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                ended.append(child)
        except ChildProcessError:
            pass
        if select.select(self._watch.groups, [], [], 0)[0]:
            self._watch.stop()
            self.send("executed", 0, 0)
        if ended:
            used = os.times()
            self.send("used", 0, round(1000 * (used.children_user + used.children_system)))
        for pid, status in ended:
            self.send("exited", pid, os.waitstatus_to_exitcode(status))

    def _start(self, streams: list[int]) -> None:
        # The command comes in a file: an environment can be larger than a datagram.
        with os.fdopen(streams[2], "rb") as order:
            argv, env, cwd, watched = marshal.load(order)

        def start_watched() -> None:
            try:
                self._watch.cover(watched, str(self._private))
            except OSError:
                self.send("blind", 0, 0)
            self._spawn(argv, env, cwd, streams)

        if watched:
            _in_a_thread(start_watched)  # a thread can have a mount namespace of its own
        else:
            self._spawn(argv, env, cwd, streams)
        os.close(streams[0])
        os.close(streams[1])

    def _spawn(self, argv: list[str], env: dict[str, str], cwd: str, streams: list[int]) -> None:
        stdin, output = streams[:2]
        try:
            # Not posix_spawn: in a Python built for an old glibc, as conda's is, it has no setsid.
            child = subprocess.Popen(
                argv,
                env=env,
                cwd=cwd,
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            self._children.append(child)  # or subprocess would take its exit code from `_report`
            self.send("started", child.pid, 0)
        except OSError as error:
            self.send("started", 0, error.errno)
        except ValueError as error:  # such as a NUL in an argument
            self.send("started", 0, str(error))


def _in_a_thread(job: Callable[[], None]) -> None:
    """Wait for `job`. Its thread stays, or a child that asks to die with its parent would die."""
    done = _thread.allocate_lock()
    done.acquire()

    def work() -> None:
        try:
            job()
        finally:
            done.release()
        select.select([], [], [])

    _thread.start_new_thread(work, ())
    done.acquire()


def _run(channel: socket.socket, sockets: socket.socket, layout: Layout) -> None:
    server = Server(channel, layout.private)
    try:
        host_network = network.network_id()
        in_user_namespace = enter_namespaces(layout)
        if first := os.fork():
            channel.close()
            sockets.close()
            os.waitpid(first, 0)  # returns only once the namespace is empty
            return
        if layout.deny_network and network.network_id() == host_network:
            raise OSError(0, "unshare left the host's network in place")
        server.send("ready", 0, set_up(layout, in_user_namespace))
    except OSError as error:
        server.send("refused", error.errno, error.strerror)
        return
    server.serve(sockets)


def main() -> None:
    try:
        channel = socket.socket(fileno=int(sys.argv[1]))
        channel.set_inheritable(False)
        sockets = socket.socket(fileno=int(sys.argv[2]))
        sockets.set_inheritable(False)
        layout = Layout()
        vars(layout).update(marshal.loads(channel.recv(1 << 18)))
        _run(channel, sockets, layout)
    except ConnectionError:  # the orchestrator has gone
        pass
    os._exit(0)
