"""Copying bytes, or one HTTP exchange, between two connections."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import h11

_CHUNK = 1 << 18


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @staticmethod
    @contextlib.asynccontextmanager
    async def of(
        connection: socket.socket, context: ssl.SSLContext | None = None
    ) -> AsyncIterator["Stream"]:
        """With a `context`, this side is the TLS server. An error cuts the connection short."""
        loop = asyncio.get_running_loop()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reader = asyncio.StreamReader(_CHUNK)
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await loop.connect_accepted_socket(lambda: protocol, connection, ssl=context)
        writer = asyncio.StreamWriter(transport, protocol, reader, loop)
        try:
            yield Stream(reader, writer)
        except BaseException:
            transport.abort()
            raise
        writer.close()
        await writer.wait_closed()

    async def write(self, data: bytes | None) -> None:
        self.writer.write(data or b"")
        await self.writer.drain()

    async def next_event(self, parser: h11.Connection) -> Any:
        while (event := parser.next_event()) is h11.NEED_DATA:
            parser.receive_data(await self.reader.read(_CHUNK))
        return event


async def connected(made: socket.socket, address: tuple[Any, ...]) -> socket.socket:
    try:
        made.setblocking(False)
        await asyncio.get_running_loop().sock_connect(made, address)
    except BaseException:
        made.close()
        raise
    return made


async def join(client: Stream, server: Stream) -> None:
    """Copy both ways, until both have ended or the server's can no longer be read."""
    upload = asyncio.create_task(_upload(client, server))
    try:
        await _copy(server, client)
        if client.writer.can_write_eof():  # TLS cannot close one direction alone
            client.writer.write_eof()
            await upload
    finally:
        upload.cancel()


async def _upload(client: Stream, server: Stream) -> None:
    """Its errors end nothing: a server may answer, and close, before it has read all."""
    with contextlib.suppress(OSError):
        await _copy(client, server)
    with contextlib.suppress(OSError):
        server.writer.write_eof()


async def _copy(source: Stream, target: Stream) -> None:
    while data := await source.reader.read(_CHUNK):
        await target.write(data)


async def read_request(client: socket.socket) -> tuple[h11.Connection, h11.Request]:
    parser = h11.Connection(h11.SERVER)
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await asyncio.get_running_loop().sock_recv(client, _CHUNK))
    if not isinstance(event, h11.Request):
        raise ConnectionResetError("the client sent no request")
    if event.method == b"CONNECT":
        parser.next_event()  # its end
    return parser, event


async def forward(
    request: h11.Request, from_client: h11.Connection, client: Stream, server: Stream
) -> None:
    """One request and its response. The client's next one may be for another host."""
    to_server = h11.Connection(h11.CLIENT)

    async def send_body() -> None:
        while from_client.their_state is h11.SEND_BODY:
            await server.write(to_server.send(await client.next_event(from_client)))

    await server.write(to_server.send(request))
    upload = asyncio.create_task(send_body())
    try:
        while to_server.their_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
            event = await server.next_event(to_server)
            if isinstance(event, h11.Response):
                event = _as_the_last(event)
            elif isinstance(event, h11.InformationalResponse):
                event = h11.InformationalResponse(
                    status_code=event.status_code, headers=event.headers, reason=event.reason
                )
            await client.write(from_client.send(event))
    finally:
        upload.cancel()
    if to_server.their_state is h11.SWITCHED_PROTOCOL:  # a WebSocket
        await client.write(to_server.trailing_data[0])
        await join(client, server)


def _as_the_last(response: h11.Response) -> h11.Response:
    headers = [each for each in response.headers.raw_items() if each[0].lower() != b"connection"]
    headers.append((b"Connection", b"close"))
    return h11.Response(status_code=response.status_code, headers=headers, reason=response.reason)
