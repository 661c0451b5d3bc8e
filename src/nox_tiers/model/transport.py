"""HTTP for one request: a bounded body in, and an answer out that can be slow or cut short."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler

from .conversation import Refusal, to_json

MAX_BODY_BYTES = 32 * 2**20

_POLL_SECONDS = 0.02
_DRAIN_SECONDS = 5
_MAX_LINE_BYTES = 1024


class Transport(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    status = 0

    def log_message(self, format: str, *args: object) -> None:
        """Say nothing: the default line shows the query, where Gemini clients may put their key."""

    def read_body(self) -> str:
        if self.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise Refusal("Compressed requests are not supported. Turn compression off.", 415)
        try:
            if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
                return b"".join(self._read_chunks()).decode()
            return self._read(int(self.headers.get("Content-Length", 0))).decode()
        except ValueError as error:
            raise Refusal(f"The request body cannot be read: {error}.") from None

    def _read_chunks(self) -> Iterator[bytes]:
        total = 0
        while size := int(self.rfile.readline(_MAX_LINE_BYTES).partition(b";")[0], 16):
            yield self._read(size, total)
            total += size
            self.rfile.readline(_MAX_LINE_BYTES)

    def _read(self, size: int, already_read: int = 0) -> bytes:
        if size < 0:
            raise ValueError("its length is negative")
        if already_read + size > MAX_BODY_BYTES:
            raise Refusal(f"The request is over the limit of {MAX_BODY_BYTES >> 20} MiB.", 413)
        return self.rfile.read(size)

    def send_json(self, value: object, status: int = 200, *, cut: bool = False) -> None:
        body = to_json(value)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        if status == 429:  # OpenAI's and Anthropic's clients prefer the wait in milliseconds.
            headers |= {"Retry-After": "1", "Retry-After-Ms": "10"}
        self._start(status, headers)
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if cut else body)

    def start_stream(self) -> None:
        content_type = "text/event-stream; charset=utf-8"
        self._start(200, {"Content-Type": content_type, "Transfer-Encoding": "chunked"})

    def send_chunk(self, data: bytes, *, last: bool = False) -> None:
        if data:  # An empty chunk would end the body.
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if last:
            self.wfile.write(b"0\r\n\r\n")

    def _start(self, status: int, headers: dict[str, str]) -> None:
        self.status = status
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()

    def pause(self, seconds: float, stopping: threading.Event) -> None:
        """Wait, but raise ConnectionError as soon as the client leaves or the server stops."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if stopping.wait(min(left, _POLL_SECONDS)) or self._client_left():
                raise ConnectionAbortedError

    def _client_left(self) -> bool:
        self.connection.setblocking(False)
        try:
            return not self.connection.recv(4096)
        except BlockingIOError:
            return False
        finally:
            self.connection.setblocking(True)

    def finish(self) -> None:
        # Closing with unread input resets the connection, and the client may lose our answer.
        deadline = time.monotonic() + _DRAIN_SECONDS
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(_DRAIN_SECONDS)
            while self.connection.recv(2**16) and time.monotonic() < deadline:
                pass
        super().finish()
