"""The optional extra: which of the project's functions a process runs."""

from __future__ import annotations

import os
import sys

from .events import INSTALLED, absolute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from .log import Log

# sys.monitoring reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and the JIT.
_FIRST_CALLS = 4
_LATER_CALLS = 3
_IS_FUNCTION = 1  # CO_OPTIMIZED, which the body of a module or a class lacks
_monitoring: Any = getattr(sys, "monitoring", None)


class Calls:
    """Each function reports only its first call, and after `again` one more."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._silent: dict[int, CodeType] = {}
        tools = (_FIRST_CALLS, _LATER_CALLS)
        self.sees_functions = bool(_monitoring) and not any(map(_monitoring.get_tool, tools))
        if self.sees_functions:
            events = _monitoring.events
            self._starts = events.PY_START | events.PY_RESUME
            for tool in tools:
                _monitoring.use_tool_id(tool, "nox-tiers")
                _monitoring.register_callback(tool, events.PY_START, self._started)
                _monitoring.register_callback(tool, events.PY_RESUME, self._started)
            _monitoring.set_events(_FIRST_CALLS, self._starts)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.again)

    def again(self) -> None:
        """`restart_events` would also wake all of pytest's functions, and triple a quick test."""
        self._log.noted.clear()
        while self._silent:
            _, code = self._silent.popitem()
            _monitoring.set_local_events(_LATER_CALLS, code, 0)
            _monitoring.set_local_events(_LATER_CALLS, code, self._starts)

    def executed(self, file: str) -> None:
        """Before Python 3.12 only a module's start can be seen, so all of its code counts."""
        if not self.sees_functions:
            self._log.note("ran", file)

    def _started(self, code: CodeType, offset: int) -> object:
        try:
            if code.co_flags & _IS_FUNCTION and not code.co_filename.startswith(INSTALLED):
                self._silent[id(code)] = code
                # A nested function or a lambda is part of the function around it.
                fact = ("ran", absolute(code.co_filename), code.co_qualname.partition(".<")[0])
                if fact not in self._log.noted:
                    self._log.noted.add(fact)
                    self._log.write_later(*fact)
        except RecursionError:
            return None  # the program is about to get its own
        except Exception:
            self._log.note("blind")
        return _monitoring.DISABLE
