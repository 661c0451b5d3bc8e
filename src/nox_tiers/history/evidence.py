"""The folder under `.tiers/` that a run leaves behind. Only masked text goes into it."""

import contextlib
import copy
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from nox_tiers.history import runs as history
from nox_tiers.history import setting
from nox_tiers.history.names import Names, is_portable
from nox_tiers.history.report import Report, Status
from nox_tiers.history.setting import without_passed_values
from nox_tiers.judge.verdict import Verdict
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.runners.outcome import Outcome
from nox_tiers.show.summary import rerun_command
from nox_tiers.system import git
from nox_tiers.system.files import walk, write_atomically
from nox_tiers.system.masking import Masker
from nox_tiers.system.records import write_record

FAILED_TESTS = "failed-tests"  # where the probe puts the `tmp_path` of each
_MOST_FILES = 1000
_Record = TypeVar("_Record", bound=msgspec.Struct)


class Evidence:
    def __init__(self, plan: Plan, masker: Masker) -> None:
        self._plan, self._masker, self._clock = plan, masker, time.monotonic()
        asking = ThreadPoolExecutor()  # git answers while the run is being provisioned
        self._commit = asking.submit(git.commit, plan.root)
        self._uncommitted = asking.submit(git.uncommitted, plan.root)
        asking.shutdown(wait=False)
        now = datetime.now(UTC)
        self.started = f"{now:%Y-%m-%dT%H:%M:%S.%fZ}"
        name = f"{now:%Y%m%dT%H%M%S.%fZ}-{os.urandom(2).hex()}"
        self.folder = plan.root / ".tiers" / plan.variant.folder / name
        self.log = self.folder / "output.log"
        self._latest = self.folder.with_name("latest.json")
        self._names = Names(reserved=[self.log.name, "report.json"])

        self.folder.mkdir(parents=True)
        if not (ignore := plan.root / ".tiers" / ".gitignore").exists():
            write_atomically(ignore, b"*\n")
        self.log.touch()
        self._latest.unlink(missing_ok=True)  # a run that is killed must not leave an older pass

    @contextlib.contextmanager
    def taking(self, staged: Path) -> Iterator[None]:
        """However the block ends, copy in what its commands wrote to `{evidence}`."""
        try:
            yield
        finally:
            if staged.is_dir():
                self._take(staged)

    def _take(self, staged: Path) -> None:
        # A canary in a test's own scratch files is masked too, but the test has not leaked it.
        unwatched = copy.copy(self._masker)
        unwatched.seen = set()
        # No link is taken, since it could lead anywhere.
        files = [name for name, entry in walk(staged) if entry.is_file(follow_symlinks=False)]
        for name in sorted(files, key=_claim_order):
            masker = unwatched if name.startswith(f"{FAILED_TESTS}/") else self._masker
            if name == self.log.name:
                masker.copy(staged / name, self.log, append=True)
            else:
                masker.copy(staged / name, self.folder / self._names.claim(masker.text(name)))

    def write_results(self, outcome: Outcome) -> None:
        if not outcome.results:
            return
        file = self.folder / "results.json"
        for other in list(self.folder.iterdir()):
            if other.name.casefold() == file.name:  # a test wrote one of its own
                other.rename(self.folder / self._names.claim(other.name))
        write_record(file, self.masked(outcome.results))

    def masked(self, record: _Record) -> _Record:
        if not self._masker.finds_any(msgspec.json.encode(record)):
            return record
        return msgspec.convert(self._masker.values(msgspec.to_builtins(record)), type(record))

    def write_report(self, prepared: Prepared | None, verdict: Verdict) -> Report:
        plan, timings = self._plan, {"total": time.monotonic() - self._clock}
        if verdict.seconds is not None:
            timings["tests"] = verdict.seconds
        if prepared:
            timings["provision"] = prepared.seconds
        environment, runtimes = prepared and prepared.environment, prepared and prepared.runtimes
        mask, binary = self._masker.values, prepared.binary if prepared else None
        report = Report(
            tier=plan.variant.tier,
            status=verdict.status,
            counts=verdict.counts,
            cached=verdict.cached,
            partial=bool(verdict.partial),
            isolation=verdict.isolation,
            commit=self._commit.result(),
            uncommitted=self._uncommitted.result(),
            platform=plan.platform.name,
            row=dict(plan.variant.row) or None,
            shard=plan.options.shard,
            started=self.started,
            timings={phase: round(seconds, 3) for phase, seconds in timings.items()},
            timeout=plan.timeout,
            config_hash=plan.config_hash,
            python=environment.version if environment else None,
            binary=binary and msgspec.structs.replace(binary, started=verdict.binary_started),
            runtimes={name: runtime.version for name, runtime in (runtimes or {}).items()},
            problems=mask(verdict.problems),
            notes=mask([*(prepared.notes if prepared else ()), *verdict.notes]),
            skips={mask(reason): count for reason, count in verdict.skips.items()},
            evidence=self.folder.relative_to(plan.root).as_posix(),
            home=verdict.home,
            rerun=mask(without_passed_values(plan, rerun_command(plan)))
            if verdict.status != Status.PASSED
            else "",
            hints=mask(verdict.hints),
            coverage=verdict.coverage,
            in_ci=plan.in_ci,
            changed=mask(verdict.changed[:_MOST_FILES]),
            untracked=mask(verdict.untracked[:_MOST_FILES]),
            state=verdict.state,
            modules=plan.settings.modules or [],
            options=self.masked(setting.options_of(plan)),
            packages=dict(sorted(environment.packages.items())) if environment else None,
            tools=_tools(prepared, verdict) if prepared else None,
            variables=setting.passed_names(plan),
        )
        for path in (self.folder / "report.json", self._latest):
            write_record(path, report, indent=2)
        history.prune(plan.root, plan.variant)
        return report


def _tools(prepared: Prepared, verdict: Verdict) -> dict[str, str]:
    if verdict.is_failure:
        return setting.versions_of(prepared.tools)
    return {tool.name: "" for tool in prepared.tools}


def _claim_order(name: str) -> tuple[bool, bool, str]:
    """Where names clash, the runner's own files keep theirs, and then those that need no change."""
    return name not in ("junit.xml", "coverage.json"), not is_portable(name), name
