"""What a Python project declares: its workspace, its lock file, its groups and its extras."""

import functools
import re
import tomllib
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from nox_tiers.cache.store import Cache
from nox_tiers.config.load import read_toml
from nox_tiers.config.schema.python import Python
from nox_tiers.provision.python.uv import uv
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import signature_of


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
    """The first version in the repository's nearest .python-version. pyenv also allows names."""
    for folder in (root, *root.parents):
        if (file := folder / ".python-version").is_file():
            lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            words = (word for line in lines for word in line.partition("#")[0].split())
            version = next(words, "").removeprefix("cpython").lstrip("@-")
            return version if re.fullmatch(r"3\.\d+(\.\d+)?", version) else None
        if (folder / ".git").exists() or folder.parent == Path.home():
            break
    return None


def is_project(root: Path) -> bool:
    pyproject = pyproject_of(root)
    tables = ("project", "build-system", "dependency-groups", "tool.poetry", "tool.pdm")
    files = ("setup.py", *(locker.value for locker in Locker))
    return any(table(pyproject, name) for name in tables) or any(
        (root / name).is_file() for name in files
    )
