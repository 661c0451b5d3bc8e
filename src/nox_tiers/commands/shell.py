"""`tiers shell`: a shell, or one command, inside exactly a tier's environment."""

import contextlib
import os
import shutil
import sys

import msgspec

from nox_tiers import console
from nox_tiers.config.project import Project
from nox_tiers.errors import INTERRUPTED, TiersError, UsageError
from nox_tiers.execution.context import begin, entered
from nox_tiers.interrupts import handling_interrupts
from nox_tiers.options import Options
from nox_tiers.platforms import WINDOWS
from nox_tiers.provision.cache import Cache
from nox_tiers.provision.needs import require
from nox_tiers.provision.provide import provide
from nox_tiers.run import plan_for
from nox_tiers.sandbox.workspace import Workspace


def shell(project: Project, name: str, options: Options) -> int:
    variant, *others = project.select(name, options.row)
    if others:
        key, value = next(pair for pair in variant.row.items() if pair[0] not in options.row)
        raise UsageError(f"`{name}` is a matrix.", f"Choose a row, as in --row {key}={value}.")
    plan = plan_for(project, variant, msgspec.structs.replace(options, runner_args=[]))
    if options.plan:
        from nox_tiers.commands.preview import show_plans

        return show_plans([plan])
    with handling_interrupts() as interrupts, Cache() as cache:
        context = begin(plan, interrupts)
        with contextlib.redirect_stdout(sys.stderr):  # standard output is the command's alone
            provided = provide(plan, require(plan, cache.remember), cache)
        with Workspace(plan.root) as workspace:
            workspace.keep = options.keep
            with entered(context, provided, workspace, workspace.evidence / "output.log") as box:
                ending = box.start_services()
                if ending.succeeded:
                    command = options.runner_args or [_shell()]
                    ending = box.supervisor.run(command, None, attended=True)
    if options.keep:
        console.say(f"Home kept: {workspace.home}")
    if ending.problem:
        raise TiersError(ending.problem)
    code = ending.returncode or 0
    return INTERRUPTED if ending.stopped else code if code >= 0 else 128 - code


def _shell() -> str:
    return os.environ["COMSPEC"] if WINDOWS else shutil.which("bash") or "/bin/sh"
