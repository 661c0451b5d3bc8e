"""What a person reads when a run ends."""

import textwrap
from collections.abc import Iterator, Sequence

from nox_tiers.config.options import with_ours_first
from nox_tiers.history.report import Report, Status
from nox_tiers.judge.verdict import Verdict, some
from nox_tiers.plan import Plan
from nox_tiers.provision.runtimes.install import bisect_commands
from nox_tiers.runners.choose import can_collect
from nox_tiers.runners.outcome import Counts, Result
from nox_tiers.show.programs import time_line
from nox_tiers.show.wording import rerun_command, status_of
from nox_tiers.system import console

_COLOURS = {Status.PASSED: "green", Status.NOT_RUN: "yellow"}
_SHOWN_REASONS = 12
_MOST_STACKS = 5
_MOST_ANNOTATIONS = 10  # GitHub shows no more for one step


def show(plan: Plan, report: Report, verdict: Verdict) -> None:
    headline = f"{plan.variant.session}: {_headline(report)}"
    body = "\n".join(_details(plan, report, verdict))
    console.say(f"\n{headline}", _COLOURS.get(report.status, "red"))
    console.say("\n".join(f"  {line}" for line in body.splitlines()), foreign=True)
    console.job_summary(headline, body)
    for failure in verdict.failures[:_MOST_ANNOTATIONS]:
        place = {"file": failure.file, "line": str(failure.line or 1), "title": failure.test}
        console.workflow_command("error", failure.message, **place)
    for result in verdict.flaky[:_MOST_ANNOTATIONS]:
        place = {"file": result.file, "line": str(result.line or 1), "title": result.test}
        console.workflow_command("warning", f"Flaky: it {_how_flaky(result)}", **place)
    if report.exit_code and not verdict.failures:
        console.workflow_command("error", "\n".join(report.problems), title=headline)


def _details(plan: Plan, report: Report, verdict: Verdict) -> Iterator[str]:
    if verdict.partial:
        yield f"Partial: {verdict.partial}, so it is no proof of the tier."
    reasons = list(report.skips.items())
    for reason, count in reasons[:_SHOWN_REASONS]:
        yield f"{count:>4} skipped: {reason}"
    if len(reasons) > _SHOWN_REASONS:
        yield f"     and {len(reasons) - _SHOWN_REASONS} more reasons, in report.json"
    if report.coverage:
        yield f"Coverage: {report.coverage}"
    yield from report.problems
    for result in verdict.failures[:_MOST_STACKS]:
        if result.message.startswith("Timed out: test-timeout"):
            yield f"{result.test}: {textwrap.indent(result.attempts[-1].failure, '  ').lstrip()}"
    for result in verdict.flaky:
        yield f"Flaky: {result.test} {_how_flaky(result)}"
    if plan.options.repeat and report.counts.passed + report.counts.failed:
        yield from _failure_rates(verdict, plan.options.repeat)
    if report.exit_code and report.hosts.refused:
        yield f"Refused: {some(report.hosts.refused)}"
    yield from (f"Hint: {hint}" for hint in report.hints)
    yield from (f"Note: {note}" for note in report.notes)
    if line := time_line(report):
        yield line
    yield f"Evidence: {report.evidence}"
    if report.home:
        yield f"Home kept: {report.home}"
    options = plan.options
    if with_ours_first(options.typed) != options.typed and not verdict.refused:
        corrected = rerun_command(plan, corrected=True)
        yield f"Note: the runner got an option that nox-tiers has too. For ours, run: {corrected}"
    if report.exit_code:
        yield f"Rerun: {rerun_command(plan, corrected=verdict.refused)}"
    is_shortcut = options.rerun or options.failed or options.affected
    if verdict.failures and can_collect(plan.variant) and not is_shortcut:
        yield f"Only the failures: {rerun_command(plan, '--failed')}"
    if report.status in (Status.FAILED, Status.TIMED_OUT):
        for command in bisect_commands(plan, report.runtimes):
            yield f"Find the first bad release: {command}"


def _how_flaky(result: Result) -> str:
    failed = [attempt for attempt in result.attempts if attempt.failure]
    if not any(attempt.began for attempt in failed):
        return "failed in an earlier run, and nothing has changed since"
    return f"passed after {console.counted(len(failed), 'failure')}: {result.message}"


def _failure_rates(verdict: Verdict, repetitions: int) -> Iterator[str]:
    yield f"Failure rates, with --repeat {repetitions}:"
    rates = []
    for result in (*verdict.failures, *verdict.flaky):
        failures = sum(bool(attempt.failure) for attempt in result.attempts)
        if failures:
            rates.append((failures / len(result.attempts), failures, result))
    for rate, failures, result in sorted(rates, key=lambda each: -each[0]):
        yield f"  {rate:4.0%}  {failures}/{len(result.attempts)}  {result.test}"
    if steady := verdict.counts.passed - verdict.counts.flaky:
        yield f"    0%  {console.counted(steady, 'test')} that always passed"


def tabulate(runs: Sequence[tuple[str, Report]]) -> None:
    console.say()
    console.table(
        ("Tier", "Status", "Passed", "Failed", "Skipped", "Time"),
        [
            (
                name,
                status_of(report, with_shard=True),
                *map(str, (report.counts.passed, report.counts.failed, report.counts.skipped)),
                console.duration(report.timings.get("total", 0)),
            )
            for name, report in runs
        ],
    )


def _headline(report: Report) -> str:
    parts = [status_of(report, with_shard=True)]
    if report.counts != Counts():
        parts.append(str(report.counts))
    if "tests" in report.timings:
        limit = f" of {console.duration(report.timeout)}" if report.timeout else ""
        parts.append(f"{console.duration(report.timings['tests'])}{limit}")
    if report.isolation:
        parts.append(f"isolation: {report.isolation}")
    return " | ".join(parts)
