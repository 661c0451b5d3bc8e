"""One run of one tier: config -> plan -> provision -> sandbox -> runner -> judge -> report."""

from functools import partial

from nox_tiers.cache.cores import sharing_cores
from nox_tiers.cache.store import Cache
from nox_tiers.history.evidence import Evidence
from nox_tiers.history.failing import remember_failures
from nox_tiers.history.report import Report
from nox_tiers.history.runs import earlier_failures
from nox_tiers.inputs.tree import snapshot
from nox_tiers.judge.hints import explain, outside_environments
from nox_tiers.judge.provenance import Inputs, Provenance
from nox_tiers.judge.verdict import Findings, Verdict, judge, judge_error
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared, prepare
from nox_tiers.runners.base import Execute, run_tests
from nox_tiers.runners.choose import runner_for
from nox_tiers.sandbox.enter import enter
from nox_tiers.sandbox.secrets import Secrets, hide_secrets
from nox_tiers.sandbox.workspace import Workspace
from nox_tiers.select.cached import Passes
from nox_tiers.show.summary import summarize
from nox_tiers.system.errors import TiersError, UsageError
from nox_tiers.system.interrupts import handling_interrupts, interrupts


def run(plan: Plan) -> Report:
    runner = runner_for(plan)
    with handling_interrupts():
        secrets = hide_secrets(plan)
        evidence = Evidence(plan, secrets.masker)
        prepared = None
        try:
            with Cache() as cache:
                tree = snapshot(plan.root, cache, has_checkout=plan.has_checkout)
                prepared = prepare(plan, runner.packages, tree, cache)
                inputs = Inputs(plan, runner, prepared)
                passes = Passes(plan, runner, inputs)
                if not (verdict := passes.recall(evidence)):
                    test = partial(_test, prepared, inputs, evidence, secrets)
                    with sharing_cores(cache, runner.workers, plan.options.beside_others):
                        if plan.options.affected:
                            from nox_tiers.select.affected.session import (
                                Affected,  # late: seldom needed
                            )

                            affected = Affected(plan, prepared, inputs.tree, secrets.masker)
                            verdict, provenance = affected.run(test)
                        else:
                            verdict, provenance = test(plan, run_tests)
                    verdict = passes.remember(verdict, provenance, evidence)
        except UsageError as error:  # it gets one message and exit code 2, and no summary
            evidence.write_report(prepared, judge_error(plan, error))
            raise
        except (KeyboardInterrupt, TiersError, OSError) as error:
            verdict = judge_error(plan, error)
        interrupts.defer()
        report = evidence.write_report(prepared, verdict)
        summarize(plan, report, verdict)
    return report


def _test(
    prepared: Prepared,
    inputs: Inputs,
    evidence: Evidence,
    secrets: Secrets,
    plan: Plan,
    execute: Execute,
) -> tuple[Verdict, Provenance]:
    earlier = earlier_failures(plan.root, plan.variant, lambda: inputs.state)
    with Workspace(plan.root) as workspace:
        with (
            evidence.taking(workspace.evidence),
            enter(plan, prepared, workspace, secrets, evidence.log) as box,
        ):
            outcome = execute(runner_for(plan), box, earlier)
            closing = box.close(failed=judge(plan, outcome).is_failure)
        remember_failures(plan, outcome, secrets.masker)
        evidence.write_results(outcome)
        findings = Findings(
            secrets.leaked_canaries(),
            inputs.audit(outcome, closing.sightings),
            outside_environments(plan, closing.sightings),
            explain(box, outcome, closing, evidence.log),
        )
        verdict = judge(plan, outcome, closing, findings)
        workspace.keep = verdict.home is not None
    return verdict, findings.provenance
