"""Logs what a Python process reads, looks for, lists, writes and starts.

It is installed as `nox_tiers_observer`, and starts before the process's own code: from a `.pth`
file in our environments, and from `sitecustomize.py` in a build backend. So it runs on Python 3.8,
imports only what is loaded by then, and keeps its own references to what tests often mock.
`inputs/facts.py` describes the facts, and reads them.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

from .events import Events
from .log import Log, find_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .calls import Calls

log: Log | None = None
calls: Calls | None = None


def start(folder: str = "") -> None:
    """With no folder, log to that of the run which this process belongs to, if there is one."""
    global log, calls
    if log:  # `site` reads a .pth file twice where lib64 links to lib
        return
    try:
        folder = folder or find_folder()
        if not folder or not hasattr(sys, "addaudithook"):
            return
        log = Log(folder)
    except OSError:
        return  # the run is over
    if log.settings["bytecode"] and not sys.pycache_prefix:  # its variables were scrubbed
        sys.pycache_prefix = log.settings["bytecode"]
    if log.settings["stacks"] and hasattr(_signal, "SIGURG"):  # which is ignored by default
        try:  # noqa: SIM105
            _signal.signal(_signal.SIGURG, _write_stack)
        except ValueError:  # a subinterpreter
            pass
    if log.settings["functions_below"]:
        from .calls import Calls

        calls = Calls(log)
    Events(log, calls).watch()


def _write_stack(number: int, frame: object) -> None:
    import faulthandler

    assert log
    with open(os.path.join(log.settings["stacks"], f"stack-{os.getpid()}"), "a") as file:
        faulthandler.dump_traceback(file)
