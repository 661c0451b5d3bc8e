"""Gemini generateContent."""

import json
from collections.abc import Iterator
from urllib.parse import unquote

from ..answers import Answer
from ..conversation import Json, Message, Request, ToolCall
from .base import CONTEXT_WINDOW, MAX_OUTPUT_TOKENS, Event, Protocol, get, objects, role_of, text_of

_ROLES = {"user": "user", "model": "assistant", "function": "user", "tool": "user"}
_ERROR_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Gemini(Protocol):
    name = "gemini"

    def read(self, body: Json, request: Request) -> None:
        model, _, method = request.path.partition("/models/")[2].rpartition(":")
        request.model = unquote(model)
        request.stream = method == "streamGenerateContent"
        body = get(body, "generateContentRequest", dict, body)  # countTokens may wrap it.
        instruction = get(body, _spelling(body, "system_instruction"), dict, {})
        if system := text_of(instruction, "parts"):
            request.messages.append(Message("system", system))
        for item in objects(body, "contents", required=True):
            request.messages += _messages(item)
        for tool in objects(body, "tools"):
            functions = objects(tool, _spelling(tool, "function_declarations"))
            request.tools += [get(function, "name", str) for function in functions]

    def whole(self, request: Request, answer: Answer) -> Json:
        text = [{"text": answer.text}] if answer.text or not answer.calls else []
        return _last_chunk(request, answer, [*text, *_call_parts(answer)])

    def events(self, request: Request, answer: Answer) -> Iterator[Event]:
        for part in [*({"text": piece} for piece in answer.pieces), *_call_parts(answer)]:
            yield Event(_chunk(request, answer, [part]), content=True)
        yield Event(_last_chunk(request, answer, [{"text": ""}]))

    def error(self, status: int, message: str) -> Json:
        name = _ERROR_STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": name}}

    def model(self, name: str) -> Json:
        return {
            "name": f"models/{name}",
            "version": "001",
            "displayName": name,
            "inputTokenLimit": CONTEXT_WINDOW,
            "outputTokenLimit": MAX_OUTPUT_TOKENS,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        }

    def models(self, name: str) -> Json:
        return {"models": [self.model(name)]}

    def token_count(self, tokens: int) -> Json:
        return {"totalTokens": tokens}


def _spelling(data: Json, snake_case: str) -> str:
    """Google's JSON takes each field in snake case or in camel case."""
    first, second = snake_case.split("_")
    return snake_case if snake_case in data else first + second.title()


def _parts_with(item: Json, kind: str) -> list[Json]:
    parts = objects(item, "parts", required=True)
    return [get(part, key, dict) for part in parts if part.get(key := _spelling(part, kind))]


def _messages(item: Json) -> Iterator[Message]:
    role = role_of(item, _ROLES, default="user")
    results = _parts_with(item, "function_response")
    for result in results:
        yield Message("tool", _result_text(get(result, "response", dict)))
    uses = _parts_with(item, "function_call")
    calls = tuple(ToolCall(get(use, "name", str), get(use, "args", dict, {})) for use in uses)
    if (text := text_of(item, "parts")) or not results:
        yield Message(role, text, calls)


def _result_text(response: Json) -> str:
    """A result must be an object here, so clients wrap plain text as {"output": text}."""
    match list(response.values()):
        case [str(text)]:
            return text
    return json.dumps(response, ensure_ascii=False)


def _call_parts(answer: Answer) -> list[Json]:
    return [
        {"functionCall": {"id": call_id, "name": call.name, "args": call.arguments}}
        for call_id, call in answer.calls.items()
    ]


def _chunk(request: Request, answer: Answer, parts: list[Json], **candidate: str) -> Json:
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **candidate}],
        "modelVersion": request.model,
        "responseId": answer.id,
    }


def _last_chunk(request: Request, answer: Answer, parts: list[Json]) -> Json:
    usage = {
        "promptTokenCount": answer.input_tokens,
        "candidatesTokenCount": answer.output_tokens,
        "totalTokenCount": answer.total_tokens,
    }
    return _chunk(request, answer, parts, finishReason="STOP") | {"usageMetadata": usage}
