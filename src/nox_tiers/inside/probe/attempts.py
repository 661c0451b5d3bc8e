"""Each attempt at each test. JUnit cannot tell: an interrupted pytest writes a green one."""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from time import time  # bound now: a test may patch the clock
from traceback import walk_tb
from typing import Any

import pytest

from .events import Events

_FINAL = ("passed", "failed", "skipped")  # plugins give any other outcome before a rerun
_COUNTED_AS = {"failed": "failed", "skipped": "skipped", "xfailed": "skipped"}
_NOT_CLEARED = "This came from the teardown of a shared fixture, which no retry of one test clears."


class Attempts:
    def __init__(self, settings: dict[str, Any], events: Events) -> None:
        self._events = events
        self._pid = os.getpid()
        self._item: pytest.Item | None = None
        self._attempt: dict[str, Any] = {}
        self._unlogged: list[pytest.TestReport] = []
        self._shared = SharedTeardowns()

    def pytest_configure(self, config: pytest.Config) -> None:
        self._config = config
        config.pluginmanager.register(self._shared)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.passed or self._config.pluginmanager.has_plugin("dsession"):
            return  # xdist's controller only repeats what its workers found
        file = self._events.file_of(self._config.rootpath / report.fspath)
        if report.skipped:
            self._events.record(skipped_file=file, reason=_skip_reason(report))
            return
        failure = {"failure": report.longreprtext, "message": report.longreprtext[-2000:]}
        attempt = {"test": file, "file": file, "outcome": "failed", "counted": {"failed": 1}}
        self._events.record(attempt={**attempt, **failure, "pid": self._pid})

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._item = item
        self._unlogged = []
        self._begin(item)
        outcome = yield
        self._item = None
        if outcome.excinfo is not None or not self._attempt["outcome"]:
            return  # it was interrupted, or --setup-only called no test
        if self._attempt["outcome"] != "failed":
            for report in self._unlogged:  # the `flaky` plugin hides the failures that it retries
                self._events.record(attempt={**self._attempt, **self._retried(report)})
        self._events.record(attempt={**self._attempt, "ended": time()})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo is None and outcome.get_result().failed:
            self._unlogged.append(outcome.get_result())

    # Last, since pytest fails the parent of a failed subtest only while it prints the report.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not self._item:  # xdist's controller, which runs no test itself
            return
        attempt = self._attempt
        if type(report).__name__.lower() == "subtestreport":
            self._unlogged = []
            self._count_subtest(report)
            return
        self._unlogged = [each for each in self._unlogged if each is not report]
        attempt["seconds"] = round(attempt["seconds"] + report.duration, 4)
        if report.outcome not in _FINAL:
            attempt.update(self._retried(report))
            self._events.record(attempt={**attempt, "ended": time()})
            self._begin(self._item)
        elif report.failed:
            self._fail(report)
            attempt["own"] = "failed"
        elif attempt["own"] != "failed" and (report.skipped or report.when == "call"):
            attempt["own"] = report.outcome
            if attempt["outcome"] != "failed":
                attempt["outcome"] = report.outcome
            if report.skipped:
                attempt["reasons"].append(_skip_reason(report))

    def _begin(self, item: pytest.Item) -> None:
        self._attempt = {
            "test": self._events.id_of(item),
            "file": self._events.file_of(item.path),
            "line": (item.location[1] or 0) + 1,
            "began": time(),
            "worker": self._events.worker,
            "pid": self._pid,
        }
        self._events.record(started=self._attempt)
        self._attempt.update(outcome=None, own=None, seconds=0, counted={}, reasons=[])

    def _count_subtest(self, report: pytest.TestReport) -> None:
        """As pytest's own summary does, which depends on its version and its verbosity."""
        status = self._config.hook.pytest_report_teststatus(report=report, config=self._config)
        kind = "failed" if report.failed else _COUNTED_AS.get(status[0])
        if kind:
            self._attempt["counted"][kind] = self._attempt["counted"].get(kind, 0) + 1
        if kind == "skipped":
            self._attempt["reasons"].append(_skip_reason(report))
        if report.failed:
            self._fail(report)

    def _fail(self, report: pytest.TestReport) -> None:
        if self._attempt["outcome"] == "failed":
            self._attempt["failure"] += f"\n\n{report.longreprtext}"
        else:
            self._attempt.update(self._failure(report), outcome="failed")

    def _retried(self, report: pytest.TestReport) -> dict[str, Any]:
        """A failure after which a plugin ran the test again."""
        attempt = {**self._failure(report), "outcome": "failed", "own": "failed", "retried": True}
        attempt.update(counted={}, reasons=[])
        if self._shared.failed_in(report):
            attempt["retried"] = False
            attempt["failure"] += f"\n\n{_NOT_CLEARED}"
        return attempt

    def _failure(self, report: pytest.TestReport) -> dict[str, Any]:
        crash = getattr(report.longrepr, "reprcrash", None)
        message = crash.message if crash else report.longreprtext
        failure = {
            "message": message.strip().split("\n")[0],
            "failure": report.longreprtext,
            "output": "\n".join(f"{title}\n{text}" for title, text in report.sections),
        }
        entries = getattr(getattr(report.longrepr, "reprtraceback", None), "reprentries", [])
        for entry in entries:
            place = getattr(entry, "reprfileloc", None)
            if place and Path(place.path).as_posix().endswith(self._attempt["file"]):
                failure["line"] = place.lineno
        return failure


class SharedTeardowns:
    """Finds the failures that come from the end of a fixture that several tests share.

    pytest blames the test that happens to run then. Its retry does not repeat what the others did
    with the fixture, and may not use it at all."""

    def __init__(self) -> None:
        self._own_fixtures: set[object] = set()
        self._has_ended_one = False
        self._setup_has_failed = False
        self._reports: list[pytest.TestReport] = []

    def failed_in(self, report: pytest.TestReport) -> bool:
        return any(report is each for each in self._reports)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function":
            self._own_fixtures.add(getattr(fixturedef.func, "__code__", None))
        outcome = yield
        if outcome.excinfo:
            self._setup_has_failed = True

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if fixturedef.scope != "function":
            self._has_ended_one = True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        outcome = yield
        # A fixture with parameters ends in the setup of the first test with the next one.
        may_be_shared = self._has_ended_one and not self._setup_has_failed
        if may_be_shared and call.excinfo and not outcome.excinfo:
            passed_through = {frame.f_code for frame, _ in walk_tb(call.excinfo.tb)}
            if passed_through.isdisjoint(self._own_fixtures):
                self._reports.append(outcome.get_result())
        self._has_ended_one = False
        self._setup_has_failed = False


def _skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    prefix = ""
    text = ""
    if hasattr(report, "wasxfail"):
        prefix = "xfail: "
        text = report.wasxfail
    elif isinstance(report.longrepr, tuple):
        text = report.longrepr[2]
    for label in ("Skipped: ", "reason: "):
        if text.startswith(label):
            text = text[len(label) :]
    return prefix + (text.strip().partition("\n")[0].strip() or "no reason given")
