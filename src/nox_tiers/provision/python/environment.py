"""The Python environment that tests or a build run in, made by uv and kept in the cache."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.cache.store import Cache, Entry
from nox_tiers.config.schema.python import Python
from nox_tiers.config.schema.tier import Settings
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.python import additions, distributions
from nox_tiers.provision.python.additions import PROBE, digest_of_additions
from nox_tiers.provision.python.builds import Builds
from nox_tiers.provision.python.distributions import LocalPackage, site_packages
from nox_tiers.provision.python.install import Installer, uv_lock_is_stale
from nox_tiers.provision.python.interpreter import Interpreter, needed_libraries
from nox_tiers.provision.python.observation import Observer, observing
from nox_tiers.provision.python.packaging_tools import PackagingTools, project_uv
from nox_tiers.provision.python.project import (
    Lock,
    Locker,
    contents,
    declaration,
    is_project,
    lock_of,
    on_disk,
    project_lock,
    reads_project,
    workspace_of,
)
from nox_tiers.provision.python.tox_hatch import ask_hatch, ask_tox
from nox_tiers.provision.python.uv import Uv, program_in, uv
from nox_tiers.system import console
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import digest_of, remove

__all__ = ["PROBE", "Environment", "ensure_environment", "installing", "site_packages"]

_FORMAT = 3  # of an entry's notes; entries of an earlier format are never looked at
_RELOCK = {
    Locker.UV: "Run `uv lock`",
    Locker.POETRY: "Run `poetry lock`",
    Locker.PDM: "Run `pdm lock`",
    Locker.PYLOCK: "Write it again",
}


class Environment(NamedTuple):
    path: Path
    python: Path
    version: str
    digest: str
    """It changes when, and only when, an installed or a generated file does."""
    packages: Mapping[str, str] = {}
    """The version of each installed package, by its normal name."""
    editables: Sequence[Path] = ()
    """The folders of the packages that are installed editable."""
    written: Sequence[str] = ()
    """The files that the build backend wrote into the project, relative to its root."""
    notes: Sequence[str] = ()
    libraries: Mapping[str, str] = {}
    """LD_LIBRARY_PATH, where its Python cannot do without."""
    unapplied: Mapping[str, list[str]] = {}
    """The variables and other settings of its tox or hatch environment, by that environment."""

    def notes_for(self, tier: Settings) -> list[str]:
        """With what tox or hatch would do, and neither we nor the tier do."""
        declared = {*tier.env, *tier.pass_env, *tier.secrets, *tier.optional_secrets}
        if tier.python:
            declared.update(tier.python.env)
        if tier.before or tier.fetch:
            declared.update(("commands_pre", "pre-install-commands", "post-install-commands"))
        if tier.after:
            declared.add("commands_post")
        notes = list(self.notes)
        for source, names in self.unapplied.items():
            missing = [name for name in names if name not in declared]
            if missing:
                notes.append(f"{source} sets {', '.join(missing)}, which the tier does not apply")
        return notes

    def variables(self) -> dict[str, str]:
        """What a process needs to use it. `--plan` asks too, so this reads no file."""
        # With the last two, `uv run` takes this environment as it is, and makes no .venv.
        uv_run = {"UV_PROJECT_ENVIRONMENT": str(self.path), "UV_NO_SYNC": "1"}
        return {"VIRTUAL_ENV": str(self.path), **self.libraries, **uv_run}


class Contents(msgspec.Struct, frozen=True):
    """What is noted with an environment's cache entry."""

    local: list[LocalPackage]
    inputs: dict[str, str]
    """The inputs that each local package had when it was installed here."""
    files: dict[str, str]
    """The digest of each file that chose packages, and that only installing revealed."""
    lock_is_stale: bool
    unapplied: dict[str, list[str]]
    packages: dict[str, str] = {}
    digest: str = ""
    demands: str = ""


def contents_of(entry: Entry) -> Contents:
    return msgspec.json.decode(entry.notes["contents"], type=Contents)


def installing(workspace: Path, cache: Cache) -> AbstractContextManager[Path]:
    """Backends write into the checkout, so one environment at a time is installed from it."""
    return cache.holding("work", digest_of("installing", workspace))


class Maker:
    def __init__(
        self, tree: Tree, python: Python, interpreter: Interpreter, provide: Sequence[str]
    ) -> None:
        self._tree = tree
        self._root = tree.root
        self._cache = tree.cache
        self._python = python
        self._interpreter = interpreter
        self._provide = provide
        self.builds = Builds(tree, [interpreter, python.env, _compilers()])
        # One that holds nothing from a folder is shared between projects.
        names_files = any(on_disk(tree.root, python.deps)) or python.tox or python.hatch
        is_own = names_files or (reads_project(python) and is_project(tree.root))
        self.checkout = tree.root if is_own else None
        self.workspace = tree.root
        self.lock = None
        if reads_project(python):
            self.workspace = workspace_of(tree.root, tree.cache)
            self.lock = lock_of(tree.root, self.workspace)

    @cached_property
    def uv(self) -> Uv:
        return project_uv(self._root, self.workspace, self._python, self._cache)

    def is_current(self, entry: Entry) -> bool:
        held = contents_of(entry)
        changed = self._changed_files(held) or [each.name for each in self._outdated(held)]
        if changed:
            console.debug(f"the environment {entry.path} is out of date: {changed[0]} changed")
        return not changed

    def fill(self, folder: Path) -> dict[str, str]:
        with console.step(f"Making a Python {self._interpreter.version} environment"):
            with self._alone():
                held, is_sound = self._install(folder)
                if not is_sound:  # uv resolved with metadata that it has replaced since
                    remove(folder)
                    held, _ = self._install(folder)
            additions.copy_additions(folder, kit=self._python.kit)
        return self._notes(held, folder)

    def update(self, entry: Entry) -> dict[str, str] | None:
        """Install the changed packages again. None if that may change the others too."""
        held = contents_of(entry)
        folder = entry.path
        if self._changed_files(held):
            return None
        with self._alone():
            outdated = self._outdated(held)
            before = distributions.declared_in(folder)
            if not outdated:  # another environment's build has put back what was missing
                return dict(entry.notes)
            if not all(package.folder.is_dir() for package in outdated):
                return None
            title = f"Reinstalling {', '.join(package.name for package in outdated)}"
            with console.step(title), observing() as observer:
                inputs = self._build(outdated, folder, observer)
        if not distributions.still_fits(folder, before):
            console.debug(f"the environment {folder} is made anew: its requirements changed")
            return None
        names = {package.name for package in outdated}
        distributions.drop_bytecode(folder, names, self._cache.work_folder("bytecode"))
        return self._notes(msgspec.structs.replace(held, inputs=held.inputs | inputs), folder)

    def _install(self, folder: Path) -> tuple[Contents, bool]:
        """Also returns whether the local packages still ask for what uv thought they did."""
        venv: list[str | Path] = ["venv", "--no-project", "-p", self._interpreter.path, folder]
        uv("Making the environment", venv)
        with observing() as observer, tempfile.TemporaryDirectory() as scratch:
            tools = PackagingTools(self._root, Path(scratch), self.uv.variables, self._cache)
            python, unapplied = self._with_tox_and_hatch(tools)
            installer = self._installer(folder, observer)
            lock_is_stale = installer.install(python, tools)
            wanted = [*self._provide, *(additions.KIT_NEEDS if python.kit else ())]
            installer.add_missing(wanted, project_lock(self._root, self._cache))

            on_this_machine = distributions.local_packages_in(folder)
            local = [package for package in on_this_machine if package.folder.is_dir()]
            before = distributions.declared_in(folder)
            inputs = self._build(local, folder, observer)
            files = [package.folder for package in on_this_machine if package not in local]
            files += on_disk(self._root, python.deps).included
            files += self.builds.read_for_metadata(observer.observations(), local)
        held = Contents(local, inputs, contents(self._now(), files), lock_is_stale, unapplied)
        return held, distributions.still_fits(folder, before)

    def _with_tox_and_hatch(self, tools: PackagingTools) -> tuple[Python, dict[str, list[str]]]:
        python = self._python
        unapplied = {}
        for tool, name, ask in (("tox", python.tox, ask_tox), ("hatch", python.hatch, ask_hatch)):
            if name:
                found = ask(tools, name, self._interpreter.version)
                python = found.added_to(python)
                unapplied[f"{tool}'s environment {name}"] = [*found.variables, *found.unapplied]
        return python, unapplied

    def _build(
        self, packages: Sequence[LocalPackage], folder: Path, observer: Observer
    ) -> dict[str, str]:
        """Have each built once under our eyes. uv's own cache follows only a few of their files."""
        installer = self._installer(folder, observer)
        seen = observer.observations()
        installer.reinstall([package for package in packages if package.folder not in seen])
        seen = observer.observations()
        swept = [each for each in packages if self.builds.sweep(each, seen.get(each.folder))]
        # The backend may have missed those files, or may have found them where it should not.
        installer.reinstall([package for package in swept if package.editable])
        return self.builds.record(packages, observer.observations(), observer.began)

    def _installer(self, folder: Path, observer: Observer) -> Installer:
        return Installer(self.uv.having(observer.variables(self.uv.variables)), folder, self.lock)

    def _outdated(self, held: Contents) -> list[LocalPackage]:
        return [each for each in held.local if not self.builds.holds(each, held.inputs[each.name])]

    def _alone(self) -> AbstractContextManager[Path]:
        return installing(self.workspace, self._cache)

    def _changed_files(self, held: Contents) -> list[str]:
        now = self._tree.digests(held.files, modes=False)
        return sorted({name for name, _ in now.items() ^ held.files.items()})

    def _now(self) -> Tree:
        return Tree(self._root, self._cache, [])

    def _notes(self, held: Contents, folder: Path) -> dict[str, str]:
        declared = distributions.declared_in(folder)
        files = {}
        for distribution in distributions.distributions_in(folder):
            files.update(distributions.file_digests(distribution, folder, self._root))
        held = msgspec.structs.replace(
            held,
            packages={name: each.version for name, each in declared.items()},
            digest=digest_of(files),
            demands=digest_of([declared[package.name].demands for package in held.local]),
        )
        return {
            "label": f"Python {self._interpreter.version} for {self.checkout or 'any project'}",
            "contents": msgspec.json.encode(held).decode(),
        }


def ensure_environment(
    tree: Tree,
    python: Python,
    interpreter: Interpreter,
    provide: Sequence[str],
    *,
    strict: bool = False,
    to_run: bool = True,
) -> Environment:
    """`provide` names packages to add where the project does not bring them itself. Unless it is
    `to_run`, the description is true but the files may be damaged."""
    cache = tree.cache
    maker = Maker(tree, python, interpreter, provide)
    declared = declaration(tree, python)
    ours = digest_of_additions(kit=python.kit)
    parts = {
        "folder": maker.checkout,
        "dependencies": declared,
        "Python": digest_of(interpreter),
        "added packages": provide,
        "nox-tiers": ours,
    }
    key = digest_of(_FORMAT, parts)
    shown = {name: digest_of(part)[:8] for name, part in parts.items()}
    console.debug(f"the environment {key[:20]} is named after {shown}")

    entry = cache.ensure(
        "environments",
        key,
        maker.fill,
        checkout=maker.checkout,
        check_files=to_run,
        is_current=maker.is_current,
        update=maker.update,
    )
    held = contents_of(entry)
    program = program_in(entry.path)
    notes = []
    if maker.lock and python.lock == "checked":
        is_stale = held.lock_is_stale
        if maker.lock.locker is Locker.UV:
            state = [declared, held.demands]
            is_stale = uv_lock_is_stale(tree, maker.lock, state, lambda: maker.uv, program)
        if is_stale:
            notes.append(_stale_lock(maker.lock, strict=strict))
    written = _written(maker, held)
    return Environment(
        path=entry.path,
        python=program,
        version=interpreter.version,
        digest=digest_of(held.digest, interpreter, ours, written),
        packages=held.packages,
        editables=[package.folder for package in held.local if package.editable],
        written=sorted(written),
        notes=notes,
        libraries=needed_libraries(interpreter, cache.remember),
        unapplied=held.unapplied,
    )


def _compilers() -> list[tuple[int, int]]:
    """Changes when a compiler that a backend may start is upgraded."""
    found = filter(None, map(shutil.which, ("cc", "c++")))
    return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, found)]


def _written(maker: Maker, held: Contents) -> dict[str, str]:
    """Less setuptools' egg-info, which only repeats the metadata and lists the sources."""
    written = {}
    for build in filter(None, map(maker.builds.last, held.local)):
        written.update(build.written)
    return {name: digest for name, digest in written.items() if ".egg-info/" not in name}


def _stale_lock(lock: Lock, *, strict: bool) -> str:
    cause = f"{lock.path.name} no longer matches pyproject.toml."
    fix = f'{_RELOCK[lock.locker]}, or set `python.lock = "frozen"` to accept it.'
    if strict:
        raise PrerequisiteError(cause, fix)
    return f"{cause} {fix}"
