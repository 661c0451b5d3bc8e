"""Green means it ran: the verdict comes from the exit code and the JUnit together."""

from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import ParseError

from nox_tiers import console
from nox_tiers.config.schema import Settings
from nox_tiers.handoff import Ending
from nox_tiers.options import Parser, add_run_options
from nox_tiers.plan import Plan
from nox_tiers.report.coverage import merged
from nox_tiers.report.junit import Case, count, read_cases
from nox_tiers.report.record import Counts, Report, Results

_BAD_USAGE, _NOTHING_COLLECTED = 4, 5  # pytest's exit codes
_SHOWN = 20


def limit_problems(settings: Settings, counts: Counts, coverage: float | None) -> list[str]:
    """How a whole tier, or the sum of its shards, breaks the tier's limits."""
    executed, problems = counts.passed + counts.failed, []
    if not executed:
        problems.append(_nothing_ran(counts))
    elif executed < settings.min_tests:
        problems.append(f"Only {executed} tests ran, and min-tests is {settings.min_tests}.")
    if settings.max_skips is not None and counts.skipped > settings.max_skips:
        problems.append(f"{counts.skipped} were skipped, and max-skips is {settings.max_skips}.")
    if (floor := settings.min_coverage) is not None and executed:
        if coverage is None:
            problems.append(f"No coverage was recorded, and min-coverage is {floor:g}.")
        elif coverage < floor:
            problems.append(f"Coverage is {coverage:.2f}%, and min-coverage is {floor:g}.")
    return problems


def judge(
    report: Report, plan: Plan, ending: Ending, junit: Path | None, results: Results | None
) -> None:
    """Fill in the status, counts, skips and problems of a run whose runner was started."""
    settings, problems = plan.settings, report.problems
    cases, unreadable = _cases(plan, junit) if junit else ([], None)
    report.counts = count(cases)
    report.skips = dict(Counter(c.reason for c in cases if c.outcome == "skipped").most_common())
    empty_shard = bool(
        plan.options.shard and results and results.selection and not results.assigned
    )
    quiet_codes = (0, _NOTHING_COLLECTED) if settings.is_pytest else (0,)

    if ending.stopped or ending.problem:
        problems += filter(None, [ending.problem, _why_stopped(plan, ending, results)])
    elif failed := [case.name for case in cases if case.outcome == "failed"]:
        named = [r.test for r in results.results if r.outcome == "failed"] if results else []
        names = [*named, *results.running] if results and named else failed
        problems.append(_listing(f"{len(failed)} failed:", names))
    elif settings.is_pytest and ending.returncode == _BAD_USAGE:
        problems.append("pytest refused its arguments, paths or config: see its message above.")
        ours = add_run_options(Parser())
        late = [word for word in plan.runner.given if word.partition("=")[0] in ours]
        problems += [f"{word} is ours: put it before any argument for pytest." for word in late]
    elif ending.returncode not in quiet_codes:
        problems.append(f"The runner exited with {ending.returncode}.")
        problems += filter(None, [unreadable, _unfinished(results)])
    elif unreadable:
        problems.append(unreadable)
    elif unfinished := _unfinished(results):
        problems.append(unfinished)
    elif junit and plan.partial and not empty_shard:
        problems += [] if report.counts.passed else [_nothing_ran(report.counts)]
    elif junit and plan.options.shard and plan.options.shard.total > 1:  # the gate sums them
        problems += [] if results and results.selection else [_nothing_ran(report.counts)]
    elif junit:
        coverage = junit.with_name("coverage.json")
        measured = settings.min_coverage is not None and coverage.is_file()
        percent = merged([coverage]).percent if measured else None
        problems += limit_problems(settings, report.counts, percent)
    report.status = ending.stopped or ("failed" if problems else "passed")


def _cases(plan: Plan, junit: Path) -> tuple[list[Case], str | None]:
    try:
        cases = read_cases(junit, from_pytest=plan.settings.is_pytest)
    except OSError:
        return [], f"The runner wrote no JUnit file ({plan.settings.junit or junit.name})."
    except (ParseError, LookupError, ValueError) as error:
        return [], f"The runner's JUnit file is incomplete or damaged: {error}."
    if plan.options.shard and plan.options.shard.index > 1:
        # Every shard collects every file. A skipped module counts once, in the first.
        cases = [case for case in cases if not case.at_collection]
    return cases, None


def _nothing_ran(counts: Counts) -> str:
    return f"No test ran: all {counts.skipped} were skipped." if counts.skipped else "No tests ran."


def _why_stopped(plan: Plan, ending: Ending, results: Results | None) -> str | None:
    if not ending.stopped:
        return None
    limit = console.duration(plan.timeout or 0)
    what = f"Timed out after {limit}." if ending.stopped == "timed-out" else "Interrupted."
    return (
        _listing(f"{what} Still running:", results.running) if results and results.running else what
    )


def _unfinished(results: Results | None) -> str | None:
    if not results:
        return None
    finished = {result.test for result in results.results}
    missing = results.running or [test for test in results.assigned if test not in finished]
    return _listing("These tests were selected but never finished:", missing) if missing else None


def _listing(title: str, names: list[str]) -> str:
    more = [f"... and {len(names) - _SHOWN} more"] if len(names) > _SHOWN else []
    return "\n  ".join([title, *names[:_SHOWN], *more])
