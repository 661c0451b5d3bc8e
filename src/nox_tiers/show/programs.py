"""Where a tier's time goes, when much of it goes into the programs that its tests start."""

from collections.abc import Iterator, Sequence

from nox_tiers.history.report import Report
from nox_tiers.history.stored import Run
from nox_tiers.system import console, process

_NOTABLE_SHARE = 1 / 3
_NOTABLE_STARTS = 3  # fewer are the tests' work, and not a cost that is paid again and again
_MOST_LISTED = 10


def time_line(report: Report) -> str | None:
    """The summary's one line."""
    share = _share(report)
    if share <= _NOTABLE_SHARE:
        return None
    costliest = report.programs[0]
    return (
        f"Time: started programs took {share:.0%} of the CPU, led by "
        f"{console.counted(costliest.starts, 'start')} of {costliest.name}. See `tiers report`."
    )


def program_table(runs: Sequence[Run]) -> Iterator[str]:
    rows = []
    for run in runs:
        for program in run.report.programs[:_MOST_LISTED]:
            seconds = f"{program.cpu_seconds:.2f}s"
            rows.append((seconds, str(program.starts), program.name, str(run)))
    if rows:
        yield ""
        yield from console.columns(("CPU", "Starts", "Program", "Run"), rows)
    for run in runs:
        if _share(run.report) > _NOTABLE_SHARE:
            yield f"For the costly imports of a Python program: {_profiling(run)}"


def _share(report: Report) -> float:
    if not report.cpu_seconds or sum(each.starts for each in report.programs) < _NOTABLE_STARTS:
        return 0
    return min(1, sum(each.cpu_seconds for each in report.programs) / report.cpu_seconds)


def _profiling(run: Run) -> str:
    report = run.report
    rows = [f"--row={name}={value}" for name, value in (report.row or {}).items()]
    program = [*report.programs[0].name.split(), "--help"]
    profiled = ["env", "PYTHONPROFILEIMPORTTIME=1", *program]
    return process.quote(["tiers", "shell", report.tier, *rows, "--", *profiled])
