"""What the summary, the overview and the page all say of a run."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from nox_tiers.config.noxfile import tier_command
from nox_tiers.config.options import with_ours_first
from nox_tiers.history.cases import damage, recorded
from nox_tiers.history.report import Report, Status
from nox_tiers.history.stored import Run, missing_shards
from nox_tiers.plan import Plan
from nox_tiers.system import console, process

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_COLOUR_CODE = re.compile(r"(?:\x1b|#x1B)\[[0-9;]*m")  # the second is how pytest's JUnit spells it


def status_of(report: Report, *, with_shard: bool = False) -> str:
    marks = [mark for mark in ("cached", "partial") if getattr(report, mark)]
    if with_shard and report.shard:
        marks.append(f"shard {report.shard}")
    status = "not run" if report.status == Status.NOT_RUN else report.status
    return f"{status} ({', '.join(marks)})" if marks else status


def code_of(report: Report) -> str:
    commit = (report.commit or "no commit")[:12]
    return f"{commit} with edits" if report.uncommitted else commit


def started_at(report: Report) -> str:
    return report.started[:16].replace("T", " ")


def headline(runs: Sequence[Run]) -> str:
    """It calls runs passed only if each ran and passed."""
    total = console.counted(len(runs), "run")
    if failed := sum(1 for run in runs if run.report.exit_code):
        return f"{failed} of {total} failed"
    passed = sum(run.report.status == Status.PASSED for run in runs)
    return f"{total} passed" if passed == len(runs) else f"{passed} of {total} passed"


def caveats(runs: Sequence[Run]) -> list[str]:
    """Why these runs, even if all passed, prove less than they seem to."""
    found = [*missing_shards(runs), *filter(None, map(damage, runs))]
    found += [
        f"{run} was partial: it is no proof of the tier." for run in runs if run.report.partial
    ]
    if len({code_of(run.report) for run in runs}) > 1:
        found.append("These runs did not all test the same code.")
    return found


def rerun_command(plan: Plan, *first: str, corrected: bool = False) -> str:
    """A command that repeats the run from the folder where it was started.

    `corrected` moves each option of ours in front of the runner's arguments."""
    options = plan.options
    typed = [*first, *(with_ours_first(options.typed) if corrected else options.typed)]
    if first and options.cached:  # the failures alone are never cached
        typed.remove("--cached")
    words = options.rerun or _runnable(plan, typed)
    # A row's name holds single quotes, and every shell takes it in double ones.
    is_row = f"({plan.variant.arguments})"
    return " ".join(f'"{w}"' if w.endswith(is_row) else process.quote([w]) for w in words)


def _runnable(plan: Plan, typed: list[str]) -> list[str]:
    """nox looks only in the folder where it starts, and may not be on PATH."""
    rows = [f"--row={name}={value}" for name, value in plan.variant.row.items()]
    direct = ["tiers", "run", plan.variant.tier, *(row for row in rows if row not in typed), *typed]
    if plan.options.cwd.resolve() != plan.root:
        return direct
    words = tier_command(plan.root, plan.variant, typed)
    nox = shutil.which("nox")
    if nox and Path(nox).resolve().is_relative_to(Path(sys.prefix).resolve()):
        return words
    if shutil.which("tiers"):  # another nox may lack nox-tiers
        return direct
    if not nox and words[0] == "nox" and (plan.root / "scripts" / "nox").is_file():
        return [os.path.join(".", "scripts", "nox"), *words[1:]]  # noqa: PTH118 - keeps the dot
    return words


def rerun_commands(root: Path, run: Run) -> Callable[[str | None], str]:
    """The command for one test of the run, or with None for all of it.

    A test's id is quoted here, so that it cannot become shell code.
    """
    options = run.report.options
    offline = ["--offline"] if options and options.offline else []
    shard = [f"--shard={run.shard}"] if run.report.shard else []
    whole = run.report.rerun or process.quote(tier_command(root, run.variant, [*offline, *shard]))
    start = tier_command(root, run.variant, [*offline, "TEST"])[:-1]
    # A validation tests one artifact, which the tier's own command would not.
    results = recorded(run)
    has_ids = results and results.selection and not whole.startswith("tiers validate")

    def command(test: str | None) -> str:
        if not (test and has_ids) or test.startswith(("-", "@")):
            return whole
        if run.report.modules:  # its files lie in the environment, where no path names them
            return process.quote([*start, "-k", test.partition("[")[0].rpartition("::")[2]])
        return process.quote([*start, test])

    return command


def printable(text: str) -> str:
    """An artifact's text, without the control characters that a terminal would obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], uncoloured(text))


def uncoloured(text: str) -> str:
    return _COLOUR_CODE.sub("", text)
