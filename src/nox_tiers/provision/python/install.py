"""Installing a project's packages: from its lock file where it has one, and then the rest."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.python import project
from nox_tiers.provision.python.distributions import LocalPackage, normal, versions_in
from nox_tiers.provision.python.packaging_tools import PackagingTools
from nox_tiers.provision.python.project import (
    Lock,
    Locker,
    as_arguments,
    contents,
    pyproject_of,
    table,
)
from nox_tiers.provision.python.uv import Uv, program_in
from nox_tiers.system.errors import UsageError, suggest

_FIX = "Check [python] in the config, the project's dependencies and the network."
_MIRRORS = ("UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_FRESH = "fresh"
_STALE = "stale"
_UNKNOWN = ""


class Installer:
    def __init__(self, uv: Uv, folder: Path, lock: Lock | None) -> None:
        self._uv = uv
        self._root = uv.cwd
        self._folder = folder
        self._lock = lock
        self._python = str(program_in(folder))

    def install(self, python: Python, tools: PackagingTools) -> bool:
        """Returns whether the lock proved stale. That of uv is checked apart, on every run."""
        is_stale = False
        wanted = []
        match self._lock and self._lock.locker:
            case Locker.UV:
                self._sync(python)
            case Locker.PYLOCK:
                is_stale = self._install_pylock(python)
                # It may hold only some of the groups. A stale one would conflict with the rest.
                only_groups = Python(groups=python.groups, project=False, dependencies=False)
                rest = only_groups if is_stale else python
                wanted = self._unlocked(rest, tools, with_itself=False)
            case Locker.POETRY | Locker.PDM:
                is_stale = self._install_export(python, tools)
            case _ if project.reads_project(python):
                wanted = self._unlocked(python, tools, with_itself=True)
        wanted += as_arguments(python.deps)
        if wanted:
            self._add(wanted)
        return is_stale

    def add_missing(self, wanted: Sequence[str], lock: Lock | None) -> None:
        """Add what we need ourselves, in the version that the lock names for any of its groups."""
        from packaging.version import Version  # late: a warm run installs nothing

        installed = versions_in(self._folder)
        missing = []
        locked = lock.packages() if lock else []
        for requirement in wanted:
            name = normal(requirement.partition("==")[0])
            if name in installed:
                continue
            versions = []  # a lock may hold one for each Python
            for package in locked:
                if normal(package["name"]) == name and "version" in package:
                    versions.append(Version(package["version"]))
            if versions:
                requirement = f"{name}>={min(versions)},<={max(versions)}"
            missing.append(requirement)
        if missing:
            self._add(missing)

    def reinstall(self, packages: Sequence[LocalPackage]) -> None:
        """Build and install these again, and leave their dependencies as they are."""
        if not packages:
            return
        install = ["pip", "install", "-p", self._python, "--no-deps"]
        for package in packages:
            install.append(f"--reinstall-package={package.name}")
            install += ["--editable", package.source] if package.editable else [package.source]
        # uv has the backend in its cache, so an edit needs no network.
        if self._uv.attempt([*install, "--offline"]).returncode:
            self._uv("Installing the project", install, fix=_FIX)

    def _sync(self, python: Python) -> None:
        sync = ["sync", "--frozen", "--no-default-groups", "-p", self._python]
        sync += [f"--extra={extra}" for extra in python.extras]
        group = "--group" if python.dependencies or python.extras else "--only-group"
        sync += [f"{group}={name}" for name in python.groups]
        if not python.project:
            sync.append("--no-install-project")
        uv = self._uv.having({"UV_PROJECT_ENVIRONMENT": str(self._folder)})
        uv("Syncing from uv.lock", sync, fix=_FIX)

    def _install_export(self, python: Python, tools: PackagingTools) -> bool:
        self._check_names(python)
        if self._lock and self._lock.locker is Locker.PDM:
            export = tools.pdm(python, Path(self._python), self._lock)
        else:
            main = ["main"] if python.dependencies or python.project or python.extras else []
            export = tools.poetry([*main, *python.groups], python.extras, locked=True)
        self._add(["--no-deps", "-r", str(export.requirements)])
        self._add_itself(python)
        return export.is_stale

    def _install_pylock(self, python: Python) -> bool:
        """It holds no digest of pyproject.toml, so it is stale if it fails the project's needs."""
        offered = self._lock.document() if self._lock else {}
        chosen = [f"--extra={name}" for name in python.extras if name in offered.get("extras", [])]
        groups = offered.get("dependency-groups", [])
        chosen += [f"--group={name}" for name in python.groups if name in groups]
        install = ["pip", "install", "-p", self._python, "-r", Locker.PYLOCK.value, *chosen]
        self._uv("Installing from pylock.toml", install, fix=_FIX)
        self._add_itself(python)
        declared = project.table(project.pyproject_of(self._root), "project")
        check = ["pip", "check"]
        if python.dependencies and declared and not declared.get("dynamic"):
            check = ["pip", "install", "--dry-run", "--offline", "--no-index"]
            check += ["-r", "pyproject.toml"]
        return self._uv.attempt([*check, "-p", self._python]).returncode != 0

    def _add_itself(self, python: Python) -> None:
        if python.project and project.is_packaged(self._root):
            self._add(["--no-deps", "--editable", "."])

    def _unlocked(self, python: Python, tools: PackagingTools, *, with_itself: bool) -> list[str]:
        """The arguments that install what the project declares."""
        self._check_names(python)
        root = self._root
        pyproject = project.pyproject_of(root)
        wanted = []
        of_poetry = []
        for name in python.groups:
            of_pdm = project.table(pyproject, "tool.pdm.dev-dependencies").get(name)
            if name in project.poetry_groups(root):
                of_poetry.append(name)
            elif of_pdm is not None:
                wanted += _pdm_arguments(of_pdm, root)
            else:
                wanted.append(f"--group={name}")
        extras = ",".join(python.extras)
        if python.project and project.is_packaged(root):
            if with_itself or extras:
                wanted += ["--editable", f".[{extras}]" if extras else "."]
        elif python.dependencies or extras:
            if project.table(pyproject, "tool.poetry.dependencies"):
                of_poetry.append("main")
            elif declared := project.table(pyproject, "project"):
                wanted += ["-r", "pyproject.toml", *(f"--extra={name}" for name in python.extras)]
                # uv keeps what the backend said until pyproject.toml changes.
                if declared.get("dynamic"):
                    wanted.append(f"--refresh-package={declared.get('name')}")
        if of_poetry:
            export = tools.poetry(of_poetry, python.extras, locked=False)
            wanted += ["-r", str(export.requirements)]
        return wanted

    def _check_names(self, python: Python) -> None:
        groups = project.declared_groups(self._root)
        offered = self._lock.document().get("dependency-groups", []) if self._lock else []
        if unknown := set(map(normal, python.groups)) - set(map(normal, {*groups, *offered})):
            name = min(unknown)
            raise UsageError(f"pyproject.toml has no group `{name}`.", suggest(name, groups))
        declared = project.table(project.pyproject_of(self._root), "project")
        if declared and "optional-dependencies" not in declared.get("dynamic", []):
            extras = project.declared_extras(self._root)
            if unknown := set(map(normal, python.extras)) - set(map(normal, extras)):
                fix = "Declare it there, or remove it from `python.extras`."
                raise UsageError(f"pyproject.toml has no extra `{min(unknown)}`.", fix)

    def _add(self, arguments: Sequence[str]) -> None:
        """Add packages without moving any that are there: those came from the lock file."""
        pins = self._folder / "constraints.txt"
        lines = (f"{name}=={version}\n" for name, version in versions_in(self._folder).items())
        pins.write_text("".join(lines), encoding="utf-8")
        install = ["pip", "install", "-p", self._python, "-c", pins.as_uri(), *arguments]
        if self._uv.attempt(install).returncode:
            # uv keeps the metadata of a folder until its pyproject.toml changes.
            self._uv("Installing packages", [*install, *self._refresh()], fix=_FIX)
        pins.unlink()

    def _refresh(self) -> list[str]:
        return [] if "UV_OFFLINE" in self._uv.variables else ["--refresh"]


def _pdm_arguments(lines: Sequence[str], root: Path) -> list[str]:
    """PDM writes an editable package as `-e name @ file:///${PROJECT_ROOT}/folder`."""
    words = []
    for line in lines:
        for variable in ("file:///${PROJECT_ROOT}", "{root:uri}"):
            line = line.replace(variable, root.as_uri())
        words += ["--editable", line[3:]] if line.startswith("-e ") else [line]
    return words


def uv_lock_is_stale(
    tree: Tree, lock: Lock, state: object, uv: Callable[[], Uv], program: Path
) -> bool:
    """`state` stands for the lock, the project's own tables and what its backends declared."""
    workspace = lock.path.parent
    members = table(pyproject_of(workspace), "tool.uv.workspace").get("members", [])
    files: list[Path] = []
    for glob in members:
        files += workspace.glob(f"{glob}/pyproject.toml")
    files += [folder / "pyproject.toml" for folder in _locked_folders(tree, lock)]
    key = ["lock", tree.root, state, contents(tree, files)]
    return tree.cache.remember(key, lambda: _check_lock(uv(), program)) != _FRESH


def _locked_folders(tree: Tree, lock: Lock) -> list[Path]:
    def read() -> str:
        names = []
        for package in lock.packages():
            source = package.get("source", {})
            names += [source[key] for key in ("editable", "directory", "virtual") if key in source]
        return json.dumps(names)

    key = ["folders", contents(tree, [lock.path])]  # parsing a large lock is slow
    return [lock.path.parent / name for name in json.loads(tree.cache.remember(key, read))]


def _check_lock(uv: Uv, program: Path) -> str:
    """A lock names its index, and uv calls it stale under any other. So it is fresh if uv accepts
    it with the caller's settings or without them. Only the first of these uses the network."""
    check: list[str | Path] = ["lock", "--check", "-p", program]
    nowhere = str(program.parent)  # it holds no uv/uv.toml
    hidden = {*_MIRRORS, "UV_CONFIG_FILE", "UV_INDEX_STRATEGY"}
    plain = {name: value for name, value in uv.variables.items() if name not in hidden}
    plain |= {"XDG_CONFIG_HOME": nowhere, "APPDATA": nowhere, "UV_NO_SYSTEM_CONFIG": "1"}
    plain_uv = uv._replace(variables=plain)
    if plain_uv.attempt([*check, "--offline"]).returncode == 0:
        return _FRESH
    # This also fetches what dynamic metadata needs, and so the last check may now succeed.
    as_caller = uv.attempt(check)
    if as_caller.returncode == 0 or plain_uv.attempt([*check, "--offline"]).returncode == 0:
        return _FRESH
    return _STALE if as_caller.returncode == 1 else _UNKNOWN  # which is asked again next time
