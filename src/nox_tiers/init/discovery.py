"""Asking pytest which tests a project has, before the project has a config."""

import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nox_tiers.ci.survey import Question, Tests, is_within, survey
from nox_tiers.config.load import from_raw
from nox_tiers.config.merge import Raw
from nox_tiers.system.errors import TiersError

_QUESTIONS = (Question(with_default=True), Question(markers="", with_default=True))
_MISSING_PACKAGE = ("ModuleNotFoundError", "ImportError")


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


def collect(root: Path, python: Raw, arguments: Sequence[str] = ()) -> Collected:
    """In a sealed tier that exists only for the question."""
    tier = {"paths": ["."], "read-only-host": True}
    try:
        project = from_raw(root, "the proposal", {"python": python, "tier": {"init": tier}})
        project = project._replace(has_checkout=True)
        found = survey(project, project.variants["init"][0], _QUESTIONS, *arguments)
    except TiersError as error:
        return Collected({}, {}, set(), [], str(error))
    selected, everything = (answer.tests for answer in found.answers)
    in_use = {marker for markers in selected.values() for marker in markers}
    excluding = set(re.findall(r"\w+", found.default_markers)) - in_use
    left_out = {
        min(excluding.intersection(markers), default=test)
        for test, markers in everything.items()
        if test not in selected
    }
    return Collected(selected, found.errors, left_out, found.default_paths)


def best_environment(
    root: Path, candidates: Sequence[Raw], arguments: Sequence[str] = ()
) -> tuple[Raw, Collected]:
    """The first that lacks no package, or else the one that leaves the fewest errors."""
    tried = []
    for python in candidates:
        found = collect(root, python, arguments)
        tried.append((python, found))
        reports = "".join(found.errors.values())
        if not found.failure and not any(name in reports for name in _MISSING_PACKAGE):
            break
    return min(tried, key=lambda each: (bool(each[1].failure), len(each[1].errors)))


def named_like_tests(files: Iterable[str]) -> set[str]:
    """pytest's default patterns, for where pytest itself has not looked."""
    return {
        str(path)
        for path in map(PurePosixPath, files)
        if fnmatchcase(path.name, "test_*.py") or fnmatchcase(path.name, "*_test.py")
        if not any(part.startswith(".") for part in path.parts)
    }


def sub_projects(files: Collection[str]) -> list[str]:
    """Folders that have packaging and tests of their own. One among the tests is a fixture."""
    paths = map(PurePosixPath, files)
    folders = {path.parent for path in paths if path.name in ("pyproject.toml", "setup.py")}
    tests = named_like_tests(files)
    inner = {
        str(folder)
        for folder in folders
        if folder.parts and not any(part.startswith("test") for part in folder.parts)
        if any(is_within(test, str(folder)) for test in tests)
    }
    return sorted(each for each in inner if not any(is_within(each, o) for o in inner - {each}))
