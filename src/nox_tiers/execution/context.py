"""A run in progress, and its way into the sandbox."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nox_tiers import console
from nox_tiers.errors import from_os_error
from nox_tiers.files import remove
from nox_tiers.handoff import Provided
from nox_tiers.interrupts import Interrupts
from nox_tiers.plan import Plan
from nox_tiers.redact import Redactor
from nox_tiers.sandbox.output import Output
from nox_tiers.sandbox.sealed import Sandbox, sealed
from nox_tiers.sandbox.workspace import Workspace


class Context(NamedTuple):
    plan: Plan
    interrupts: Interrupts
    redactor: Redactor
    canaries: dict[str, str]
    """The fake secret of each canary variable and file."""


def begin(plan: Plan, interrupts: Interrupts) -> Context:
    """Make the canaries, and from now on mask them and the secrets."""
    declared = plan.settings.canaries
    canaries = {name: os.urandom(12).hex() for name in (*declared.env, *declared.files)}
    secrets = plan.secret_values(os.environ)
    for line in {line for value in secrets.values() for line in value.splitlines() if line.strip()}:
        console.workflow_command("add-mask", line)
    hidden = secrets | canaries
    console.hide(hidden)
    return Context(plan, interrupts, Redactor(hidden), canaries)


@contextlib.contextmanager
def entered(
    context: Context, provided: Provided, workspace: Workspace, log: Path, *, echo: bool = True
) -> Iterator[Sandbox]:
    """The tier's sandbox. On leaving it, every process has ended and all output is in `log`."""
    plan, interrupts = context.plan, context.interrupts
    drop_stale_bytecode(plan.root, provided.bytecode)
    interrupts.defer = True
    output = Output(log, context.redactor, echo=echo)
    try:
        with sealed(plan, provided, workspace, output, interrupts, context.canaries) as box:
            if box.isolation.warning:
                console.warn(box.isolation.warning)
            yield box
    finally:
        output.close()
        remove(bytecode_of(workspace.root, provided.bytecode))
    if output.log_error:
        raise from_os_error(OSError(*output.log_error.args, str(log)))


def bytecode_of(folder: Path, prefix: Path) -> Path:
    """Where PYTHONPYCACHEPREFIX puts the bytecode of a folder."""
    return prefix / folder.relative_to(folder.anchor)


def drop_stale_bytecode(root: Path, prefix: Path) -> None:
    """Python trusts a source's size and whole-second time. The change time tells of any edit."""
    mirror = str(bytecode_of(root, prefix))
    for folder, _, names in os.walk(mirror):
        sources = f"{root}{folder.removeprefix(mirror)}"
        for name in (name for name in names if name.endswith(".pyc")):
            with contextlib.suppress(OSError):
                source = Path(sources, f"{name.partition('.cpython')[0]}.py").stat()
                if max(source.st_ctime_ns, source.st_mtime_ns) >= (
                    Path(folder, name).stat().st_mtime_ns
                ):
                    Path(folder, name).unlink()
