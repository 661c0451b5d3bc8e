"""What a Python project declares: its workspace, lock file, groups, extras and requirement files.

All of it is known with nothing installed.
"""

import codecs
import functools
import os
import re
import shlex
import tomllib
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from nox_tiers.cache.store import Cache
from nox_tiers.config.load import read_toml
from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.python.uv import uv
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import digest_of, signature_of

_DEPENDENCY_TABLES = ("project", "dependency-groups", "tool.uv", "tool.poetry", "tool.pdm")
_INCLUDES = ("--requirements", "--requirement", "--constraints", "--constraint", "-r", "-c")
_EDITABLE = ("--editable", "-e")


class Locker(Enum):
    """The lock files that we honour. The first that exists counts."""

    UV = "uv.lock"
    POETRY = "poetry.lock"
    PDM = "pdm.lock"
    PYLOCK = "pylock.toml"


class Lock(NamedTuple):
    locker: Locker
    path: Path

    def document(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self.path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            fix = "Resolve any merge conflict in it, or lock the project again."
            raise UsageError(f"{self.path} is not valid TOML: {error}.", fix) from None

    def packages(self) -> list[dict[str, Any]]:
        """Every format has a table for each package, with its `name` and `version`."""
        document = self.document()
        return list(document.get("package") or document.get("packages") or [])


def reads_project(python: Python) -> bool:
    named = python.groups or python.extras or python.tox or python.hatch
    return python.dependencies or python.project or bool(named)


def pyproject_of(root: Path) -> dict[str, Any]:
    """Callers share the result, and must not change it."""
    file = root / "pyproject.toml"
    return _parsed(file, signature_of(file.stat())) if file.is_file() else {}


@functools.lru_cache
def _parsed(file: Path, signature: str) -> dict[str, Any]:
    return read_toml(file)


def table(document: dict[str, Any], dotted: str) -> dict[str, Any]:
    for key in dotted.split("."):
        inner = document.get(key)
        document = inner if isinstance(inner, dict) else {}
    return document


def uv_settings(folder: Path) -> dict[str, Any]:
    if (folder / "uv.toml").is_file():
        return read_toml(folder / "uv.toml")
    return table(pyproject_of(folder), "tool.uv")


def workspace_of(root: Path, cache: Cache) -> Path:
    """The root of the uv workspace that the project is a member of, or else its own."""
    above = []
    for folder in root.parents:
        with ignoring(UsageError, PermissionError):  # it may be anyone's file
            above.append(table(pyproject_of(folder), "tool.uv").get("workspace"))
    if not any(above) or not (root / "pyproject.toml").is_file():
        return root

    def ask() -> str:
        return uv("Looking for the uv workspace", ["workspace", "dir", "--no-config"], cwd=root)

    return Path(cache.remember(["workspace", root, above, pyproject_of(root)], ask).strip())


def lock_of(root: Path, workspace: Path) -> Lock | None:
    for locker in Locker:
        path = (workspace if locker is Locker.UV else root) / locker.value
        if path.is_file():
            return Lock(locker, path)
    return None


def project_lock(root: Path, cache: Cache) -> Lock | None:
    return lock_of(root, workspace_of(root, cache))


def is_packaged(root: Path) -> bool:
    """Whether the project itself can be installed, and not only its dependencies."""
    pyproject = pyproject_of(root)
    switches = (
        table(pyproject, "tool.uv").get("package"),
        table(pyproject, "tool.poetry").get("package-mode"),
        table(pyproject, "tool.pdm").get("distribution"),
    )
    if False in switches:
        return False
    declared = "build-system" in pyproject or "scripts" in table(pyproject, "project")
    return declared or True in switches or (root / "setup.py").is_file()


def poetry_groups(root: Path) -> set[str]:
    poetry = table(pyproject_of(root), "tool.poetry")
    return {*table(poetry, "group"), *(["dev"] if "dev-dependencies" in poetry else [])}


def declared_groups(root: Path) -> set[str]:
    """What `python.groups` can name."""
    pyproject = pyproject_of(root)
    groups = {*table(pyproject, "dependency-groups"), *poetry_groups(root)}
    groups.update(table(pyproject, "tool.pdm.dev-dependencies"))
    if "dev-dependencies" in table(pyproject, "tool.uv"):
        groups.add("dev")
    return groups


def declared_extras(root: Path) -> set[str]:
    """The extras that pyproject.toml names. A build backend may know of more."""
    pyproject = pyproject_of(root)
    standard = table(pyproject, "project.optional-dependencies")
    return {*standard, *table(pyproject, "tool.poetry.extras")}


def required_python(root: Path) -> str | None:
    required = str(table(pyproject_of(root), "project").get("requires-python", "")).strip()
    return f"=={required}.*" if required[:1].isdigit() else required or None


def pinned_python(root: Path) -> str | None:
    """The first name in the repository's nearest .python-version."""
    for folder in (root, *root.parents):
        file = folder / ".python-version"
        if file.is_file():
            words = re.sub("#.*", "", _text(file)).split()
            return words[0] if words and words[0] != "system" else None
        if (folder / ".git").exists() or folder.parent == Path.home():
            break
    return None


def is_project(root: Path) -> bool:
    pyproject = pyproject_of(root)
    tables = ("project", "build-system", "dependency-groups", "tool.poetry", "tool.pdm")
    files = ("setup.py", *(locker.value for locker in Locker))
    if any(table(pyproject, name) for name in tables):
        return True
    return any((root / name).is_file() for name in files)


def declaration(tree: Tree, python: Python) -> str:
    """A digest of all that chooses the packages, short of asking a build backend."""
    root = tree.root
    files = on_disk(root, python.deps).included
    names = list(_DEPENDENCY_TABLES)
    tables = []
    if python.tox:
        files += [root / name for name in ("tox.ini", "tox.toml", "setup.cfg")]
        names.append("tool.tox")
    if python.hatch:
        files.append(root / "hatch.toml")
        names += ["tool.hatch.env", "tool.hatch.envs"]
    if lock := project_lock(root, tree.cache):  # it names pytest's version for any environment
        files.append(lock.path)
    if reads_project(python):
        workspace = workspace_of(root, tree.cache)
        files.append(workspace / "uv.toml")
        for pyproject in map(pyproject_of, dict.fromkeys([root, workspace])):
            tables += [table(pyproject, name) for name in names]
    return digest_of(msgspec.to_builtins(python), tables, contents(tree, files))


def contents(tree: Tree, files: Iterable[Path]) -> dict[str, str]:
    """The digest of each of these files that exists, by its name from the project's root."""
    names = {Path(os.path.relpath(file, tree.root)).as_posix() for file in files}
    return tree.digests(sorted(names), modes=False)


class OnDisk(NamedTuple):
    included: list[Path]
    packages: list[Path]
    """Folders, wheels and source archives."""


def on_disk(root: Path, lines: Iterable[str]) -> OnDisk:
    """uv cannot list the files that it included, so every word that names one is followed."""
    found = OnDisk([], [])
    pending = [(root, line) for line in lines]
    for folder, line in pending:
        line = line.partition(" #")[0].strip().replace("${PROJECT_ROOT}", str(root))
        if (name := _value_of(line, _INCLUDES)) is not None:
            file = Path(os.path.normpath(folder / path_in(name)))
            if file.is_file() and file not in found.included:
                found.included.append(file)
                pending += [(file.parent, each) for each in _text(file).splitlines()]
        elif (name := _value_of(line, _EDITABLE)) is not None:
            found.packages.extend(_package(root, name))
        elif not line.startswith(("-", "#")):
            found.packages.extend(_package(root, line))
    return found


def as_arguments(lines: Iterable[str]) -> list[str]:
    """Requirement lines as words for `uv pip install`."""
    words = []
    for line in lines:
        if line.startswith("-"):
            words += shlex.split(line.replace("\\", "\\\\"))  # a backslash is part of a path
        else:
            words.append(line)
    return words


def _value_of(line: str, options: Iterable[str]) -> str | None:
    for option in options:
        if line.startswith(option):
            return line.removeprefix(option).lstrip(" \t=").strip("\"'")
    return None


def _package(root: Path, requirement: str) -> list[Path]:
    location = requirement.partition(";")[0].rpartition(" @ ")[2].partition("[")[0].strip()
    if not location.startswith(".") and not {"/", "\\", ":"} & set(location):
        # A bare word is a package's name, even beside a folder of that name.
        return [root / location] if location.endswith((".whl", ".tar.gz", ".zip")) else []
    path = Path(os.path.normpath(root / path_in(location)))
    return [path] if os.path.exists(path) else []  # noqa: PTH110 - Path raises on a long URL


def path_in(location: str) -> str:
    if "file:" not in location:
        return location
    from urllib.request import url2pathname  # late: it is slow to import

    return url2pathname(location.partition("file:")[2].partition("#")[0].removeprefix("//"))


def _text(file: Path) -> str:
    """PowerShell saves `pip freeze > requirements.txt` as UTF-16."""
    content = file.read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
