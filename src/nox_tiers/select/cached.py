"""`--cached`: an earlier pass stands for this run while none of its inputs has changed."""

import shutil
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.history.report import Report
from nox_tiers.inputs import scan
from nox_tiers.inputs.scan import Scan
from nox_tiers.plan import LATEST, Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.runners.choose import runner_for
from nox_tiers.select.manifest import MOST_FILES, Manifest, difference, own_outputs, scan_inputs
from nox_tiers.select.selection import Selection
from nox_tiers.system import console
from nox_tiers.system.files import digest_of
from nox_tiers.system.records import read_record

_EVIDENCE = ("report.json", "junit.xml", "results.json", "coverage.json")
_MANIFEST = "inputs.msgpack"
_FORMAT = 2


class Pass(NamedTuple):
    report: Report
    evidence: list[Path]


def select_cached(plan: Plan, prepared: Prepared, partial: str | None) -> Selection:
    """The earlier pass if the caller asked for it, or else what is needed to keep this one."""
    obstacle = _obstacle(plan, partial)
    if not obstacle:
        try:
            files = scan_inputs(plan, prepared)
        except scan.TooManyFilesError:
            obstacle = f"the project has over {MOST_FILES:,} files, and the tier has no `inputs`"
    if obstacle:
        notes = [f"--cached does not apply to this run: {obstacle}"]
        return Selection(notes=notes if plan.options.cached else [])
    earlier = _recall(plan, prepared, files) if plan.options.cached else None
    if not earlier:
        return Selection(files=files)
    note = f"cached: nothing has changed since the pass of {earlier.report.started}"
    return Selection(earlier_pass=earlier, notes=[note])


def keep_pass(plan: Plan, prepared: Prepared, manifest: Manifest, evidence: Path) -> None:
    def fill(folder: Path) -> dict[str, str]:
        for name in _EVIDENCE:
            if (evidence / name).is_file():
                shutil.copyfile(evidence / name, folder / name)
        (folder / _MANIFEST).write_bytes(msgspec.msgpack.encode(manifest))
        return {"label": f"a pass of {plan.variant.tier}"}

    prepared.tree.cache.ensure("passes", _key(plan, prepared), fill, refill=True)


def withdraw_pass(plan: Plan, prepared: Prepared) -> None:
    prepared.tree.cache.forget("passes", _key(plan, prepared))


def _obstacle(plan: Plan, partial: str | None) -> str | None:
    if plan.uses_network or plan.settings.fetch:
        return "it uses the network"
    if any(runtime.version == LATEST for runtime in plan.runtimes.values()):
        return "it uses the latest version of a runtime"
    if partial or plan.options.affected:
        return "it is partial"
    if plan.options.shard:
        return "it is a shard"
    if runner_for(plan).writes_for_the_caller:
        return "it has other work to do"
    return None


def _key(plan: Plan, prepared: Prepared) -> str:
    """By content and not by place, so that a worktree finds its sibling's pass.

    The manifest decides. The files are in the key too, so that each branch keeps its own pass."""
    tree = prepared.tree
    names = tree.names if plan.settings.inputs is None else prepared.declared
    tracked = set(names) - tree.untracked - own_outputs(plan, prepared)
    return digest_of(_FORMAT, plan.variant.session, prepared.fingerprint.key, tree.digest(tracked))


def _recall(plan: Plan, prepared: Prepared, files: Scan) -> Pass | None:
    entry = prepared.tree.cache.find("passes", _key(plan, prepared))
    if not entry:
        console.debug("--cached: no pass has this config, environment and these tracked files")
        return None
    manifest = msgspec.msgpack.decode((entry.path / _MANIFEST).read_bytes(), type=Manifest)
    if changed := difference(plan, prepared, manifest, files):
        console.debug(f"--cached: {changed} changed since the last pass")
        return None
    evidence = [entry.path / name for name in _EVIDENCE[1:] if (entry.path / name).is_file()]
    return Pass(read_record(entry.path / "report.json", Report), evidence)
