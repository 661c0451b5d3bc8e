"""Sharing a project's test files out among a few tiers, so that a new file lands in one too."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from nox_tiers.config.noxfile import HELPERS
from nox_tiers.inside.probe.ids import lies_in

# Folders named so hold a kind of test that people run apart. The first get a tier first.
_KINDS = ("e2e", "integration", "unit", "unittests", "functional", "acceptance", "system", "smoke")
_NOT_TESTS = {"data", "fixtures", "files", "projects", "samples"}


class Part(NamedTuple):
    name: str
    paths: list[str]
    ignored: Sequence[str] = ()

    def holds(self, file: str) -> bool:
        return _in_any(file, self.paths) and not _in_any(file, self.ignored)

    @property
    def args(self) -> list[str]:
        return [f"--ignore={folder}" for folder in self.ignored]


def share_out(
    files: Collection[str], testpaths: Sequence[str], broken: Collection[str], most: int
) -> list[Part]:
    """Up to `most` parts. The first takes whatever the others leave, today and later."""
    if not files:
        return []
    roots = _roots(files, testpaths)
    beside = [root for root in roots if _is_set_apart(root, testpaths)]
    main = [root for root in roots if root not in beside] or [beside.pop(0)]
    children = set()
    for file in files:
        for root in main:
            if child := _child(root, file):
                children.add(child)
    # One file that cannot be collected stops a whole run, and two folders may work only apart.
    troubled = {child for child in children if any(lies_in(file, child) for file in broken)}
    kinds = sorted((child for child in children - troubled if _kind(child) is not None), key=_rank)
    wanted = [*beside, *sorted(troubled), *kinds]

    name = "tests"
    if all(_in_any(file, wanted[:most]) for file in files):  # the first part must hold a test
        inner = [folder for folder in wanted[:most] if folder in children]
        keeper = min(inner, key=lambda folder: "unit" not in folder.lower())
        name = tier_name(keeper, [])
        wanted.remove(keeper)
    apart = wanted[: most - 1]
    paths = [root for root in roots if root not in apart]
    parts = [Part(name, paths, sorted(folder for folder in apart if _in_any(folder, paths)))]
    for folder in sorted(apart):
        parts.append(Part(tier_name(folder, [part.name for part in parts]), [folder]))
    return parts


def looks_like_tests(folder: str) -> bool:
    """By its name: tests_e2e or integration, but not test_data."""
    words = _words(folder)
    return bool(words & {"test", "tests", *_KINDS}) and not words & _NOT_TESTS


def tier_name(folder: str, taken: Collection[str]) -> str:
    short = _as_a_name(PurePosixPath(folder).name)
    long = _as_a_name(folder)
    for name in (short, long, f"tests_{long}", f"tests_{len(taken)}"):
        if name[:1].isalpha() and name not in (*taken, *HELPERS, "frozen"):
            break
    return name


def _as_a_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def _roots(files: Iterable[str], testpaths: Sequence[str]) -> list[str]:
    """`testpaths`, and then each top folder that holds other tests."""
    tops = {_child(".", file) or "." for file in files if not _in_any(file, testpaths)}
    if "." in tops and not testpaths:
        return ["."]
    return [*testpaths, *sorted(tops - {"."})]


def _is_set_apart(root: str, testpaths: Sequence[str]) -> bool:
    return _kind(root) is not None or (bool(testpaths) and root not in testpaths)


def _child(root: str, file: str) -> str | None:
    """The folder directly below `root` that a file lies in."""
    if not lies_in(file, root):
        return None
    parts = PurePosixPath(file).relative_to(root).parts
    is_folder = len(parts) > 1 or (len(parts) == 1 and not PurePosixPath(file).suffix)
    return str(PurePosixPath(root, parts[0])) if is_folder else None


def _kind(folder: str) -> int | None:
    return min((_KINDS.index(word) for word in _words(folder) if word in _KINDS), default=None)


def _rank(folder: str) -> tuple[int, str]:
    return _kind(folder) or 0, folder


def _words(folder: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", PurePosixPath(folder).name.lower()))


def _in_any(file: str, paths: Iterable[str]) -> bool:
    return any(lies_in(file, path) for path in paths)
