"""The files that a build can see, and their state."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from nox_tiers.config.load import read_toml
from nox_tiers.config.placeholders import fill
from nox_tiers.config.schema.binary import Binary
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.binary.reads import Reads
from nox_tiers.provision.python.environment import Environment
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import digest_of, walk
from nox_tiers.system.git import git

_LOCK_FILES = ("go.mod", "go.sum", "Cargo.toml", "Cargo.lock", "package-lock.json", "uv.lock")
_NOT_PACKAGE_DATA = ("__pycache__", "node_modules")


class Sources:
    """With no environment, these are only the files that every checkout of the commit has."""

    def __init__(
        self, tree: Tree, binary: Binary, environment: Environment | None = None, metadata: str = ""
    ) -> None:
        self.tree = tree
        self.root = tree.root
        self._binary = binary
        self._environment = environment
        self._metadata = metadata
        editables = environment.editables if environment else ()
        self.siblings = [path for path in editables if not path.is_relative_to(self.root)]
        self.written = set(environment.written if environment else ())

    @cached_property
    def declared(self) -> set[str]:
        """The files that count whether or not the build is seen to use them."""
        binary = self._binary
        named = [binary.spec, binary.script, binary.stamp and binary.stamp.file]
        named += [name for name in _LOCK_FILES if (self.root / name).is_file()]
        always = self.tree.select([name for name in named if name], "binary")
        names = {*self.tree.select(binary.inputs or [], "binary.inputs"), *always}
        # A linked folder stands for the files behind it.
        others = Tree(self.root, self.tree.cache, names - self.tree.statuses.keys())
        return (names & self.tree.statuses.keys()) | others.statuses.keys()

    @cached_property
    def names(self) -> set[str]:
        names = {*self.tree.statuses, *self.declared, *self.written, *self._of_siblings}
        if self._environment and not self._binary.build:
            names.update(self._in_packages(names))
        return names

    def inputs(self, reads: Reads) -> set[str]:
        """The files whose content counts."""
        names = {name for name in self.names if name.lower() in reads.read} | self.declared
        if reads.unseen:
            names |= self.written | self._of_siblings
            if self._binary.inputs is None:
                names |= self.names
        if "tiers.toml" not in (*reads.read, *(self._binary.inputs or [])):
            names.discard("tiers.toml")  # the part of it that matters is [binary]
        return names

    def state(self, reads: Reads, known: Mapping[str, str] | None = None) -> dict[str, str]:
        """Differs whenever a build that used `reads` could have another result. `known` holds
        the files' digests from before that build began."""
        state = dict.fromkeys(reads.found_among(self.names), "exists")
        inputs = self.inputs(reads)
        digests = {k: v for k, v in (known or self.digests(inputs)).items() if k in inputs}
        if "pyproject.toml" in digests and "pyproject.toml" not in reads.copied:
            digests["pyproject.toml"] = self._pyproject_without_tiers
        state |= digests
        # No file's name holds a NUL.
        if reads.holds_metadata:
            state["\0metadata"] = self._metadata
        if reads.asked_git:
            state["\0tags"] = git(self.root, "tag", "--merged", "HEAD") or ""
        return state

    def digests(self, names: Collection[str]) -> dict[str, str]:
        digests = self.tree.digests(names)
        if written := self.written.intersection(names):  # after the snapshot was taken
            digests |= Tree(self.root, self.tree.cache, written).digests(written)
        return digests

    def name_of(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()

    def stage(self, folder: Path, commit: str | None) -> Path:
        """Copy the project into `folder`, and stamp the copy."""
        folder.mkdir(parents=True)
        for name in sorted({*self.tree.names, *self.names}):  # a link comes before its content
            original = self.root / name
            copy = folder / name
            if original.exists() and not name.startswith("../") and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                if original.is_file():
                    shutil.copy2(original, copy)
                elif original.is_symlink():
                    copy.symlink_to(original.resolve(), target_is_directory=True)
                elif original.is_dir():
                    ignore = shutil.ignore_patterns(".git")
                    shutil.copytree(original, copy, True, ignore, dirs_exist_ok=True)
        if (edit := self._binary.stamp) and commit:
            file = folder / edit.file
            if not file.resolve().is_relative_to(folder):
                cause = f"binary.stamp: {edit.file} lies behind a linked folder."
                raise UsageError(cause, "Name a file of the project's own.")
            file.write_bytes(self.content(edit.file, commit))
        return folder

    def content(self, name: str, commit: str | None) -> bytes:
        """A file as the build sees it."""
        content = (self.root / name).read_bytes()
        edit = self._binary.stamp
        if not (edit and commit and (self.root / edit.file) == (self.root / name)):
            return content
        if edit.find.encode() not in content:
            cause = f"binary.stamp: {edit.file} does not hold `{edit.find}`."
            raise UsageError(cause, "Correct `binary.stamp`.")
        stamp = fill(edit.replace, {"commit": commit[:7]})
        return content.replace(edit.find.encode(), stamp.encode(), 1)

    @cached_property
    def _of_siblings(self) -> set[str]:
        if not self.siblings:
            return set()
        return {name for name in self.tree.beside(self.siblings).statuses if name.startswith("../")}

    def _in_packages(self, names: Collection[str]) -> list[str]:
        """All in the project's Python packages: generated code is imported, though git ignores
        it. Hidden files are left out, as they hold settings and secrets."""
        packages = {name.removesuffix("__init__.py") for name in names if "/__init__.py" in name}
        return [
            package + name
            for package in _outermost(packages)
            if (self.root / package).is_dir()
            for name, _ in walk(self.root / package, _NOT_PACKAGE_DATA)
            if "/." not in f"/{name}"
        ]

    @cached_property
    def _pyproject_without_tiers(self) -> str:
        pyproject = read_toml(self.root / "pyproject.toml")
        tools = {
            name: table for name, table in pyproject.get("tool", {}).items() if name != "tiers"
        }
        return digest_of(pyproject | {"tool": tools})


def _outermost(folders: Collection[str]) -> Iterator[str]:
    outer = None
    for folder in sorted(folders):
        if outer is None or not folder.startswith(outer):
            outer = folder
            yield folder
