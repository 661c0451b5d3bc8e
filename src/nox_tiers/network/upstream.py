"""Connecting to a real host as the caller would: directly, or through their proxy."""

import asyncio
import base64
import socket
import urllib.request
from urllib.parse import unquote, urlsplit

import h11

from nox_tiers.network.streams import connected

_CONNECT_SECONDS = 10  # for each address, so that a dead IPv6 route does not block IPv4


def callers_proxy(host: str, port: int) -> str | None:
    if not urllib.request.getproxies():
        return None
    from requests.utils import get_environ_proxies  # late: slow. It knows all forms of NO_PROXY

    proxies = get_environ_proxies(f"http://{_authority(host, port)}")
    schemes = {80: ("http", "all"), 443: ("https", "all")}.get(port, ("https", "all", "http"))
    for scheme in schemes:
        if proxy := proxies.get(scheme):
            return proxy if "://" in proxy else f"http://{proxy}"
    return None


async def connect(host: str, port: int) -> socket.socket:
    proxy = callers_proxy(host, port)
    if not proxy:
        return await _connect_directly(host, port)
    server = await connect_to_proxy(proxy)
    try:
        await _open_tunnel(server, _authority(host, port), proxy)
    except BaseException:
        server.close()
        raise
    return server


async def connect_to_proxy(proxy: str) -> socket.socket:
    url = urlsplit(proxy)
    if url.scheme != "http":
        raise ConnectionError(f"your proxy is {url.scheme}://, and only http:// proxies work")
    return await _connect_directly(url.hostname or "", url.port or 80)


def login_for(proxy: str) -> list[tuple[bytes, bytes]]:
    url = urlsplit(proxy)
    if url.username is None:
        return []
    login = f"{unquote(url.username)}:{unquote(url.password or '')}"
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode()))]


async def _connect_directly(host: str, port: int) -> socket.socket:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    failure: OSError = ConnectionError("it has no address")
    for family, kind, _, _, address in found:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                return await connected(socket.socket(family, kind), address)
        except TimeoutError:
            failure = TimeoutError(f"no answer within {_CONNECT_SECONDS} seconds")
        except OSError as error:
            failure = error
    raise failure


async def _open_tunnel(server: socket.socket, target: str, proxy: str) -> None:
    loop = asyncio.get_running_loop()
    parser = h11.Connection(h11.CLIENT)
    headers = [(b"Host", target.encode()), *login_for(proxy)]
    request = parser.send(h11.Request(method="CONNECT", target=target, headers=headers))
    await loop.sock_sendall(server, request or b"")
    while (response := parser.next_event()) is h11.NEED_DATA:
        # Byte by byte: what follows the headers is the host's own greeting.
        parser.receive_data(await loop.sock_recv(server, 1))
    status = response.status_code if isinstance(response, h11.Response) else 0
    if not 200 <= status < 300:
        raise ConnectionError(f"your proxy answered {status}")


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
