"""The one place that decides a status. It reads no file and starts no process."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.config.schema.tier import Settings
from nox_tiers.history.report import Report, Status
from nox_tiers.inputs.audit import Audit, Usage
from nox_tiers.plan import Plan
from nox_tiers.provision.host import LackError
from nox_tiers.runners.coverage import CoverageFigure
from nox_tiers.runners.outcome import Counts, Outcome, Result, Results
from nox_tiers.sandbox.enter import Closing
from nox_tiers.sandbox.isolation import Isolation
from nox_tiers.sandbox.supervisor import Stop
from nox_tiers.select.selection import Selection, why_partial
from nox_tiers.system import console
from nox_tiers.system.errors import from_os_error

_SHOWN = 20
_NAMED = 5
NEVER_STARTED = "no test started the binary"


class Execution(NamedTuple):
    """All that is known of a run once its sandbox has closed."""

    outcome: Outcome = Outcome()
    closing: Closing = Closing()
    usage: Usage = Usage()
    audit: Audit = Audit()
    outputs: frozenset[str] = frozenset()
    """The files that it was told to write."""
    began_ns: int = 0
    leaked_canaries: Sequence[str] = ()
    outside_environments: Sequence[str] = ()
    hints: Sequence[str] = ()


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    status: Status
    problems: list[str] = []
    notes: list[str] = []
    partial: str | None = None
    cached: bool = False
    refused: bool = False
    """The runner would not take its arguments."""
    counts: Counts = Counts()
    skips: dict[str, int] = {}
    failures: list[Result] = []
    flaky: list[Result] = []
    coverage: CoverageFigure | None = None
    binary_started: bool | None = None
    isolation: Isolation | None = None
    home: str | None = None
    """The home, if it is to be kept."""

    @property
    def is_failure(self) -> bool:
        return self.status in (Status.FAILED, Status.TIMED_OUT, Status.ERROR)


def judge(plan: Plan, selection: Selection, execution: Execution) -> Verdict:
    """Green means it ran: the exit code and the runner's report must both say so."""
    if selection.earlier_pass:
        return _as_before(selection, selection.earlier_pass.report)
    outcome = execution.outcome
    closing = execution.closing
    partial = selection.partial or outcome.narrowed
    problems = [] if selection.is_empty else problems_of(plan, selection, outcome)
    is_part = partial or (plan.options.shard and plan.options.shard.total > 1)
    never_started = closing.binary_started is False and plan.settings.must_start_binary
    if never_started and not problems and not is_part:
        problems.append(f"must-start-binary is set, and {NEVER_STARTED}.")
    problems += closing.problems
    for name in execution.leaked_canaries:
        problems.append(f"The canary {name} reached the output or the evidence.")
    # In CI nobody but the tests edits the checkout.
    if execution.audit.changed and not plan.in_ci and not partial:
        partial = f"{some(execution.audit.changed)} changed during the run"
    status = _status(outcome, problems, closing)
    results = outcome.results or Results()
    return Verdict(
        status=status,
        problems=problems,
        notes=list(_notes(plan, selection, execution, status)),
        partial=partial,
        refused=bool(outcome.refusal),
        counts=outcome.counts or Counts(),
        skips=outcome.skips,
        failures=results.failures,
        flaky=[result for result in results.results if result.flaky],
        coverage=outcome.coverage,
        binary_started=closing.binary_started,
        isolation=closing.isolation,
        home=_kept_home(plan, status, closing.home),
    )


def judge_error(plan: Plan, error: BaseException) -> Verdict:
    """The verdict on a run that an exception ended."""
    partial = why_partial(plan, Selection())
    if isinstance(error, KeyboardInterrupt):
        return Verdict(status=Status.INTERRUPTED, partial=partial)
    if isinstance(error, LackError) and error.excusable and plan.options.may_be_absent:
        return Verdict(status=Status.NOT_RUN, notes=error.lacks, partial=partial)
    problem = str(from_os_error(error) if isinstance(error, OSError) else error)
    return Verdict(status=Status.ERROR, problems=[problem], partial=partial)


def problems_of(plan: Plan, selection: Selection, outcome: Outcome) -> list[str]:
    """Why the runner's part of the run failed. A new reason of that kind goes into `_problems`."""
    return list(_problems(plan, selection, outcome))


def limit_problems(settings: Settings, counts: Counts, coverage: float | None) -> list[str]:
    """How a whole tier, or the sum of its shards, breaks the tier's limits."""
    executed = counts.passed + counts.failed
    problems = []
    if not executed:
        problems.append(_nothing_ran(counts))
    elif executed < settings.min_tests:
        problems.append(f"Only {executed} tests ran, and min-tests is {settings.min_tests}.")
    if settings.max_skips is not None and counts.skipped > settings.max_skips:
        problems.append(f"{counts.skipped} were skipped, and max-skips is {settings.max_skips}.")
    problems += _too_flaky(settings, counts)
    if (floor := settings.min_coverage) is not None and executed:
        if coverage is None:
            problems.append(f"No coverage was recorded, and min-coverage is {floor:g}.")
        elif coverage < floor:
            problems.append(f"Coverage is {coverage:.2f}%, and min-coverage is {floor:g}.")
    return problems


def some(names: Sequence[str]) -> str:
    listed = ", ".join(names[:_NAMED])
    return f"{listed} and {len(names) - _NAMED} more" if len(names) > _NAMED else listed


def _too_flaky(settings: Settings, counts: Counts) -> Iterator[str]:
    if settings.max_flaky is not None and counts.flaky > settings.max_flaky:
        yield f"{counts.flaky} passed only after failing, and max-flaky is {settings.max_flaky}."


def _doubts_about_the_binary(plan: Plan, closing: Closing) -> Iterator[str]:
    matters = plan.settings.binary == "built" or plan.settings.must_start_binary
    if matters and closing.binary_started is False:
        yield f"{NEVER_STARTED}, so this run says nothing about it"
    if plan.settings.must_start_binary and closing.binary_started is None:
        yield "must-start-binary is not checked, since a start of the binary cannot be seen here"


def _as_before(selection: Selection, report: Report) -> Verdict:
    return Verdict(
        status=report.status,
        notes=[*report.notes, *selection.notes],
        cached=True,
        counts=report.counts,
        skips=report.skips,
        coverage=report.coverage,
        binary_started=report.binary.started if report.binary else None,
        isolation=report.isolation,
    )


def _notes(plan: Plan, selection: Selection, execution: Execution, status: Status) -> Iterator[str]:
    if selection.affected:
        yield from selection.affected.notes(execution.outcome.results)
    yield from execution.closing.notes
    if execution.audit.changed and plan.in_ci:
        yield f"the run changed {some(execution.audit.changed)}"
    if status is Status.PASSED:
        yield from _doubts_about_the_binary(plan, execution.closing)
    for name in execution.outside_environments:
        yield f"a test ran a program of {name}, which is code from outside the tier"
    yield from selection.notes


def _status(outcome: Outcome, problems: list[str], closing: Closing) -> Status:
    if closing.interrupted:
        return Status.INTERRUPTED
    if outcome.error:
        return Status.ERROR
    if outcome.ending.stopped:
        return Status(outcome.ending.stopped)
    return Status.FAILED if problems else Status.PASSED


def _kept_home(plan: Plan, status: Status, home: Path | None) -> str | None:
    keep = plan.options.keep or status in (Status.FAILED, Status.TIMED_OUT)
    return str(home) if home and keep else None


def _problems(plan: Plan, selection: Selection, outcome: Outcome) -> Iterator[str]:
    """Only the first cause, since the later ones follow from it."""
    ending = outcome.ending
    unfinished = _unfinished(outcome)
    if outcome.error:
        yield outcome.error
    elif ending.stopped or ending.problem:
        yield from filter(None, [ending.problem, _why_stopped(plan, outcome)])
        if ending.stacks:
            yield f"At that moment:\n{textwrap.indent(ending.stacks, '  ')}"
        if ending.stacks and not (plan.settings.command or plan.settings.test_timeout):
            yield 'To fail only a test that hangs, give the tier a limit like test-timeout = "1m".'
        if outcome.results and outcome.results.failures:
            failed = [result.test for result in outcome.results.failures]
            yield _listing(f"{len(failed)} failed:", failed)
        if not outcome.was_slow:  # the counts tell how many were left
            yield from filter(None, [_never_ran(outcome)])
    elif outcome.counts and outcome.failed:
        yield _listing(f"{outcome.counts.failed} failed:", outcome.failed)
        yield from filter(None, [_never_ran(outcome)])
    elif outcome.refusal:
        yield from outcome.refusal
    elif ending.returncode:
        yield f"The runner exited with {ending.returncode}."
        yield from filter(None, [outcome.unreadable, unfinished])
    elif incomplete := outcome.unreadable or unfinished:
        yield incomplete
    elif outcome.counts:
        yield from _too_little(plan, selection, outcome, outcome.counts)
        yield from filter(None, [outcome.why_empty])


def _too_little(
    plan: Plan, selection: Selection, outcome: Outcome, counts: Counts
) -> Iterator[str]:
    shard = plan.options.shard
    results = outcome.results
    has_selection = bool(results and results.selection)
    is_empty_shard = shard and results and has_selection and not results.assigned
    if (selection.partial or outcome.narrowed) and not is_empty_shard:
        if not counts.passed and not selection.choice.left_out_tests:
            yield _nothing_ran(counts)
        yield from _too_flaky(plan.settings, counts)
    elif shard and shard.total > 1:  # the gate applies the limits to the sum
        if not has_selection:
            yield _nothing_ran(counts)
    else:
        percent = outcome.coverage.percent if outcome.coverage else None
        yield from limit_problems(plan.settings, counts, percent)


def _nothing_ran(counts: Counts) -> str:
    return f"No test ran: all {counts.skipped} were skipped." if counts.skipped else "No tests ran."


def _why_stopped(plan: Plan, outcome: Outcome) -> str | None:
    if not outcome.ending.stopped:
        return None
    what = "Interrupted."
    if outcome.ending.stopped is Stop.TIMED_OUT:
        what = f"Timed out after {console.duration(plan.timeout or 0)}."
    if outcome.was_slow:
        fix = "Raise the tier's `timeout`, or pass --timeout for one run."
        return f"{what} It was slow, not stuck: tests were still finishing. {fix}"
    if outcome.results and outcome.results.running:
        return _listing(f"{what} Still running:", outcome.results.running)
    return what


def _never_ran(outcome: Outcome) -> str | None:
    tests = outcome.results.not_run if outcome.results else []
    return _listing(f"{len(tests)} never ran:", tests) if tests else None


def _unfinished(outcome: Outcome) -> str | None:
    if not (results := outcome.results):
        return None
    missing = [*results.running, *results.not_run]
    return _listing("These tests were selected but never finished:", missing) if missing else None


def _listing(title: str, names: Sequence[str]) -> str:
    lines = [title, *names[:_SHOWN]]
    if len(names) > _SHOWN:
        lines.append(f"... and {len(names) - _SHOWN} more")
    return "\n  ".join(lines)
