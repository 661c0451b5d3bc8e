"""Our side of a time-out. nox-tiers keeps the clock, asks for stacks, and ends the children."""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
from collections.abc import Generator
from pathlib import Path
from time import sleep, time
from typing import Any

import pytest

from .events import Events


class Hangs:
    def __init__(self, settings: dict[str, Any], events: Events) -> None:
        self._events = events
        self._limit = settings["test_timeout"]
        self._deadline = settings["deadline"]
        self._stack = Path(settings["stacks"], f"stack-{os.getpid()}").open("a")  # noqa: SIM115
        # nox-tiers writes this when the current test has run out of time.
        self._notice = events.folder / f"overdue-{os.getpid()}"
        self._raised = False
        if sys.platform != "win32":
            signal.signal(signal.SIGURG, self._fail_if_overdue)
            # Unlike a handler in Python, this one answers from inside a C extension too.
            faulthandler.register(signal.SIGURG, self._stack, chain=True)

    def pytest_unconfigure(self) -> None:
        if sys.platform == "win32":
            faulthandler.cancel_dump_traceback_later()
        else:
            faulthandler.unregister(signal.SIGURG)
        self._stack.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if sys.platform == "win32" and self._deadline:  # no signal can ask for the stacks there
            left = min(self._deadline - time(), self._limit or float("inf"))
            faulthandler.dump_traceback_later(max(left - 0.2, 0.01), file=self._stack)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, None, None]:
        yield
        if self._limit and fixturedef.scope != "function":  # later tests need its processes
            # Linux dates a process in ticks of 10 ms. The pause leaves a clear gap after theirs.
            self._events.record(shared_until=time() + 0.015)
            sleep(0.02)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if self._limit and self._notice.exists():  # even if the test caught our exception
            report = outcome.get_result()
            report.outcome = "failed"
            report.longrepr = self._notice.read_text(encoding="utf-8")
            self._notice.unlink()
            self._raised = False

    def _fail_if_overdue(self, number: int, frame: object) -> None:
        if not self._raised and self._notice.exists():
            self._raised = True
            pytest.fail("test-timeout", pytrace=False)
