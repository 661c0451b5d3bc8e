"""Running pytest with our probe, and reading what both wrote."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.config.options import Parser, add_run_options
from nox_tiers.plan import SELECTION_CHANGED, Plan
from nox_tiers.runners import coverage
from nox_tiers.runners.junit import failed_names, read_report
from nox_tiers.runners.outcome import Attempt, Outcome, Span
from nox_tiers.runners.pytest import durations, probing
from nox_tiers.runners.pytest.amend import amend_junit
from nox_tiers.runners.pytest.arguments import command_line
from nox_tiers.runners.pytest.events import Dropped, Recording
from nox_tiers.runners.pytest.tally import tally
from nox_tiers.runners.pytest.workers import paid_workers
from nox_tiers.sandbox.enter import Sandbox
from nox_tiers.sandbox.supervisor import Ending, Stop
from nox_tiers.system import console, process
from nox_tiers.system.errors import TiersError
from nox_tiers.system.files import walk

_BAD_USAGE, _NOTHING_COLLECTED = 4, 5  # pytest's exit codes
_COLLECTION_SECONDS = 900
# The probe tells which files a run loaded. These are the ones that could be new since then.
_SETTINGS_FILES = (
    *("conftest.py", "__init__.py", "pyproject.toml", "tox.ini", "setup.cfg", ".coveragerc"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
)


class _Round(NamedTuple):
    """One pytest command. `--repeat` makes more, and so does a test that had to be killed."""

    ending: Ending
    recording: Recording
    running: list[str]
    rest: list[str]
    """The tests that the death of pytest's only process kept from running."""


class PytestRunner:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._line = plan, command_line(plan)
        self.own, self.given, self.workers = self._line.own, self._line.given, self._line.workers
        self.writes_for_the_caller = bool(self._line.junit_copy or plan.options.save_durations)
        self._surely_partial = plan.partial or self._line.partial
        self.partial = self._surely_partial
        if self._line.looks_partial and not self.partial:
            self.partial = SELECTION_CHANGED
        self.packages = ["pytest", "pytest-xdist"]
        if plan.settings.min_coverage is not None:
            self.packages.append("pytest-cov")
        if plan.retries:
            self.packages.append("pytest-rerunfailures")

    def run(self, box: Sandbox, deadline: float | None, earlier: Mapping[str, Attempt]) -> Outcome:
        workers = paid_workers(self._plan, self._line.paths, box.prepared.scratch)
        if workers < self._plan.workers:
            self._line = command_line(msgspec.structs.replace(self._plan, workers=workers))
        ending = Ending(0) if self.partial else probing.warm_bytecode(box, self._line, deadline)
        if not ending.succeeded:
            return Outcome(ending=ending, partial=self.partial)
        rounds: list[_Round] = []
        for _ in range(self._plan.options.repeat or 1):
            rounds.append(self._round(box, len(rounds), deadline))
            while rounds[-1].rest:
                rounds.append(self._round(box, len(rounds), deadline, only=rounds[-1].rest))
            last = rounds[-1]
            if last.ending.stopped or last.ending.problem or not last.recording.assigned:
                break
            if self._plan.timeout:  # each repetition has the whole limit
                deadline = time.monotonic() + self._plan.timeout
        return self._outcome(box, rounds, earlier)

    def settings_files(self, tests: Iterable[str]) -> Iterator[Path]:
        """Where pytest looks for its config, and for a conftest.py, on the way to the tests."""
        paths = [Path(os.path.normpath(self._plan.root / path)) for path in tests]
        for folder in {folder for path in paths for folder in (path, *path.parents)}:
            yield from (folder / name for name in _SETTINGS_FILES)

    def collect(self, box: Sandbox) -> dict[str, list[str]]:
        """The id of each selected test, with the names of its markers. No test runs."""
        command = probing.probed_command(box, self._line, box.folders.probe)
        command += [*probing.only_collecting(box), "-qq", "--strict-markers"]
        with box.folders.log.open("ab") as log:
            pid = box.supervisor.start(command, output=log.fileno())
        ending = box.supervisor.wait(pid, time.monotonic() + _COLLECTION_SECONDS)
        if ending.stopped is Stop.INTERRUPTED:
            raise KeyboardInterrupt
        if ending.stopped or ending.returncode not in (0, _NOTHING_COLLECTED):
            end = process.tail(box.folders.log.read_text(encoding="utf-8", errors="replace"))
            session = self._plan.variant.session
            raise TiersError(f"The tests of {session} cannot be collected:\n{end}")
        return Recording(box.folders.probe).markers

    def _round(
        self, box: Sandbox, number: int, deadline: float | None, **overrides: object
    ) -> _Round:
        folder, watchdog = box.folders.probe / f"round-{number}", None
        overrides["deadline"] = probing.wall_clock(deadline)
        command = probing.probed_command(box, self._line, folder, **overrides)
        if limit := probing.test_timeout(box):
            from nox_tiers.runners.pytest.watchdog import Watchdog  # late: psutil is slow to import

            watchdog = Watchdog(limit, folder, box.folders.probe)
        running: list[str] = []
        box.supervisor.output.say(f"$ {process.quote(command)}")
        ending = box.supervisor.run(
            command,
            deadline,
            attended=self._plan.options.interactive,
            meanwhile=watchdog.look if watchdog else None,
            before_stopping=lambda: running.extend(Recording(folder).running),
        )
        killed = watchdog.killed if watchdog else {}
        recording, rest = Recording(folder, killed), []
        if any(not started.worker for started in killed) and not ending.stopped:
            ran = {attempt.test for attempt in recording.attempts}
            rest = [test for test in recording.assigned if test not in ran]
        _keep_cache(box, folder / "pytest-cache" / "v")
        return _Round(ending, recording, running or recording.running, rest)

    def _outcome(
        self, box: Sandbox, rounds: list[_Round], earlier: Mapping[str, Attempt]
    ) -> Outcome:
        plan, first, junit = self._plan, rounds[0].recording, box.folders.junit
        recordings = [each.recording for each in rounds]
        # Every shard collects every file. A skipped module counts once, in the first.
        is_first = not plan.options.shard or plan.options.shard.index == 1
        results, counts, skips = tally(
            recordings, rounds[-1].running, earlier, count_skipped_files=is_first
        )
        durations.record(plan, box.prepared.scratch, results, box.secrets.masker)
        if unusual := [r for r in results.results if len(r.attempts) > 1 or len(rounds) > 1]:
            amend_junit(junit, unusual)
        copy = self._line.junit_copy or (plan.root / first.junit if first.junit else None)
        if copy and junit.is_file():
            box.secrets.masker.copy(junit, copy)
        cases, unreadable = read_report(junit, None, from_pytest=True)
        ending = rounds[-1].ending
        if ending.succeeded:
            ending = next((each.ending for each in rounds if not each.ending.succeeded), ending)
        if ending.returncode == _NOTHING_COLLECTED:  # the counts tell that better
            ending = ending._replace(returncode=0)
        measured = box.folders.evidence / "coverage.json"
        return Outcome(
            ending=ending,
            partial=self._why_partial(first),
            counts=counts,
            failed=[result.test for result in results.failures] or failed_names(cases),
            skips=skips,
            results=results,
            coverage=coverage.merged([measured]).figure() if measured.is_file() else None,
            unreadable=unreadable,
            refusal=self._refusal() if ending.returncode == _BAD_USAGE else [],
            why_empty=_why_empty(first.dropped) if first.dropped else None,
            loaded=sorted({file for each in recordings for file in each.loaded}),
            outputs=[copy] if copy else [],
            spans=[
                Span(attempt.test, attempt.pid, attempt.began, attempt.ended or time.time())
                for recording in recordings
                for attempt in recording.attempts
                if attempt.failure and not attempt.retried
            ],
        )

    def _why_partial(self, recording: Recording) -> str | None:
        """pytest's own parser has the last word on what the caller's arguments changed."""
        if self._surely_partial or recording.changed is None:
            return self.partial
        if recording.changed:
            return f"{', '.join(recording.changed)} changed its selection or how it is judged"
        return None

    def _refusal(self) -> list[str]:
        ours = add_run_options(Parser())
        late = [word for word in self.given if word.partition("=")[0] in ours]
        return [
            "pytest refused its arguments, paths or config: see its message above.",
            *(f"{word} is ours: put it before any argument for pytest." for word in late),
        ]


def _keep_cache(box: Sandbox, values: Path) -> None:
    kept = probing.kept_cache(box)
    shutil.rmtree(kept, ignore_errors=True)
    for name, entry in walk(values) if values.is_dir() else ():
        box.secrets.masker.copy(Path(entry), kept / name)  # it holds the tests' ids


def _why_empty(dropped: Dropped) -> str:
    marked = (
        f", marked {', '.join(dropped.markers)}" if dropped.markers else ", with no such marker"
    )
    cause = f"The markers `{dropped.expression}` dropped {console.counted(dropped.tests, 'test')}"
    if not dropped.tiers:
        return f"{cause}{marked}. No other tier selects them: pass `-m ''` to run them here."
    return f"{cause}{marked}. They are in the tier {' and the tier '.join(dropped.tiers)}."
