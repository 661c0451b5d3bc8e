"""One run of one tier: config -> plan -> provision -> sandbox -> report."""

import contextlib
import os
import time

from nox_tiers import git, platforms
from nox_tiers.config.project import Project, Variant
from nox_tiers.errors import PrerequisiteError, TiersError, UsageError, from_os_error
from nox_tiers.execution import passes
from nox_tiers.execution.collection import collect as collect
from nox_tiers.execution.context import Context, begin
from nox_tiers.execution.cores import holding_cores
from nox_tiers.execution.tests import execute
from nox_tiers.interrupts import handling_interrupts
from nox_tiers.options import Options
from nox_tiers.plan import Plan, make_plan
from nox_tiers.provision.cache import Cache
from nox_tiers.provision.needs import on_its_platform, survey
from nox_tiers.provision.provide import provide
from nox_tiers.report.evidence import Evidence, last_failures
from nox_tiers.report.record import Report, Result
from nox_tiers.report.summary import summarize


def plan_for(project: Project, variant: Variant, options: Options) -> Plan:
    rerun = options.failed and variant.settings.is_pytest
    failures = last_failures(project.root, variant) if rerun else None
    return make_plan(project, variant, options, platforms.current(), os.environ, failures)


def run(plan: Plan, *, may_be_absent: bool = False) -> Report:
    """`may_be_absent` lets a matrix row that cannot run here be reported as not run."""
    started, failures = time.monotonic(), []
    with handling_interrupts() as interrupts:
        context = begin(plan, interrupts)
        evidence = Evidence(plan.root, plan.variant, context.redactor)
        report = _blank_report(plan, evidence)
        try:
            with Cache() as cache:
                failures = _stages(context, cache, report, evidence, may_be_absent)
        except KeyboardInterrupt:
            report.status = "interrupted"
        except (TiersError, OSError) as error:
            report.status = "error"
            report.problems.append(
                str(from_os_error(error) if isinstance(error, OSError) else error)
            )
            if isinstance(error, UsageError):
                evidence.finish(report)
                raise
        interrupts.defer = True
        report.timings["total"] = round(time.monotonic() - started, 3)
        evidence.finish(report)
        summarize(plan, report, failures)
    return report


def _stages(
    context: Context, cache: Cache, report: Report, evidence: Evidence, may_be_absent: bool
) -> list[Result]:
    plan, started = context.plan, time.monotonic()
    host = survey(plan, cache.remember)
    report.notes += host.absent
    if host.lacks:
        excused = (plan.settings.optional and not plan.strict) or not on_its_platform(plan)
        if not (may_be_absent and excused):
            raise PrerequisiteError("\n".join(host.lacks))
        report.status, report.notes = "not-run", host.lacks
        return []

    never_reused = passes.why_never_reused(plan)
    inputs = None if never_reused else passes.inputs_digest(plan, cache)
    provided = provide(plan, host, cache)
    report.notes += provided.notes
    report.python = provided.environment.version if provided.environment else None
    report.binary = provided.binary
    report.runtimes = {name: runtime.version for name, runtime in provided.runtimes.items()}
    report.timings["provision"] = round(time.monotonic() - started, 3)

    key = passes.pass_key(plan, provided, inputs) if inputs else None
    if plan.options.cached and key and passes.recall(key, cache, report, evidence):
        return []
    if plan.options.cached and never_reused:
        report.notes.append(f"--cached does not apply to this run: {never_reused}")
    with contextlib.ExitStack() as stack:
        if plan.options.beside_others:
            stack.enter_context(holding_cores(cache.root / "locks", plan.runner.workers))
        failures = execute(context, provided, report, evidence)
    # A pass proves nothing of inputs that were edited while it ran.
    if key and (report.status != "passed" or passes.inputs_digest(plan, cache) == inputs):
        passes.remember(key, cache, report, evidence)
    return failures


def _blank_report(plan: Plan, evidence: Evidence) -> Report:
    return Report(
        tier=plan.variant.tier,
        status="error",
        partial=bool(plan.partial),
        commit=git.commit(plan.root),
        uncommitted=git.uncommitted(plan.root),
        platform=plan.platform.name,
        row=dict(plan.variant.row) or None,
        shard=plan.options.shard,
        started=evidence.started,
        timeout=plan.timeout,
        config_hash=plan.config_hash,
        evidence=evidence.folder.relative_to(plan.root).as_posix(),
    )
