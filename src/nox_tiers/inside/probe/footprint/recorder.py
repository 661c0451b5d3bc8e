"""Importing this, as our `.pth` file does while a run records, starts the process's journal."""

from __future__ import annotations

import os
import sys
from sys import _getframe

from .calls import Calls
from .files import Files
from .journal import Journal, announce, find_recording
from .programs import Programs, own_keys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

_ASKING_ABOUT_THE_MACHINE = ("platform", "uuid", "ctypes.util")  # with uname and its like


class Recorder:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.journal = Journal(settings)
        self.before_child: Callable[[], None] | None = None
        announce(settings, self.journal.name)
        for key in own_keys():
            self.journal.write("is", key)
        self.calls = Calls(self.journal)
        self._programs, files = Programs(self.journal), Files(self.journal)
        self._handlers: dict[str, Callable[..., None]] = {
            "open": files.opened,
            "ctypes.dlopen": files.opened,
            "sqlite3.connect": files.opened,
            "import": lambda frame, _, file, *rest: files.opened(frame, file),  # an extension
            "os.listdir": files.listed,
            "os.scandir": files.listed,
            "os.symlink": files.linked,
            "os.link": files.linked,
            "exec": lambda frame, code: self.calls.executed(code, frame),
            "subprocess.Popen": self._start,
            "os.exec": self._start_here,
            "os.posix_spawn": self._start_here,
            "os.spawn": lambda frame, _, *rest: self._start_here(frame, *rest),
            "os.system": lambda _, command: self._programs.shell(command),
        }
        handlers, audit = self._handlers, self._audit
        # A plain function: Python calls it for every event, and most are not for us.
        sys.addaudithook(lambda event, given: audit(event, given) if event in handlers else None)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        try:
            self._handlers[event](_getframe(1).f_back, *arguments)
        except (TypeError, FileNotFoundError):
            pass  # the call itself will fail, or the working folder is gone
        except Exception:
            self.journal.note("blind")

    def _start(self, frame: FrameType, program: Any, argv: Any, cwd: Any, env: Any) -> None:
        while frame.f_back and frame.f_globals.get("__name__") == "subprocess":
            frame = frame.f_back
        if frame.f_globals.get("__name__") in _ASKING_ABOUT_THE_MACHINE:
            return
        if self.before_child:
            self.before_child()
        self._programs.started(program, argv, cwd, env)

    def _start_here(self, frame: FrameType, program: Any, argv: Any, env: Any) -> None:
        self._start(frame, program, argv, None, env)

    def _forked(self) -> None:
        self.before_child = self.calls.on_start = self.calls.on_return = None
        self.journal.renew()
        announce(self.journal.settings, self.journal.name)
        self.calls.again()


try:
    _settings = find_recording()
    active = Recorder(_settings) if _settings else None
except OSError:  # it may not write there, so its parent counts it as one that cannot be seen into
    active = None
