"""Tool calls and their results must pair up, as the providers demand."""

import pytest

HI = {"role": "user", "content": "hi"}


def chat(kind, name):
    call = {"id": name, "function": {"name": "f", "arguments": "{}"}}
    return {
        "call": {"role": "assistant", "tool_calls": [call]},
        "result": {"role": "tool", "tool_call_id": name, "content": "x"},
        "user": HI,
    }[kind]


def responses(kind, name):
    return {
        "call": {"type": "function_call", "call_id": name, "name": "f", "arguments": "{}"},
        "result": {"type": "function_call_output", "call_id": name, "output": "x"},
        "user": HI,
    }[kind]


def anthropic(kind, name):
    use = {"type": "tool_use", "id": name, "name": "f", "input": {}}
    return {
        "call": {"role": "assistant", "content": [use]},
        "result": {"role": "user", "content": [{"type": "tool_result", "tool_use_id": name}]},
        "user": HI,
    }[kind]


def gemini(kind, name):
    return {
        "call": {"role": "model", "parts": [{"functionCall": {"name": name}}]},
        "result": {"parts": [{"functionResponse": {"name": name, "response": {}}}]},
        "user": {"parts": [{"text": "hi"}]},
    }[kind]


APIS = {
    chat: ("/v1/chat/completions", "messages"),
    responses: ("/v1/responses", "input"),
    anthropic: ("/v1/messages", "messages"),
    gemini: ("/v1beta/models/m:generateContent", "contents"),
}


@pytest.mark.parametrize("api", APIS)
def test_each_call_needs_exactly_one_result(send, api):
    path, key = APIS[api]

    def status(history):
        turns = [api(*turn.partition(":")[::2]) for turn in f"user {history}".split()]
        return send(path, {"model": "m", "max_tokens": 9, key: turns})[0]

    assert status("call:a result:a user call:b result:b") == 200
    assert status("call:a") == 400
    assert status("call:a user") == 400
    assert status("result:a") == 400
    assert status("call:a result:b") == 400
    assert status("call:a result:a result:a") == 400
    assert status("call:a user result:a") == (200 if api is responses else 400)
