"""The files that a tier's config names. They count as inputs even where git ignores them."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from nox_tiers.config.placeholders import fill, names_in
from nox_tiers.inputs.tree import Tree
from nox_tiers.plan import Plan
from nox_tiers.system.files import walk


def declared_inputs(plan: Plan, tree: Tree) -> list[str]:
    """Its `inputs`, its tests, and the files that its commands and variables name."""
    settings = plan.settings
    names = ["pyproject.toml"] if plan.python and plan.has_checkout else []
    if settings.inputs is not None:
        names += tree.select(settings.inputs, f"tier.{plan.variant.tier}.inputs")
    tests = [path.partition("::")[0] for path in filled(plan, settings.paths or [])]
    for name in tree.names_of(tests):
        if settings.inputs is not None or name.startswith("../"):
            names += _files_of(tree, name)
    for name in tree.names_of(_named_paths(plan)):
        names += _files_of(tree, name)
    return names


def filled(plan: Plan, words: Iterable[str]) -> Iterator[str]:
    """Those of the words whose placeholders stand for something that exists before the run."""
    places = {f"matrix.{name}": value for name, value in plan.variant.row.items()}
    places["project"] = str(plan.root)
    for word in words:
        if places.keys() >= set(names_in(word)):
            yield fill(word, places)


def junit_files(root: Path, pattern: str) -> list[Path]:
    """The files that `junit` names. It is a file, a folder of XML files, or a glob of either."""
    names = [pattern]
    if not (root / pattern).exists():
        names = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 - it may be absolute
    files: set[Path] = set()
    for name in names:
        path = root / name
        files.update(path.rglob("*.xml") if path.is_dir() else [path])
    return sorted(file for file in files if file.is_file())


def _named_paths(plan: Plan) -> Iterator[str]:
    settings = plan.settings
    words = [*(settings.command or []), *settings.args, *map(str, settings.env.values())]
    for command in (*settings.before, *settings.after):
        words += command
    for service in plan.services.values():
        words += service.command
    for word in filled(plan, words):
        for path in word.rpartition("=")[2].split(os.pathsep):
            # A folder counts only where its start shows that the word is meant as a path.
            is_anchored = path.startswith((f"{plan.root}/", "../"))
            if is_anchored or os.path.isfile(plan.root / path):  # noqa: PTH113 - any word
                yield path


def _files_of(tree: Tree, name: str) -> list[str]:
    path = tree.root / name
    if name == ".":
        return tree.names
    if not path.is_dir():
        return [name]
    if name.startswith(".."):
        return [f"{name}/{inner}" for inner, _ in walk(path, ("__pycache__", ".git", ".tiers"))]
    return [each for each in tree.names if each == name or each.startswith(f"{name}/")]
