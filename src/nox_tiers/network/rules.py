"""Which hosts a tier may reach, and which of them its own services stand in for."""

import ipaddress
import socket
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

WEB_PORTS = (80, 443)


class Rules:
    def __init__(
        self, allowed: Sequence[str], served: Mapping[str, int], *, allow_all: bool = False
    ) -> None:
        """`allowed` holds patterns such as `*.HOST:PORT`, and `served` each host's service port."""
        self.served = {normal(host): port for host, port in served.items()}
        self.allows_all = allow_all
        self._allowed: dict[str, set[int]] = {}
        for pattern in allowed:
            parts = urlsplit(f"//{pattern}")
            ports = self._allowed.setdefault(normal(parts.hostname or ""), set())
            ports.update([parts.port] if parts.port else WEB_PORTS)

    @property
    def hosts(self) -> list[str]:
        """Every name, address and wildcard that has a rule."""
        return [*self.served, *self._allowed]

    def ports_of(self, host: str) -> set[int]:
        """The ports on which the host is served or listed."""
        ports = set(WEB_PORTS) if host in self.served else set()
        for pattern, listed in self._allowed.items():
            is_below = pattern.startswith("*.") and host.endswith(pattern[1:])
            if host == pattern or (is_below and not is_address(host)):
                ports |= listed
        return ports

    def service_for(self, host: str, port: int) -> int | None:
        return self.served.get(host) if port in WEB_PORTS else None

    def permits(self, host: str, port: int) -> bool:
        return self.allows_all or port in self.ports_of(host)


def normal(host: str) -> str:
    """The one spelling of a name or an address."""
    if is_address(host):
        address = ipaddress.ip_address(host)
        return str(getattr(address, "ipv4_mapped", None) or address)
    return host.lower().removesuffix(".")


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def is_this_machine(host: str) -> bool:
    if not is_address(host):
        return host in ("", socket.gethostname().lower()) or f".{host}".endswith(".localhost")
    address = ipaddress.ip_address(normal(host))
    return address.is_loopback or address.is_unspecified


def pattern_for(host: str, port: int | None) -> str:
    """The entry of `network` that allows this host and port."""
    if ":" in host:
        host = f"[{host}]"
    return host if port is None or port in WEB_PORTS else f"{host}:{port}"


def pattern_of(url: str) -> str:
    parts = urlsplit(url)
    return pattern_for(parts.hostname or "", parts.port)
