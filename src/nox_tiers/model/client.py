"""Script a running mock model and read back what it was asked."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

from .conversation import Reply, Request, to_json

_TIMEOUT_SECONDS = 30


class ModelClient:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        parts = urlsplit(self.url)
        if parts.scheme != "http" or not parts.netloc or parts.path:
            raise ValueError(f"{url!r} is not a mock model's URL. Use http://HOST:PORT, no path.")
        self._address = parts.netloc

    def script(self, *replies: Reply) -> None:
        """Queue replies after those that are already waiting."""
        if not all(isinstance(reply, Reply) for reply in replies):
            raise TypeError(
                "script() takes Reply objects, as in script(Reply('Hi'), Reply('Bye'))."
            )
        self._control("script", replies=replies)

    def requests(self, containing: str | None = None) -> list[Request]:
        """The requests for an answer, oldest first; or only those whose messages hold a text."""
        found = self._control("requests", containing=containing)["requests"]
        return [Request.from_json(request) for request in found]

    def reset(self) -> None:
        """Forget all requests and waiting replies, including those of other clients."""
        self._control("reset")

    def _control(self, action: str, **body: object) -> Any:
        try:
            # Unlike urllib, http.client never reads the proxy variables.
            with closing(HTTPConnection(self._address, timeout=_TIMEOUT_SECONDS)) as connection:
                connection.request("POST", f"/control/{action}", to_json(body))
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
        except (OSError, HTTPException) as error:
            raise ConnectionError(
                f"No mock model answers at {self.url} ({error}). "
                'Add services = ["model"] to the tier, or run `tiers model`.'
            ) from None
        if response.status != 200:
            raise ConnectionError(f"{self.url} refused to {action}: {response.status} {text:.300}")
        return json.loads(text)
