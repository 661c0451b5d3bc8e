import http.client
import json
import time

import pytest

from nox_tiers.model import ModelServer


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ModelServer() as server:
        yield server.client


@pytest.fixture
def send(mock):
    """Send one request with no SDK in between, and return its status and body."""

    def send(path, body=None, headers=None, method="POST"):
        connection = http.client.HTTPConnection(mock.url.removeprefix("http://"), timeout=30)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, data, headers or {})
        with connection.getresponse() as response:
            return response.status, json.load(response)

    return send


@pytest.fixture
def eventually():
    def eventually(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, "The condition never held."
            time.sleep(0.01)

    return eventually
