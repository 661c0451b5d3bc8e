"""From the attempts that the probe recorded to each test's result, and to the counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nox_tiers.runners.outcome import Attempt, CaseOutcome, Counts, Result, Results
from nox_tiers.runners.pytest.events import Finished, ProbeLog


class Tally(NamedTuple):
    results: Results
    counts: Counts
    skips: dict[str, int]


def tally(
    logs: Sequence[ProbeLog],
    running: list[str],
    earlier: Mapping[str, Attempt],
    *,
    count_skipped_files: bool,
) -> Tally:
    """`earlier` holds the failures of earlier runs in which nothing was different."""
    first = logs[0]
    recorded = [attempt for log in logs for attempt in log.attempts]
    by_test: dict[str, list[Finished]] = {}
    for attempt in sorted(recorded, key=lambda attempt: attempt.began):
        if attempt.began or attempt.test not in by_test:  # each worker reports a broken file
            by_test.setdefault(attempt.test, []).append(attempt)
    counts = Counter[str]()
    skips = Counter[str]()
    results = []
    for test, attempts in by_test.items():
        deciding = _deciding(attempts)
        counts.update(deciding.counted)
        if deciding.own:
            counts[deciding.own] += 1
        skips.update(deciding.reasons)
        results.append(_result(deciding, attempts, earlier.get(test)))
    if count_skipped_files:
        counts[CaseOutcome.SKIPPED] += len(first.skipped_files)
        skips.update(first.skipped_files.values())
    found = Results(
        selection=first.selection, assigned=first.assigned, results=results, running=running
    )
    flaky = sum(result.flaky for result in results)
    total = Counts(**counts, flaky=flaky, not_run=len(found.not_run))
    return Tally(found, total, dict(skips.most_common()))


def _deciding(attempts: list[Finished]) -> Finished:
    """A failure stands unless its retry passed. A test that is repeated must pass every time."""
    retried = None
    for attempt in attempts:
        if attempt.outcome == CaseOutcome.PASSED:
            retried = None
        elif attempt.outcome == CaseOutcome.SKIPPED:
            if retried:
                return retried
        elif attempt.retried:
            retried = attempt
        else:
            return attempt
    return attempts[-1]


def _result(deciding: Finished, attempts: list[Finished], earlier: Attempt | None) -> Result:
    kept = [
        Attempt(each.outcome, each.seconds, each.failure, each.output, each.began, each.worker)
        for each in attempts
    ]
    passed = deciding.outcome == CaseOutcome.PASSED
    if passed and earlier:
        kept.insert(0, Attempt(earlier.outcome, earlier.seconds, earlier.failure, earlier.output))
    failed = next((each for each in attempts if each.outcome == CaseOutcome.FAILED), deciding)
    shown = failed if passed else deciding
    return Result(
        test=deciding.test,
        outcome=deciding.outcome,
        seconds=deciding.seconds,
        file=deciding.file,
        line=shown.line,
        message=shown.message,
        attempts=kept,
    )
