"""Running pytest with our probe, and reading what both wrote."""

import shutil
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.config.options import Parser, add_run_options
from nox_tiers.plan import Plan
from nox_tiers.runners import coverage
from nox_tiers.runners.base import SELECTION_CHANGED, Choice
from nox_tiers.runners.junit import failed_names, read_report
from nox_tiers.runners.outcome import Outcome, Span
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


class _Round(NamedTuple):
    """One pytest command. `--repeat` makes more, and so does a test that had to be killed."""

    ending: Ending
    recording: Recording
    running: list[str]
    rest: list[str]
    """The tests that the death of pytest's only process kept from running."""


class PytestRunner:
    def __init__(self, plan: Plan, choice: Choice) -> None:
        self._plan = plan
        self._choice = choice
        self._line = command_line(plan, choice)
        self.own = self._line.own
        self.given = self._line.given
        self.workers = self._line.workers
        self.writes_for_the_caller = bool(self._line.junit_copy or plan.options.save_durations)
        self.narrowed = self._line.narrowed
        if self._line.looks_narrowed and not self.narrowed:
            self.narrowed = SELECTION_CHANGED

    def run(self, box: Sandbox, deadline: float | None) -> Outcome:
        workers = paid_workers(self._plan, self._choice, self._line.paths)
        if workers < self._plan.workers:
            fewer = msgspec.structs.replace(self._plan, workers=workers)
            self._line = command_line(fewer, self._choice)
        if self._choice.is_whole and not self.narrowed:
            ending = probing.warm_bytecode(box, self._line, deadline)
            if not ending.succeeded:
                return Outcome(ending=ending)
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
        return self._outcome(box, rounds)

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

    def _outcome(self, box: Sandbox, rounds: list[_Round]) -> Outcome:
        plan, first, junit = self._plan, rounds[0].recording, box.folders.junit
        recordings = [each.recording for each in rounds]
        # Every shard collects every file. A skipped module counts once, in the first.
        is_first = not plan.options.shard or plan.options.shard.index == 1
        results, counts, skips = tally(
            recordings,
            rounds[-1].running,
            self._choice.earlier_failures,
            count_skipped_files=is_first,
        )
        durations.save(plan, results, box.secrets.masker)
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
            narrowed=self._how_narrowed(first),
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

    def _how_narrowed(self, recording: Recording) -> str | None:
        """pytest's own parser has the last word on what the caller's arguments changed."""
        if self._line.narrowed or recording.changed is None:
            return self.narrowed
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
