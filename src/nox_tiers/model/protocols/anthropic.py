"""Anthropic Messages."""

import json
from collections.abc import Iterator

from ..answers import Answer, halves
from ..conversation import Api, Json, Message, Request, Role, ToolCall
from .base import (
    CONTEXT_WINDOW,
    MAX_OUTPUT_TOKENS,
    Event,
    Protocol,
    check_pairs,
    get,
    objects,
    role_of,
    text_of,
    typed_event,
)

_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT, "system": Role.SYSTEM}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Anthropic(Protocol):
    name = Api.ANTHROPIC

    def read(self, body: Json, request: Request) -> None:
        request.model = get(body, "model", str)
        request.stream = get(body, "stream", bool, False)
        if system := text_of(body, "system"):
            request.messages.append(Message(Role.SYSTEM, system))
        for item in objects(body, "messages", required=True):
            request.messages += _messages(item)
        # A toolset, such as an MCP server's, has no name.
        request.tools = [
            get(tool, "name", str) for tool in objects(body, "tools") if "name" in tool
        ]
        if not request.path.endswith("/count_tokens"):
            get(body, "max_tokens", int)  # Anthropic refuses a request without it.
            check_pairs(request.messages, (Role.ASSISTANT, Role.SYSTEM))

    def whole(self, request: Request, answer: Answer) -> Json:
        content: list[Json] = [{"type": "text", "text": answer.text}] if answer.text else []
        for call_id, call in answer.calls.items():
            content.append(
                {"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments}
            )
        return {
            "id": f"msg_{answer.id}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": content,
            "stop_reason": "tool_use" if answer.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
        }

    def events(self, request: Request, answer: Answer) -> Iterator[Event]:
        message = self.whole(request, answer)
        usage = message["usage"]
        started = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
        yield typed_event("message_start", message=message | started)
        for index, block in enumerate(message["content"]):
            if block["type"] == "text":
                empty = block | {"text": ""}
                deltas = [{"type": "text_delta", "text": piece} for piece in answer.pieces]
            else:
                empty = block | {"input": {}}
                pieces = halves(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            yield typed_event("content_block_start", index=index, content_block=empty)
            for delta in deltas:
                yield typed_event("content_block_delta", index=index, delta=delta, content=True)
            yield typed_event("content_block_stop", index=index)
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield typed_event("message_delta", delta=stop, usage=usage)
        yield typed_event("message_stop")

    def error(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def model(self, name: str) -> Json:
        return {
            "id": name,
            "type": "model",
            "display_name": name,
            "lifecycle": "active",
            "created_at": "2025-01-01T00:00:00Z",
            "max_input_tokens": CONTEXT_WINDOW,
            "max_tokens": MAX_OUTPUT_TOKENS,
        }

    def models(self, name: str) -> Json:
        return {"data": [self.model(name)], "has_more": False, "first_id": name, "last_id": name}

    def token_count(self, tokens: int) -> Json:
        return {"input_tokens": tokens}


def _messages(item: Json) -> Iterator[Message]:
    role = role_of(item, _ROLES)
    text = text_of(item, "content")
    blocks = [] if isinstance(item.get("content"), str) else objects(item, "content")
    results = [block for block in blocks if block.get("type") == "tool_result"]
    for result in results:
        yield Message(Role.TOOL, text_of(result, "content"), (), [get(result, "tool_use_id", str)])
    uses = [block for block in blocks if block.get("type") == "tool_use"]
    calls = tuple(ToolCall(get(use, "name", str), get(use, "input", dict)) for use in uses)
    if text or not results:
        yield Message(role, text, calls, [get(use, "id", str) for use in uses])
