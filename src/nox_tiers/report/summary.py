"""What a person reads when a run ends."""

from collections.abc import Sequence

from nox_tiers import console, process
from nox_tiers.plan import Plan
from nox_tiers.report.record import Counts, Report, Result

_SHOWN_REASONS = 12
_MOST_ANNOTATIONS = 10  # GitHub shows no more for one step


def summarize(plan: Plan, report: Report, failures: Sequence[Result]) -> None:
    headline = f"{plan.variant.session}: {_headline(report)}"
    lines = [f"Partial: {plan.partial}, so it is no proof of the tier."] if plan.partial else []
    reasons = list(report.skips.items())
    lines += [f"{count:>4} skipped: {reason}" for reason, count in reasons[:_SHOWN_REASONS]]
    if len(reasons) > _SHOWN_REASONS:
        lines.append(f"     and {len(reasons) - _SHOWN_REASONS} more reasons, in report.json")
    lines += [*report.problems, *(f"Note: {note}" for note in report.notes)]
    lines.append(f"Evidence: {report.evidence}")
    lines += [f"Home kept: {report.home}"] if report.home else []
    lines += [f"Rerun: {rerun_command(plan)}"] if report.exit_code else []
    lines += ["Only the failures: put --failed first after `--`"] if failures else []
    body = "\n".join(lines)

    colour = {"passed": "green", "not-run": "yellow"}.get(report.status, "red")
    console.say(f"\n{headline}", colour)
    console.say("\n".join(f"  {line}" for line in body.splitlines()), foreign=True)
    console.job_summary(headline, body)
    for failure in failures[:_MOST_ANNOTATIONS]:
        place = {"file": failure.file, "line": str(failure.line or 1), "title": failure.test}
        console.workflow_command("error", failure.message, **place)
    if report.exit_code and not failures:
        console.workflow_command("error", "\n".join(report.problems), title=headline)


def tabulate(runs: Sequence[tuple[str, Report]]) -> None:
    console.say()
    console.table(
        ("Tier", "Status", "Passed", "Failed", "Skipped", "Time"),
        [
            (
                name,
                _status(report),
                *map(str, (report.counts.passed, report.counts.failed, report.counts.skipped)),
                console.duration(report.timings.get("total", 0)),
            )
            for name, report in runs
        ],
    )


def rerun_command(plan: Plan) -> str:
    typed = plan.options.typed
    session = f'"{plan.variant.session}"' if plan.variant.row else plan.variant.session
    return f"nox -s {session} -- {process.quote(typed)}" if typed else f"nox -s {session}"


def _status(report: Report) -> str:
    marks = [mark for mark in ("cached", "partial") if getattr(report, mark)]
    marks += [f"shard {report.shard}"] if report.shard else []
    status = "not run" if report.status == "not-run" else report.status
    return f"{status} ({', '.join(marks)})" if marks else status


def _headline(report: Report) -> str:
    parts = [_status(report)] + ([str(report.counts)] if report.counts != Counts() else [])
    if "tests" in report.timings:
        limit = f" of {console.duration(report.timeout)}" if report.timeout else ""
        parts.append(f"{console.duration(report.timings['tests'])}{limit}")
    parts += [f"isolation: {report.isolation}"] if report.isolation else []
    return " | ".join(parts)
