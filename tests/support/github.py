"""The github service in a thread, with the real config, plan and mirror before it."""

import contextlib
import json
import socket
import threading
import tomllib
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

from nox_tiers.config.load import from_raw
from nox_tiers.config.options import parse_options
from nox_tiers.github import TOKEN
from nox_tiers.github.server import Server
from nox_tiers.github.state import State
from nox_tiers.plan import make_plan
from nox_tiers.provision.mirror import ensure_repositories
from nox_tiers.system import platforms

TIER = '[tier.t]\ncommand = ["true"]\nservices = ["github"]\n'


def load(root, config):
    return from_raw(root, "tiers.toml", tomllib.loads(TIER + config))


def prepare(root, config, cache, *arguments):
    project = load(root, config)
    options = parse_options(arguments, root)
    plan = make_plan(project, project.variants["t"][0], options, platforms.current(), {}, cores=1)
    return ensure_repositories(plan, cache)


class Answer(NamedTuple):
    status: int
    headers: object
    body: bytes

    def json(self):
        return json.loads(self.body)


class Service:
    def __init__(self, port, notes):
        self.address = f"127.0.0.1:{port}"
        self._notes = notes

    @property
    def notes(self):
        return self._notes.read_text().splitlines() if self._notes.exists() else []

    def ask(self, url, method="GET", body=None, token=TOKEN, **headers):
        """A bare path is one of api.github.com. Redirections are not followed."""
        parts = urlsplit(url)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["Host"] = parts.netloc or "api.github.com"
        if token:
            headers["Authorization"] = f"token {token}"
        if isinstance(body, dict):
            body = json.dumps(body)
        with contextlib.closing(HTTPConnection(self.address, timeout=60)) as connection:
            connection.request(method, f"{parts.path}?{parts.query}".rstrip("?"), body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def download(self, url, **options):
        """Follow redirections as curl does, which keeps the token from another host."""
        answer = self.ask(url, **options)
        while answer.status == 302:
            answer = self.ask(answer.headers["Location"], token=None)
        return answer

    def git_url(self, name, token=None):
        return f"http://{f'x-access-token:{token}@' if token else ''}{self.address}/{name}"

    git = ("git", "-c", "http.extraHeader=Host: github.com")


@contextlib.contextmanager
def serving(prepared, folder):
    folder.mkdir()
    state = State(folder, prepared.folder, folder / "notes")
    with socket.create_server(("127.0.0.1", 0)) as listener, Server(listener, state) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield Service(server.server_address[1], folder / "notes")
        server.shutdown()
