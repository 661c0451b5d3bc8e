"""How often each flaky test fails, over the stored runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nox_tiers.history.cases import tests_of
from nox_tiers.history.stored import Run
from nox_tiers.runners.outcome import CaseOutcome, Result


class Flake(NamedTuple):
    target: str
    test: str
    failed: int
    attempts: int

    @property
    def rate(self) -> float:
        return self.failed / self.attempts


def flakes(runs: Sequence[Run]) -> list[Flake]:
    """The worst first. Only runs of code in which a test was flaky count towards its rate."""
    same_code: dict[tuple[str, str | None, str | None], list[Run]] = {}
    for run in runs:
        if not run.report.cached:  # it repeats the results of an earlier run
            code = (run.target, run.report.commit, run.report.uncommitted)
            same_code.setdefault(code, []).append(run)
    failed = Counter[tuple[str, str]]()
    attempts = Counter[tuple[str, str]]()
    for (target, *_), group in same_code.items():
        for result in _results_of_flaky_tests(group):
            outcomes = _own_outcomes(result)
            failed[target, result.test] += outcomes.count(CaseOutcome.FAILED)
            attempts[target, result.test] += len(outcomes) - outcomes.count(CaseOutcome.SKIPPED)
    # With no failure here, the run in which it failed is no longer stored.
    found = [
        Flake(*key, failed[key], count) if failed[key] else Flake(*key, 1, count + 1)
        for key, count in attempts.items()
    ]
    return sorted(found, key=lambda flake: (-flake.rate, flake))


def _results_of_flaky_tests(runs: Sequence[Run]) -> Iterator[Result]:
    """It goes through the files twice, since twenty large runs would not all fit in memory."""
    flaky = set()
    for run in runs:
        for result in tests_of(run).results:
            if result.passed_and_failed:
                flaky.add(result.test)
    if not flaky:
        return
    for run in runs:
        for result in tests_of(run).results:
            if result.test in flaky:
                yield result


def _own_outcomes(result: Result) -> list[CaseOutcome]:
    """A pass also holds the failure of an earlier run, with no time. That run counts it."""
    timed = [attempt for attempt in result.attempts if attempt.began]
    return [attempt.outcome for attempt in timed or result.attempts] or [result.outcome]
