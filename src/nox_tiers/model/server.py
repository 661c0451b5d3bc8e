"""The listening server, in a thread or in the foreground."""

import socket
import socketserver
import sys
import threading
from functools import partial
from typing import Any, Self

from .client import ModelClient
from .handler import Handler, State

HOST = "127.0.0.1"


class _Listener(socketserver.ThreadingTCPServer):
    """Not http.server's class, which looks its own name up and can stall without a network."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN
    allow_reuse_address = sys.platform != "win32"  # There it would allow taking a port in use.

    def __init__(self, port: int, *, logs: bool) -> None:
        self.state = State(logs)
        try:
            super().__init__((HOST, port), partial(Handler, self.state))
        except (OSError, OverflowError) as error:
            raise OSError(
                f"The mock model cannot listen on {HOST}:{port} ({error}). "
                "Choose another port, or 0 for a free one."
            ) from None
        self.url = f"http://{HOST}:{self.server_address[1]}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # Readiness probes just hang up.
            super().handle_error(request, client_address)


class ModelServer:
    """The mock model, served from a thread for the length of a `with` block."""

    def __init__(self, port: int = 0) -> None:
        self._listener = _Listener(port, logs=False)  # Standard output belongs to the test.
        self.url = self._listener.url
        self.client = ModelClient(self.url)

    def __enter__(self) -> Self:
        # Leaving the block waits for the next poll.
        serve_forever = partial(self._listener.serve_forever, poll_interval=0.01)
        threading.Thread(target=serve_forever, name="mock-model", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.state.stopping.set()
        self._listener.shutdown()
        self._listener.server_close()


def serve(port: int = 0) -> None:
    """Print the URL and serve until interrupted. Raises OSError if the port cannot be used."""
    with _Listener(port, logs=True) as listener:
        print(listener.url, flush=True)
        listener.serve_forever()
