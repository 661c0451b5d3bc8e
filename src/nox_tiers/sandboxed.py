"""The stages up to the sandbox, for the commands that enter it and judge no run."""

import contextlib
import sys
from collections.abc import Iterator

from nox_tiers.cache.store import Cache
from nox_tiers.inputs.tree import snapshot
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import prepare
from nox_tiers.runners.choose import runner_for
from nox_tiers.sandbox.enter import Sandbox, enter
from nox_tiers.sandbox.secrets import hide_secrets
from nox_tiers.sandbox.workspace import Workspace
from nox_tiers.system.interrupts import handling_interrupts


@contextlib.contextmanager
def sandboxed(plan: Plan, *, echo: bool) -> Iterator[Sandbox]:
    """The tier's sandbox. Its output goes to `folders.log`, and with `echo` to the console too."""
    with handling_interrupts(), Cache() as cache:
        secrets = hide_secrets(plan)
        with contextlib.redirect_stdout(sys.stderr):  # standard output is the command's alone
            tree = snapshot(plan.root, cache, has_checkout=plan.has_checkout)
            prepared = prepare(plan, runner_for(plan).packages, tree, cache, quiet=not echo)
        with Workspace(plan.root) as workspace:
            workspace.keep = plan.options.keep
            with enter(
                plan, prepared, workspace, secrets, workspace.log, echo=echo, fold=False
            ) as box:
                yield box
