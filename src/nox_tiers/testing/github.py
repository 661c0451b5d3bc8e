"""The tier's `github` service, as one test sees and changes it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import pytest

from nox_tiers.github import API, KIT_HEADER, TOKEN, UPLOADS, URL_VARIABLE, WEB
from nox_tiers.system.errors import UsageError
from nox_tiers.testing.origins import Origin
from nox_tiers.testing.trees import Files

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*/(?!\.\.?$)[A-Za-z0-9_.-]+")


@dataclass(frozen=True)
class GitHubRequest:
    method: str
    url: str
    status: int
    token: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    """By their names in lower case."""
    body: str = field(repr=False)
    """Kept only for api.github.com."""


class GitHub:
    """All of a tier's tests share the service. What a test adds is removed at its end."""

    token = TOKEN

    def __init__(self, url: str) -> None:
        self._address = urlsplit(url).netloc
        self._added: list[str] = []
        self._faults: dict[int, str] = {}
        self._first_request = self.call("GET", "/requests")["total"]

    def add(self, name: str, contents: Files, *, private: bool = False) -> "GitHubRepository":
        """Serve OWNER/NAME, with one commit on `main`."""
        if not _NAME.fullmatch(name):
            raise UsageError(f"{name!r} is not a repository's name.", 'Write it like "acme/tool".')
        fix = "Tests that run at the same time share the service, so give each its own names."
        self.call("POST", f"/repositories/{name}", {"private": private}, fix=fix)
        self._added.append(name)
        repository = self.repository(name)
        repository.commit(contents, "Add the first files")
        return repository

    def repository(self, name: str) -> "GitHubRepository":
        """One that is served already. A change to it lasts for the rest of the run."""
        fix = f'Declare [github.repo."{name}"], or call `github.add`.'
        found = self.call("GET", f"/repositories/{quote(name)}", fix=fix)
        return GitHubRepository(self, name, Path(found["path"]), found["default_branch"])

    def requests(self, containing: str = "") -> list[GitHubRequest]:
        """The requests since this test began whose URL holds a text, oldest first."""
        found = self.call("GET", f"/requests?start={self._first_request}")["requests"]
        return [GitHubRequest(**each) for each in found if containing in each["url"]]

    def fail(self, containing: str, status: int = 503, *, times: int | None = 1) -> None:
        """Answer the next requests whose URL holds a text with an error. None means all."""
        if not 400 <= status <= 599:
            raise UsageError(f"{status} is not an error's status.", "Give one from 400 to 599.")
        self._plan("error", containing, times, status=status)

    def rate_limit(self, containing: str, *, times: int | None = 1, seconds: int = 1) -> None:
        """Answer that the rate limit is used up, and that it resets in `seconds`."""
        self._plan("rate limit", containing, times, seconds=seconds)

    def cut(self, containing: str, *, times: int | None = 1) -> None:
        """Act on the request, and hang up in the middle of the answer."""
        self._plan("cut", containing, times)

    def close(self) -> None:
        """Remove what this test added. A fault that no request met fails the test."""
        __tracebackhide__ = True
        unmet = []
        for number, description in self._faults.items():
            if not self.call("DELETE", f"/faults/{number}")["met"]:
                unmet.append(f"No request met the planned {description}.")
        for name in self._added:
            self.call("DELETE", f"/repositories/{name}")
        if unmet:
            raise AssertionError("\n".join(unmet))

    def _plan(
        self, kind: str, containing: str, times: int | None, status: int = 0, seconds: int = 0
    ) -> None:
        if times is not None and times < 1:
            raise UsageError(f"times={times} plans nothing.", "Give 1 or more, or None for all.")
        fault = {"kind": kind, "containing": containing, "times": times}
        answer = self.call("POST", "/faults", fault | {"status": status, "seconds": seconds})
        self._faults[answer["id"]] = f"{kind} for {containing!r}"

    def call(self, method: str, path: str, body: Any = None, host: str = "", fix: str = "") -> Any:
        """A request of the kit's own. Unlike urllib, http.client reads no proxy variable."""
        __tracebackhide__ = True
        headers = {
            "Host": host or self._address,
            "Authorization": f"token {TOKEN}",
            KIT_HEADER: "1",
        }
        if isinstance(body, dict):
            headers["Content-Type"] = "application/json"
            body = json.dumps(body)
        with closing(HTTPConnection(self._address, timeout=120, blocksize=2**20)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            answer = json.loads(response.read() or "{}")
        if response.status >= 400:
            details = "".join(f" {error}" for error in answer.get("errors", []))
            raise UsageError(f"The github service refused: {answer['message']}{details}", fix)
        return answer


class GitHubRepository(Origin):
    def __init__(self, github: GitHub, name: str, path: Path, default_branch: str) -> None:
        super().__init__(path, f"https://{WEB}/{name}", default_branch)
        self.name = name
        self._github = github

    def release(
        self,
        tag: str,
        assets: Mapping[str, str | bytes | Path] | None = None,
        *,
        prerelease: bool = False,
        notes: str = "",
    ) -> None:
        """Publish a release. An asset is its content, or the Path of a file."""
        releases = f"/repos/{self.name}/releases"
        fields = {"tag_name": tag, "name": tag, "prerelease": prerelease, "body": notes}
        number = self._github.call("POST", releases, fields, API)["id"]
        for name, content in (assets or {}).items():
            upload = f"{releases}/{number}/assets?name={quote(name)}"
            if isinstance(content, Path):
                with content.open("rb") as file:
                    self._github.call("POST", upload, file, UPLOADS)
            else:
                data = content.encode() if isinstance(content, str) else content
                self._github.call("POST", upload, data, UPLOADS)


@pytest.fixture
def github() -> Iterator[GitHub]:
    """The tier's `github` service."""
    url = os.environ.get(URL_VARIABLE)
    if not url:
        pytest.fail(
            f'{URL_VARIABLE} is not set. Run this test in a tier with `services = ["github"]`.',
            pytrace=False,
        )
    client = GitHub(url)
    yield client
    client.close()
