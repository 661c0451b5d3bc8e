"""The scripted replies that are waiting, and which request gets which."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .conversation import Reply, Request, ToolCall


@dataclass(frozen=True, eq=False)
class _Step:
    reply: Reply
    follows_tool_call: bool

    def reply_to(self, request: Request) -> Reply | None:
        """The reply with its tools named as the request offers them, or None if it must wait."""
        if self.follows_tool_call and not (request.tools or request.tool_results):
            return None  # A side request, such as for a title.
        calls = []
        for call in self.reply.tool_calls:
            name = _offered_name(call.name, request.tools)
            if name is None:
                return None
            calls.append(ToolCall(name, call.arguments))
        return replace(self.reply, tool_calls=tuple(calls))


class Script:
    """Replies with the same `when` form a queue, and each is used once."""

    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._lock = threading.Lock()

    def add(self, replies: Sequence[Reply]) -> None:
        queues_with_calls = set()
        with self._lock:
            for reply in replies:
                self._steps.append(_Step(reply, reply.when in queues_with_calls))
                if reply.tool_calls:
                    queues_with_calls.add(reply.when)

    def clear(self) -> None:
        with self._lock:
            self._steps.clear()

    def take(self, request: Request) -> Reply:
        """The first reply that fits the request, or else an empty one."""
        waiting_queues = set()
        with self._lock:
            for step in self._steps:
                when = step.reply.when
                if when in waiting_queues:
                    continue
                if request.contains(when) and (reply := step.reply_to(request)):
                    self._steps.remove(step)
                    return reply
                waiting_queues.add(when)
        return Reply()


def _offered_name(name: str, offered: Sequence[str]) -> str | None:
    if name in offered:
        return name
    # Clients prefix MCP tools in their own ways: mcp__server__tool, server-tool, server_tool.
    suffix = re.compile(rf"[\W_]{re.escape(name)}$")
    return next(filter(suffix.search, offered), None)
