"""What `--json` says of runs."""

from collections.abc import Sequence
from typing import Any

import msgspec

from nox_tiers.history.cases import never_finished, tests_of
from nox_tiers.history.report import Status
from nox_tiers.history.stored import Run
from nox_tiers.runners.outcome import Attempt, CaseOutcome
from nox_tiers.show.wording import uncoloured


def document_of(run: Run) -> dict[str, Any]:
    """The report, with the exit code and the text of each failure."""
    results = tests_of(run)
    failures = []
    for result in results.failures:
        failed = [attempt for attempt in result.attempts if attempt.outcome == CaseOutcome.FAILED]
        last = failed[-1] if failed else Attempt(CaseOutcome.FAILED)
        failures.append(
            {
                "test": result.test,
                "file": result.file,
                "line": result.line,
                "message": uncoloured(result.message),
                "text": uncoloured(last.failure),
                "output": uncoloured(last.output),
            }
        )
    document: dict[str, Any] = msgspec.to_builtins(run.report)
    document["exit_code"] = run.report.exit_code
    document["failures"] = failures
    document["unfinished"] = never_finished(results)
    return document


def document_of_all(runs: Sequence[Run], deciding: Sequence[Run]) -> dict[str, Any]:
    """It has the main fields of one run's document. The first red run in `deciding` sets them."""
    documents = [document_of(run) for run in runs]
    red = next((run.report for run in deciding if run.report.exit_code), None)
    return {
        "status": red.status if red else Status.PASSED,
        "partial": any(run.report.partial for run in runs),
        "failures": [failure for each in documents for failure in each["failures"]],
        "hints": [hint for run in runs for hint in run.report.hints],
        "rerun": red.rerun if red else "",
        "runs": documents,
    }
