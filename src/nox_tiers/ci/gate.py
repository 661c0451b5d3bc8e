"""`tiers gate`: one verdict on an event, from what the config demands and what the reports show."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.ci.expected import EventTier, Target, filtered_out, required_by
from nox_tiers.ci.graph import JOBS_VARIABLE, Graph
from nox_tiers.ci.merge import write_merged
from nox_tiers.ci.proof import Checkout, Proof, coverage_of, prove
from nox_tiers.config.project import Project
from nox_tiers.history.stored import Run, find_runs
from nox_tiers.show.page import GateVerdict, write_page
from nox_tiers.system import console, git
from nox_tiers.system.errors import FAILED, TiersError, UsageError
from nox_tiers.system.platforms import PLATFORMS

_HEADER = ("tier", "platform", "shards", "passed", "failed", "skipped", "coverage", "result")


class _Job(msgspec.Struct):
    result: str


class _Line(NamedTuple):
    tier: EventTier
    target: Target
    proof: Proof | None
    """None when the path filter leaves the tier out."""

    @property
    def result(self) -> str:
        if not self.proof:
            return "not due: its paths are unchanged"
        words = list(dict.fromkeys(flaw.word for flaw in self.proof.flaws)) or ["passed"]
        if any(run.report.cached for run in self.proof.runs):
            words.append("cached")
        if self.proof.counts.flaky:
            words.append(f"{self.proof.counts.flaky} flaky")
        return ", ".join(words) + (" (advisory)" if self.tier.ci.advisory else "")

    def cells(self) -> list[str]:
        figures = ["-"] * 5
        if self.proof:
            counts = self.proof.counts
            figures[0] = f"{len(self.proof.runs)}/{self.proof.shards}"
            figures[1:4] = map(str, (counts.passed, counts.failed, counts.skipped))
            if self.proof.coverage:
                figures[4] = f"{self.proof.coverage.percent:.1f}%"
        return [self.target.variant.session, self.target.platform, *figures, self.result]

    def document(self) -> dict[str, object]:
        coverage = self.proof and self.proof.coverage
        return {
            "tier": self.tier.tier,
            "row": dict(self.target.variant.row),
            "platform": self.target.platform,
            "due": bool(self.proof),
            "advisory": self.tier.ci.advisory,
            "result": self.result,
            "counts": self.proof and self.proof.counts,
            "coverage": coverage and coverage.percent,
        }


def gate(project: Project, *, event: str, reports: Path, base: str | None) -> int:
    tiers = required_by(project, event)
    commit = git.commit(project.root)
    if not commit:
        fix = "Run the gate in a git checkout of the commit that was tested."
        raise UsageError(f"{project.root} has no commit to hold the reports against.", fix)
    graph = Graph(project, event)
    published = graph.built if "github" in graph.publish else []
    checkout = Checkout(commit, git.uncommitted(project.root), published)
    not_due = filtered_out(project.root, event, tiers, base)
    runs, unreadable = _last_attempts(reports)
    lines = _lines(tiers, not_due, runs, checkout)
    proofs = [line.proof for line in lines if line.proof]
    used: list[Run] = []
    for proof in proofs:
        used += proof.runs
    folder = write_merged(project.root, event, proofs)
    problems = list(_not_superseded(unreadable, runs, used))
    problems += _job_problems(graph, not_due)
    problems += _broken_floors(project, lines)
    if not runs and any(line.proof and not line.tier.ci.advisory for line in lines):
        problems.append(f"There is no report.json below {reports}.")
    verdict = _announce(event, commit, lines, problems)
    write_page(folder / "report.html", used, root=project.root, gate=verdict)
    return FAILED if verdict.failed else 0


def print_due(project: Project, *, event: str, base: str | None) -> int:
    """`TIER=true` or `TIER=false` for each tier of the event, as a step's outputs are written."""
    tiers = required_by(project, event)
    not_due = filtered_out(project.root, event, tiers, base)
    due = {each.tier: each.tier not in not_due for each in tiers}
    for tier, is_due in due.items():
        console.say(f"{tier}={str(is_due).lower()}")
    console.answer({"due": due})
    return 0


def _last_attempts(reports: Path) -> tuple[list[Run], dict[Path, str]]:
    """As `find_runs`, without the artifacts of a job that was run again."""
    attempts: dict[str, dict[int, Path]] = {}
    for folder in reports.glob("tiers-*-attempt-*"):
        if found := re.fullmatch(r"(.*)-attempt-([0-9]+)", folder.name):
            attempts.setdefault(found[1], {})[int(found[2])] = folder
    earlier: set[Path] = set()
    for folders in attempts.values():
        del folders[max(folders)]
        earlier.update(folders.values())
    runs, unreadable = find_runs(reports)
    return (
        [run for run in runs if earlier.isdisjoint(run.folder.parents)],
        {place: text for place, text in unreadable.items() if earlier.isdisjoint(place.parents)},
    )


def _lines(
    tiers: list[EventTier], not_due: set[str], runs: list[Run], checkout: Checkout
) -> list[_Line]:
    lines = {}  # the events of `promotion` may share a target
    for tier in tiers:
        for target in tier.targets:
            proof = prove(target, tier.ci.shards, runs, checkout)
            # A tier that was not due needs no report, but a failure on this commit still counts.
            reports = [run.report for run in proof.runs if run.report.commit == checkout.commit]
            excused = tier.tier in not_due and not any(report.exit_code for report in reports)
            lines[str(target)] = _Line(tier, target, None if excused else proof)
    return list(lines.values())


def _not_superseded(
    unreadable: dict[Path, str], found: list[Run], used: list[Run]
) -> Iterator[str]:
    """A damaged report matters unless the runs that count in its place are all later."""
    for folder, problem in unreadable.items():
        counted = [run.folder for run in used if run.folder.parent == folder.parent]
        siblings = [run.folder for run in found if run.folder.parent == folder.parent]
        if min(counted, default=max(siblings, default=folder)) <= folder:
            yield problem


def _job_problems(graph: Graph, not_due: set[str]) -> Iterator[str]:
    """A job can fail with no report to show for it, or with an earlier attempt's."""
    try:
        jobs = msgspec.json.decode(os.environ.get(JOBS_VARIABLE) or "{}", type=dict[str, _Job])
    except msgspec.DecodeError as error:
        fix = "Set it to toJSON(needs), or leave it unset."
        raise UsageError(f"{JOBS_VARIABLE} cannot be read: {error}.", fix) from None
    for name in graph.calls_before_gate:
        if not jobs:
            console.warn(f"The hand-written job {name} is not judged: only Actions has its result.")
        elif name not in jobs:
            yield f"The job {name} has no result. Run `tiers workflows`."
    for name, job in jobs.items():
        filters = graph.filters_of(name)
        if job.result == "skipped" and filters and not_due.issuperset(filters):
            continue
        if job.result != "success" and not graph.is_advisory(name):
            yield f"The job {name} ended as {job.result}."


def _broken_floors(project: Project, lines: list[_Line]) -> Iterator[str]:
    for name, floor in project.config.ci.coverage.items():
        for platform in PLATFORMS:
            runs: list[Run] = []
            due = set()
            for line in lines:
                if (
                    line.proof
                    and line.tier.tier in floor.tiers
                    and line.target.platform == platform
                ):
                    due.add(line.tier.tier)
                    runs += line.proof.runs
            if due != set(floor.tiers):
                continue
            try:
                percent = coverage_of(runs).percent
            except TiersError as error:
                yield f"ci.coverage.{name} cannot be judged: {error}"
                continue
            figure = f"Coverage of {' and '.join(floor.tiers)} on {platform} is {percent:.2f}%"
            if percent < floor.min:
                yield f"{figure}, and ci.coverage.{name}.min is {floor.min:g}."
            else:
                console.say(f"{figure}.")


def _announce(event: str, commit: str, lines: list[_Line], problems: list[str]) -> GateVerdict:
    failures = list(problems)
    advice: list[str] = []
    remarks: list[str] = []
    for line in lines:
        if not line.proof:
            continue
        flaws = [f"{line.target}: {flaw.detail}" for flaw in line.proof.flaws]
        if line.tier.ci.advisory:
            advice += flaws
        else:
            failures += flaws
        remarks += [f"{line.target}: {text}" for text in line.proof.remarks()]
    console.table(_HEADER, [line.cells() for line in lines])
    for text in advice:
        console.warn(f"advisory: {_one_line(text)}")
    for text in remarks:
        console.warn(_one_line(text))
    for text in failures:
        console.error(_one_line(text))
    verdict = f"The gate {'failed' if failures else 'passed'} for {event} at {commit[:12]}."
    console.say(verdict, "red" if failures else "green")
    results = [f"{line.target}: {line.result}" for line in lines]
    console.job_summary(verdict, "\n".join([*results, "", *failures, *advice, *remarks]))
    console.answer(
        {
            "event": event,
            "commit": commit,
            "tiers": [line.document() for line in lines],
            "problems": failures,
            "warnings": [*advice, *remarks],
        }
    )
    return GateVerdict(verdict, bool(failures), [*failures, *advice, *remarks])


def _one_line(text: str) -> str:
    """A report quotes its tests, and Actions obeys a line that starts with `::`."""
    return " ".join(text.split())
