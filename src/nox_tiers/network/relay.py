"""The gateway at work: answering for names, and carrying each connection to where it belongs."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Callable, Coroutine
from functools import partial
from urllib.parse import urlsplit

import dnslib  # type: ignore[import-untyped]
import h11

from nox_tiers.network import streams
from nox_tiers.network.gateway import NAME_SERVER, Gateway
from nox_tiers.network.rules import normal, pattern_for
from nox_tiers.network.streams import Stream
from nox_tiers.network.upstream import callers_proxy, connect, connect_to_proxy, login_for
from nox_tiers.system import console
from nox_tiers.system.console import ignoring

_Handler = Callable[[socket.socket], Coroutine[None, None, None]]


def relay_until(gateway: Gateway, stopped: socket.socket) -> None:
    """Return once `stopped` is readable."""
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(_Relay(gateway).serve(stopped))


class _Relay:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._rules = gateway.rules
        self._addresses: dict[str, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # the loop's own references are weak

    async def serve(self, stopped: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: console.debug(f"network: {context}"))
        if name_server := self._gateway.name_server:
            loop.add_reader(name_server, self._answer, name_server)
        if self._gateway.proxy:
            self._accept_on(self._gateway.proxy, self._from_proxy_client)
        for listener, host in self._gateway.listeners.items():
            self._accept_on(listener, partial(self._from_namespace, host))
        stopped.setblocking(False)
        await loop.sock_recv(stopped, 1)

    def _answer(self, name_server: socket.socket) -> None:
        packet, sender = name_server.recvfrom(4096)
        query = dnslib.DNSRecord.parse(packet)
        reply = query.reply()
        host = normal(str(query.q.qname))
        address = self._address_of(host)
        if not address:
            reply.header.rcode = dnslib.RCODE.NXDOMAIN
            if host and query.q.qtype != dnslib.QTYPE.PTR:
                self._gateway.refuse(host)
        elif query.q.qtype == dnslib.QTYPE.A:
            reply.add_answer(dnslib.RR(query.q.qname, rdata=dnslib.A(address), ttl=3600))
        name_server.sendto(reply.pack(), sender)

    def _address_of(self, host: str) -> str | None:
        """Each permitted host has its own, so a connection's address tells whom it is for."""
        ports = self._rules.ports_of(host)
        if not ports:
            return "127.0.0.1" if f".{host}".endswith(".localhost") else None
        if host not in self._addresses:
            address = str(ipaddress.ip_address(NAME_SERVER) + len(self._addresses) + 1)
            self._addresses[host] = address
            for port in ports:
                try:
                    listener = self._gateway.listen(host, address, port)
                except OSError as error:
                    cause = f"port {port} is in use inside the tier ({error.strerror})"
                    self._gateway.failures[pattern_for(host, port)] = cause
                else:
                    self._accept_on(listener, partial(self._from_namespace, host))
        return self._addresses[host]

    def _accept_on(self, listener: socket.socket, handler: _Handler) -> None:
        async def handle(client: socket.socket) -> None:
            with client, ignoring(OSError, ValueError, h11.ProtocolError):
                await handler(client)

        def accept() -> None:
            client, _ = listener.accept()
            client.setblocking(False)
            task = asyncio.create_task(handle(client))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        asyncio.get_running_loop().add_reader(listener, accept)

    async def _from_namespace(self, host: str, client: socket.socket) -> None:
        port = client.getsockname()[1]
        if port == 80 and not self._rules.service_for(host, port) and callers_proxy(host, port):
            # Many proxies refuse to open a tunnel to port 80.
            parser, request = await streams.read_request(client)
            await self._forward(host, port, client, parser, request)
            return
        with await self._connect(host, port) as server:
            await self._carry(host, port, client, server)

    async def _from_proxy_client(self, client: socket.socket) -> None:
        """A refusal closes the connection. A status would look like the host's own answer."""
        parser, request = await streams.read_request(client)
        is_tunnel = request.method == b"CONNECT"
        target = request.target.decode("ascii")
        url = urlsplit(f"//{target}" if is_tunnel else target)
        if not url.hostname:
            return
        host = normal(url.hostname)
        port = url.port or 80
        if not self._rules.permits(host, port):
            self._gateway.refuse(host, port)
        elif is_tunnel:
            with await self._connect(host, port) as server:
                accepted = parser.send(h11.Response(status_code=200, headers=[]))
                await asyncio.get_running_loop().sock_sendall(client, accepted or b"")
                await self._carry(host, port, client, server)
        else:
            await self._forward(host, port, client, parser, request)

    async def _carry(
        self, host: str, port: int, client: socket.socket, server: socket.socket
    ) -> None:
        """Only a service's traffic is decrypted."""
        context: ssl.SSLContext | None = None
        if port == 443 and self._rules.service_for(host, port) and self._gateway.authority:
            context = self._gateway.authority.context_for(host)
        async with Stream.of(client, context) as inner, Stream.of(server) as outer:
            await streams.join(inner, outer)

    async def _forward(
        self,
        host: str,
        port: int,
        client: socket.socket,
        parser: h11.Connection,
        request: h11.Request,
    ) -> None:
        """Plain HTTP, whose request line differs between a proxy and a server."""
        target = request.target.decode("ascii")
        if "://" in target.partition("?")[0] and not target.startswith("/"):
            url = urlsplit(target)
            target = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
        headers = []
        for name, value in request.headers.raw_items():
            if not name.lower().startswith(b"proxy-"):
                headers.append((name, value))
        if not any(name.lower() == b"host" for name, _ in headers):  # HTTP/1.0
            headers.append((b"Host", pattern_for(host, port).encode()))
        proxy = None
        if port == 80 and not self._rules.service_for(host, port):
            proxy = callers_proxy(host, port)
        if proxy:
            target = f"http://{pattern_for(host, port)}{target}"
            headers += login_for(proxy)
        request = h11.Request(method=request.method, target=target, headers=headers)
        with await self._connect(host, port, proxy) as server:
            async with Stream.of(client) as inner, Stream.of(server) as outer:
                await streams.forward(request, parser, inner, outer)

    async def _connect(self, host: str, port: int, proxy: str | None = None) -> socket.socket:
        """A socket to the host, its service, or the `proxy` that is to get its plain HTTP."""
        try:
            if service_port := self._rules.service_for(host, port):
                server = await self._connect_to_service(service_port)
            elif proxy:
                server = await connect_to_proxy(proxy)
            else:
                server = await connect(host, port)
        except (OSError, ValueError, h11.ProtocolError) as error:
            self._gateway.failures[pattern_for(host, port)] = str(error)
            raise
        self._gateway.reached.add(host)
        self._gateway.failures.pop(pattern_for(host, port), None)
        return server

    async def _connect_to_service(self, port: int) -> socket.socket:
        # A server that was told "localhost" may have bound either address.
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            with ignoring(OSError):
                made = self._gateway.make_socket(family, socket.SOCK_STREAM)
                return await streams.connected(made, (address, port))
        raise ConnectionRefusedError("its service does not listen on {port}")
