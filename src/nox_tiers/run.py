"""One run of one tier. It goes one way, and no stage changes what an earlier one returned.

config -> plan -> prepare -> select -> execute -> judge -> remember -> show
"""

from nox_tiers.cache.store import Cache
from nox_tiers.config.options import Options
from nox_tiers.config.project import Project, Variant
from nox_tiers.execute import execute
from nox_tiers.history.evidence import Evidence
from nox_tiers.history.history import History
from nox_tiers.history.report import Report
from nox_tiers.judge.verdict import judge, judge_error
from nox_tiers.plan import plan_for
from nox_tiers.provision.prepare import prepare
from nox_tiers.remember import remember, remember_error
from nox_tiers.runners.choose import runner_for
from nox_tiers.sandbox.secrets import hide_secrets
from nox_tiers.sandbox.workspace import Workspace
from nox_tiers.select.failed import select_failed
from nox_tiers.select.replay import Replay
from nox_tiers.select.stage import select
from nox_tiers.show.summary import show
from nox_tiers.system.errors import TiersError, UsageError
from nox_tiers.system.interrupts import handling_interrupts, interrupts


def run(
    project: Project, variant: Variant, options: Options, replay: Replay | None = None
) -> Report:
    """`project` and `options` are what the stage `config` made of the files and the arguments."""
    plan = plan_for(project, variant, options)
    history = History(plan.root, variant)
    runner_for(plan)  # these two refuse a wrong option before any slow work
    if options.failed:
        select_failed(plan, history)

    with handling_interrupts():
        secrets = hide_secrets(plan)
        evidence = Evidence(plan, secrets.masker)
        prepared = None
        try:
            with Cache() as cache, Workspace(plan.root) as workspace:
                prepared = prepare(plan, cache)
                selection = select(plan, prepared, history, replay)
                execution = execute(plan, prepared, selection, workspace, evidence, secrets)
                verdict = judge(plan, selection, execution)
                workspace.keep = verdict.home is not None
                interrupts.defer()
                report = remember(plan, prepared, selection, execution, verdict, evidence, history)
        except (KeyboardInterrupt, TiersError, OSError) as error:
            interrupts.defer()
            verdict = judge_error(plan, error)
            report = remember_error(plan, prepared, verdict, evidence, history)
            if isinstance(error, UsageError):  # it gets one message and exit code 2, and no summary
                raise
        show(plan, report, verdict)
    return report
