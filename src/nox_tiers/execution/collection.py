"""Which tests a tier selects, found in its own sandbox with no binary and no runtimes."""

import os
import time

import msgspec

from nox_tiers import platforms, process
from nox_tiers.config.project import Project, Variant
from nox_tiers.errors import TiersError
from nox_tiers.execution.context import begin, entered
from nox_tiers.execution.probing import runner_command
from nox_tiers.interrupts import handling_interrupts
from nox_tiers.options import Options
from nox_tiers.plan import make_plan
from nox_tiers.provision.cache import Cache
from nox_tiers.provision.needs import survey
from nox_tiers.provision.provide import provide
from nox_tiers.report.events import read_markers
from nox_tiers.sandbox.workspace import Workspace

_SECONDS = 900


def collect(project: Project, variant: Variant) -> dict[str, list[str]]:
    """The id of each selected test, with the names of its markers."""
    light = msgspec.structs.replace(
        variant.settings,
        binary=variant.settings.binary if variant.settings.binary == "source" else None,
        runtimes=[],
        fetch=[],
    )
    no_coverage = [] if light.min_coverage is None else ["--no-cov"]
    options = Options(
        offline=True,
        workers=1,
        strict=False,
        runner_args=["--collect-only", "-qq", "--strict-markers", *no_coverage],
    )
    plan = make_plan(
        project, variant._replace(settings=light), options, platforms.current(), os.environ
    )
    with handling_interrupts() as interrupts, Cache() as cache, Workspace(plan.root) as workspace:
        provided = provide(plan, survey(plan, cache.remember), cache, quiet=True)
        log = workspace.evidence / "output.log"
        with entered(begin(plan, interrupts), provided, workspace, log, echo=False) as box:
            command = runner_command(box, provided, workspace)
            ending = box.supervisor.run(command, time.monotonic() + _SECONDS)
        if ending.stopped == "interrupted":
            raise KeyboardInterrupt
        if ending.stopped or ending.returncode not in (0, 5):  # 5: nothing was selected
            end = process.tail(log.read_text(encoding="utf-8", errors="replace"))
            raise TiersError(f"The tests of {variant.session} cannot be collected:\n{end}")
        return read_markers(workspace.probe)
