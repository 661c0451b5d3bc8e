"""The one place that decides a status. It reads no file and starts no process."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.config.schema.tier import Settings
from nox_tiers.history.report import Status
from nox_tiers.judge.provenance import Provenance
from nox_tiers.plan import Plan
from nox_tiers.provision.host import LackError
from nox_tiers.runners.coverage import CoverageFigure
from nox_tiers.runners.outcome import Counts, Outcome, Result, Results
from nox_tiers.sandbox.enter import Closing
from nox_tiers.sandbox.isolation import Isolation
from nox_tiers.sandbox.supervisor import Stop
from nox_tiers.system import console
from nox_tiers.system.errors import from_os_error

_SHOWN, _NAMED = 20, 5
_STILL_OPEN = Closing()
NEVER_STARTED = "no test started the binary"


class Findings(NamedTuple):
    """What was found out once the sandbox had closed."""

    leaked_canaries: Sequence[str] = ()
    provenance: Provenance = Provenance()
    outside_environments: Sequence[str] = ()
    hints: Sequence[str] = ()


_NOTHING_YET = Findings()


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    status: Status
    problems: list[str] = []
    notes: list[str] = []
    partial: str | None = None
    cached: bool = False
    counts: Counts = Counts()
    skips: dict[str, int] = {}
    failures: list[Result] = []
    flaky: list[Result] = []
    rates: list[tuple[str, int, int]] = []
    """With --repeat: each test that failed, how often, and in how many runs."""
    coverage: CoverageFigure | None = None
    binary_started: bool | None = None
    changed: list[str] = []
    untracked: list[str] = []
    used_outside_code: bool = False
    state: str | None = None
    hints: list[str] = []
    seconds: float | None = None
    isolation: Isolation | None = None
    home: str | None = None
    """The home, if it is to be kept."""

    @property
    def is_failure(self) -> bool:
        return self.status in (Status.FAILED, Status.TIMED_OUT, Status.ERROR)


def judge(
    plan: Plan, outcome: Outcome, closing: Closing = _STILL_OPEN, found: Findings = _NOTHING_YET
) -> Verdict:
    """Green means it ran: the exit code and the runner's report must both say so."""
    problems, provenance = list(_problems(plan, outcome)), found.provenance
    never_started = closing.binary_started is False and not problems
    is_part = outcome.partial or (plan.options.shard and plan.options.shard.total > 1)
    if never_started and plan.settings.must_start_binary and not is_part:
        problems.append(f"must-start-binary is set, and {NEVER_STARTED}.")
    problems += closing.problems
    for name in found.leaked_canaries:
        problems.append(f"The canary {name} reached the output or the evidence.")
    status, results = _status(outcome, problems, closing), outcome.results or Results()
    partial, notes = outcome.partial, list(closing.notes)
    if provenance.changed and plan.in_ci:  # there nobody but the tests edits the checkout
        notes.append(f"the run changed {some(provenance.changed)}")
    elif provenance.changed:
        partial = partial or f"{some(provenance.changed)} changed during the run"
    if status is Status.PASSED:
        notes += _doubts_about_the_binary(plan, closing)
    for name in found.outside_environments:
        notes.append(f"a test ran a program of {name}, which is code from outside the tier")
    return Verdict(
        status=status,
        problems=problems,
        notes=notes,
        partial=partial,
        counts=outcome.counts or Counts(),
        skips=outcome.skips,
        failures=results.failures,
        flaky=[result for result in results.results if result.flaky],
        rates=_rates(results) if plan.options.repeat else [],
        coverage=outcome.coverage,
        binary_started=closing.binary_started,
        changed=list(provenance.changed),
        untracked=list(provenance.untracked),
        used_outside_code=bool(found.outside_environments),
        state=provenance.state,
        hints=list(found.hints),
        seconds=outcome.seconds,
        isolation=closing.isolation,
        home=_kept_home(plan, status, closing.home),
    )


def judge_unaffected(plan: Plan) -> Verdict:
    """The verdict on an `--affected` run that had nothing to do."""
    return Verdict(status=Status.PASSED, partial=plan.partial)


def judge_error(plan: Plan, error: BaseException) -> Verdict:
    """The verdict on a run that an exception ended."""
    if isinstance(error, KeyboardInterrupt):
        return Verdict(status=Status.INTERRUPTED, partial=plan.partial)
    if isinstance(error, LackError) and error.excusable and plan.options.may_be_absent:
        return Verdict(status=Status.NOT_RUN, notes=error.lacks, partial=plan.partial)
    problem = str(from_os_error(error) if isinstance(error, OSError) else error)
    return Verdict(status=Status.ERROR, problems=[problem], partial=plan.partial)


def limit_problems(settings: Settings, counts: Counts, coverage: float | None) -> list[str]:
    """How a whole tier, or the sum of its shards, breaks the tier's limits."""
    executed, problems = counts.passed + counts.failed, []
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


def _rates(results: Results) -> list[tuple[str, int, int]]:
    rates = [
        (result.test, sum(bool(each.failure) for each in result.attempts), len(result.attempts))
        for result in results.results
    ]
    return sorted((rate for rate in rates if rate[1]), key=lambda rate: -rate[1] / rate[2])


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


def _problems(plan: Plan, outcome: Outcome) -> Iterator[str]:
    """Only the first cause, since the later ones follow from it."""
    ending, unfinished = outcome.ending, _unfinished(outcome)
    if outcome.error:
        yield outcome.error
    elif ending.stopped or ending.problem:
        yield from filter(None, [ending.problem, _why_stopped(plan, outcome)])
        if ending.stacks:
            yield f"At that moment:\n{textwrap.indent(ending.stacks, '  ')}"
        if ending.stacks and outcome.results and not plan.settings.test_timeout:
            yield 'To fail only a test that hangs, give the tier a limit like test-timeout = "1m".'
        if outcome.results and outcome.results.failures:
            failed = [result.test for result in outcome.results.failures]
            yield _listing(f"{len(failed)} failed:", failed)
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
        yield from _too_little(plan, outcome, outcome.counts)
        yield from filter(None, [outcome.why_empty])


def _too_little(plan: Plan, outcome: Outcome, counts: Counts) -> Iterator[str]:
    shard, results = plan.options.shard, outcome.results
    has_selection = bool(results and results.selection)
    is_empty_shard = shard and results and has_selection and not results.assigned
    if outcome.partial and not is_empty_shard:
        if not counts.passed and not (plan.choice and plan.choice.spared_tests):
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
