"""The stage `execute`: the selected tests run in the tier's sandbox."""

import contextlib
import shutil
import sys
import time
from collections.abc import Iterator

from nox_tiers.cache.store import Cache
from nox_tiers.history.evidence import Evidence
from nox_tiers.inputs.audit import audit, outputs_of, usage_of
from nox_tiers.judge.hints import explain, outside_environments
from nox_tiers.judge.verdict import Execution, problems_of
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared, prepare
from nox_tiers.runners.base import run_tests
from nox_tiers.runners.choose import runner_for
from nox_tiers.sandbox.enter import Sandbox, enter
from nox_tiers.sandbox.secrets import Secrets, hide_secrets
from nox_tiers.sandbox.workspace import Workspace
from nox_tiers.select.selection import Selection
from nox_tiers.show.wording import printable
from nox_tiers.system import console
from nox_tiers.system.interrupts import handling_interrupts


def execute(
    plan: Plan,
    prepared: Prepared,
    selection: Selection,
    workspace: Workspace,
    evidence: Evidence,
    secrets: Secrets,
) -> Execution:
    if selection.heading:
        console.say(printable(selection.heading), foreign=True)
    if selection.earlier_pass:
        for file in selection.earlier_pass.evidence:
            shutil.copyfile(file, evidence.folder / file.name)
    if not selection.runs_tests:
        return Execution()

    began_ns = time.time_ns()
    tree = prepared.tree
    runner = runner_for(plan, selection.choice)
    with (
        evidence.taking(workspace.evidence),
        enter(plan, prepared, workspace, secrets, evidence.log) as box,
    ):
        with selection.affected.recording(box) if selection.affected else contextlib.nullcontext():
            outcome = run_tests(runner, box)
        closing = box.close(failed=bool(problems_of(plan, selection, outcome)))
    generated = prepared.environment.written if prepared.environment else ()
    outputs = outputs_of(plan, tree, [*outcome.outputs, *generated])
    usage = usage_of(plan, tree, closing.facts, outcome.loaded)
    return Execution(
        outcome=outcome,
        closing=closing,
        usage=usage,
        audit=audit(tree, usage, set(tree.names_of(outcome.loaded)), outputs, began_ns),
        outputs=frozenset(outputs),
        began_ns=began_ns,
        leaked_canaries=secrets.leaked_canaries(),
        outside_environments=outside_environments(plan, closing.facts),
        hints=explain(box, outcome, closing, evidence.log),
    )


@contextlib.contextmanager
def sandboxed(plan: Plan, *, echo: bool) -> Iterator[Sandbox]:
    """The tier's sandbox, for a command that judges no run.

    Its output goes to `folders.log`, and with `echo` to the console too."""
    with handling_interrupts(), Cache() as cache:
        secrets = hide_secrets(plan)
        with contextlib.redirect_stdout(sys.stderr):  # standard output is the command's alone
            prepared = prepare(plan, cache, quiet=not echo)
        with Workspace(plan.root) as workspace:
            workspace.keep = plan.options.keep
            with enter(
                plan,
                prepared,
                workspace,
                secrets,
                workspace.log,
                echo=echo,
                fold=False,
                is_shell=echo,
            ) as box:
                yield box
