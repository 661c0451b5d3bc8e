"""`--cached`: remembering a pass under the digest of all that it depended on."""

import os
import shutil
from pathlib import Path

import nox_tiers
from nox_tiers.files import digest_of
from nox_tiers.handoff import Provided
from nox_tiers.plan import Plan
from nox_tiers.provision.cache import Cache
from nox_tiers.provision.inputs import fingerprint, list_inputs
from nox_tiers.report import record
from nox_tiers.report.evidence import Evidence
from nox_tiers.report.record import Report

_FROM_THE_PASS = ("status", "counts", "skips", "isolation", "notes")


def why_never_reused(plan: Plan) -> str | None:
    reasons = {
        "it uses the network": plan.network_open or plan.settings.fetch,
        "it is partial": plan.partial,
        "it is a shard": plan.options.shard,
        "it has other work to do": plan.options.save_durations or plan.runner.junit_copy,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def inputs_digest(plan: Plan, cache: Cache) -> str:
    declared = plan.settings.inputs
    if declared is not None:  # its own tests always count
        tests = (path.partition("::")[0] for path in plan.settings.paths or [])
        declared = [
            *declared,
            *(p for p in tests if p and (plan.root / p).exists() and not Path(p).is_absolute()),
        ]
    names = list_inputs(plan.root, declared, f"tier.{plan.variant.tier}.inputs")
    junit = (plan.settings.junit or "").removeprefix("{project}/")  # an output, wherever it lies
    names = [name for name in names if name != junit]
    return fingerprint(plan.root, names, cache, f"tier {plan.settings.inputs}")


def pass_key(plan: Plan, provided: Provided, inputs: str) -> str:
    return digest_of(
        nox_tiers.__version__,
        [plan.root, plan.variant.session, plan.platform.name, plan.config_hash, inputs],
        [plan.runner, plan.timeout, plan.strict],
        {name: os.environ[each.source] for name, each in plan.variables.items() if each.source},
        provided.environment and provided.environment.digest,
        provided.binary and provided.binary.digest,
        {name: runtime.digest for name, runtime in provided.runtimes.items()},
        [(tool.name, tool.signature) for tool in provided.tools],
    )


def recall(key: str, cache: Cache, report: Report, evidence: Evidence) -> bool:
    """Make this run's report and evidence from the earlier pass, if there is one."""
    if not (entry := cache.find("passes", key)):
        return False
    earlier = record.read(entry.path / "report.json", Report)
    shutil.copytree(entry.path, evidence.folder, dirs_exist_ok=True)
    for field in _FROM_THE_PASS:
        setattr(report, field, getattr(earlier, field))
    report.cached = True
    report.notes.append(f"cached: nothing has changed since the pass of {earlier.started}")
    return True


def remember(key: str, cache: Cache, report: Report, evidence: Evidence) -> None:
    """Keep a pass. Any other result makes the earlier pass unfit for reuse."""
    if report.status != "passed":
        cache.forget("passes", key)
        return

    def fill(folder: Path) -> dict[str, str]:
        for name in ("junit.xml", "results.json", "coverage.json"):
            if (evidence.folder / name).is_file():
                shutil.copyfile(evidence.folder / name, folder / name)
        record.write(folder / "report.json", report)
        return {"label": f"a pass of {report.tier}"}

    cache.ensure("passes", key, fill, refill=True)
