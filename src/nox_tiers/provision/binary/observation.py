"""Watching PyInstaller, and reading afterwards what it used and where that went."""

import ast
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from nox_tiers.inputs.facts import VARIABLE, Fact, Kind, Log
from nox_tiers.provision.binary.reads import Frozen, Reads
from nox_tiers.provision.binary.sources import Sources
from nox_tiers.provision.python.distributions import unreleased_packages
from nox_tiers.provision.python.environment import Environment


class Observation:
    def __init__(self, sources: Sources, stage: Path, work: Path) -> None:
        self._sources = sources
        self._stage = stage
        self._tables = work / "build"
        self._log = Log(work / "facts")
        self._log.begin(all_callers=True)
        root = sources.root
        self._places = {stage: root, root: root, **{path: path for path in sources.siblings}}
        for name in sources.tree.names:
            if name not in sources.tree.statuses and (root / name).is_symlink():
                self._places.setdefault((root / name).resolve(), root / name)

    def variables(self, import_path: list[Path]) -> dict[str, str]:
        variables = {
            "PYTHONPATH": os.pathsep.join(map(str, import_path)),
            VARIABLE: str(self._log.folder),
        }
        if self._sources.siblings:  # they are imported where they lie, beside their old bytecode
            variables["PYTHONPYCACHEPREFIX"] = str(self._log.folder.with_name("bytecode"))
        return variables

    def result(self, environment: Environment) -> tuple[Reads, dict[str, list[Frozen]]]:
        """What was used, and the source files that were used for nothing but their code."""
        seen: dict[str, set[str]] = defaultdict(set)
        facts = self._log.facts()
        for fact in facts:
            name = self._name(fact.subject)
            if name is None:
                continue
            kind: str = Kind.READ if fact.kind is Kind.IMPORTED else fact.kind
            seen[kind].add(name.lower())
            if kind == Kind.READ and _is_by_the_project(fact):
                seen["consulted"].add(name.lower())
        code: dict[str, list[Frozen]] = defaultdict(list)
        unreleased = unreleased_packages(environment.path)
        holds_metadata = False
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
            read=frozenset(seen[Kind.READ] | seen["copied"] | {name.lower() for name in code}),
            listed=frozenset(seen[Kind.LISTED]),
            looked_for=frozenset(seen[Kind.LOOKED]),
            imported=frozenset(seen[Kind.SOUGHT]),
            copied=frozenset(seen["copied"]),
            holds_metadata=holds_metadata,
            # With no log, the spec's Python never loaded the observer.
            unseen=any(map(_hides_content, facts)) or not seen[Kind.READ],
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


def _is_by_the_project(fact: Fact) -> bool:
    """Whether the spec, or a hook of the project's, is nearer to the call than PyInstaller is."""
    for file in map(Path, fact.callers):
        if "site-packages" in file.parts:
            if "PyInstaller" in file.parts:
                return False
        elif file.suffix == ".spec" or file.name.startswith("hook-"):
            return True
    return False


def _hides_content(fact: Fact) -> bool:
    """After this, the build may hold content whose origin no fact names."""
    if fact.kind is Kind.STARTED:
        return Path(fact.subject).is_absolute() and _is_by_the_project(fact)
    return fact.kind is Kind.BLIND or (fact.kind is Kind.LINKED and _is_by_the_project(fact))
