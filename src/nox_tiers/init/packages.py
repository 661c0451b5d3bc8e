"""Where a project keeps the packages that its tests need, as candidates for `[python]`."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from nox_tiers.config.load import read_toml
from nox_tiers.config.merge import Raw
from nox_tiers.provision.python.project import (
    declared_extras,
    declared_groups,
    lock_of,
    pyproject_of,
    table,
    uv_settings,
)

_TEST = {"test", "tests", "testing"}
_DEV = {"dev", "develop", "development"}


def candidates(root: Path, files: Collection[str]) -> list[Raw]:
    """The likeliest first. pytest settles it: the first that can import every test is taken."""
    distinct: list[Raw] = []
    for candidate in _candidates(root, files):
        keys = {key: value for key, value in candidate.items() if value}
        if keys not in distinct:
            distinct.append(keys)
    return distinct


def extras_for_tests(root: Path) -> list[str]:
    extras = declared_extras(root)
    return _named(extras, _TEST) or _named(extras, _DEV)


def _candidates(root: Path, files: Collection[str]) -> Iterator[Raw]:
    groups = declared_groups(root)
    # uv, Poetry and PDM all install `dev` unasked, so the project's own runs have it.
    usual = {*_named(groups, _TEST), *_named(groups, _DEV)}
    if isinstance(defaults := uv_settings(root).get("default-groups"), list):
        usual = {*_named(groups, _TEST), *defaults}
    declared = {"extras": extras_for_tests(root), "groups": sorted(usual)}
    is_locked = bool(lock_of(root, root))
    if is_locked and any(declared.values()):
        yield declared

    for_tests, for_development, for_running = _requirements(files)
    if is_locked:  # such a file is then an export of the lock
        for_running = []
    for runner in _runners(root, files):
        named_for_tests = {"extras": _named(declared_extras(root), _TEST)}
        yield runner | named_for_tests | {"groups": _named(groups, _TEST), "deps": for_tests}
    yield declared | {"deps": [*for_running, *(for_tests or for_development)]}
    wide = {"groups": sorted(usual), "deps": [*for_running, *for_tests, *for_development]}
    yield wide | {"extras": sorted(declared_extras(root))}
    yield wide | {"extras": declared["extras"], "groups": sorted(groups)}
    yield {"deps": for_running}


def _runners(root: Path, files: Collection[str]) -> Iterator[Raw]:
    """The environments of hatch and tox. Those tools are asked what each one holds."""
    pyproject = pyproject_of(root)
    hatch = read_toml(root / "hatch.toml") if "hatch.toml" in files else {}
    environments = {*table(hatch, "envs"), *table(pyproject, "tool.hatch.envs")}
    yield from ({"hatch": name} for name in _named(environments, _TEST)[:1])
    if "tox.toml" in files or table(pyproject, "tool.tox") or _has_tox_section(root):
        yield {"tox": "py"}
    if "default" in environments:
        yield {"hatch": "default"}


def _has_tox_section(root: Path) -> bool:
    """Many a tox.ini only holds the settings of flake8 or pytest."""
    files = (root / name for name in ("tox.ini", "setup.cfg"))
    return any(file.is_file() and b"[testenv]" in file.read_bytes() for file in files)


def _requirements(files: Iterable[str]) -> tuple[list[str], list[str], list[str]]:
    """The `-r` lines of the files for tests, for development, and for the program itself."""
    found: tuple[list[str], list[str], list[str]] = ([], [], [])
    for path in sorted(map(PurePosixPath, files)):
        words = _words(str(path.with_suffix("")))
        if path.suffix != ".txt" or len(path.parts) > 2 or "requirements" not in words:
            continue
        purpose = words - {"requirements", "base", "common"}
        for lines, wanted in zip(found, (_TEST, _DEV, set()), strict=True):
            if purpose <= wanted and bool(purpose) == bool(wanted):
                lines.append(f"-r {path}")
    return found


def _named(names: Iterable[str], words: set[str]) -> list[str]:
    """`test` and `hatch-test`, but not `test-gpu` where there is a plain `test`."""
    exact = sorted(name for name in names if name.lower() in words)
    return exact or sorted(name for name in names if _words(name) & words)[:1]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))
