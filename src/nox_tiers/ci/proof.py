"""Whether the collected reports prove that one variant ran, whole, on one platform."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.ci.expected import Target
from nox_tiers.history.report import Report, Status
from nox_tiers.history.stored import Run
from nox_tiers.judge.verdict import NEVER_STARTED, limit_problems, some
from nox_tiers.runners.coverage import Coverage, merged
from nox_tiers.runners.outcome import Counts, Results
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import TiersError
from nox_tiers.system.records import read_record


class Flaw(NamedTuple):
    word: str
    """For the table."""
    detail: str


class Proof(NamedTuple):
    target: Target
    runs: list[Run]
    shards: int
    counts: Counts
    coverage: Coverage | None
    flaws: list[Flaw]

    def remarks(self) -> Iterator[str]:
        """What a reader should know, though it does not fail the gate."""
        for run in (run for run in self.runs if run.report.in_ci is not False):
            yield from (f"{_who(run)} {doubt.detail}" for doubt in _doubts(run.report))
        if self.target.variant.settings.binary == "built" and _never_started(self.runs):
            yield f"{NEVER_STARTED}."
        for run in (run for run in self.runs if run.report.counts.flaky):
            with ignoring(TiersError):
                results = read_record(run.folder / "results.json", Results).results
                yield f"flaky: {_some(result.test for result in results if result.flaky)}."


def not_superseded(unreadable: dict[Path, str], found: list[Run], used: list[Run]) -> Iterator[str]:
    """A damaged report matters unless the runs that count in its place are all later."""
    for folder, problem in unreadable.items():
        counted = [run.folder for run in used if run.folder.parent == folder.parent]
        siblings = [run.folder for run in found if run.folder.parent == folder.parent]
        if min(counted, default=max(siblings, default=folder)) <= folder:
            yield problem


def prove(
    target: Target, shards: int, collected: list[Run], commit: str, uncommitted: str | None
) -> Proof:
    runs = _newest(target, collected)
    shards = runs[0].shard.total if runs else shards
    each = (msgspec.structs.astuple(run.report.counts) for run in runs)
    counts = Counts(*map(sum, zip(*each, strict=True)))
    flaws = [
        *(flaw for run in runs for flaw in _flaws(run, commit, uncommitted)),
        *_missing(runs, shards),
    ]
    flaws += _abandoned(runs)
    settings, coverage = target.variant.settings, None
    if flaws:
        return Proof(target, runs, shards, counts, coverage, flaws)
    try:
        if shards > 1:
            flaws += [Flaw("incomplete", detail) for detail in _uneven(runs)]
        if settings.min_coverage is not None:
            coverage = merged(_beside_each(_not_empty(runs), "coverage.json"))
    except TiersError as error:
        flaws.append(Flaw("incomplete", str(error)))
    if settings.must_start_binary and _never_started(runs):
        flaws.append(Flaw("failed", f"must-start-binary is set, and {NEVER_STARTED}."))
    if not flaws and settings.counts_tests:
        percent = coverage.percent if coverage else None
        flaws += [Flaw("failed", detail) for detail in limit_problems(settings, counts, percent)]
    return Proof(target, runs, shards, counts, coverage, flaws)


def _newest(target: Target, collected: list[Run]) -> list[Run]:
    """The newest run of each shard, of the split that was used last. A tie goes to a failure."""
    wanted = (target.variant.tier, dict(target.variant.row), target.platform)
    runs = sorted(
        (r for r in collected if (r.report.tier, r.report.row or {}, r.report.platform) == wanted),
        key=lambda run: (run.report.started, run.report.status != Status.PASSED, run.folder),
    )
    latest = {run.shard.index: run for run in runs if run.shard.total == runs[-1].shard.total}
    return [latest[index] for index in sorted(latest)]


def _flaws(run: Run, commit: str, uncommitted: str | None) -> Iterator[Flaw]:
    report, who = run.report, _who(run)
    if report.commit != commit:
        yield Flaw("stale", f"{who} is from another commit: {report.commit}, not {commit}.")
    elif report.uncommitted not in (None, uncommitted):
        yield Flaw("stale", f"{who} tested uncommitted edits that this checkout does not have.")
    if report.status != Status.PASSED or report.counts.failed:
        status = Status.FAILED if report.status == Status.PASSED else report.status
        yield Flaw(status, " ".join([f"{who} ended as {status}.", *report.problems]))
    if report.partial and not report.changed:
        cause = "its selection or its settings were changed, or it was offline"
        yield Flaw("partial", f"{who} was partial: {cause}.")
    elif report.partial:
        yield Flaw("partial", f"{who} was partial: {_some(report.changed)} changed while it ran.")
    if report.binary and report.binary.origin == "patched":
        yield Flaw("unproven", f"{who} tested a patched binary. Run it again with --rebuild.")
    elif report.in_ci is False and not report.partial:
        yield from (Flaw(word, f"{who} {detail}") for word, detail in _doubts(report))


def _doubts(report: Report) -> Iterator[Flaw]:
    """Flaws in a report from a laptop. In CI only the workflow and the tests touch the checkout."""
    if report.untracked:
        detail = f"rests on untracked files: {_some(report.untracked)}."
        yield Flaw("unproven", f"{detail} Commit, ignore or remove them.")
    if report.binary and not report.binary.verified:
        yield Flaw("unproven", f"tested an unverified binary ({report.binary.why}).")
    if report.changed:
        yield Flaw("unproven", f"changed {_some(report.changed)}.")


def _never_started(runs: list[Run]) -> bool:
    return bool(runs) and all(r.report.binary and r.report.binary.started is False for r in runs)


def _who(run: Run) -> str:
    return f"shard {run.shard}" if run.report.shard else "the run"


def _missing(runs: list[Run], shards: int) -> Iterator[Flaw]:
    for index in sorted({*range(1, shards + 1)} - {run.shard.index for run in runs}):
        what = f"the report of shard {index}/{shards}" if shards > 1 else "its report"
        yield Flaw("missing", f"{what} is missing.")


def _abandoned(runs: list[Run]) -> Iterator[Flaw]:
    """A run that is killed leaves a log and no report, and an older pass must not stand for it."""
    newest = max((run.folder.name for run in runs), default="")
    for parent in {run.folder.parent for run in runs}:
        for log in parent.glob("*/output.log"):
            if log.parent.name > newest and not log.with_name("report.json").exists():
                yield Flaw("interrupted", f"a later run left no report: {log.parent}.")


def _uneven(runs: list[Run]) -> Iterator[str]:
    """How the shards fail to add up to the tier's selection exactly once."""
    shards = [read_record(path, Results) for path in _beside_each(runs, "results.json")]
    selections = [Counter(shard.selection) for shard in shards]
    selection = selections[0]
    if disputed := {t for other in selections for t in (other - selection) + (selection - other)}:
        yield f"the shards did not select the same tests: {_some(disputed)}."
        return
    ran = Counter(result.test for shard in shards for result in shard.results)
    if left_out := selection - ran:
        yield f"selected, but run by no shard: {_some(left_out)}."
    if repeated := selection.keys() & (ran - selection).keys():
        yield f"run more than once: {_some(repeated)}."
    if strangers := {test for shard in shards for test in shard.assigned} - selection.keys():
        yield f"run, but not selected by the tier: {_some(strangers)}."


def _not_empty(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.report.counts != Counts()]


def _beside_each(runs: list[Run], name: str) -> list[Path]:
    paths = [run.folder / name for run in runs]
    for path in paths:
        if not path.is_file():
            raise TiersError(f"{path} is missing.", "Collect each run's whole folder.")
    return paths


def _some(tests: Iterable[str]) -> str:
    return some(sorted(tests))
