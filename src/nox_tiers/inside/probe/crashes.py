"""A crashed xdist worker costs one failed test, whichever way the tests are shared out."""

from __future__ import annotations

import contextlib
from typing import Any

import pytest

from .events import Events


class Crashes:
    def __init__(self, settings: dict[str, Any], events: Events) -> None:
        self._events = events

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        from xdist import scheduler  # type: ignore[import-untyped]

        name = {
            "loadgroup": "LoadGroupScheduling",
            "loadscope": "LoadScopeScheduling",
            "loadfile": "LoadFileScheduling",
        }.get(config.option.dist)
        if not name:
            return None
        return type(name, (_SurvivesCrashes, getattr(scheduler, name)), {})(config, log)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        send = node.sendcommand

        def send_unless_dead(name: str, **arguments: object) -> None:
            # A scheduler may write to a worker before it hears of its death, and xdist would then
            # abort the run. The news follows, and the scheduler shares that work out again.
            with contextlib.suppress(OSError):
                send(name, **arguments)

        node.sendcommand = send_unless_dead

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if str(report.when) == "???":  # how xdist marks the report of a crash
            self._events.record(
                crashed=report.node.gateway.id,
                reason=report.longreprtext,
                retried=not report.failed,
            )


class _SurvivesCrashes:
    """xdist's schedulers by scope hand a crashed test to the next worker, and can then hang."""

    assigned_work: dict[Any, dict[str, dict[str, bool]]]
    registered_collections: dict[Any, Any]

    def remove_node(self, node: Any) -> str | None:
        workload, crashed = self.assigned_work[node], None
        for scope, tests in list(workload.items()):
            if crashed is None:
                crashed = next((test for test, done in tests.items() if not done), None)
                if crashed:
                    tests[crashed] = True
            if all(tests.values()):
                del workload[scope]
        super().remove_node(node)  # type: ignore[misc]
        return crashed

    def _reschedule(self, node: Any) -> None:
        if node not in self.registered_collections:  # a replacement that is still collecting
            return
        super()._reschedule(node)  # type: ignore[misc]
        # A worker starts a test only once it knows the next one, or that there is none.
        while not node.shutting_down and self._pending(node) < 2:
            super()._reschedule(node)  # type: ignore[misc]

    def _pending(self, node: Any) -> int:
        return self._pending_of(self.assigned_work[node])  # type: ignore[attr-defined,no-any-return]
