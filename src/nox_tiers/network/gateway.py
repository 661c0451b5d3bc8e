"""The one door between a tier and other hosts, and the record of who asked for which.

It runs in a thread of nox-tiers, outside the sandbox. In a network namespace its sockets lie
inside: it is the name server there, and gives each permitted name a loopback address on which it
listens. Without a namespace it is an HTTP proxy. It loads `relay.py` only once a program calls.
"""

import os
import select
import socket
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from nox_tiers.network.rules import Rules, is_address, pattern_for
from nox_tiers.system import console
from nox_tiers.system.errors import PrerequisiteError

if TYPE_CHECKING:
    from nox_tiers.network.authority import Authority

NAME_SERVER = "127.77.0.1"
SocketMaker = Callable[[socket.AddressFamily, socket.SocketKind], socket.socket]


class Hosts(NamedTuple):
    reached: Sequence[str] = ()
    """The hosts to which a connection was passed, whether real or served."""
    refused: Sequence[str] = ()


class Gateway:
    def __init__(
        self, rules: Rules, authority: "Authority | None", make_socket: SocketMaker
    ) -> None:
        """`make_socket` makes a socket in the tier's network."""
        self.rules = rules
        self.authority = authority
        self.make_socket = make_socket
        self.name_server: socket.socket | None = None
        self.proxy: socket.socket | None = None
        self.listeners: dict[socket.socket, str] = {}
        """The host that each stands for."""
        self.reached: set[str] = set()
        self.refusals: dict[str, list[float]] = {}
        """When each host was refused, by the entry of `network` that would allow it."""
        self.failures: dict[str, str] = {}
        """Why a permitted host could not be reached."""
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start_in_namespace(self) -> None:
        # With no resolv.conf to cover, programs ask 127.0.0.1.
        address = NAME_SERVER if os.access("/etc/resolv.conf", os.R_OK) else "127.0.0.1"
        self.name_server = self._bound(address, 53, socket.SOCK_DGRAM)
        addresses = {host: host for host in self.rules.hosts if is_address(host)}
        if "localhost" in self.rules.hosts:  # no program asks the name server for it
            addresses["localhost"] = "127.0.0.1"
        taken = set()
        for host, address in addresses.items():
            for port in self.rules.ports_of(host):
                if (address, port) not in taken:
                    taken.add((address, port))
                    self._listen_at_start(host, address, port)
        self._thread.start()

    def start_as_proxy(self) -> None:
        self.proxy = self._bound("127.0.0.1", 0, socket.SOCK_STREAM)
        self._thread.start()

    def listen(self, host: str, address: str, port: int) -> socket.socket:
        listener = self._bound(address, port, socket.SOCK_STREAM)
        self.listeners[listener] = host
        return listener

    def refuse(self, host: str, port: int | None = None) -> None:
        pattern = pattern_for(host, port)
        console.debug(f"network: refused {pattern}")
        self.refusals.setdefault(pattern, []).append(time.time())

    def close(self) -> None:
        self._stop.close()
        if self._thread.is_alive():
            self._thread.join()
        for each in (self._stopped, *self._sockets()):
            each.close()

    def _sockets(self) -> list[socket.socket]:
        return [each for each in (self.name_server, self.proxy, *self.listeners) if each]

    def _run(self) -> None:
        readable, _, _ = select.select([self._stopped, *self._sockets()], [], [])
        if self._stopped not in readable:
            from nox_tiers.network.relay import relay_until

            relay_until(self, self._stopped)

    def _listen_at_start(self, host: str, address: str, port: int) -> None:
        try:
            self.listen(host, address, port)
        except OSError as error:
            cause = f"{pattern_for(host, port)} cannot be allowed: {error.strerror}."
            raise PrerequisiteError(cause, "In `network`, list the host by its name.") from None

    def _bound(self, address: str, port: int, kind: socket.SocketKind) -> socket.socket:
        made = self.make_socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        try:
            if port:  # so that a test's own name server can still bind every address
                made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            made.bind((address, port))
            if kind == socket.SOCK_STREAM:
                made.listen(socket.SOMAXCONN)
        except OSError:
            made.close()
            raise
        made.setblocking(False)
        return made
