"""Downloading as the user would: through their proxy, trusting their CAs, and with patience."""

import concurrent.futures
import hashlib
import io
import os
import re
import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import requests
import urllib3

from nox_tiers.provision.archive import MAX_UNPACKED_BYTES
from nox_tiers.system import console
from nox_tiers.system.errors import PrerequisiteError

ATTEMPTS = 5
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 120.0
SILENCE = 30.0
_CHUNK = 1024**2
_PASSING = (408, 429, 500, 502, 503, 504)

T = TypeVar("T")


class Source(NamedTuple):
    url: str
    authorization: str = ""
    proxy: str = ""
    ca_file: str = ""

    @property
    def shown(self) -> str:
        """The address without its password or signature."""
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", self.url)


class Digest(NamedTuple):
    algorithm: str
    hex: str
    origin: str  # completes "expected ...", as in "by the config"


class NotFound(PrerequisiteError):
    pass


class _Setback(Exception):
    """A failure that may pass."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


def read(source: Source, accept: str, cancelled: threading.Event) -> bytes:
    body = io.BytesIO()
    _Transfer(source, {"Accept": accept}, "", cancelled).into(body)
    return body.getvalue()


def save(
    source: Source, path: Path, digest: Digest, title: str, cancelled: threading.Event
) -> None:
    """Download to `path`, which exists afterwards only if it has the digest."""
    try:
        with path.open("w+b") as file:
            _Transfer(source, {"Accept-Encoding": "identity"}, title, cancelled).into(file)
            file.seek(0)
            found = hashlib.file_digest(file, digest.algorithm).hexdigest()
        if found != digest.hex:
            raise PrerequisiteError(
                f"{source.shown} has the wrong {digest.algorithm}, and was not kept.\n"
                f"    expected {digest.hex} ({digest.origin})\n    received {found}",
                "Check the digest, and that no mirror or proxy changes the file.",
            )
    except BaseException:
        path.unlink(missing_ok=True)
        raise


class _Transfer(NamedTuple):
    source: Source
    headers: dict[str, str]
    title: str
    cancelled: threading.Event

    def into(self, file: IO[bytes]) -> None:
        # Not urllib3's Retry: it neither covers the body nor wakes when the run is cancelled.
        with self._session() as session:
            for attempt in range(1, ATTEMPTS + 1):
                try:
                    self._attempt(session, file)
                    return
                except _Setback as setback:
                    self._wait(setback, attempt)

    def _wait(self, setback: _Setback, attempt: int) -> None:
        pause = max(setback.pause, FIRST_PAUSE * 2 ** (attempt - 1))
        if attempt == ATTEMPTS:
            fix = "Check the network, the proxy and the mirror, then run again."
            raise self._error(f"{setback} ({ATTEMPTS} attempts)", fix) from None
        if pause > LONGEST_PAUSE:
            fix = f"The server asks to wait {console.duration(pause)}. Run again then."
            raise self._error(str(setback), fix) from None
        console.warn(f"{self.source.shown}: {setback}. Trying again in {console.duration(pause)}.")
        if self.cancelled.wait(pause):
            raise KeyboardInterrupt

    def _attempt(self, session: requests.Session, file: IO[bytes]) -> None:
        file.seek(0)
        file.truncate()
        proxies = dict.fromkeys(("http", "https"), self.source.proxy) if self.source.proxy else {}
        try:
            response = self._unless_cancelled(
                lambda: session.get(self.source.url, stream=True, timeout=SILENCE, proxies=proxies)
            )
            self._check_status(response)
            if self.title:
                with console.step(self.title, response.raw.length_remaining) as advance:
                    self._copy(response, file, advance)
            else:
                self._copy(response, file, lambda done: None)
        except ValueError:  # how requests refuses an address or a header, which it would quote
            fix = "Check the address, the proxy and the registry's token."
            raise self._error("the request is not valid", fix) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise self._explained(error) from None

    def _check_status(self, response: requests.Response) -> None:
        status = response.status_code
        if status == 200:
            return
        response.close()
        cause = f"HTTP {status} {response.reason}"
        if status in _PASSING:
            raise _Setback(cause, _retry_after(response))
        if status == 404:
            raise self._error(cause, "Check the runtime's name and version.", NotFound)
        raise self._error(cause, "Check the address, and your credentials for it.")

    def _copy(
        self, response: requests.Response, file: IO[bytes], advance: Callable[[int], None]
    ) -> None:
        # Some servers label a .tar.gz as gzip-encoded, but its digest is of the packed bytes.
        decode = "Accept-Encoding" not in self.headers
        chunks = response.raw.stream(_CHUNK, decode_content=decode)
        while chunk := self._unless_cancelled(lambda: next(chunks, b"")):
            file.write(chunk)
            advance(file.tell())
            if file.tell() > MAX_UNPACKED_BYTES:
                limit = f"{MAX_UNPACKED_BYTES / 1024**3:g} GiB"
                raise self._error(f"it is larger than {limit}", "Check the address.")

    def _unless_cancelled(self, call: Callable[[], T]) -> T:
        """A silent socket cannot be woken, so a thread that we can abandon waits on it."""
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        def work() -> None:
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)

        if not self.cancelled.is_set():
            threading.Thread(target=work, daemon=True).start()
        while not self.cancelled.is_set():
            if concurrent.futures.wait([outcome], 0.1).done:
                return outcome.result()
        raise KeyboardInterrupt

    def _session(self) -> requests.Session:
        session = requests.Session()
        session.headers.update(self.headers)
        session.mount("https://", _Trusting(self.source.ca_file))
        if self.source.authorization:
            session.auth = self._authorize  # as a header it would lose to ~/.netrc
        return session

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = self.source.authorization
        return request

    def _explained(self, error: Exception) -> Exception:
        root: BaseException = error
        while deeper := root.__cause__ or root.__context__:
            root = deeper
        if isinstance(root, ssl.SSLCertVerificationError):
            fix = "If a proxy or mirror has its own CA, name that CA's file in SSL_CERT_FILE."
            return self._error(f"its certificate is not trusted ({root.verify_message})", fix)
        if isinstance(root, TimeoutError):
            return _Setback(f"no answer for {console.duration(SILENCE)}")
        if isinstance(error, urllib3.exceptions.ProtocolError):
            return _Setback("the connection was cut midway")
        via = "the proxy failed: " if isinstance(error, requests.exceptions.ProxyError) else ""
        return _Setback(f"{via}{getattr(root, 'strerror', None) or root}")

    def _error(
        self, cause: str, fix: str, kind: type[PrerequisiteError] = PrerequisiteError
    ) -> PrerequisiteError:
        return kind(f"Could not download {self.source.shown}: {cause}.", fix)


class _Trusting(requests.adapters.HTTPAdapter):
    """Adds the system's CAs, SSL_CERT_FILE and those given to Node.js to what requests trusts."""

    def __init__(self, ca_file: str) -> None:
        super().__init__()
        self._ca_files = [ca_file, os.environ.get("NODE_EXTRA_CA_CERTS", "")]

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        pool["ssl_context"] = context = ssl.create_default_context()
        for file in filter(None, self._ca_files):
            try:
                context.load_verify_locations(file)
            except OSError as error:
                console.warn(f"The CA file {file} is not used: {error.strerror}")
        return host, pool


def _retry_after(response: requests.Response) -> float:
    try:
        return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except urllib3.exceptions.InvalidHeader:
        return 0
