"""Gemini generateContent."""

import json
import re
from collections.abc import Iterator
from urllib.parse import unquote

from .. import google_json
from ..answers import Answer
from ..conversation import Api, Json, Message, Request, Role, ToolCall
from .base import (
    CONTEXT_WINDOW,
    MAX_OUTPUT_TOKENS,
    Event,
    Protocol,
    check_pairs,
    get,
    objects,
    parse_json,
    role_of,
    text_of,
)

_ROLES = {"user": Role.USER, "model": Role.ASSISTANT, "tool": Role.USER}
_ERROR_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Gemini(Protocol):
    name = Api.GEMINI

    def parse(self, text: str) -> Json:
        return parse_json(text, dict, "The request body", google_json.loads)

    def read(self, body: Json, request: Request) -> None:
        model, _, method = re.split("/(?:models|tunedModels)/", request.path)[-1].rpartition(":")
        request.model = unquote(model)
        request.stream = method == "streamGenerateContent"
        body = _standard(body)
        body = _standard(get(body, "generateContentRequest", dict, body))  # from countTokens
        instruction = _standard(get(body, "systemInstruction", dict, {}))
        if system := text_of(instruction, "parts"):
            request.messages.append(Message(Role.SYSTEM, system))
        for item in objects(body, "contents", required=True):
            request.messages += _messages(_standard(item))
        if method != "countTokens":
            check_pairs(request.messages, (Role.ASSISTANT,))
        for tool in objects(body, "tools"):
            functions = objects(_standard(tool), "functionDeclarations")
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


def _standard(data: Json) -> Json:
    """Google takes a field in snake case too, and one object in place of a list of them."""
    fields = {re.sub("_(.)", lambda letter: letter[1].upper(), key): data[key] for key in data}
    for key in ("contents", "parts", "tools", "functionDeclarations"):
        if isinstance(fields.get(key), dict):
            fields[key] = [fields[key]]
    return fields


def _parts_with(item: Json, kind: str) -> list[Json]:
    parts = map(_standard, objects(item, "parts", required=True))
    return [get(part, kind, dict) for part in parts if part.get(kind)]


def _messages(item: Json) -> Iterator[Message]:
    # Vertex AI's samples write the role in capitals.
    role = role_of({"role": get(item, "role", str, "").lower() or "user"}, _ROLES)
    results = _parts_with(item, "functionResponse")
    for result in results:  # Ids are optional here, so calls and results pair up by name.
        text = _result_text(get(result, "response", dict))
        yield Message(Role.TOOL, text, (), [get(result, "name", str)])
    uses = _parts_with(item, "functionCall")
    calls = tuple(ToolCall(get(use, "name", str), get(use, "args", dict, {})) for use in uses)
    if (text := text_of(item, "parts")) or not results:
        yield Message(role, text, calls, [call.name for call in calls])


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
