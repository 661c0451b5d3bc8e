"""Tiers for the tests that pytest finds, in a project that does not say how it runs them."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.merge import Raw
from nox_tiers.init.discovery import (
    Collected,
    Collector,
    named_like_tests,
    sub_projects,
)
from nox_tiers.init.layout import Part, looks_like_tests, share_out, tier_name
from nox_tiers.init.packages import extras_for_tests
from nox_tiers.inside.probe.ids import lies_in
from nox_tiers.provision.python.project import is_packaged


class PytestTier(NamedTuple):
    part: Part
    collected: Collected
    deps: Sequence[str] = ()
    """What it needs beyond `[python]`."""


class Suite(NamedTuple):
    python: Raw
    tiers: list[PytestTier]
    separate: list[str]
    """Sub-projects whose tests are in no tier."""


def find_suite(
    collector: Collector, files: Collection[str], choices: Sequence[Raw], most: int
) -> Suite:
    """`choices` are the candidates for `[python]`."""
    inner = sub_projects(files)
    python, found = collector.best(choices, _ignoring(inner))
    testpaths = [path for path in found.paths if path != "."]
    if inner and testpaths:  # the project has said itself what belongs to it
        python, found = collector.best(choices)
        inner = [each for each in inner if not _holds_any(each, found.files)]
    by_name = {f for f in named_like_tests(files) if not any(lies_in(f, i) for i in inner)}
    tests = by_name if found.failure else found.files
    unseen = [folder for folder in _test_folders(by_name) if not _holds_any(folder, tests)]
    for folder in unseen:
        beside = collector.collect(python, [folder])
        tests = tests | ({folder} if beside.failure else beside.files)

    tiers = []
    room = max(1, most - 1) if inner and not testpaths else most  # one is kept for sub-projects
    for part in share_out(tests, testpaths, found.errors, room):
        if reached := [each for each in inner if part.holds(each) and not testpaths]:
            part = part._replace(ignored=[*part.ignored, *reached])
        if found.failure:
            tiers.append(PytestTier(part, found))
        elif any(map(part.holds, [*found.errors, *unseen])):
            tiers.append(PytestTier(part, collector.collect(python, [*part.paths, *part.args])))
        else:
            own = {test: marks for test, marks in found.tests.items() if part.holds(test)}
            tiers.append(PytestTier(part, found._replace(tests=own, errors={})))
    if testpaths or found.failure:
        return Suite(python, tiers, [] if testpaths else inner)
    return _with_sub_projects(collector, Suite(python, tiers, []), inner, most)


def _with_sub_projects(collector: Collector, suite: Suite, inner: list[str], most: int) -> Suite:
    """A tier for each where there is room, or else one for all, if pytest can collect it."""
    root = collector.root
    tiers = list(suite.tiers)
    separate = []
    groups = [[folder] for folder in inner]
    if len(tiers) + len(groups) > most:
        groups = [inner]
    for paths in groups:
        deps = [_editable(root, each) for each in paths if is_packaged(root / each)]
        with_them = suite.python | {"deps": [*suite.python.get("deps", []), *deps]}
        python, found = collector.best([suite.python, with_them], paths)
        if found.is_clean and found.tests:
            folder = paths[0] if len(paths) == 1 else "packages"
            part = Part(tier_name(folder, [tier.part.name for tier in tiers]), paths)
            tiers.append(PytestTier(part, found, deps if python is with_them else []))
        else:
            separate += paths
    return Suite(suite.python, tiers, separate)


def _editable(root: Path, folder: str) -> str:
    extras = ",".join(extras_for_tests(root / folder))
    return f"-e ./{folder}[{extras}]" if extras else f"-e ./{folder}"


def _test_folders(tests: Collection[str]) -> list[str]:
    tops = {file.partition("/")[0] for file in tests if "/" in file}
    return sorted(filter(looks_like_tests, tops))


def _holds_any(folder: str, files: Collection[str]) -> bool:
    return any(lies_in(file, folder) for file in files)


def _ignoring(folders: Sequence[str]) -> list[str]:
    return [f"--ignore={folder}" for folder in folders]
