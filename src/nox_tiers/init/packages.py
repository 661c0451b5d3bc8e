"""Where a project keeps the packages that its tests need, as candidates for `[python]`."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from nox_tiers.config.merge import Raw
from nox_tiers.provision.python.project import (
    declared_extras,
    declared_groups,
    lock_of,
    pyproject_of,
    table,
    uv_settings,
)
from nox_tiers.provision.python.tox_hatch import hatch_settings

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


def has_tox(root: Path, files: Collection[str]) -> bool:
    if "tox.toml" in files or table(pyproject_of(root), "tool.tox"):
        return True
    # Many a tox.ini only holds the settings of flake8 or pytest.
    names = {"tox.ini", "setup.cfg"}.intersection(files)
    return any(b"[testenv]" in (root / name).read_bytes() for name in names)


def hatch_test_environment(root: Path) -> str | None:
    return next(iter(_named(table(hatch_settings(root), "envs"), _TEST)), None)


def holding_pyinstaller(root: Path, files: Collection[str]) -> Raw:
    """The group, the extra or the requirements file that a build of the binary needs."""
    pyproject = pyproject_of(root)
    for key, name in (
        ("groups", "dependency-groups"),
        ("groups", "tool.poetry.group"),
        ("groups", "tool.pdm.dev-dependencies"),
        ("extras", "project.optional-dependencies"),
    ):
        for group, packages in table(pyproject, name).items():
            if "'pyinstaller" in str(packages).lower():
                return {key: [group]}
    for name in ("tool.poetry.dev-dependencies", "tool.uv"):
        if "'pyinstaller" in str(table(pyproject, name)).lower():
            return {"groups": ["dev"]}
    for name in sorted(files):
        is_listing = name.endswith(".txt") and "requirements" in name and (root / name).is_file()
        if is_listing and re.search(rb"(?im)^pyinstaller\b", (root / name).read_bytes()):
            return {"deps": [f"-r {name}"]}
    return {}


def _runners(root: Path, files: Collection[str]) -> Iterator[Raw]:
    """The environments of hatch and tox. Those tools are asked what each one holds."""
    if name := hatch_test_environment(root):
        yield {"hatch": name}
    if has_tox(root, files):
        yield {"tox": "py"}
    if "default" in table(hatch_settings(root), "envs"):
        yield {"hatch": "default"}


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
