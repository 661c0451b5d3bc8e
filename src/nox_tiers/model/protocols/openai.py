"""What OpenAI's two protocols share."""

from ..conversation import Json, Role, ToolCall
from .base import CONTEXT_WINDOW, Protocol, get, parse_json

CREATED = 1_700_000_000
ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
}

_ERROR_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


class OpenAI(Protocol):
    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error"
        if status == 429:
            kind = "rate_limit_error"
        elif status >= 500:
            kind = "server_error"
        return {
            "error": {
                "message": message,
                "type": kind,
                "param": None,
                "code": _ERROR_CODES.get(status),
            }
        }

    def model(self, name: str) -> Json:
        return {
            "id": name,
            "object": "model",
            "created": CREATED,
            "owned_by": "nox-tiers",
            # OpenAI states no window here; clients of compatible servers read one of these.
            "context_window": CONTEXT_WINDOW,
            "context_length": CONTEXT_WINDOW,
        }

    def models(self, name: str) -> Json:
        return {"object": "list", "data": [self.model(name)]}

    def token_count(self, tokens: int) -> Json:
        return {"object": "response.input_tokens", "input_tokens": tokens}


def read_call(name: str, call: Json) -> ToolCall:
    """A past call of a function, or of a custom tool, whose input is free text."""
    if "input" in call:
        return ToolCall(name, {"input": get(call, "input", str)})
    return ToolCall(name, parse_json(get(call, "arguments", str) or "{}", dict, "'arguments'"))
