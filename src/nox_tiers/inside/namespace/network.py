"""The network of a tier: its own loopback, on which the gateway is the only name server."""

# ruff: noqa: PTH116, PTH123
import fcntl
import os
import socket
import struct
import sys

from . import kernel

assert sys.platform == "linux"

_SET_FLAGS = 0x8914
_SET_ADDRESS = 0x8916
_SET_NETMASK = 0x891C
_UP_AND_RUNNING = 0x1 | 0x40
_OWN_ADDRESS = b"127.0.1.1"  # as on Debian, so that 127.0.0.1 is still called localhost
_NAME_CACHE = "/var/run/nscd/socket"


def network_id() -> int:
    return os.stat("/proc/self/ns/net").st_ino


def raise_loopback(addresses: list[str]) -> None:
    """It also takes the `addresses`, so that the gateway can listen in their place."""
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING))
        # AI_ADDRCONFIG look-ups of localhost fail while 127.0.0.1 is the only address.
        for number, address in enumerate(["127.0.0.2", *addresses], 1):
            try:
                _add_address(control, b"lo:%d" % number, address)
            except OSError:  # the gateway names an address on which it cannot listen
                continue


def _add_address(control: socket.socket, label: bytes, address: str) -> None:
    if ":" in address:
        packed = socket.inet_pton(socket.AF_INET6, address)
        with socket.socket(socket.AF_INET6) as control_v6:
            request = struct.pack("16sIi", packed, 128, socket.if_nametoindex("lo"))
            fcntl.ioctl(control_v6, _SET_ADDRESS, request)
        return
    for action, value in ((_SET_ADDRESS, address), (_SET_NETMASK, "255.255.255.255")):
        request = struct.pack("16sHH4s16x", label, socket.AF_INET, 0, socket.inet_aton(value))
        fcntl.ioctl(control, action, request)


def resolve_through(name_server: str, private: str, *, keep_aliases: bool) -> None:
    """Send every look-up to the gateway, except those of this machine's own names."""
    if (hosts := _read("/etc/hosts")) is not None:
        kernel.cover("/etc/hosts", _own_names(hosts if keep_aliases else b""), private)
    if _read("/etc/resolv.conf") is not None:
        kernel.cover("/etc/resolv.conf", f"nameserver {name_server}\nsearch .\n".encode(), private)
    # systemd-resolved, Avahi and nscd answer over Unix sockets, from outside the namespace.
    if (switch := _read("/etc/nsswitch.conf")) is not None:
        lines = [line for line in switch.split(b"\n") if not line.lstrip().startswith(b"hosts")]
        kernel.cover("/etc/nsswitch.conf", b"\n".join([*lines, b"hosts: files dns\n"]), private)
    if not keep_aliases and os.access(_NAME_CACHE, os.F_OK):
        kernel.cover(_NAME_CACHE, b"", private)


def _own_names(hosts: bytes) -> bytes:
    """The lines for loopback. Outside, the machine's name may lead to a network card's address."""
    lines = [line for line in hosts.split(b"\n") if line.lstrip().startswith((b"127.", b"::1"))]
    if not lines:
        lines = [b"127.0.0.1 localhost", b"::1 localhost ip6-localhost"]
    own = os.fsencode(socket.gethostname())
    for line in lines:
        if b"::1" not in line and own.lower() in line.partition(b"#")[0].lower().split():
            break
    else:
        lines.append(b"%s %s" % (_OWN_ADDRESS, own))
    return b"\n".join([*lines, b""])


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def hand_out_socket(channel: socket.socket) -> bool:
    """Answer one request for a socket of this namespace. Returns whether more can come."""
    request = channel.recv(2)
    if not request:
        return False
    try:
        made = socket.socket(request[0], request[1])
    except OSError as error:
        channel.send(bytes([error.errno or 0]))
    else:
        with made:
            socket.send_fds(channel, [b"\0"], [made.fileno()])
    return True
