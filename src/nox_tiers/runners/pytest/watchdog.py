"""`test-timeout`: fail the test that is overdue, end its children, and let the rest run."""

import signal
import sys
import time
from pathlib import Path

import psutil

from nox_tiers.runners.pytest.events import EventReader, Started
from nox_tiers.sandbox.stacks import describe, inner_pid, sandbox_processes
from nox_tiers.system import console
from nox_tiers.system.console import ignoring

_GRACE_SECONDS = 5  # for its teardown, or for a test that no exception can reach


class Watchdog:
    def __init__(self, limit: float, folder: Path, stacks: Path) -> None:
        self._limit = limit
        self._folder = folder
        self._stacks = stacks
        self._reader = EventReader(folder)
        self._running: dict[int, Started] = {}
        self._children_since: dict[int, float] = {}
        self._warned: dict[Started, float] = {}
        self.killed: dict[Started, str] = {}
        """Why the process of each of these attempts had to be ended."""
        self._notices: dict[Started, str] = {}

    def look(self) -> None:
        for pid, event in self._reader.new_events():
            if event.started:
                self._running[pid] = event.started
                self._children_since[pid] = event.started.began
            elif event.shared_until:
                self._children_since[pid] = event.shared_until
            elif event.attempt:
                self._running.pop(pid, None)
        for started in list(self._running.values()):
            if started in self._warned:
                if time.time() > self._warned[started] + _GRACE_SECONDS:
                    self._kill(started)
            elif time.time() > started.began + self._limit:
                self._fail(started)

    def _fail(self, started: Started) -> None:
        worker = _process(started.pid)
        if not worker:
            del self._running[started.pid]
            return
        with ignoring(psutil.Error):
            children = _children(worker, started.test, self._children_since[started.pid])
            state = describe([worker, *children], self._stacks)
            notice = f"Timed out: test-timeout is {console.duration(self._limit)}.\n{state}"
            self._notices[started] = notice
            (self._folder / f"overdue-{started.pid}").write_text(notice, encoding="utf-8")
            if sys.platform != "win32":
                worker.send_signal(signal.SIGURG)
            for child in children:
                with ignoring(psutil.Error):
                    child.kill()
        self._warned[started] = time.time()

    def _kill(self, started: Started) -> None:
        del self._running[started.pid]
        self.killed[started] = self._notices.get(started, "Timed out.")
        if worker := _process(started.pid):
            with ignoring(psutil.Error):
                worker.kill()


def _process(pid: int) -> psutil.Process | None:
    return next((each for each in sandbox_processes() if inner_pid(each) == pid), None)


def _children(worker: psutil.Process, test: str, since: float) -> list[psutil.Process]:
    """All that the test started. A daemon has left its parent, but pytest's variable marks it."""
    descendants = set(worker.children(recursive=True))
    name = f"::{test.partition('::')[2]}"
    found = []
    for process in sandbox_processes():
        with ignoring(psutil.Error):
            current = process.environ().get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]
            is_its = process in descendants or current.partition("@")[0].endswith(name)
            if is_its and process != worker and _start_of(process) >= since:
                found.append(process)
    return found


def _start_of(process: psutil.Process) -> float:
    if sys.platform != "linux":
        return process.create_time()
    # psutil adds the time since the boot, in ticks of 10 ms, to a boot time in whole seconds.
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted + process.create_time() - psutil.boot_time() + 0.01
