"""Asking pytest which tests a project has, before the project has a config."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nox_tiers.ci.collect import Question, Tests, ask_pytest
from nox_tiers.config.load import from_raw
from nox_tiers.config.merge import Raw
from nox_tiers.inside.probe.ids import lies_in
from nox_tiers.system.errors import TiersError

_QUESTIONS = (Question(with_default=True), Question(markers="", with_default=True))
ROOT_ON_PATH = {"PYTHONPATH": "{project}"}


class Collected(NamedTuple):
    """What one pytest collected."""

    tests: Tests
    errors: dict[str, str]
    """pytest's report on each file or folder that it could not collect."""
    left_out: set[str]
    """The markers, or else the ids, of the tests that the project's own settings deselect."""
    paths: list[str]
    """Where it looked: the given paths, `testpaths`, or `.`."""
    failure: str = ""
    """Why the environment could not be made, or pytest did not get as far as the tests."""

    @property
    def files(self) -> set[str]:
        return {test.partition("::")[0] for test in self.tests} | self.errors.keys()

    @property
    def is_clean(self) -> bool:
        return not (self.errors or self.failure)

    @property
    def missing(self) -> list[str]:
        """The top-level modules that could not be imported."""
        reports = "\n".join([self.failure, *self.errors.values()])
        return sorted(set(re.findall(r"No module named '(\w+)'", reports)))

    @property
    def shortfall(self) -> tuple[bool, int, int]:
        return bool(self.failure), len(self.missing), len(self.errors)


def collect(root: Path, python: Raw, arguments: Sequence[str], env: Raw) -> Collected:
    """In a sealed tier that exists only for the question."""
    tier = {"paths": ["."], "args": list(arguments), "env": env}
    try:
        project = from_raw(root, "the proposal", {"python": python, "tier": {"init": tier}})
        project = project._replace(has_checkout=True)
        found = ask_pytest(project, project.variants["init"][0], _QUESTIONS)
    except TiersError as error:
        return Collected({}, {}, set(), [], str(error))
    selected, everything = (answer.tests for answer in found.answers)
    excluding = set(re.findall(r"\w+", found.default_markers)).difference(*selected.values())
    left_out = set()
    for test, markers in everything.items():
        if test not in selected:
            left_out.add(min(excluding.intersection(markers), default=test))
    return Collected(selected, found.errors, left_out, found.default_paths)


class Collector:
    """Finds the packages with which pytest can collect a project's tests."""

    def __init__(self, root: Path, failures: list[str]) -> None:
        self.root = root
        self.failures = failures
        self.env: Raw = {}

    def collect(self, python: Raw, arguments: Sequence[str] = ()) -> Collected:
        found = collect(self.root, python, arguments, self.env)
        beside = [name for name in found.missing if self._is_in_root(name)]
        if beside and "PYTHONPATH" not in self.env:  # as under `python -m pytest`
            self.env = {**self.env, **ROOT_ON_PATH}
            return self.collect(python, arguments)
        return found

    def best(
        self, candidates: Sequence[Raw], arguments: Sequence[str] = ()
    ) -> tuple[Raw, Collected]:
        """The first that lacks no package, or else the one that gets furthest."""
        tried = []
        for python in candidates:
            found = self.collect(python, arguments)
            tried.append((python, found))
            if not found.failure and not found.missing:
                break
        best = min(tried, key=lambda each: each[1].shortfall)
        for python, found in tried:
            if python is not best[0] and (found.failure or found.missing):
                why = found.failure or f"The tests cannot import {', '.join(found.missing)}."
                self.failures.append(f"[python] with {described(python)}: {why}")
        return best

    def _is_in_root(self, module: str) -> bool:
        return (self.root / module).is_dir() or (self.root / f"{module}.py").is_file()


def described(python: Raw) -> str:
    keys = [f"{key} = {json.dumps(value)}" for key, value in python.items() if key != "version"]
    return ", ".join(keys) or "only the project"


def named_like_tests(files: Iterable[str]) -> set[str]:
    """pytest's default patterns, for where pytest itself has not looked."""
    found = set()
    for path in map(PurePosixPath, files):
        is_test = fnmatchcase(path.name, "test_*.py") or fnmatchcase(path.name, "*_test.py")
        if is_test and not any(part.startswith(".") for part in path.parts):
            found.add(str(path))
    return found


def sub_projects(files: Collection[str]) -> list[str]:
    """Folders that have packaging and tests of their own. One among the tests is a fixture."""
    tests = named_like_tests(files)
    found: list[str] = []
    for path in sorted(map(PurePosixPath, files), key=lambda path: len(path.parts)):
        folder = str(path.parent)
        if path.name not in ("pyproject.toml", "setup.py") or folder == ".":
            continue
        is_fixture = any(part.startswith("test") for part in path.parts)
        is_inside = any(lies_in(folder, outer) for outer in found)
        if not (is_fixture or is_inside) and any(lies_in(test, folder) for test in tests):
            found.append(folder)
    return sorted(found)
