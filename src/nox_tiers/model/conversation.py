"""Requests and replies, in one form for all protocols."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

from . import google_json

Json = dict[str, Any]

MAX_WAIT_SECONDS = 3600


class Api(StrEnum):
    CHAT = "chat"
    RESPONSES = "responses"
    ANTHROPIC = "anthropic"
    GEMINI = "gemini"


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


class Refusal(Exception):
    """A request that gets an HTTP error in place of an answer."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and isinstance(self.arguments, dict)):
            raise ValueError("A ToolCall takes a tool's name and a dict of arguments.")


@dataclass(frozen=True)
class Reply:
    """A scripted reply. With no text, tool calls or status, the default answer is sent."""

    text: str | None = None
    tool_calls: Sequence[ToolCall] = ()
    delay: float = 0
    status: int | None = None
    cut: bool = False
    when: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.text, str | None) or not isinstance(self.when, str | None):
            raise ValueError("A Reply's text and when must be strings.")
        calls = self.tool_calls
        if not isinstance(calls, Sequence) or not all(isinstance(c, ToolCall) for c in calls):
            raise ValueError("A Reply's tool_calls must be a list of ToolCall.")
        if not isinstance(self.delay, int | float) or not 0 <= self.delay <= MAX_WAIT_SECONDS:
            raise ValueError(f"A Reply's delay must be from 0 to {MAX_WAIT_SECONDS} seconds.")
        if self.status is None:
            return
        if not isinstance(self.status, int) or not 400 <= self.status <= 599:
            raise ValueError("A Reply's status must be from 400 to 599. Leave it out for success.")
        if self.tool_calls or self.cut:
            raise ValueError("A Reply with a status cannot have tool_calls or cut. Script two.")

    @classmethod
    def from_json(cls, data: Json) -> Self:
        return cls(**_with_tool_calls(data))


@dataclass(frozen=True)
class Message:
    """One turn. `role` is the value of a Role, and a tool's text is its result."""

    role: str
    text: str
    tool_calls: Sequence[ToolCall] = ()
    call_ids: Sequence[str] = field(default=(), compare=False, repr=False)
    """The ids of its calls, or of the call that it is the result of."""


@dataclass
class Request:
    """What a client asked of the model, and what it got."""

    protocol: str
    path: str
    raw_body: str = field(default="", repr=False)
    model: str = ""
    stream: bool = False
    messages: list[Message] = field(default_factory=list, repr=False)
    tools: list[str] = field(default_factory=list)
    status: int = 200
    answer: str = ""
    tool_calls: Sequence[ToolCall] = ()
    disconnected: bool = False

    @property
    def body(self) -> Any:
        if self.protocol == Api.GEMINI:
            return google_json.loads(self.raw_body)
        return json.loads(self.raw_body)

    @property
    def prompt(self) -> str:
        """The last user text."""
        return next((m.text for m in reversed(self.messages) if m.role == Role.USER), "")

    @property
    def tool_results(self) -> list[str]:
        """The results sent since the model last spoke."""
        results: list[str] = []
        for message in self.messages:
            if message.role == Role.ASSISTANT:
                results.clear()
            elif message.role == Role.TOOL:
                results.append(message.text)
        return results

    def contains(self, text: str | None) -> bool:
        return not text or any(text in message.text for message in self.messages)

    @classmethod
    def from_json(cls, data: Json) -> Self:
        messages = [Message(**_with_tool_calls(message)) for message in data["messages"]]
        return cls(**_with_tool_calls(data | {"messages": messages}))


def to_json(value: object) -> bytes:
    """Encode JSON data that may hold the classes above."""
    return json.dumps(value, default=_fields).encode()


def _fields(value: object) -> Json:
    if not isinstance(value, ToolCall | Reply | Message | Request):
        raise TypeError(f"{value!r} is not JSON data.")
    return vars(value)


def _with_tool_calls(data: Json) -> Json:
    return data | {"tool_calls": tuple(ToolCall(**call) for call in data.get("tool_calls", ()))}
