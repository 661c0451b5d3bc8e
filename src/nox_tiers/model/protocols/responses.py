"""OpenAI Responses."""

import json
import uuid
from collections.abc import Iterator
from functools import partial

from ..answers import Answer, halves
from ..conversation import Api, Json, Message, Refusal, Request, Role, ToolCall
from .base import Event, check_pairs, get, objects, role_of, text_of, typed_event
from .openai import CREATED, ROLES, OpenAI, read_call

# The field that is streamed in each kind of call, and the start of its events' names.
_STREAMED_CALLS = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}


class Responses(OpenAI):
    name = Api.RESPONSES

    def __init__(self, histories: dict[str, list[Message]]) -> None:
        self._histories = histories  # by the id of a response or a conversation
        self._turns: list[Message] = []

    def read(self, body: Json, request: Request) -> None:
        # A stored prompt names its own model, and counting tokens needs none.
        only_counts = request.path.endswith("/input_tokens")
        needs_model = not (request.model or only_counts or "prompt" in body)
        request.model = get(body, "model", str, None if needs_model else request.model)
        request.stream = get(body, "stream", bool, False)
        self._turns = [*self._history(body), *filter(None, map(_message, _input(body)))]
        # A reference may stand for a call or a result, which we cannot see.
        if not only_counts and "item_reference" not in map(_kind, _input(body)):
            check_pairs(self._turns, list(Role))
        if instructions := text_of(body, "instructions"):
            request.messages.append(Message(Role.SYSTEM, instructions))
        request.messages += self._turns
        request.tools = list(_tools(body))

    def _history(self, body: Json) -> list[Message]:
        earlier = get(body, "previous_response_id", str, "") or _conversation(body)
        if earlier and earlier not in self._histories:
            raise Refusal(
                f"The mock model has not stored {earlier!r}. Send the history in 'input'."
            )
        return self._histories.get(earlier, [])

    def remember(self, request: Request, answer: Answer) -> None:
        # OpenAI does not carry `instructions` over to the next request.
        calls = tuple(answer.calls.values())
        turns = [*self._turns, Message(Role.ASSISTANT, answer.text, calls, list(answer.calls))]
        body = request.body
        if body.get("store") is not False:
            self._histories[f"resp_{answer.id}"] = turns
        if conversation := _conversation(body):
            self._histories[conversation] = turns

    def start_conversation(self, body: Json) -> Json:
        name = f"conv_{uuid.uuid4().hex}"
        self._histories[name] = list(filter(None, map(_message, objects(body, "items"))))
        metadata = get(body, "metadata", dict, {})
        return {"id": name, "object": "conversation", "created_at": CREATED, "metadata": metadata}

    def whole(self, request: Request, answer: Answer) -> Json:
        body = request.body
        output = [_text_item(answer)] if answer.text or not answer.calls else []
        tools = _tools(body)
        output += [_call_item(id, call, tools[call.name]) for id, call in answer.calls.items()]
        return {
            "id": f"resp_{answer.id}",
            "object": "response",
            "created_at": CREATED,
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "model": request.model,
            "output": output,
            "parallel_tool_calls": body.get("parallel_tool_calls", True),
            "tool_choice": body.get("tool_choice", "auto"),
            "tools": objects(body, "tools"),
            "usage": {
                "input_tokens": answer.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": answer.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": answer.total_tokens,
            },
        }

    def events(self, request: Request, answer: Answer) -> Iterator[Event]:
        response = self.whole(request, answer)
        started: Json = response | {"status": "in_progress", "output": [], "usage": None}
        events = [
            typed_event(f"response.{s}", response=started) for s in ("created", "in_progress")
        ]
        for index, item in enumerate(response["output"]):
            events += _item_events(index, item, answer)
        events.append(typed_event("response.completed", response=response))
        for number, event in enumerate(events):
            assert isinstance(event.data, dict)
            yield event._replace(data=event.data | {"sequence_number": number})


def _conversation(body: Json) -> str:
    if isinstance(body.get("conversation"), dict):
        return get(body["conversation"], "id", str)
    return get(body, "conversation", str, "")


def _input(body: Json) -> list[Json]:
    if isinstance(body.get("input"), str):
        return [{"role": "user", "content": body["input"]}]
    is_stored = any(body.get(key) for key in ("previous_response_id", "conversation", "prompt"))
    return objects(body, "input", required=not is_stored)


def _kind(item: Json) -> str:
    return get(item, "type", str, "item_reference" if item.keys() == {"id"} else "message")


def _message(item: Json) -> Message | None:
    ids = [get(item, "call_id", str)] if item.get("call_id") else []
    match _kind(item):
        case "message":
            return Message(role_of(item, ROLES), text_of(item, "content"))
        case "function_call" | "custom_tool_call":
            return Message(Role.ASSISTANT, "", (read_call(_full_name(item), item),), ids)
        case "function_call_output" | "custom_tool_call_output":
            return Message(Role.TOOL, text_of(item, "output"), (), [get(item, "call_id", str)])
        case "tool_search_call":
            call = ToolCall("tool_search", get(item, "arguments", dict, {}))
            return Message(Role.ASSISTANT, "", (call,), ids)
        case "tool_search_output":
            return Message(Role.TOOL, " ".join(map(_full_name, _declared_tools(item))), (), ids)
    return None


def _tools(body: Json) -> dict[str, Json]:
    """The tools that the client runs. Input items, such as a tool search's result, add more."""
    tools = {}
    for holder in (body, *_input(body)):
        for tool in _declared_tools(holder):
            tools[_full_name(tool)] = tool
    return tools


def _declared_tools(holder: Json) -> Iterator[Json]:
    for tool in objects(holder, "tools"):
        match tool.get("type"):
            case "namespace":
                namespace = {"namespace": get(tool, "name", str)}
                yield from (member | namespace for member in objects(tool, "tools"))
            case "function" | "custom":
                yield tool
            case "tool_search" if tool.get("execution") == "client":
                yield tool | {"name": "tool_search"}


def _full_name(tool: Json) -> str:
    name = get(tool, "name", str)
    namespace = get(tool, "namespace", str, "").removesuffix("__")
    return f"{namespace}__{name}" if namespace else name


def _text_item(answer: Answer) -> Json:
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "status": "completed",
        "role": "assistant",
        "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
    }


def _call_item(call_id: str, call: ToolCall, tool: Json) -> Json:
    item = {"id": f"fc_{call_id}", "call_id": call_id, "status": "completed"}
    kind = tool.get("type")
    if kind == "tool_search":
        return item | {
            "type": "tool_search_call",
            "execution": "client",
            "arguments": call.arguments,
        }
    item |= {key: tool[key] for key in ("name", "namespace") if key in tool}
    if kind != "custom":
        return item | {"type": "function_call", "arguments": json.dumps(call.arguments)}
    if not isinstance(text := call.arguments.get("input"), str):
        raise Refusal(f"{call.name} takes free text. Script its arguments as {{'input': TEXT}}.")
    return item | {"type": "custom_tool_call", "input": text}


def _item_events(index: int, item: Json, answer: Answer) -> Iterator[Event]:
    event = partial(typed_event, output_index=index, item_id=item["id"])
    added = partial(typed_event, "response.output_item.added", output_index=index)
    started = item | {"status": "in_progress"}
    if item["type"] == "message":
        part = item["content"][0]
        event = partial(event, content_index=0)
        yield added(item=started | {"content": []})
        yield event("response.content_part.added", part=part | {"text": ""})
        for piece in answer.pieces:
            yield event("response.output_text.delta", delta=piece, logprobs=[], content=True)
        yield event("response.output_text.done", text=answer.text, logprobs=[])
        yield event("response.content_part.done", part=part)
    elif item["type"] in _STREAMED_CALLS:
        key, prefix = _STREAMED_CALLS[item["type"]]
        yield added(item=started | {key: ""})
        for piece in halves(item[key]):
            yield event(f"{prefix}.delta", delta=piece, content=True)
        yield event(f"{prefix}.done", name=item["name"], **{key: item[key]})
    else:
        yield added(item=started, content=True)
    yield typed_event("response.output_item.done", output_index=index, item=item)
