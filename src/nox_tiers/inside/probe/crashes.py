"""An xdist worker that crashes costs one failed test. One that fails on its way out is recorded."""

from __future__ import annotations

import signal
import subprocess
from collections.abc import Generator
from time import monotonic
from typing import Any

import pytest

from . import private_api
from .events import Events

# xdist kills a worker that takes this long to exit. On Windows that shows as exit code 1.
_XDIST_PATIENCE_SECONDS = 10
_KILLED = -signal.SIGKILL if hasattr(signal, "SIGKILL") else 1


class Crashes:
    def __init__(self, settings: dict[str, Any], events: Events) -> None:
        self._events = events
        self._workers: dict[str, subprocess.Popen[bytes]] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        return private_api.scheduler_that_survives_crashes(config, log)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        private_api.ignore_sends_to_the_dead(node)
        if process := private_api.process_of(node.gateway):
            self._workers[node.gateway.id] = process

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when in ("setup", "call", "teardown") or not hasattr(report, "node"):
            return
        worker = report.node.gateway.id  # xdist made this report up, for a crash
        self._workers.pop(worker, None)
        self._events.record(crashed=worker, reason=report.longreprtext, retried=not report.failed)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        began = monotonic()
        yield  # here xdist waits for its workers
        lost_patience = monotonic() - began >= _XDIST_PATIENCE_SECONDS
        for worker, process in self._workers.items():
            code = process.poll()
            if code and not (lost_patience and code == _KILLED):
                self._events.record(worker_exits={worker: code})
