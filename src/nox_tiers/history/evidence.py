"""The folder under `.tiers/` that a run leaves behind. No secret goes into it."""

import contextlib
import copy
import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from nox_tiers.history.latest import LATEST
from nox_tiers.history.names import Names, is_portable
from nox_tiers.plan import Plan
from nox_tiers.runners.outcome import Outcome
from nox_tiers.sandbox.workspace import Workspace
from nox_tiers.system import console, git
from nox_tiers.system.files import walk, write_atomically
from nox_tiers.system.masking import Masker
from nox_tiers.system.records import write_record

FAILED_TESTS = "failed-tests"  # where the probe puts the `tmp_path` of each
_MOST_NAMED = 10
_Record = TypeVar("_Record", bound=msgspec.Struct)


class Evidence:
    def __init__(self, plan: Plan, masker: Masker) -> None:
        self.masker = masker
        self.notes: list[str] = []
        """What the summary must say of the evidence."""
        self._root = plan.root
        self.clock = time.monotonic()
        asking = ThreadPoolExecutor()  # git answers while the run is being prepared
        self.commit = asking.submit(git.commit, plan.root)
        self.uncommitted = asking.submit(git.uncommitted, plan.root)
        asking.shutdown(wait=False)
        now = datetime.now(UTC)
        self.started = f"{now:%Y-%m-%dT%H:%M:%S.%fZ}"
        name = f"{now:%Y%m%dT%H%M%S.%fZ}-{os.urandom(2).hex()}"
        self.folder = plan.root / ".tiers" / plan.variant.folder / name
        self.log = self.folder / "output.log"
        self._names = Names(reserved=[self.log.name, "report.json"])

        self.folder.mkdir(parents=True)
        ignore = plan.root / ".tiers" / ".gitignore"
        if not ignore.exists():
            write_atomically(ignore, b"*\n")
        self.log.touch()
        # A run that is killed must not leave an older pass as the last word.
        self.folder.with_name(LATEST).unlink(missing_ok=True)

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
        unwatched = copy.copy(self.masker)
        unwatched.seen = set()
        # No link is taken, since it could lead anywhere.
        files = [name for name, entry in walk(staged) if entry.is_file(follow_symlinks=False)]
        held_back = {}
        for name in sorted(files, key=_claim_order):
            masker = unwatched if name.startswith(f"{FAILED_TESTS}/") else self.masker
            if name == self.log.name:
                masker.copy(staged / name, self.log, append=True)
                continue
            target = self.folder / self._names.claim(masker.text(name))
            if not masker.has_secrets:
                masker.copy(staged / name, target)
                continue
            from nox_tiers.system.secret_files import copy_if_safe  # late: it loads each format

            if reason := copy_if_safe(masker, staged / name, target):
                held_back[name] = reason
        if held_back:
            self._hold_back(staged, held_back)

    def _hold_back(self, staged: Path, reasons: dict[str, str]) -> None:
        """Keep them as a home is kept: outside the checkout, private, and for a few days."""
        with Workspace(self._root) as place:
            place.keep = True
            folder = place.root / "held-back"
            for name in reasons:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(staged / name, folder / name)
        named = [f"{name} {reason}" for name, reason in reasons.items()][:_MOST_NAMED]
        if len(reasons) > _MOST_NAMED:
            named.append(f"and {len(reasons) - _MOST_NAMED} more")
        files = console.counted(len(reasons), "file")
        self.notes.append(
            f"the evidence lacks {files} that could not be masked: {'; '.join(named)}."
            f" Kept on this machine only, in {folder}"
        )

    def write_results(self, outcome: Outcome) -> None:
        if not outcome.results:
            return
        file = self.folder / "results.json"
        for other in list(self.folder.iterdir()):
            if other.name.casefold() == file.name:  # a test wrote one of its own
                other.rename(self.folder / self._names.claim(other.name))
        write_record(file, self.masked(outcome.results))

    def masked(self, record: _Record) -> _Record:
        if not self.masker.finds_any(msgspec.json.encode(record)):
            return record
        return msgspec.convert(self.masker.values(msgspec.to_builtins(record)), type(record))


def _claim_order(name: str) -> tuple[bool, bool, str]:
    """Where names clash, the runner's own files keep theirs, and then those that need no change."""
    return name not in ("junit.xml", "coverage.json"), not is_portable(name), name
