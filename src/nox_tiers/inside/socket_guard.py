"""Refuses the network where the kernel cannot. It binds only Python. `site_hook.py` loads it."""

from __future__ import annotations

import _socket
import errno
import sys
from typing import Any

_LOCAL = ("", "localhost", "::1", "::", "0.0.0.0")
_PROACTOR = "asyncio.windows_events"


def install() -> None:
    sys.addaudithook(_refuse_the_network)


def _refuse_the_network(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        # An event loop makes a pair of sockets for itself before it can connect anywhere.
        if event == "socket.__new__" and _PROACTOR in sys.modules:
            _audit_the_proactor(getattr(sys.modules[_PROACTOR], "IocpProactor", None))
        return
    if not _is_local(host):
        raise OSError(errno.ENETUNREACH, f"This tier's network is denied: {host!r}")


def _is_local(host: Any) -> bool:
    name = host.decode() if isinstance(host, bytes) else host
    if not isinstance(name, str) or name.lower() in _LOCAL:
        return True  # no name at all, or an address of another family
    octets = name.replace("::ffff:", "").split(".")
    if octets[0] == "127" and all(map(str.isdigit, octets)):
        return True
    return name.lower() == _socket.gethostname().lower() or _is_own_address(name)


def _is_own_address(address: str) -> bool:
    """Whether the machine's name leads there. The bind spares other addresses that look-up."""
    family = _socket.AF_INET6 if ":" in address else _socket.AF_INET
    try:
        _socket.inet_pton(family, address)
        probe = _socket.socket(family)
        try:
            probe.bind((address, 0))
        finally:
            probe.close()
        return any(own[4][0] == address for own in _socket.getaddrinfo(_socket.gethostname(), 0))
    except OSError:
        return False


def _audit_the_proactor(proactor: Any) -> None:
    """asyncio on Windows connects and sends through calls that raise no audit event."""
    if proactor is None or hasattr(proactor, "_audited"):
        return
    connect = proactor.connect
    sendto = proactor.sendto

    def audited_connect(self: Any, conn: Any, address: Any) -> Any:
        sys.audit("socket.connect", conn, address)
        return connect(self, conn, address)

    def audited_sendto(self: Any, conn: Any, buf: Any, flags: int = 0, addr: Any = None) -> Any:
        sys.audit("socket.sendto", conn, addr)
        return sendto(self, conn, buf, flags, addr)

    proactor.connect = audited_connect
    proactor.sendto = audited_sendto
    proactor._audited = True
