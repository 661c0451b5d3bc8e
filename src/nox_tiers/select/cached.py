"""`--cached`: remembering a pass under the digest of all that it depended on."""

import shutil
from pathlib import Path

import msgspec

from nox_tiers.history.evidence import Evidence
from nox_tiers.history.report import Status
from nox_tiers.judge.provenance import Inputs, Provenance
from nox_tiers.judge.verdict import Verdict
from nox_tiers.plan import Plan
from nox_tiers.runners.base import Runner
from nox_tiers.system.files import digest_of

_KEPT = ("junit.xml", "results.json", "coverage.json")


class _Pass(msgspec.Struct):
    started: str
    options: str
    read: list[str]
    read_digest: str
    verdict: Verdict


class Passes:
    def __init__(self, plan: Plan, runner: Runner, inputs: Inputs) -> None:
        self._plan, self._inputs, self._cache = plan, inputs, inputs.tree.cache
        self._options = digest_of(runner.own, runner.given, plan.timeout, plan.strict)
        reasons = {
            "it uses the network": plan.network_open or plan.settings.fetch,
            "it is partial": plan.partial,
            "it is a shard": plan.options.shard,
            "it has other work to do": runner.writes_for_the_caller,
        }
        self._obstacle = next((reason for reason, applies in reasons.items() if applies), None)

    def recall(self, evidence: Evidence) -> Verdict | None:
        """The earlier pass, if the caller asked for it. Its files become this run's evidence."""
        if not self._plan.options.cached or self._obstacle:
            return None
        if not (entry := self._cache.find("passes", self._inputs.key)):
            return None
        try:
            earlier = msgspec.json.decode(entry.notes.get("pass", ""), type=_Pass)
        except msgspec.DecodeError:  # another release wrote it
            return None
        if (earlier.options, earlier.read_digest) != (self._options, self._digest(earlier.read)):
            return None
        shutil.copytree(entry.path, evidence.folder, dirs_exist_ok=True)
        verdict, listed = earlier.verdict, set(self._inputs.tree.listed)
        return msgspec.structs.replace(
            verdict,
            cached=True,
            notes=[
                *verdict.notes,
                f"cached: nothing has changed since the pass of {earlier.started}",
            ],
            untracked=sorted({*self._inputs.untracked(), *(set(verdict.untracked) - listed)}),
            seconds=None,
            home=None,
        )

    def remember(self, verdict: Verdict, provenance: Provenance, evidence: Evidence) -> Verdict:
        """Keep a clean pass. A failure on the same inputs withdraws it, whatever the options."""

        def fill(folder: Path) -> dict[str, str]:
            for name in (name for name in _KEPT if (evidence.folder / name).is_file()):
                shutil.copyfile(evidence.folder / name, folder / name)
            read = list(provenance.read)
            kept = _Pass(evidence.started, self._options, read, self._digest(read), verdict)
            text = msgspec.json.encode(evidence.masked(kept)).decode()
            return {"label": f"a pass of {self._plan.variant.tier}", "pass": text}

        obstacle = self._obstacle or ("it is partial" if verdict.partial else None)
        if verdict.failures or verdict.flaky or (verdict.status != Status.PASSED and not obstacle):
            self._cache.forget("passes", self._inputs.key)
        elif not obstacle and provenance.reusable and not verdict.used_outside_code:
            self._cache.ensure("passes", self._inputs.key, fill, refill=True)
        if not (obstacle and self._plan.options.cached):
            return verdict
        note = f"--cached does not apply to this run: {obstacle}"
        return msgspec.structs.replace(verdict, notes=[*verdict.notes, note])

    def _digest(self, read: list[str]) -> str:
        files = [name for name in read if not (self._plan.root / name).is_dir()]
        return self._inputs.tree.digest(files)
