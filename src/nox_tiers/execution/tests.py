"""A tier's commands in their order: services, `before`, tests, `on-failure`, `after`."""

import time
from pathlib import Path

from nox_tiers import console, process
from nox_tiers.execution import durations
from nox_tiers.execution.context import Context, entered
from nox_tiers.execution.probing import runner_command, warm_bytecode
from nox_tiers.files import signature_of
from nox_tiers.handoff import Provided
from nox_tiers.report.events import read_results
from nox_tiers.report.evidence import Evidence
from nox_tiers.report.record import Report, Result, Results
from nox_tiers.report.verdict import judge
from nox_tiers.sandbox.sealed import Sandbox
from nox_tiers.sandbox.workspace import Workspace


def execute(
    context: Context, provided: Provided, report: Report, evidence: Evidence
) -> list[Result]:
    """Run the tier and fill in the report. Returns the tests that failed."""
    plan, settings = context.plan, context.plan.settings
    with Workspace(plan.root) as workspace:
        try:
            with (
                console.folded(plan.variant.session),
                entered(context, provided, workspace, evidence.log) as box,
            ):
                report.isolation = box.isolation.kind
                report.notes += filter(None, [box.isolation.warning])
                try:
                    results = _run_and_judge(box, provided, workspace, report, evidence)
                finally:
                    if report.status not in ("passed", "interrupted"):
                        report.notes += box.close_with("on-failure", settings.on_failure)
                    report.problems += box.close_with("after", settings.after)
        finally:
            evidence.take(workspace.evidence)
        if results:
            durations.record(plan, provided.scratch, results)
            evidence.write_results(results)
        report.problems += [
            f"The canary {name} reached the output or the evidence."
            for name in context.canaries
            if name in context.redactor.seen
        ]
        if report.status == "passed" and (report.problems or context.interrupts.count):
            report.status = "failed" if report.problems else "interrupted"
        workspace.keep = plan.options.keep or report.status in ("failed", "timed-out")
        report.home = str(workspace.home) if workspace.keep else None
    return [result for result in results.results if result.outcome == "failed"] if results else []


def _run_and_judge(
    box: Sandbox, provided: Provided, workspace: Workspace, report: Report, evidence: Evidence
) -> Results | None:
    plan, settings = box.plan, box.plan.settings
    ending = box.start_services()
    started = time.monotonic()

    def deadline() -> float | None:
        return None if plan.timeout is None else started + plan.timeout

    if ending.succeeded:
        ending = box.run_all("before", settings.before, deadline())
    if ending.succeeded:
        paused = time.monotonic()  # this work is ours, and not on the tier's clock
        ending = warm_bytecode(box, provided, workspace)
        started += time.monotonic() - paused
    if not ending.succeeded:
        judge(report, plan, ending, None, None)
        return None

    ours = workspace.evidence / "junit.xml"
    theirs = plan.root / box.filled([settings.junit])[0] if settings.junit else None
    left_over = _signature(theirs)
    running: list[str] = []
    command = runner_command(box, provided, workspace)
    box.supervisor.output.say(f"$ {process.quote(command)}")
    ending = box.supervisor.run(
        command,
        deadline(),
        attended=plan.options.interactive,
        before_stopping=lambda: running.extend(read_results(workspace.probe).running),
    )
    report.timings["tests"] = round(time.monotonic() - started, 3)
    ending = ending._replace(problem=ending.problem or box.services.casualty())

    if theirs and theirs != ours and _signature(theirs) not in (None, left_over):
        ours.write_bytes(theirs.read_bytes())
        evidence.copy_masked(ours, theirs)
    results = read_results(workspace.probe) if settings.is_pytest else None
    if results and running:
        results.running = running
    judge(report, plan, ending, ours if settings.is_pytest or theirs else None, results)
    if plan.runner.junit_copy and ours.is_file():
        evidence.copy_masked(ours, plan.runner.junit_copy)
    return results


def _signature(junit: Path | None) -> str | None:
    """Tells this run's JUnit from one that an earlier run left in the project."""
    return signature_of(junit.stat()) if junit and junit.is_file() else None
