"""What the model says, and how that is split up and counted."""

import hashlib
import math
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from .conversation import MAX_WAIT_SECONDS, Refusal, Reply, Request, Role, ToolCall, to_json

NO_TOKEN = "NO-TOKEN-IN-HISTORY"
MAX_QUOTE_LENGTH = 1000

_REMEMBER = re.compile(r"remember this exact token:\s*(\S+)", re.IGNORECASE)
_RECALL = re.compile(
    r"\bexact token\b"
    r"|\b(recall|repeat|what|which)\b[^.?!\n]{0,40}\btoken\b"
    r"|\btoken\b[^.?!\n]{0,40}\b(remember|recall)",
    re.IGNORECASE,
)
_SLOW = re.compile(r"\bSLOW:([0-9]+(?:\.[0-9]+)?)")


@dataclass(frozen=True)
class Answer:
    id: str
    text: str
    calls: dict[str, ToolCall]  # by call id
    seconds: float
    input_tokens: int
    output_tokens: int

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def pieces(self) -> Sequence[str]:
        """The text as it is streamed: never whole, so a client that drops a piece is caught."""
        return list(self.text) if self.seconds else halves(self.text)


def compose(request: Request, reply: Reply, seconds: float) -> Answer:
    text = reply.text or ""
    if reply.text is None and not reply.tool_calls:
        # The padding gives a slow stream at least one character a second.
        text = _default_text(request).ljust(math.ceil(seconds), ".")
    answer_id = secrets.token_hex(12)
    calls = {f"call_{answer_id}{index}": call for index, call in enumerate(reply.tool_calls)}
    output_tokens = _tokens(text) + sum(_tokens(to_json(call)) for call in reply.tool_calls)
    return Answer(answer_id, text, calls, seconds, input_tokens(request), output_tokens)


def input_tokens(request: Request) -> int:
    return sum(_tokens(message.text) for message in request.messages)


def halves(text: str) -> list[str]:
    middle = len(text) // 2
    return [half for half in (text[:middle], text[middle:]) if half]


def _default_text(request: Request) -> str:
    if results := request.tool_results:
        quotes = (" ".join(result.split())[:MAX_QUOTE_LENGTH] for result in results)
        return f"Tool result: {' | '.join(quotes)}"
    if _RECALL.search(request.prompt) and not _REMEMBER.search(request.prompt):
        return _recall(request)
    digest = hashlib.sha256(request.prompt.encode(errors="surrogatepass")).hexdigest()
    return f"Mock answer {digest[:12]}"


def _recall(request: Request) -> str:
    turns = [message.text for message in request.messages if message.role == Role.USER]
    tokens: list[str] = _REMEMBER.findall("\n".join(turns))
    return tokens[-1].rstrip(".,;!?").strip("\"'`") if tokens else NO_TOKEN


def slow_seconds(prompt: str) -> float:
    seconds = float(match[1]) if (match := _SLOW.search(prompt)) else 0
    if seconds > MAX_WAIT_SECONDS:
        raise Refusal(f"SLOW:N takes at most {MAX_WAIT_SECONDS} seconds.")
    return seconds


def _tokens(text: str | bytes) -> int:
    """The providers' own rule of thumb is four characters to a token."""
    return math.ceil(len(text) / 4)
