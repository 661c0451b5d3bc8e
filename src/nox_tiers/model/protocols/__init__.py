"""The wire formats, and which one a request speaks."""

from email.message import Message as Headers

from ..conversation import Message
from .anthropic import Anthropic
from .base import Protocol
from .chat import Chat
from .gemini import Gemini
from .responses import Responses


def protocol_for(path: str, headers: Headers, histories: dict[str, list[Message]]) -> Protocol:
    """Headers decide where the path cannot: /v1/models, and paths that do not exist."""
    if path.startswith("/v1/chat/"):
        return Chat()
    if path.startswith(("/v1/responses", "/v1/conversations")):
        return Responses(histories)
    if path.startswith("/v1/messages"):
        return Anthropic()
    if path.startswith(("/v1beta/", "/v1alpha/")) or path.endswith(("Content", ":countTokens")):
        return Gemini()
    if "anthropic-version" in headers:
        return Anthropic()
    return Gemini() if "x-goog-api-key" in headers else Chat()
