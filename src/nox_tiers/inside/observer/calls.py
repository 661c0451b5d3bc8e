"""The optional extra: which of the project's functions a process runs."""

from __future__ import annotations

import os
import sys

from .events import INSTALLED, absolute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    from .log import Log

_TOOL = 4  # sys.monitoring reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and the JIT
_IS_FUNCTION = 1  # CO_OPTIMIZED, which the body of a module or a class lacks
_monitoring: Any = getattr(sys, "monitoring", None)


class Calls:
    """Each function reports only its first call, until `again`."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._silent: list[CodeType] = []
        self._files: dict[str, str] = {}
        self.on_module: Callable[[str], None] | None = None
        self.on_module_end: Callable[[], None] | None = None
        self._modules: list[CodeType] = []
        self.sees_functions = bool(_monitoring) and _monitoring.get_tool(_TOOL) is None
        if self.sees_functions:
            events = _monitoring.events
            self._starts = events.PY_START | events.PY_RESUME
            _monitoring.use_tool_id(_TOOL, "nox-tiers")
            _monitoring.register_callback(_TOOL, events.PY_START, self._started)
            _monitoring.register_callback(_TOOL, events.PY_RESUME, self._started)
            _monitoring.set_events(_TOOL, self._starts)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.again)

    def again(self) -> None:
        self._log.noted.clear()
        if self.sees_functions:
            _monitoring.restart_events()

    def executed(self, file: str) -> None:
        """Before Python 3.12 only a module's start can be seen, so all of its code counts."""
        if not self.sees_functions:
            self._log.note("ran", file)

    def _started(self, code: CodeType, offset: int) -> object:
        try:
            file = code.co_filename
            if not file.startswith(INSTALLED) and code.co_flags & _IS_FUNCTION:
                # A nested function or a lambda is part of the function around it.
                fact = ("ran", absolute(file), code.co_qualname.partition(".<")[0])
                if fact not in self._log.noted:
                    self._log.noted.add(fact)
                    self._log.write_later(*fact)
        except RecursionError:
            return None  # the program is about to get its own
        except Exception:
            self._log.note("blind")
        return _monitoring.DISABLE
