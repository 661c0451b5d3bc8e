"""OpenAI Chat Completions."""

import json
from collections.abc import Iterator

from ..answers import Answer, halves
from ..conversation import Api, Json, Message, Refusal, Request, Role, ToolCall
from .base import Event, check_pairs, get, objects, role_of, text_of
from .openai import CREATED, ROLES, OpenAI, read_call


class Chat(OpenAI):
    name = Api.CHAT

    def read(self, body: Json, request: Request) -> None:
        request.model = get(body, "model", str, request.model or None)
        request.stream = get(body, "stream", bool, False)
        get(body, "stream_options", dict, {})
        request.messages = [_message(item) for item in objects(body, "messages", required=True)]
        check_pairs(request.messages)
        request.tools = [get(_definition(tool), "name", str) for tool in objects(body, "tools")]
        request.tools += [get(function, "name", str) for function in objects(body, "functions")]

    def whole(self, request: Request, answer: Answer) -> Json:
        message: Json = {"role": "assistant", "content": answer.text, "refusal": None}
        if answer.calls:
            calls = [
                _call(id, call, json.dumps(call.arguments)) for id, call in answer.calls.items()
            ]
            message |= {"content": answer.text or None, **_with_calls(request, answer, calls)}
        choice = _choice(_finish_reason(request, answer), message=message)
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
            start = {"index": index} | _call(call_id, call, "")
            yield Event(chunk(**_with_calls(request, answer, [start])))
            for piece in halves(json.dumps(call.arguments)):
                delta = {"index": index, "function": {"arguments": piece}}
                yield Event(chunk(**_with_calls(request, answer, [delta])), content=True)
        yield Event(chunk(_finish_reason(request, answer)))
        if get(request.body, "stream_options", dict, {}).get("include_usage"):
            yield Event(head | {"choices": [], "usage": _usage(answer)})
        yield Event("[DONE]")


def _message(item: Json) -> Message:
    role = role_of(item, ROLES | {"tool": Role.TOOL, "function": Role.TOOL})
    ids = [get(call, "id", str) for call in objects(item, "tool_calls")]
    if item["role"] == "tool":
        ids = [get(item, "tool_call_id", str)]
    definitions = [_definition(call) for call in objects(item, "tool_calls")]
    if function := get(item, "function_call", dict, {}):
        definitions.append(function)
    calls = tuple(read_call(get(call, "name", str), call) for call in definitions)
    return Message(role, text_of(item, "content"), calls, ids)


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


def _with_calls(request: Request, answer: Answer, calls: list[Json]) -> Json:
    if not _offers_functions(request):
        return {"tool_calls": calls}
    if len(answer.calls) > 1:
        raise Refusal("A request with 'functions' takes one call. Script one in each Reply.")
    return {"function_call": calls[0]["function"]}


def _offers_functions(request: Request) -> bool:
    """`functions` is the older form of `tools`. It gets one call at a time, in its own form."""
    return bool(request.body.get("functions"))


def _finish_reason(request: Request, answer: Answer) -> str:
    if not answer.calls:
        return "stop"
    return "function_call" if _offers_functions(request) else "tool_calls"


def _usage(answer: Answer) -> Json:
    return {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.total_tokens,
    }
