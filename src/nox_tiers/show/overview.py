"""`tiers report` in a terminal: the last runs, their failures, flaky tests and slowest tests."""

import heapq
from collections.abc import Iterator
from pathlib import Path

from nox_tiers.history.cases import never_finished, tests_of
from nox_tiers.history.flakes import flakes
from nox_tiers.history.report import Status
from nox_tiers.history.stored import Run, Stored
from nox_tiers.runners.outcome import Results
from nox_tiers.show import wording
from nox_tiers.show.programs import program_table
from nox_tiers.system import console

_MOST_LISTED = 20
_SLOWEST = 10
_LONGEST_MESSAGE = 200


def show(root: Path, stored: Stored) -> None:
    latest = stored.latest
    tests = [(run, tests_of(run)) for run in latest]
    lines = _runs(latest, stored.runs)
    for run, results in tests:
        if run.report.status != Status.PASSED:
            lines += _failures(root, run, results)
    lines += [*_flaky(stored.runs), *_slowest(tests), *program_table(latest), ""]
    lines += [f"Note: {note}" for note in (*stored.warnings, *wording.caveats(latest))]
    console.say(wording.printable("\n".join(lines)), foreign=True)
    failed = any(run.report.exit_code for run in latest)
    console.say(f"{wording.headline(latest)}.", "red" if failed else "")


def _runs(latest: list[Run], all_runs: list[Run]) -> list[str]:
    rows = []
    for run in latest:
        report = run.report
        counts = run.report.counts
        earlier = [each.report for each in all_runs if str(each) == str(run)]
        earlier = [each for each in earlier if each.status != Status.INTERRUPTED]
        rows.append(
            (
                str(run),
                wording.status_of(report),
                *map(str, (counts.passed, counts.failed, counts.skipped)),
                console.duration(report.timings.get("total", 0)),
                wording.started_at(report),
                wording.code_of(report),
                f"{sum(1 for each in earlier if each.exit_code)} of {len(earlier)}",
            )
        )
    header = ("Run", "Status", "Passed", "Failed", "Skipped", "Time", "Started (UTC)", "Commit")
    return console.columns((*header, "Red runs"), rows)


def _failures(root: Path, run: Run, results: Results) -> Iterator[str]:
    yield f"\n{run}: {wording.status_of(run.report)}"
    listed = [(result.test, _gist(result.message)) for result in results.failures]
    if listed:
        listed += [(test, "It never finished.") for test in never_finished(results)]
    for test, message in listed[:_MOST_LISTED]:
        yield f"  {test}\n    {message}".rstrip()
    if len(listed) > _MOST_LISTED:
        yield f"  ... and {len(listed) - _MOST_LISTED} more, which --html shows"
    hints = [f"Hint: {hint}" for hint in run.report.hints]
    for problem in (*run.report.problems, *hints) or run.report.notes:
        if not (listed and problem.startswith(f"{run.report.counts.failed} failed:")):
            yield from (f"  {line}" for line in problem.splitlines())
    only = listed[0][0] if len(listed) == 1 else None
    yield f"  Rerun: {wording.rerun_commands(root, run)(only)}"


def _gist(message: str) -> str:
    """A test's message is one line. That of a file which cannot be imported ends in the cause."""
    return message.strip().rpartition("\n")[2][:_LONGEST_MESSAGE]


def _flaky(runs: list[Run]) -> Iterator[str]:
    if not (found := flakes(runs)):
        return
    rows = [
        (f"{flake.failed} of {flake.attempts} ({flake.rate:.0%})", flake.test, flake.target)
        for flake in found[:_MOST_LISTED]
    ]
    yield ""
    yield from console.columns(("Failed", "Flaky test", "Run"), rows)
    if len(found) > _MOST_LISTED:
        yield f"... and {len(found) - _MOST_LISTED} more"


def _slowest(tests: list[tuple[Run, Results]]) -> Iterator[str]:
    timed = ((r.seconds, r.test, run.target) for run, results in tests for r in results.results)
    slowest = heapq.nlargest(_SLOWEST, timed)
    if rows := [(f"{seconds:.2f}s", test, target) for seconds, test, target in slowest]:
        yield ""
        yield from console.columns(("Time", "Slowest test", "Run"), rows)
