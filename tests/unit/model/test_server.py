"""Starting, stopping, logging, and requests that no official client would send."""

import gzip
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import nox_tiers.model
from nox_tiers.model import ModelClient, ModelServer, Reply

SCRIPT = str(Path(nox_tiers.model.__file__).with_name("__main__.py"))
CHAT = "/v1/chat/completions"
GEMINI = "/v1beta/models/m:generateContent"
LIMIT = 32 * 2**20

fetch = build_opener(ProxyHandler({})).open


def chat(content="hi", **fields):
    return {"model": "m", "messages": [{"role": "user", "content": content}]} | fields


@pytest.mark.parametrize("start", [["-m", "nox_tiers.model"], ["-I", "-S", SCRIPT]])
def test_process_prints_its_url_and_logs_no_credentials(start):
    command = [sys.executable, *start, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            assert fetch(f"{url}/health").status == 200
            assert process.stdout.readline() == "GET /health 200\n"
            headers = {"Authorization": "Bearer s3cret"}
            fetch(Request(f"{url}{CHAT}?key=s3cret", json.dumps(chat()).encode(), headers)).read()
            assert process.stdout.readline() == f"POST {CHAT} 200\n"
            [request] = ModelClient(url).requests()
            assert request.body == chat()
            assert "s3cret" not in str(vars(request))
        finally:
            process.kill()


def test_unusable_port_gets_one_line(mock):
    for port in (mock.url.rpartition(":")[2], "70000"):
        command = [sys.executable, "-I", "-S", SCRIPT, "--port", port]
        result = subprocess.run(command, capture_output=True, text=True, timeout=30)
        [line] = result.stderr.splitlines()
        assert result.returncode == 1
        assert f"cannot listen on 127.0.0.1:{port}" in line


def test_leaving_the_block_ends_requests_in_flight(eventually):
    with ThreadPoolExecutor() as pool, ModelServer() as server:
        answer = pool.submit(fetch, server.url + CHAT, json.dumps(chat("SLOW:600")).encode(), 30)
        eventually(server.client.requests)
    assert isinstance(answer.exception(), ConnectionError)
    with pytest.raises(ConnectionError, match="No mock model answers"):
        server.client.requests()


def test_client_ignores_proxy_variables(mock, monkeypatch):
    with ModelServer() as proxy:
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("http_proxy", proxy.url)  # As a proxy it would answer 404.
        assert ModelClient(f"{mock.url}/").requests() == []


def test_client_names_its_misuse(mock):
    with pytest.raises(ValueError, match="no path"):
        ModelClient(f"{mock.url}/v1")
    with pytest.raises(TypeError, match="Reply objects"):
        mock.script([Reply("In a list")])


@pytest.mark.parametrize(
    ("path", "headers", "key", "kind"),
    [
        ("/v1/nothing", {}, "type", "invalid_request_error"),
        ("/chat/completions", {}, "type", "invalid_request_error"),
        ("/v1/messages/nothing", {}, "type", "not_found_error"),
        ("/v1/v1/messages", {"anthropic-version": "2023-06-01"}, "type", "not_found_error"),
        ("/v1beta/nothing", {}, "status", "NOT_FOUND"),
        ("/nothing", {"x-goog-api-key": "dummy"}, "status", "NOT_FOUND"),
    ],
)
def test_unknown_path(send, path, headers, key, kind):
    status, body = send(path, chat(), headers)
    assert (status, body["error"][key]) == (404, kind)
    assert path in body["error"]["message"]


@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/messages", GEMINI])
@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"{}", b"\xff", pytest.param(b"[" * 10**5, id="deep")]
)
def test_malformed_body_is_refused_and_recorded(send, mock, path, body):
    status, answer = send(path, body)
    kind = answer["error"].get("type") or answer["error"]["status"]
    assert status == 400
    assert kind == ("INVALID_ARGUMENT" if path == GEMINI else "invalid_request_error")
    assert (answer.get("type") == "error") == (path == "/v1/messages")
    assert [(request.path, request.status) for request in mock.requests()] == [(path, 400)]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        (CHAT, chat(messages=[]), "'messages' is required"),
        (CHAT, chat(messages=["hi"]), "array of objects"),
        (CHAT, chat(messages=[{"role": "robot"}]), "'role' must be one of"),
        (CHAT, chat(messages=[{"role": "tool", "content": "x"}]), "'tool_call_id' is required"),
        (CHAT, chat(7), "'content' must be"),
        (CHAT, chat(stream="yes"), "'stream' must be a boolean"),
        (CHAT, chat(stream=True, stream_options=1), "'stream_options' must be"),
        (CHAT, chat("SLOW:3601"), "at most 3600"),
        ("/v1/messages", chat(), "'max_tokens' is required"),
        ("/v1/responses", chat(input="x", previous_response_id="r"), "Send the history"),
        (GEMINI, {"contents": [{"parts": []}]}, "'parts' is required"),
    ],
)
def test_bad_field_is_named_and_uses_up_no_reply(send, mock, path, body, cause):
    mock.script(Reply("Kept"))
    status, answer = send(path, body)
    assert status == 400
    assert cause in answer["error"]["message"]
    assert send(CHAT, chat())[1]["choices"][0]["message"]["content"] == "Kept"


def test_chunked_body_gets_the_same_answer(send):
    data = json.dumps(chat("é" * 50), ensure_ascii=False).encode()
    _, chunked = send(CHAT, (bytes([byte]) for byte in data))
    assert chunked["choices"] == send(CHAT, data)[1]["choices"]


def test_compressed_body_is_refused(send):
    body = gzip.compress(json.dumps(chat()).encode())
    status, answer = send(CHAT, body, {"Content-Encoding": "gzip"})
    assert status == 415
    assert "Turn compression off" in answer["error"]["message"]


def test_size_limit(send):
    body = json.dumps(chat(max_tokens=1)).encode().ljust(LIMIT)
    assert send("/v1/messages", body)[0] == 200
    for too_large in (body + b" ", iter([body, b" "])):
        status, answer = send("/v1/messages", too_large)
        assert (status, answer["error"]["type"]) == (413, "request_too_large")


@pytest.mark.parametrize(("length", "status"), [(str(10**12), 413), ("-1", 400), ("many", 400)])
def test_bad_length_is_refused_before_any_body_arrives(send, length, status):
    assert send(CHAT, headers={"Content-Length": length})[0] == status


def test_a_gemini_stream_must_ask_for_events(send):
    body = {"contents": [{"parts": [{"text": "Hello"}]}]}
    status, answer = send("/v1beta/models/m:streamGenerateContent", body)
    assert (status, "alt=sse" in answer["error"]["message"]) == (400, True)


def test_controls_refuse_web_pages_and_bad_replies(send):
    origin = {"Origin": "https://example.invalid"}
    assert send("/control/script", {"replies": [{"text": "Refused"}]}, origin)[0] == 403
    assert send("/control/script", {"replies": [{"text": "Refused"}, {"txt": "x"}]})[0] == 400
    assert "Refused" not in str(send(CHAT, chat()))
