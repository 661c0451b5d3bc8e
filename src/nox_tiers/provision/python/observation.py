"""Watching the build backends that uv starts."""

import contextlib
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from nox_tiers.inputs.facts import VARIABLE, Fact, Kind, Log, paths_of
from nox_tiers.provision.python.additions import OBSERVER, copy_observer


class Observation(NamedTuple):
    """What the backend of one folder did."""

    read: set[Path]
    written: set[Path]
    created: set[Path]
    programs: set[str]
    """What it started or loaded, and what we therefore could not watch."""
    facts: list[Fact] | None = None
    """None if all of this is only assumed."""


class Observer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._log = Log(folder / "log")
        self._log.begin(run=folder, extensions=True)
        copy_observer(folder)
        hook = shutil.copyfile(OBSERVER / "sitecustomize.py", folder / "sitecustomize.py")
        self.began = hook.stat().st_mtime_ns  # by the coarse clock that stamps files

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        path = filter(None, [str(self._folder), given.get("PYTHONPATH")])
        # Without the variable, a Python of our environment would join a run that encloses this one.
        return {"PYTHONPATH": os.pathsep.join(path), VARIABLE: str(self._log.folder)}

    def observations(self) -> dict[Path, Observation]:
        by_folder: dict[Path, list[Fact]] = defaultdict(list)
        for _, facts in self._log.processes():
            for folder in paths_of(facts, Kind.BUILDS):
                by_folder[Path(folder).resolve()] += facts
        return {folder: _observation_of(facts) for folder, facts in by_folder.items()}


@contextlib.contextmanager
def observing() -> Iterator[Observer]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Observer(Path(folder))


def _observation_of(facts: list[Fact]) -> Observation:
    def paths(*kinds: Kind) -> set[Path]:
        return set(map(Path, paths_of(facts, *kinds)))

    return Observation(
        read=paths(Kind.READ, Kind.IMPORTED, Kind.LINKED),
        written=paths(Kind.WROTE, Kind.CREATED),
        created=paths(Kind.CREATED),
        programs={program.stem for program in paths(Kind.STARTED, Kind.BLIND)},
        facts=facts,
    )
