"""Watching the build backends that uv starts."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from importlib.util import source_from_cache
from pathlib import Path
from typing import NamedTuple

from nox_tiers.system.console import ignoring
from nox_tiers.system.package import INSIDE


class Observation(NamedTuple):
    """What the backend of one folder did."""

    read: set[Path]
    written: set[Path]
    created: set[Path]
    programs: set[str]
    """What it started or loaded, and what we therefore could not watch."""


class Observer:
    def __init__(self, folder: Path) -> None:
        self._folder, self._log = folder, folder / "log"
        shutil.copyfile(INSIDE / "build_observer.py", folder / "sitecustomize.py")
        self._log.touch()
        self.began = self._log.stat().st_mtime_ns  # by the coarse clock that stamps files

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        path = os.pathsep.join(filter(None, [str(self._folder), given.get("PYTHONPATH")]))
        return {"PYTHONPATH": path, "TIERS_BUILD_LOG": str(self._log)}

    def observations(self) -> dict[Path, Observation]:
        found: dict[Path, Observation] = {}
        for line in dict.fromkeys(self._log.read_text(encoding="utf-8").splitlines()):
            folder, kind, subject = json.loads(line)
            seen = found.setdefault(Path(folder), Observation(set(), set(), set(), set()))
            if kind == "started":
                seen.programs.add(Path(subject.partition(" ")[0]).stem)
            elif kind == "read":
                with ignoring(ValueError):  # Python opens bytecode in place of a source
                    subject = source_from_cache(subject)
                seen.read.add(Path(subject))
            elif kind == "created":
                seen.created.add(Path(subject))
            if kind in ("created", "wrote"):
                seen.written.add(Path(subject))
        return {folder.resolve(): seen for folder, seen in found.items()}


@contextlib.contextmanager
def observing() -> Iterator[Observer]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Observer(Path(folder))
