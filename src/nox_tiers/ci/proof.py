"""Whether the collected reports prove that one variant ran, whole, on one platform."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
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
        for run in self.runs:
            if run.report.in_ci is not False:
                for doubt in _doubts(run.report):
                    yield f"{_who(run)} {doubt}"
            if run.report.counts.flaky:
                with ignoring(TiersError):
                    results = read_record(run.folder / "results.json", Results).results
                    yield f"flaky: {_some(result.test for result in results if result.flaky)}."
        if self.target.variant.settings.binary == "built" and _never_started(self.runs):
            yield f"{NEVER_STARTED}."


class Checkout(NamedTuple):
    """What the reports must be about."""

    commit: str
    uncommitted: str | None
    published: Collection[str]
    """The platforms whose build a release will hold."""


def prove(target: Target, shards: int, collected: list[Run], checkout: Checkout) -> Proof:
    runs = _newest(target, collected)
    if runs:
        shards = runs[0].shard.total
    each = (msgspec.structs.astuple(run.report.counts) for run in runs)
    counts = Counts(*map(sum, zip(*each, strict=True)))
    flaws: list[Flaw] = []
    for run in runs:
        flaws += _flaws(run, checkout)
    flaws += _missing(runs, shards)
    flaws += _abandoned(runs)
    if flaws:
        return Proof(target, runs, shards, counts, None, flaws)
    settings = target.variant.settings
    coverage = None
    try:
        if shards > 1:
            flaws += [Flaw("incomplete", detail) for detail in _uneven(runs)]
        if settings.min_coverage is not None:
            coverage = coverage_of(runs)
    except TiersError as error:
        flaws.append(Flaw("incomplete", str(error)))
    if settings.must_start_binary and _never_started(runs):
        flaws.append(Flaw("failed", f"must-start-binary is set, and {NEVER_STARTED}."))
    if not flaws and settings.counts_tests:
        percent = coverage.percent if coverage else None
        flaws += [Flaw("failed", detail) for detail in limit_problems(settings, counts, percent)]
    return Proof(target, runs, shards, counts, coverage, flaws)


def coverage_of(runs: list[Run]) -> Coverage:
    with_tests = [run for run in runs if run.report.counts != Counts()]
    return merged(_beside_each(with_tests, "coverage.json"))


def _newest(target: Target, collected: list[Run]) -> list[Run]:
    """The newest run of each shard, of the split that was used last. A tie goes to a failure."""
    wanted = (target.variant.tier, dict(target.variant.row), target.platform)
    runs = []
    for run in collected:
        if (run.report.tier, run.report.row or {}, run.report.platform) == wanted:
            runs.append(run)
    runs.sort(key=lambda run: (run.report.started, run.report.status != Status.PASSED, run.folder))
    latest = {run.shard.index: run for run in runs if run.shard.total == runs[-1].shard.total}
    return [latest[index] for index in sorted(latest)]


def _flaws(run: Run, checkout: Checkout) -> Iterator[Flaw]:
    report = run.report
    who = _who(run)
    if report.commit != checkout.commit:
        yield Flaw(
            "stale", f"{who} is from another commit: {report.commit}, not {checkout.commit}."
        )
    elif report.uncommitted not in (None, checkout.uncommitted):
        yield Flaw("stale", f"{who} tested uncommitted edits that this checkout does not have.")
    if report.status != Status.PASSED or report.counts.failed:
        status = Status.FAILED if report.status == Status.PASSED else report.status
        yield Flaw(status, " ".join([f"{who} ended as {status}.", *report.problems]))
    if report.partial and not report.changed:
        cause = "its selection or its settings were changed, or it was offline"
        yield Flaw("partial", f"{who} was partial: {cause}.")
    elif report.partial:
        yield Flaw("partial", f"{who} was partial: {_some(report.changed)} changed while it ran.")
    if report.substitutes:
        yield Flaw("unproven", f"{who} used {', and '.join(report.substitutes)}.")
    origin = report.binary.origin if report.binary else None
    if origin == "patched":
        yield Flaw("unproven", f"{who} tested a patched binary. Run it again with --rebuild.")
    elif report.in_ci is False and not report.partial:
        for doubt in _doubts(report):
            yield Flaw("unproven", f"{who} {doubt}")
    elif report.in_ci and report.platform in checkout.published and origin in ("built", "cache"):
        yield Flaw("unproven", f"{who} built its own binary, and the release would hold another.")


def _doubts(report: Report) -> Iterator[str]:
    """Flaws in a report from a laptop. In CI only the workflow and the tests touch the checkout."""
    if report.untracked:
        yield (
            f"rests on untracked files: {_some(report.untracked)}. "
            "Commit or remove them, or run in a clean worktree."
        )
    if report.ignored:
        yield (
            f"may have read ignored files, which the commit lacks: {_some(report.ignored)}. "
            "Run in a clean worktree, or give the tier `inputs`."
        )
    if report.binary and not report.binary.verified:
        yield f"tested an unverified binary ({report.binary.why})."
    if report.changed:
        yield f"changed {_some(report.changed)}."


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
    disputed: set[str] = set()
    for other in selections:
        disputed.update(other - selection, selection - other)
    if disputed:
        yield f"the shards did not select the same tests: {_some(disputed)}."
        return
    ran: Counter[str] = Counter()
    assigned: set[str] = set()
    for shard in shards:
        ran.update(result.test for result in shard.results)
        assigned.update(shard.assigned)
    for fault, tests in (
        ("selected, but run by no shard", set(selection - ran)),
        ("run more than once", selection.keys() & (ran - selection)),
        ("run, but not selected by the tier", assigned - selection.keys()),
    ):
        if tests:
            yield f"{fault}: {_some(tests)}."


def _beside_each(runs: list[Run], name: str) -> list[Path]:
    paths = [run.folder / name for run in runs]
    for path in paths:
        if not path.is_file():
            raise TiersError(f"{path} is missing.", "Collect each run's whole folder.")
    return paths


def _some(tests: Iterable[str]) -> str:
    return some(sorted(tests))
