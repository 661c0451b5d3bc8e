"""`tiers gate`: one verdict on an event, from what the config demands and what the reports show."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.ci.changes import untouched
from nox_tiers.ci.expected import Duty, Target, owed_for
from nox_tiers.ci.graph import BUILD, JOBS_VARIABLE, Graph
from nox_tiers.ci.merge import write_merged
from nox_tiers.ci.proof import Proof, not_superseded, prove
from nox_tiers.config.project import Project
from nox_tiers.history.stored import find_runs
from nox_tiers.show.page import GateVerdict, write_page
from nox_tiers.system import console, git
from nox_tiers.system.errors import FAILED, UsageError

_HEADER = ("tier", "platform", "shards", "passed", "failed", "skipped", "coverage", "result")


class _Job(msgspec.Struct):
    result: str


class _Line(NamedTuple):
    duty: Duty
    target: Target
    proof: Proof | None
    """None when the path filter leaves the tier out."""

    def cells(self) -> list[str]:
        proof, start = self.proof, [self.target.variant.session, self.target.platform]
        if not proof:
            return [*start, "-", "-", "-", "-", "-", "not due: its paths are unchanged"]
        words = list(dict.fromkeys(flaw.word for flaw in proof.flaws)) or ["passed"]
        if any(run.report.cached for run in proof.runs):
            words.append("cached")
        if proof.counts.flaky:
            words.append(f"{proof.counts.flaky} flaky")
        result = ", ".join(words)
        return [
            *start,
            f"{len(proof.runs)}/{proof.shards}",
            *map(str, (proof.counts.passed, proof.counts.failed, proof.counts.skipped)),
            "-" if proof.coverage is None else f"{proof.coverage.percent:.1f}%",
            f"{result} (advisory)" if self.duty.ci.advisory else result,
        ]


def gate(project: Project, *, event: str, reports: Path, base: str | None) -> int:
    owed = owed_for(project, event)
    commit, uncommitted = git.commit(project.root), git.uncommitted(project.root)
    if not commit:
        fix = "Run the gate in a git checkout of the commit that was tested."
        raise UsageError(f"{project.root} has no commit to hold the reports against.", fix)
    spared = untouched(project.root, event, owed, base)
    runs, unreadable = find_runs(reports)
    lines: dict[tuple[str, str], _Line] = {}
    for duty in owed:
        for target in duty.targets:
            proof = prove(target, duty.ci.shards, runs, commit, uncommitted)
            # A tier that was not due needs no report, but a failure on this commit still counts.
            excused = duty.tier in spared and not any(
                run.report.commit == commit and run.report.exit_code for run in proof.runs
            )
            line = _Line(duty, target, None if excused else proof)
            lines[target.variant.session, target.platform] = line
    proofs = [line.proof for line in lines.values() if line.proof]
    used = [run for proof in proofs for run in proof.runs]
    folder = write_merged(project.root, event, proofs)
    problems = list(not_superseded(unreadable, runs, used))
    problems += _job_problems(project, event, owed, spared)
    if not runs and any(line.proof and not line.duty.ci.advisory for line in lines.values()):
        problems.append(f"There is no report.json below {reports}.")
    verdict = _announce(event, commit, list(lines.values()), problems)
    write_page(folder / "report.html", used, root=project.root, gate=verdict)
    return FAILED if verdict.failed else 0


def print_due(project: Project, *, event: str, base: str | None) -> int:
    """`TIER=true` or `TIER=false` for each tier of the event, as a step's outputs are written."""
    owed = owed_for(project, event)
    spared = untouched(project.root, event, owed, base)
    for tier in dict.fromkeys(duty.tier for duty in owed):
        console.say(f"{tier}={str(tier not in spared).lower()}")
    return 0


def _job_problems(
    project: Project, event: str, owed: list[Duty], spared: set[str]
) -> Iterator[str]:
    """A job can fail with no report to show for it, or with an earlier attempt's."""
    try:
        jobs = msgspec.json.decode(os.environ.get(JOBS_VARIABLE) or "{}", type=dict[str, _Job])
    except msgspec.DecodeError as error:
        fix = "Set it to toJSON(needs), or leave it unset."
        raise UsageError(f"{JOBS_VARIABLE} cannot be read: {error}.", fix) from None
    advisory = {duty.tier for duty in owed if duty.ci.advisory}
    graph, may_skip = Graph(project, event), set(spared)
    if graph.build_users and spared.issuperset(graph.build_users):
        may_skip.add(BUILD)
    for name in graph.calls_before_gate:
        if not jobs:
            console.warn(f"The hand-written job {name} is not judged: only Actions has its result.")
        elif name not in jobs:
            yield f"The job {name} has no result. Run `tiers workflows`."
    for name, job in jobs.items():
        excused = name in advisory or (job.result == "skipped" and name in may_skip)
        if job.result != "success" and not excused:
            yield f"The job {name} ended as {job.result}."


def _announce(event: str, commit: str, lines: list[_Line], problems: list[str]) -> GateVerdict:
    failures, advice = list(problems), list[str]()
    for line in lines:
        for flaw in line.proof.flaws if line.proof else ():
            (advice if line.duty.ci.advisory else failures).append(f"{line.target}: {flaw.detail}")
    remarks = [f"{ln.target}: {text}" for ln in lines if ln.proof for text in ln.proof.remarks()]
    rows = [line.cells() for line in lines]
    console.table(_HEADER, rows)
    for text in advice:
        console.warn(f"advisory: {_one_line(text)}")
    for text in remarks:
        console.warn(_one_line(text))
    for text in failures:
        console.error(_one_line(text))
    verdict = f"The gate {'failed' if failures else 'passed'} for {event} at {commit[:12]}."
    console.say(verdict, "red" if failures else "green")
    outcomes = [f"{line.target}: {row[-1]}" for line, row in zip(lines, rows, strict=True)]
    console.job_summary(verdict, "\n".join([*outcomes, "", *failures, *advice, *remarks]))
    return GateVerdict(verdict, bool(failures), [*failures, *advice, *remarks])


def _one_line(text: str) -> str:
    """A report quotes its tests, and Actions obeys a line that starts with `::`."""
    return " ".join(text.split())
