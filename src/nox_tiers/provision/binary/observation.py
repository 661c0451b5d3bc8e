"""Watching PyInstaller, and reading afterwards what it used and where that went."""

import ast
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from nox_tiers.provision.binary.reads import Frozen, Reads
from nox_tiers.provision.binary.sources import Sources
from nox_tiers.provision.python.distributions import unreleased_packages
from nox_tiers.provision.python.environment import Environment
from nox_tiers.system.package import INSIDE


class Observation:
    def __init__(self, sources: Sources, stage: Path, work: Path) -> None:
        self._sources, self._logs, self._tables = sources, work / "logs", work / "build"
        self._logs.mkdir()
        root, self._stage = sources.root, stage
        self._places = {stage: root, root: root, **{path: path for path in sources.siblings}}
        for name in sources.tree.names:
            if name not in sources.tree.statuses and (root / name).is_symlink():
                self._places.setdefault((root / name).resolve(), root / name)

    def variables(self, import_path: list[Path]) -> dict[str, str]:
        folders = [INSIDE / "freezing" / "observer", *import_path]
        variables = {
            "PYTHONPATH": os.pathsep.join(map(str, folders)),
            "TIERS_BUILD_LOGS": str(self._logs),
        }
        if self._sources.siblings:  # they are imported where they lie, beside their old bytecode
            variables["PYTHONPYCACHEPREFIX"] = str(self._logs.with_name("bytecode"))
        return variables

    def result(self, environment: Environment) -> tuple[Reads, dict[str, list[Frozen]]]:
        """What was used, and the source files that were used for nothing but their code."""
        seen: dict[str, set[str]] = defaultdict(set)
        for log in self._logs.iterdir():
            for what, path in map(json.loads, log.read_bytes().splitlines()):
                if what == "unseen":
                    seen[what].add(path)
                elif (name := self._name(path)) is not None:
                    seen[what].add(_source_of(name).lower())
        code: dict[str, list[Frozen]] = defaultdict(list)
        unreleased, holds_metadata = unreleased_packages(environment.path), False
        for target, path, typecode in self._collected():
            kind, _, level = typecode.partition("-")
            holds_metadata |= Path(path).parent in unreleased
            if not (name := self._name(path)):
                continue
            if kind in ("PYMODULE", "PYSOURCE"):
                code[name].append(Frozen(target, int(level or 0), kind == "PYSOURCE"))
            else:
                seen["copied"].add(name.lower())
        reads = Reads(
            read=frozenset(seen["read"] | seen["copied"] | {name.lower() for name in code}),
            listed=frozenset(seen["listed"]),
            looked_for=frozenset(seen["looked_for"]),
            imported=frozenset(seen["imported"]),
            copied=frozenset(seen["copied"]),
            holds_metadata=holds_metadata,
            # With no log, the spec's Python never loaded the observer.
            unseen=bool(seen["unseen"] or not seen["read"]),
        )
        if reads.unseen or len(list(self._tables.glob("*/PKG-*.toc"))) != 1:
            return reads, {}
        otherwise_used = seen["copied"] | seen["consulted"]
        return reads, {name: code[name] for name in code if name.lower() not in otherwise_used}

    def _name(self, path: str) -> str | None:
        """The name in the project of a path in the staged copy or in the checkout."""
        path = os.path.normpath(path) + os.sep
        is_ours = path.startswith(f"{self._sources.tree.cache.root}{os.sep}")
        if is_ours and not path.startswith(f"{self._stage}{os.sep}"):
            return None  # the cache may lie inside the project
        for place, original in self._places.items():
            if path.startswith(prefix := f"{place}{os.sep}"):
                name = self._sources.name_of(original / path.removeprefix(prefix))
                return "" if name == "." else name
        return None

    def _collected(self) -> Iterator[tuple[str, str, str]]:
        """Each file in PyInstaller's own tables of contents: its target, its path and its type."""
        for kind in ("PYZ", "PKG", "COLLECT"):
            for table in self._tables.glob(f"*/{kind}-*.toc"):
                fields = ast.literal_eval(table.read_text(encoding="utf-8"))
                rows = (row for field in fields if isinstance(field, list) for row in field)
                yield from (row for row in rows if isinstance(row, tuple) and row[1])


def _source_of(name: str) -> str:
    """Python opens no source file whose bytecode an earlier process of the build has written."""
    folder, cache, file = name.rpartition("__pycache__/")
    return f"{folder}{file.partition('.')[0]}.py" if cache else name
