"""The way of each request: planned faults, the token, the repository, the route, and the record."""

import os
import socket
import tempfile
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound
from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler
from werkzeug.wrappers import Response

from . import API, ASSETS, KIT_HEADER, TOKEN, UPLOADS, WEB, api, control, downloads, releases
from .calls import ROUTES, Call, as_json, route
from .state import Fault, Refusal, State, not_found

__all__ = ["Server", "api", "releases", "serve"]  # importing a module adds its routes

_READS = ("GET", "HEAD")


class Server(ThreadedWSGIServer):
    def __init__(self, listener: socket.socket, state: State) -> None:
        self.state = state
        # A tier may set a token of its own in place of the made-up one.
        self.tokens = {TOKEN, os.environ.get("GITHUB_TOKEN"), os.environ.get("GH_TOKEN")} - {None}
        super().__init__(control.HOST, 0, self._application, _Handler, fd=listener.fileno())

    def _application(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        host = environ.get("HTTP_HOST", "").lower().partition(":")[0]
        call = Call(environ | {"wsgi.url_scheme": "https", "HTTP_HOST": host})
        call.state = self.state
        is_recorded = host != control.HOST and KIT_HEADER not in call.headers
        url = call.url.replace(f"token={TOKEN}", "token=")
        fault = self.state.take_fault(url) if is_recorded else None
        try:
            response = self._answer(call, fault)
        except Refusal as refusal:
            response = _error(call, refusal)
        except Exception as error:
            traceback.print_exc()
            self.state.note(f"{call.method} {call.base_url} failed in the service: {error}")
            response = _error(call, Refusal(500, f"nox-tiers' github service failed: {error}"))
        if host == API:
            _add_rate_limit(call, response, fault)
        elif response.status_code == 429 and fault:
            response.headers["Retry-After"] = str(fault.seconds)
        if is_recorded:
            self._record(call, url, response)
        body = response(call.environ, start_response)
        if fault and fault.kind == "cut":
            return _cut(body, environ["werkzeug.socket"])
        return body

    def _answer(self, call: Call, fault: Fault | None) -> Response:
        if fault and fault.kind == "rate limit":
            raise Refusal(403 if call.host == API else 429, "API rate limit exceeded.")
        if fault and fault.kind == "error":
            raise Refusal(fault.status, "Server Error")
        try:
            handler, matched = ROUTES.bind(call.host).match(call.path, call.method)
            parts = dict(matched)
            self._admit(call, parts, is_git=handler is downloads.smart_http)
            is_write = call.host == API and call.method not in _READS
            with self.state.lock if is_write else nullcontext():
                answer = handler(call, **parts)
        except (NotFound, MethodNotAllowed, NotImplementedError):
            unserved = f"{call.method} {call.base_url} is not served"
            self.state.note(f"{unserved}, and got 501")
            raise Refusal(501, f"{unserved} by nox-tiers' github service.") from None
        except HTTPException as error:  # such as a range beyond an asset's end
            raise Refusal(error.code or 400, error.name) from None
        response = answer if isinstance(answer, Response) else as_json(answer)
        if call.method in _READS and response.status_code == 200 and call.host != ASSETS:
            if not response.is_streamed:
                response.add_etag()
            response.automatically_set_content_length = not response.is_streamed
            response.make_conditional(call)
        return response

    def _admit(self, call: Call, parts: dict[str, Any], *, is_git: bool) -> None:
        """Check the token and find the repository, with GitHub's answer for each failure."""
        call.signed_in = call.token in self.tokens or call.args.get("token") == TOKEN
        is_rest = call.host in (API, UPLOADS)
        repository = None
        is_about_one = "repo" in parts
        if is_about_one:
            name = parts.pop("repo")
            if call.host == WEB:
                name = name.removesuffix(".git")
            repository = self.state.expect(f"{parts.pop('owner')}/{name}")
        if call.token and not call.signed_in:
            if is_git:
                raise Refusal(401, "Invalid username or token.")
            if is_rest:
                raise Refusal(401, "Bad credentials")
            if call.host not in (WEB, ASSETS):
                not_found()
        if not is_about_one:
            return
        if not repository or (repository.private and not call.signed_in):
            if is_git:  # so that git offers the credentials that it has
                raise Refusal(404 if call.signed_in else 401, "Repository not found.")
            not_found()
        if is_rest and call.method not in _READS and not call.signed_in:
            raise Refusal(401, "Requires authentication")
        call.repository = repository

    def _record(self, call: Call, url: str, response: Response) -> None:
        request = {
            "method": call.method,
            "url": url,
            "status": response.status_code,
            "token": call.token,
            "headers": {name.lower(): value for name, value in call.headers},
            "body": call.get_data(as_text=True) if call.host == API else "",
        }
        self.state.requests.append(request)
        print(response.status_code, call.method, call.base_url, flush=True)


class _Handler(WSGIRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """The server logs each request itself, with its host and without its query."""


def _error(call: Call, refusal: Refusal) -> Response:
    if call.host in (API, UPLOADS, control.HOST):
        document = {"message": str(refusal), **refusal.details}
        document["documentation_url"] = "https://docs.github.com/rest"
        return as_json(document | {"status": str(refusal.status)}, refusal.status)
    text = str(refusal) if call.host == WEB else f"{refusal.status}: {refusal}"
    response = Response(text, refusal.status)
    if refusal.status == 401:
        response.headers["WWW-Authenticate"] = 'Basic realm="GitHub"'
    return response


def _rate(call: Call, fault: Fault | None = None) -> dict[str, int]:
    """Only a planned fault uses the limit up, so that no test depends on those before it."""
    limit = 5000 if call.token else 60
    used = 1
    seconds = 3600
    if fault and fault.kind == "rate limit":
        used = limit
        seconds = fault.seconds
    reset = int(time.time()) + seconds
    return {"limit": limit, "used": used, "remaining": limit - used, "reset": reset}


def _add_rate_limit(call: Call, response: Response, fault: Fault | None) -> None:
    for name, value in _rate(call, fault).items():
        response.headers[f"X-RateLimit-{name.title()}"] = str(value)
    response.headers["X-RateLimit-Resource"] = "core"
    response.headers["X-GitHub-Media-Type"] = "github.v3; format=json"


@route("GET", API, "/rate_limit")
def _rate_limit(call: Call) -> dict[str, Any]:
    rate = _rate(call)
    return {"resources": {"core": rate, "search": rate}, "rate": rate}


def _cut(body: Iterable[bytes], connection: socket.socket) -> Iterator[bytes]:
    """Send half of the body's first part, or nothing at all if it has none, and hang up."""
    try:
        first = next(iter(body), b"")
        if first:
            yield first[: len(first) // 2]
        connection.shutdown(socket.SHUT_RDWR)
        raise ConnectionAbortedError
    finally:
        if hasattr(body, "close"):
            body.close()


def serve(listener: socket.socket, prepared: Path, notes: Path) -> None:
    # The sandbox removes its temp folder, with the run's copies in it.
    state = State(Path(tempfile.mkdtemp(prefix="github-")), prepared, notes)
    Server(listener, state).serve_forever()
