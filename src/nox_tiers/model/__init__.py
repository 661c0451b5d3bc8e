"""A deterministic stand-in for the OpenAI, Anthropic and Gemini APIs.

It runs inside the sandbox, so it uses only the standard library and relative imports.
"""

from .client import ModelClient
from .conversation import Message, Reply, Request, ToolCall
from .server import ModelServer, serve

__all__ = ["Message", "ModelClient", "ModelServer", "Reply", "Request", "ToolCall", "serve"]
