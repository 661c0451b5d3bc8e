"""What the last build of a package on disk depended on, and whether that still holds."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from nox_tiers.inputs.facts import Fact, Kind, noticed_among, paths_of
from nox_tiers.inputs.tree import Tree, snapshot, unignored
from nox_tiers.provision.python import checkout
from nox_tiers.provision.python.distributions import LocalPackage
from nox_tiers.provision.python.observation import Observation
from nox_tiers.provision.python.project import contents, pyproject_of, table
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import digest_of, write_atomically


class Build(msgspec.Struct, frozen=True):
    """Files are named from the project's root."""

    folder: str
    read: list[str]
    unwatched: str | None
    """Where it started a program: the folder in which that may have read anything, and git."""
    written: dict[str, str]
    created: list[str]
    ignored: list[str]
    """What git ignored at the time. A backend may make a file only when it is missing."""
    inputs: str = ""
    disturbed: bool = False
    """An input changed while it ran."""
    asked: tuple[set[str], set[str], set[str]] | None = None
    """What it listed, looked for and sought as a module. None if any new file may matter."""


class Builds:
    """The record of each package's last build. Environments with the same Python and variables
    share it, because they share the files that the backend writes into the checkout."""

    def __init__(self, tree: Tree, toolchain: object) -> None:
        self._tree = tree
        self._toolchain = toolchain
        self._now = Tree(tree.root, tree.cache, [])  # it looks at a file only when asked

    def last(self, package: LocalPackage) -> Build | None:
        with ignoring(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self._file(package).read_bytes(), type=Build)
        return None

    def holds(self, package: LocalPackage, inputs: str) -> bool:
        """Whether a build from these `inputs` is what a new one would give."""
        build = self.last(package)
        return (
            build is not None
            and build.inputs == inputs
            and not build.disturbed
            and all(os.path.lexists(self._tree.root / name) for name in build.ignored)
            and self._now.digests(build.written, modes=False) == build.written
            and self._inputs(build, self._tree)[0] == inputs
        )

    def record(
        self, packages: Sequence[LocalPackage], seen: Mapping[Path, Observation], began: int
    ) -> dict[str, str]:
        """Keep what was seen of these builds, and return the digest of each one's inputs."""
        digests = {}
        after = snapshot(self._tree.root, self._tree.cache) if packages else self._now
        for package in packages:
            last = self.last(package)
            observation = seen.get(package.folder) or _assumed(package)
            build = self._describe(package.folder, observation, last, began)
            inputs, suspects = self._inputs(build, after)
            # A backend may rewrite a source each time. If it comes out the same, nobody else did.
            is_repeat = last is not None and last.inputs == inputs
            disturbed = not is_repeat and any(self._changed(name) >= began for name in suspects)
            build = msgspec.structs.replace(build, inputs=inputs, disturbed=disturbed)
            write_atomically(self._file(package), msgspec.json.encode(build))
            digests[package.name] = inputs
        return digests

    def read_for_metadata(
        self, seen: Mapping[Path, Observation], packages: Sequence[LocalPackage]
    ) -> Iterator[Path]:
        """What a backend read where uv only asked it for the dependencies."""
        if folders := seen.keys() - {package.folder for package in packages}:
            repository = checkout.repository_of(self._tree.root)
            for folder in self._within(repository, folders):
                yield from self._within(repository, seen[folder].read - seen[folder].written)

    def sweep(self, package: LocalPackage, seen: Observation | None) -> bool:
        """Remove what our own installs put into the checkout, and what nothing needs any more:
        the library of a dropped extension, or the build/ folder of a copy."""
        leftovers: set[Path] = set()
        if seen and not package.editable:
            leftovers = set(self._within(package.folder, seen.created))
        elif seen and (last := self.last(package)):
            now = self._now.digests(last.created, modes=False)
            ours = {self._path(name) for name in now if now[name] == last.written[name]}
            leftovers = ours - seen.written - seen.read
            if seen.programs - {"git"}:  # a compiler may have read any but the modules
                leftovers = {path for path in leftovers if path.suffix in (".py", ".so", ".pyd")}
        if leftovers := {path for path in leftovers if path.is_file()}:
            leftovers -= checkout.tracked(package.folder)
        for path in leftovers:
            path.unlink()
            with ignoring(OSError):  # it ends at the first folder that is not empty
                os.removedirs(path.parent)
        return bool(leftovers)

    def _describe(self, folder: Path, seen: Observation, last: Build | None, began: int) -> Build:
        repository = checkout.repository_of(folder)
        unwatched = None
        outputs = {path for path in self._within(repository, seen.written) if path.is_file()}
        if seen.programs - {"git"}:  # a compiler also reads ../include, and writes where it likes
            unwatched = str(repository)
            sources = {*map(self._path, self._tree.names), *checkout.tracked(folder)}
            outputs |= set(self._within(folder, checkout.changed_since(began, folder))) - sources
        elif seen.programs:
            unwatched = str(folder)
        created = set(map(self._name, self._within(repository, seen.created)))
        if last:  # a backend may leave alone a file that is up to date
            outputs.update(map(self._path, last.written))
            created.update(last.created)
        read = {*self._within(repository, seen.read), folder / "pyproject.toml"}
        read.update(filter(_is_stored, self._within(Path(folder.anchor), seen.read)))
        written = contents(self._now, outputs)
        return Build(
            folder=str(folder),
            read=sorted(self._name(path) for path in read - outputs if not path.is_dir()),
            unwatched=unwatched,
            written=written,
            created=sorted(created & written.keys()),
            ignored=sorted(map(self._name, checkout.ignored(folder))),
            asked=self._asked(repository, seen.facts) if seen.facts and not unwatched else None,
        )

    def _asked(self, repository: Path, facts: list[Fact]) -> tuple[set[str], set[str], set[str]]:
        def names(kind: Kind) -> set[str]:
            paths = self._within(repository, map(Path, paths_of(facts, kind)))
            return {"" if path == self._tree.root else self._name(path).lower() for path in paths}

        return names(Kind.LISTED), names(Kind.LOOKED), names(Kind.SOUGHT)

    def _inputs(self, build: Build, tree: Tree) -> tuple[str, set[str]]:
        """A digest of the inputs as they are now, and the files that could have just changed it."""
        folder = Path(build.unwatched or build.folder)
        files = self._layout(folder, tree) - build.written.keys()
        layout = noticed_among(files, *build.asked) if build.asked else files
        read = {*build.read, *layout} if build.unwatched else set(build.read)
        history = checkout.history(folder) if build.unwatched else None
        digest = digest_of(sorted(layout), self._now.digests(read), history)
        return digest, read | (files & layout) - self._tree.statuses.keys()

    def _layout(self, folder: Path, tree: Tree) -> set[str]:
        """Which files exist."""
        prefix = "" if folder == tree.root else f"{self._name(folder)}/"
        if inside := {name for name in tree.statuses if name.startswith(prefix)}:
            return inside
        outside = snapshot(folder, tree.cache, has_checkout=folder.is_dir())
        return {self._name(folder / name) for name in outside.statuses}

    def _within(self, folder: Path, paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            if path.is_relative_to(folder) and not path.is_relative_to(self._tree.cache.root):
                yield path

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._tree.root / name))

    def _changed(self, name: str) -> int:
        with ignoring(OSError):
            status = (self._tree.root / name).stat()
            return status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns
        return 0

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._tree.root)).as_posix()

    def _file(self, package: LocalPackage) -> Path:
        folder = self._tree.cache.work_folder("builds", self._tree.root)
        return folder / f"{digest_of(package, self._toolchain)[:20]}.json"


def _is_stored(path: Path) -> bool:
    return path.is_file() and not path.as_posix().startswith(("/proc/", "/sys/"))


def _assumed(package: LocalPackage) -> Observation:
    """What a backend may have done, where it ran no Python that we could watch."""
    folder = package.folder
    pyproject = pyproject_of(folder)
    if table(pyproject, "build-system").get("build-backend") != "uv_build":
        return Observation(set(), set(), set(), {"unknown"})
    # uv runs its own backend in its own process. It has no hooks, and no dynamic metadata.
    data = tuple(table(pyproject, "tool.uv.build-backend.data").values())
    names = unignored(folder)
    if package.editable:  # its modules stay where they are
        names = {name for name in names if not name.endswith(".py") or name.startswith(data)}
    return Observation({folder / name for name in names}, set(), set(), set())
