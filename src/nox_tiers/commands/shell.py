"""`tiers shell`: a shell, or one command, inside exactly a tier's environment."""

import os
import shutil
import time

import msgspec

from nox_tiers.commands import tier_and_options, tier_parser
from nox_tiers.config.load import load
from nox_tiers.config.options import Options
from nox_tiers.execute import sandboxed
from nox_tiers.plan import plan_for
from nox_tiers.preview import show_plans
from nox_tiers.sandbox.supervisor import Stop
from nox_tiers.system import console
from nox_tiers.system.errors import INTERRUPTED, TIMED_OUT, TiersError, UsageError
from nox_tiers.system.platforms import WINDOWS

_HONOURED = {
    *("plan", "json", "offline", "interactive", "keep", "row", "binary", "rebuild", "timeout"),
    *("strict", "runtime", "previous", "runner_args", "typed"),
}

parser = tier_parser("shell")


def main(words: list[str]) -> int:
    name, options = tier_and_options(parser, words)
    _refuse_options_of_runs(options)
    project = load()
    variant, *others = project.select(name, options.row)
    if others:
        key, value = next(pair for pair in variant.row.items() if pair[0] not in options.row)
        raise UsageError(f"`{name}` is a matrix.", f"Choose a row, as in --row {key}={value}.")
    plan = plan_for(project, variant, msgspec.structs.replace(options, runner_args=[]))
    if options.plan:
        return show_plans([plan])
    with sandboxed(plan, echo=True) as box:
        ending = box.start_services()
        deadline = time.monotonic() + options.timeout if options.timeout else None
        if ending.succeeded:
            ending = box.supervisor.run(options.runner_args or [_shell()], deadline, attended=True)
    if options.keep:
        console.say(f"Home kept: {box.folders.home}")
    if ending.problem:
        raise TiersError(ending.problem)
    if ending.stopped is Stop.TIMED_OUT:
        console.error(f"Timed out after {console.duration(options.timeout or 0)}.")
        return TIMED_OUT
    if ending.stopped:
        return INTERRUPTED
    code = ending.returncode or 0
    return code if code >= 0 else 128 - code  # as a shell reports a signal


def _refuse_options_of_runs(options: Options) -> None:
    plain = Options()
    if options.json and not options.plan:
        raise UsageError("In a shell, --json goes with --plan.", "Drop it, or add --plan.")
    for name in options.__struct_fields__:
        if name not in _HONOURED and getattr(options, name) != getattr(plain, name):
            cause = f"--{name.replace('_', '-')} applies to a run of the tests, not to a shell."
            raise UsageError(cause, "Drop it, or put `--` before it to hand it to your command.")


def _shell() -> str:
    return os.environ["COMSPEC"] if WINDOWS else shutil.which("bash") or "/bin/sh"
