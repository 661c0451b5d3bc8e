"""The stage `remember`: the only writer of reports, of the history and of passes."""

import os
import time

from msgspec.structs import replace

from nox_tiers.cache.trim import trim
from nox_tiers.history.evidence import Evidence
from nox_tiers.history.history import History
from nox_tiers.history.report import Hosts, Program, Report, RunOptions, Status
from nox_tiers.inputs.audit import outputs_of
from nox_tiers.inputs.scan import TooManyFilesError
from nox_tiers.judge.verdict import Execution, Verdict
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.provision.tools import versions_of
from nox_tiers.runners.choose import can_collect
from nox_tiers.select import cached
from nox_tiers.select.flaky import state_of
from nox_tiers.select.manifest import ChangedError, Manifest, manifest_of
from nox_tiers.select.selection import Selection
from nox_tiers.show.wording import rerun_command
from nox_tiers.system import console
from nox_tiers.system.masking import Masker

_MOST_FILES = 1000
_MOST_PROGRAMS = 20
_SHORTEST_VALUE = 4  # masking the `1` of a passed DEBUG=1 would only spoil other words


def remember(
    plan: Plan,
    prepared: Prepared,
    selection: Selection,
    execution: Execution,
    verdict: Verdict,
    evidence: Evidence,
    history: History,
) -> Report:
    outcome = execution.outcome
    evidence.write_results(outcome)
    if can_collect(plan.variant):
        # Under --failed, the runner collects every file that holds a failing test.
        collected_all = not outcome.narrowed and (plan.options.failed or selection.choice.is_whole)
        history.add_results(outcome, evidence.masker, collected_all=collected_all)
    if selection.affected:
        is_unexplained = verdict.status is Status.FAILED and not verdict.failures
        selection.affected.remember(outcome, execution.usage.wrote, is_unexplained=is_unexplained)
    manifest = _manifest(plan, prepared, selection, execution)
    hosts = (
        selection.earlier_pass.report.hosts if selection.earlier_pass else execution.closing.hosts
    )
    has_state = verdict.failures and not execution.audit.changed
    report = replace(
        _report(plan, prepared, verdict, evidence, outcome.seconds),
        hints=list(execution.hints),
        cpu_seconds=execution.closing.cpu_seconds,
        programs=[Program(*each) for each in execution.closing.programs[:_MOST_PROGRAMS]],
        hosts=Hosts(list(hosts.reached), list(hosts.refused)),
        changed=list(execution.audit.changed[:_MOST_FILES]),
        untracked=_untracked(plan, prepared, selection, execution)[:_MOST_FILES],
        state=state_of(plan, prepared, selection.choice) if has_state else None,
    )
    report = _write(report, evidence, history)

    is_red = verdict.status is not Status.PASSED and not verdict.partial and not plan.options.shard
    if verdict.failures or verdict.flaky or is_red:  # on the same inputs, whatever the options
        cached.withdraw_pass(plan, prepared)
    elif manifest and verdict.status is Status.PASSED and not verdict.partial:
        cached.keep_pass(plan, prepared, manifest, evidence.folder)
    trim(prepared.tree.cache)
    return report


def remember_error(
    plan: Plan, prepared: Prepared | None, verdict: Verdict, evidence: Evidence, history: History
) -> Report:
    return _write(_report(plan, prepared, verdict, evidence, None), evidence, history)


def _write(report: Report, evidence: Evidence, history: History) -> Report:
    mask = evidence.masker.values
    report = replace(
        report,
        problems=mask(report.problems),
        notes=mask(report.notes),
        skips={mask(reason): count for reason, count in report.skips.items()},
        rerun=mask(report.rerun),
        hints=mask(report.hints),
        changed=mask(report.changed),
        untracked=mask(report.untracked),
        programs=[evidence.masked(program) for program in report.programs],
        ignored=mask(report.ignored),
        hosts=evidence.masked(report.hosts),
        options=report.options and evidence.masked(report.options),
    )
    history.add_report(report, evidence.folder)
    return report


def _manifest(
    plan: Plan, prepared: Prepared, selection: Selection, execution: Execution
) -> Manifest | None:
    """The inputs that a pass would stand for, unless they changed while it ran."""
    if selection.files is None:
        return None
    try:
        manifest = manifest_of(
            plan,
            prepared,
            selection.files,
            execution.usage,
            set(execution.outputs),
            execution.began_ns,
        )
        doubts = [*execution.audit.changed, *execution.audit.appeared]
    except ChangedError as changed:
        doubts = [str(changed)]
    except TooManyFilesError:
        doubts = ["the number of files"]
    if doubts:
        console.debug(f"--cached: no pass is kept, as {doubts[0]} changed during the run")
    if doubts or execution.outside_environments or execution.usage.is_incomplete:
        return None
    return manifest


def _untracked(
    plan: Plan, prepared: Prepared, selection: Selection, execution: Execution
) -> list[str]:
    if not selection.earlier_pass:
        return list(execution.audit.untracked)
    tree = prepared.tree
    still_ignored = set(selection.earlier_pass.report.untracked) - set(tree.listed)
    return sorted(still_ignored | tree.untracked - outputs_of(plan, tree, []))


def _report(
    plan: Plan,
    prepared: Prepared | None,
    verdict: Verdict,
    evidence: Evidence,
    seconds: float | None,
) -> Report:
    timings = {"total": round(time.monotonic() - evidence.clock, 3)}
    if seconds is not None:
        timings["tests"] = round(seconds, 3)
    rerun = (
        "" if verdict.status is Status.PASSED else rerun_command(plan, corrected=verdict.refused)
    )
    report = Report(
        tier=plan.variant.tier,
        status=verdict.status,
        counts=verdict.counts,
        cached=verdict.cached,
        partial=bool(verdict.partial),
        isolation=verdict.isolation,
        commit=evidence.commit.result(),
        uncommitted=evidence.uncommitted.result(),
        platform=plan.platform.name,
        row=dict(plan.variant.row) or None,
        shard=plan.options.shard,
        started=evidence.started,
        timings=timings,
        timeout=plan.timeout,
        config_hash=plan.config_hash,
        problems=verdict.problems,
        notes=[*verdict.notes, *evidence.notes],
        skips=verdict.skips,
        evidence=evidence.folder.relative_to(plan.root).as_posix(),
        home=verdict.home,
        rerun=_without_passed_values(plan, rerun),
        coverage=verdict.coverage,
        in_ci=plan.in_ci,
        modules=plan.settings.modules or [],
        options=_options(plan),
        variables=sorted(plan.passed_values(os.environ)),
    )
    return _with_prepared(report, prepared, verdict) if prepared else report


def _with_prepared(report: Report, prepared: Prepared, verdict: Verdict) -> Report:
    environment = prepared.environment
    tools = {tool.name: "" for tool in prepared.tools}
    if verdict.is_failure:  # asking takes a process for each tool
        tools = versions_of(prepared.tools, prepared.tree.cache.remember)
    return replace(
        report,
        timings=report.timings | {"provision": round(prepared.seconds, 3)},
        python=environment.version if environment else None,
        packages=dict(sorted(environment.packages.items())) if environment else None,
        binary=prepared.binary and replace(prepared.binary, started=verdict.binary_started),
        runtimes={name: runtime.version for name, runtime in prepared.runtimes.items()},
        tools=tools,
        ignored=list(prepared.ignored[:_MOST_FILES]),
        substitutes=list(prepared.substitutes),
        notes=list(dict.fromkeys([*prepared.notes, *report.notes])),
    )


def _options(plan: Plan) -> RunOptions:
    options = plan.options
    return RunOptions(
        offline=options.offline,
        workers=options.workers,
        timeout=options.timeout,
        retries=options.retries,
        repeat=options.repeat,
        runtime=options.runtime,
        runner_args=[_without_passed_values(plan, word) for word in options.runner_args],
    )


def _without_passed_values(plan: Plan, text: str) -> str:
    """The caller's shell may have put one on the command line, as in `--url "$SERVER"`."""
    typed = {}
    for name, value in plan.passed_values(os.environ).items():
        if len(value) >= _SHORTEST_VALUE and value in text:
            typed[name] = value
    return Masker(typed).text(text) if typed else text
