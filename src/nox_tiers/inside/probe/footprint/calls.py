"""Which of the project's modules a process imports, and which of its functions it runs."""

from __future__ import annotations

import sys
from sys import _getframe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

    from .journal import Journal

_TOOL = 4  # sys.monitoring reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and the JIT
_IS_FUNCTION = 1  # CO_OPTIMIZED, which the body of a module or a class lacks
_monitoring: Any = getattr(sys, "monitoring", None)


class Calls:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._files: dict[str, str | None] = {}
        self.on_return: Callable[[CodeType, FrameType], None] | None = None
        self.on_start: Callable[[CodeType, FrameType, str], None] | None = None
        self.sees_functions = bool(_monitoring) and _monitoring.get_tool(_TOOL) is None
        if self.sees_functions:
            events = _monitoring.events
            _monitoring.use_tool_id(_TOOL, "nox-tiers")
            for event in (events.PY_START, events.PY_RESUME):
                _monitoring.register_callback(_TOOL, event, self._started)
            _monitoring.set_events(_TOOL, events.PY_START | events.PY_RESUME)

    def again(self) -> None:
        """Each function reports only its first call. From now on, each reports once more."""
        self._journal.noted.clear()
        if self.sees_functions:
            _monitoring.restart_events()

    def report_returns(self, listener: Callable[[CodeType, FrameType], None]) -> None:
        """The listener hears when code given to `follow` returns, and when any code raises."""
        self.on_return, events = listener, _monitoring.events
        for event in (events.PY_RETURN, events.PY_UNWIND):
            _monitoring.register_callback(_TOOL, event, self._returned)
        _monitoring.set_events(_TOOL, _monitoring.get_events(_TOOL) | events.PY_UNWIND)

    def follow(self, code: CodeType) -> None:
        _monitoring.set_local_events(_TOOL, code, _monitoring.events.PY_RETURN)

    def executed(self, code: CodeType, frame: FrameType) -> None:
        """Before Python 3.12 only a module's start can be seen, so all of its code counts."""
        if not self.sees_functions and (file := self.file_of(code.co_filename)):
            if self.on_start:
                self.on_start(code, frame, file)
            self._journal.note("code", file)

    def file_of(self, filename: str) -> str | None:
        if filename not in self._files:
            self._files[filename] = None  # and so it stays for "<string>" and its like
            if not filename.startswith("<"):
                self._files[filename] = self._journal.name_of(filename, anywhere=True)
        return self._files[filename]

    def _started(self, code: CodeType, offset: int) -> object:
        try:
            if file := self.file_of(code.co_filename):
                if self.on_start:
                    self.on_start(code, _getframe(1), file)
                # A nested function or a lambda is part of the function around it.
                name = code.co_qualname.partition(".<")[0]
                if code.co_flags & _IS_FUNCTION and not name.startswith("<"):
                    self._journal.note("ran", file, name)
                else:
                    self._journal.note("imported", file)
        except RecursionError:
            return None  # the program is about to get its own
        except Exception:
            self._journal.note("blind")
        return _monitoring.DISABLE

    def _returned(self, code: CodeType, offset: int, value: object) -> None:
        if code.co_name == "<module>" and self.on_return:
            self.on_return(code, _getframe(1))
