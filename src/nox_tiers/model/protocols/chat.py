"""OpenAI Chat Completions."""

import json
from collections.abc import Iterator

from ..answers import Answer, halves
from ..conversation import Json, Message, Request, ToolCall
from .base import Event, get, objects, role_of, text_of
from .openai import CREATED, ROLES, OpenAI, read_call


class Chat(OpenAI):
    name = "chat"

    def read(self, body: Json, request: Request) -> None:
        request.model = get(body, "model", str)
        request.stream = get(body, "stream", bool, False)
        get(body, "stream_options", dict, {})
        request.messages = [_message(item) for item in objects(body, "messages", required=True)]
        request.tools = [get(_definition(tool), "name", str) for tool in objects(body, "tools")]

    def whole(self, request: Request, answer: Answer) -> Json:
        message: Json = {"role": "assistant", "content": answer.text, "refusal": None}
        if answer.calls:
            calls = [
                _call(id, call, json.dumps(call.arguments)) for id, call in answer.calls.items()
            ]
            message |= {"content": answer.text or None, "tool_calls": calls}
        choice = _choice(_finish_reason(answer), message=message)
        head = _head("chat.completion", request, answer)
        return head | {"choices": [choice], "usage": _usage(answer)}

    def events(self, request: Request, answer: Answer) -> Iterator[Event]:
        head = _head("chat.completion.chunk", request, answer)

        def chunk(finish_reason: str | None = None, **delta: object) -> Json:
            return head | {"choices": [_choice(finish_reason, delta=delta)]}

        yield Event(chunk(role="assistant", content=""))
        for piece in answer.pieces:
            yield Event(chunk(content=piece), content=True)
        for index, (call_id, call) in enumerate(answer.calls.items()):
            yield Event(chunk(tool_calls=[{"index": index} | _call(call_id, call, "")]))
            for piece in halves(json.dumps(call.arguments)):
                delta = {"index": index, "function": {"arguments": piece}}
                yield Event(chunk(tool_calls=[delta]), content=True)
        yield Event(chunk(_finish_reason(answer)))
        if get(request.body, "stream_options", dict, {}).get("include_usage"):
            yield Event(head | {"choices": [], "usage": _usage(answer)})
        yield Event("[DONE]")


def _message(item: Json) -> Message:
    role = role_of(item, ROLES | {"tool": "tool"})
    if role == "tool":
        get(item, "tool_call_id", str)
    definitions = map(_definition, objects(item, "tool_calls"))
    calls = tuple(read_call(get(call, "name", str), call) for call in definitions)
    return Message(role, text_of(item, "content"), calls)


def _definition(tool: Json) -> Json:
    return get(tool, get(tool, "type", str, "function"), dict)


def _head(kind: str, request: Request, answer: Answer) -> Json:
    return {
        "id": f"chatcmpl-{answer.id}",
        "object": kind,
        "created": CREATED,
        "model": request.model,
    }


def _choice(finish_reason: str | None, **fields: object) -> Json:
    return {"index": 0, **fields, "logprobs": None, "finish_reason": finish_reason}


def _call(call_id: str, call: ToolCall, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call_id, "type": "function", "function": function}


def _finish_reason(answer: Answer) -> str:
    return "tool_calls" if answer.calls else "stop"


def _usage(answer: Answer) -> Json:
    return {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.total_tokens,
    }
