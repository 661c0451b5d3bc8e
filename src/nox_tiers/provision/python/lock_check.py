"""Asking uv whether uv.lock still matches the project."""

import json
from collections.abc import Callable
from pathlib import Path

from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.python.definition import contents
from nox_tiers.provision.python.project import Lock, pyproject_of, table
from nox_tiers.provision.python.uv import Uv

_MIRRORS = ("UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_FRESH, _STALE, _UNKNOWN = "fresh", "stale", ""


def is_stale(tree: Tree, lock: Lock, state: object, uv: Callable[[], Uv], program: Path) -> bool:
    """`state` stands for the lock, the project's own tables and what its backends declared."""
    workspace = lock.path.parent
    members = table(pyproject_of(workspace), "tool.uv.workspace").get("members", [])
    files = [file for glob in members for file in workspace.glob(f"{glob}/pyproject.toml")]
    files += [folder / "pyproject.toml" for folder in _locked_folders(tree, lock)]
    key = ["lock", tree.root, state, contents(tree, files)]
    return tree.cache.remember(key, lambda: _ask(uv(), program)) != _FRESH


def _locked_folders(tree: Tree, lock: Lock) -> list[Path]:
    def read() -> str:
        sources = [package.get("source", {}) for package in lock.packages()]
        kinds = ("editable", "directory", "virtual")
        return json.dumps([source[kind] for source in sources for kind in kinds if kind in source])

    key = ["folders", contents(tree, [lock.path])]  # parsing a large lock is slow
    return [lock.path.parent / name for name in json.loads(tree.cache.remember(key, read))]


def _ask(uv: Uv, program: Path) -> str:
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
