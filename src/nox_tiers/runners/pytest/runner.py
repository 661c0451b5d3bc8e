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
from nox_tiers.runners.junit import read_junit
from nox_tiers.runners.outcome import CaseOutcome, Outcome, Results, Span
from nox_tiers.runners.pytest import durations, probing
from nox_tiers.runners.pytest.arguments import command_line, useful_workers
from nox_tiers.runners.pytest.events import Dropped, ProbeLog
from nox_tiers.runners.pytest.tally import tally
from nox_tiers.sandbox.enter import Sandbox
from nox_tiers.sandbox.supervisor import Ending, Stop
from nox_tiers.system import console, process
from nox_tiers.system.errors import TiersError
from nox_tiers.system.files import walk

# pytest's exit codes
_BAD_USAGE = 4
_NOTHING_COLLECTED = 5
_COLLECTION_SECONDS = 900


class _Round(NamedTuple):
    """One pytest command. `--repeat` makes more, and so does a test that had to be killed."""

    ending: Ending
    log: ProbeLog
    running: list[str]
    was_slow: bool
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
        workers = useful_workers(self._plan, self._choice, self._line.paths)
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
            if last.ending.stopped or last.ending.problem or not last.log.assigned:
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
        return ProbeLog(box.folders.probe).markers

    def _round(
        self, box: Sandbox, number: int, deadline: float | None, **overrides: object
    ) -> _Round:
        folder = box.folders.probe / f"round-{number}"
        overrides["deadline"] = probing.wall_clock(deadline)
        command = probing.probed_command(box, self._line, folder, **overrides)
        watchdog = None
        if limit := probing.test_timeout(box):
            from nox_tiers.runners.pytest.watchdog import Watchdog  # late: psutil is slow to import

            watchdog = Watchdog(limit, folder, box.folders.probe)
        at_the_stop: list[ProbeLog] = []  # a signal may still finish a test, or fail it
        box.supervisor.output.say(f"$ {process.quote(command)}")
        ending = box.supervisor.run(
            command,
            deadline,
            attended=self._plan.options.interactive,
            meanwhile=watchdog.look if watchdog else None,
            before_stopping=lambda: at_the_stop.append(ProbeLog(folder)),
        )
        killed = watchdog.killed if watchdog else {}
        log = ProbeLog(folder, killed)
        running = log.running
        was_slow = False
        if at_the_stop:
            running = at_the_stop[0].running or running
            if ending.stopped is Stop.TIMED_OUT:
                was_slow = at_the_stop[0].is_advancing(self._plan.timeout or 0)
        if was_slow:  # stacks would only point at a test that did nothing wrong
            ending = ending._replace(stacks="")
        rest = []
        if any(not started.worker for started in killed) and not ending.stopped:
            ran = {attempt.test for attempt in log.attempts}
            rest = [test for test in log.assigned if test not in ran]
        _keep_cache(box, folder / "pytest-cache" / "v")
        return _Round(ending, log, [started.test for started in running], was_slow, rest)

    def _outcome(self, box: Sandbox, rounds: list[_Round]) -> Outcome:
        plan = self._plan
        logs = [each.log for each in rounds]
        first = logs[0]
        # Every shard collects every file. A skipped module counts once, in the first.
        is_first = not plan.options.shard or plan.options.shard.index == 1
        results, counts, skips = tally(
            logs, rounds[-1].running, self._choice.earlier_failures, count_skipped_files=is_first
        )
        if not plan.options.repeat:
            _show_hidden_failures(box, results)
        durations.save(plan, results, box.secrets.masker)
        copies = self._finish_junit(box, results, rounds)
        junit = read_junit([box.folders.junit])
        failures = results.failures or Results(results=junit.results).failures
        ending = _ending(rounds)
        measured = box.folders.evidence / "coverage.json"
        return Outcome(
            ending=ending,
            narrowed=self._how_narrowed(first),
            counts=counts,
            failed=[result.test for result in failures],
            skips=skips,
            results=results,
            coverage=coverage.merged([measured]).figure() if measured.is_file() else None,
            unreadable=junit.unreadable,
            was_slow=rounds[-1].was_slow,
            refusal=self._refusal() if ending.returncode == _BAD_USAGE else [],
            why_empty=_why_empty(first.dropped) if first.dropped else None,
            loaded=sorted({file for log in logs for file in log.loaded}),
            outputs=copies,
            spans=_spans_of_failures(logs),
        )

    def _finish_junit(self, box: Sandbox, results: Results, rounds: list[_Round]) -> list[Path]:
        """Add the attempts that pytest's file lacks, and write the copy that was asked for."""
        junit = box.folders.junit
        unusual = [each for each in results.results if len(each.attempts) > 1 or len(rounds) > 1]
        if unusual:
            from nox_tiers.runners.junit_writer import amend_junit  # late: SAX is slow to import

            amend_junit(junit, unusual)
        wanted = self._line.junit_copy or rounds[0].log.junit
        if not wanted:
            return []
        copy = self._plan.root / wanted
        if junit.is_file():
            box.secrets.masker.copy(junit, copy)
        return [copy]

    def _how_narrowed(self, log: ProbeLog) -> str | None:
        """pytest's own parser has the last word on what the caller's arguments changed."""
        if self._line.narrowed or log.changed is None:
            return self.narrowed
        if log.changed:
            return f"{', '.join(log.changed)} changed its selection or how it is judged"
        return None

    def _refusal(self) -> list[str]:
        ours = add_run_options(Parser())
        late = [word for word in self.given if word.partition("=")[0] in ours]
        return [
            "pytest refused its arguments, paths or config: see its message above.",
            *(f"{word} is ours: put it before any argument for pytest." for word in late),
        ]


def _ending(rounds: list[_Round]) -> Ending:
    ending = rounds[-1].ending
    for each in rounds:
        if ending.succeeded:
            ending = each.ending
    if ending.returncode == _NOTHING_COLLECTED:  # the counts tell that better
        ending = ending._replace(returncode=0)
    if ending.succeeded:  # xdist takes no notice of how a worker ends
        for each in rounds:
            for worker, code in each.log.worker_exits.items():
                problem = f"The worker {worker} exited with {code}, outside any test."
                return ending._replace(problem=problem)
    return ending


def _show_hidden_failures(box: Sandbox, results: Results) -> None:
    """pytest prints no failure that was retried, even if the retry proved nothing."""
    for result in results.failures:
        last = result.attempts[-1].outcome
        if last != CaseOutcome.FAILED:
            texts = "\n".join(attempt.failure for attempt in result.attempts if attempt.failure)
            title = f"{result.test} stays failed, though its retry {last}:"
            box.supervisor.output.say(f"\n{title}\n{texts}")


def _spans_of_failures(logs: list[ProbeLog]) -> list[Span]:
    spans = []
    for log in logs:
        for attempt in log.attempts:
            if attempt.failure and not attempt.retried:
                ended = attempt.ended or time.time()
                spans.append(Span(attempt.test, attempt.pid, attempt.began, ended))
    return spans


def _keep_cache(box: Sandbox, values: Path) -> None:
    kept = probing.kept_cache(box)
    shutil.rmtree(kept, ignore_errors=True)
    if not values.is_dir():
        return
    for name, entry in walk(values):
        box.secrets.masker.copy(Path(entry), kept / name)  # it holds the tests' ids


def _why_empty(dropped: Dropped) -> str:
    marked = ", with no such marker"
    if dropped.markers:
        marked = f", marked {', '.join(dropped.markers)}"
    cause = f"The markers `{dropped.expression}` dropped {console.counted(dropped.tests, 'test')}"
    if not dropped.tiers:
        return f"{cause}{marked}. No other tier selects them: pass `-m ''` to run them here."
    return f"{cause}{marked}. They are in the tier {' and the tier '.join(dropped.tiers)}."
