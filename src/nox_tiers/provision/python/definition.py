"""What a project says of its Python environment. All of it is known with nothing installed."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.python.project import (
    project_lock,
    pyproject_of,
    reads_project,
    table,
    workspace_of,
)
from nox_tiers.provision.python.requirements import on_disk
from nox_tiers.system.files import digest_of

_DEPENDENCY_TABLES = ("project", "dependency-groups", "tool.uv", "tool.poetry", "tool.pdm")


def declaration(tree: Tree, python: Python) -> str:
    """A digest of all that chooses the packages, short of asking a build backend."""
    root = tree.root
    files, names, tables = on_disk(root, python.deps).included, list(_DEPENDENCY_TABLES), []
    if python.tox:
        files += [root / name for name in ("tox.ini", "tox.toml", "setup.cfg")]
        names.append("tool.tox")
    if python.hatch:
        files.append(root / "hatch.toml")
        names.append("tool.hatch.envs")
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
