"""What a protocol provides, and checked access to the JSON that clients send."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ..answers import Answer
from ..conversation import Api, Json, Message, Refusal, Request, Role

CONTEXT_WINDOW = 128_000
MAX_OUTPUT_TOKENS = 16_384

T = TypeVar("T")

_KIND_NAMES = {str: "a string", int: "an integer", bool: "a boolean", dict: "an object"}


class Event(NamedTuple):
    """One server-sent event. A stream is slowed or cut after those that carry content."""

    data: Json | str
    name: str | None = None
    content: bool = False


class Protocol(ABC):
    name: Api

    def parse(self, text: str) -> Json:
        return parse_json(text, dict, "The request body")

    @abstractmethod
    def read(self, body: Json, request: Request) -> None:
        """Fill in the request from its body, or raise Refusal."""

    def remember(self, request: Request, answer: Answer) -> None:  # noqa: B027 (optional)
        """Store the exchange, in an API whose later requests can refer to it."""

    @abstractmethod
    def whole(self, request: Request, answer: Answer) -> Json:
        """The body of an answer that is not streamed."""

    @abstractmethod
    def events(self, request: Request, answer: Answer) -> Iterator[Event]:
        """The events of a streamed answer."""

    @abstractmethod
    def error(self, status: int, message: str) -> Json:
        """The body of an error."""

    @abstractmethod
    def model(self, name: str) -> Json:
        """The description of one model."""

    @abstractmethod
    def models(self, name: str) -> Json:
        """A list that holds one model."""

    @abstractmethod
    def token_count(self, tokens: int) -> Json:
        """The answer to a request to count tokens."""


def check_pairs(messages: Sequence[Message], may_come_between: Container[str] = ()) -> None:
    """Each call needs one result, and only the given roles may speak before that result."""
    waiting: Counter[str] = Counter()
    for message in messages:
        if message.role != Role.TOOL:
            if waiting and message.role not in may_come_between:
                break
            waiting.update(message.call_ids)
            continue
        for call_id in message.call_ids:
            if call_id not in waiting:
                raise Refusal(f"The tool result for {call_id!r} follows no such tool call.")
            waiting[call_id] -= 1
            if not waiting[call_id]:
                del waiting[call_id]
    if waiting:
        raise Refusal(f"The tool call {next(iter(waiting))!r} is not followed by its result.")


def typed_event(name: str, /, *, content: bool = False, **fields: Any) -> Event:
    return Event({"type": name, **fields}, name, content)


def parse_json(text: str, kind: type[T], what: str, loads: Callable[[str], Any] = json.loads) -> T:
    try:
        value = loads(text)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{what} is not valid JSON: {error}.") from None
    if not isinstance(value, kind):
        raise Refusal(f"{what} must be {_KIND_NAMES.get(kind, 'an array')}.")
    return value


def get(data: Json, key: str, kind: type[T], default: T | None = None) -> T:
    """A field of the given type, which is required unless it has a default."""
    value = default if data.get(key) is None else data[key]
    if value is None:
        raise Refusal(f"'{key}' is required.")
    if not isinstance(value, kind):
        raise Refusal(f"'{key}' must be {_KIND_NAMES.get(kind, 'an array')}.")
    return value


def objects(data: Json, key: str, *, required: bool = False) -> list[Json]:
    items: list[Json] = get(data, key, list, [])
    if required and not items:
        raise Refusal(f"'{key}' is required and must not be empty.")
    if not all(isinstance(item, dict) for item in items):
        raise Refusal(f"'{key}' must be an array of objects.")
    return items


def text_of(data: Json, key: str) -> str:
    """The text of a field that is a string or a list of parts. Images and the like are left out."""
    if isinstance(text := data.get(key), str):
        return text
    return "\n".join(filter(None, (get(part, "text", str, "") for part in objects(data, key))))


def role_of(message: Json, roles: Mapping[str, Role]) -> Role:
    role = get(message, "role", str)
    if role not in roles:
        raise Refusal(f"'role' must be one of: {', '.join(roles)}.")
    return roles[role]
