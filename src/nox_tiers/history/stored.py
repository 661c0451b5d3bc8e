"""Finding the runs in `.tiers/`, in a folder of artifacts or in a downloaded zip."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.options import Shard
from nox_tiers.config.project import Variant
from nox_tiers.config.schema.tier import Row
from nox_tiers.history.report import Report
from nox_tiers.system.errors import PrerequisiteError, TiersError, UsageError
from nox_tiers.system.records import read_record

_WHOLE = Shard(1, 1)
_WHAT_TO_NAME = (
    "Name a `.tiers` folder, a run's folder, or a tier job's artifact (`tiers-EVENT-evidence-...`) "
    "as a zip or unpacked."
)


class Run(NamedTuple):
    folder: Path
    report: Report

    @property
    def shard(self) -> Shard:
        return self.report.shard or _WHOLE

    @property
    def variant(self) -> Variant:
        """Only for its names: a report does not hold the tier's settings."""
        return Variant(self.report.tier, self.report.row or {}, Row())

    @property
    def target(self) -> str:
        """What all shards of the run, and its earlier runs, have in common."""
        return f"{self.variant.session} on {self.report.platform}"

    def __str__(self) -> str:
        return f"{self.target}, shard {self.shard}" if self.report.shard else self.target


class Stored(NamedTuple):
    runs: list[Run]
    """The oldest first."""
    warnings: list[str]

    @property
    def latest(self) -> list[Run]:
        """The last run of each tier, row and platform: each shard of the split used last."""
        split = {run.target: run.shard.total for run in self.runs}
        current = (run for run in self.runs if run.shard.total == split[run.target])
        last = {(run.target, run.shard.index): run for run in current}
        return [last[key] for key in sorted(last)]


def find_runs(folder: Path) -> tuple[list[Run], dict[Path, str]]:
    """Every run below `folder`, and what is wrong with each report that cannot be read."""
    runs = []
    unreadable = {}
    for place in _run_folders(folder):
        if (place / "report.json").exists():
            try:
                runs.append(Run(place, read_record(place / "report.json", Report)))
            except TiersError as error:
                unreadable[place] = str(error)
    return runs, unreadable


@contextlib.contextmanager
def opened(paths: Sequence[Path]) -> Iterator[Stored]:
    """The runs in these folders and archives. What was unpacked is removed afterwards."""
    runs: dict[tuple[str, str, str], Run] = {}  # one that was downloaded twice counts once
    warnings: list[str] = []
    with tempfile.TemporaryDirectory(prefix="artifact-", ignore_cleanup_errors=True) as scratch:
        for index, path in enumerate(paths):
            unpacked = Path(scratch, str(index))
            folder = _folder_for(path, unpacked)
            found, unreadable = find_runs(folder)
            problems = [text.partition("\n")[0] for text in unreadable.values()]
            problems += _unfinished(folder, found)
            problems = [text.replace(str(unpacked), str(path)) for text in problems]
            if not found:
                cause = "\n".join([f"{path} holds no report of a run.", *problems])
                raise UsageError(cause, _WHAT_TO_NAME)
            runs |= {(str(run), run.report.started, run.report.evidence): run for run in found}
            warnings += problems
        yield Stored(sorted(runs.values(), key=lambda run: run.report.started), warnings)


def missing_shards(runs: Iterable[Run]) -> Iterator[str]:
    present: dict[tuple[str, int], set[int]] = {}
    for run in runs:
        present.setdefault((run.target, run.shard.total), set()).add(run.shard.index)
    for (target, total), indexes in present.items():
        if len(indexes) < total:
            yield f"{target} has {total} shards, and only {len(indexes)} reported here."


def _folder_for(path: Path, unpacked: Path) -> Path:
    from nox_tiers.provision.archive import SUFFIXES, unpack  # late: tarfile is slow to import

    if path.is_dir():
        return path
    if not path.exists():
        raise UsageError(f"{path} does not exist.", _WHAT_TO_NAME)
    if path.name in ("report.json", "latest.json"):
        return path.parent
    if not path.name.lower().endswith(SUFFIXES):
        raise UsageError(f"{path} is neither a folder nor a zip.", _WHAT_TO_NAME)
    try:
        unpack(path, unpacked)
    except PrerequisiteError as error:  # here the archive is the caller's argument
        raise UsageError(str(error)) from None
    return unpacked


def _run_folders(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        if "report.json" in files or "output.log" in files:
            folders.clear()  # below a run lies what its tests left, which may have the same name
            yield Path(parent)


def _unfinished(folder: Path, runs: list[Run]) -> Iterator[str]:
    """An older result must not pass for that of a later run which left no report."""
    for place in _run_folders(folder):
        superseded = any(r.folder.parent == place.parent and r.folder > place for r in runs)
        if not superseded and not (place / "report.json").exists():
            yield f"The run in {place} has no report: it is still going, or it was killed."
