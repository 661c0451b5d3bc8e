"""The Python environment that tests or a build run in, made by uv and kept in the cache."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.python import lock_check
from nox_tiers.provision.python.additions import PROBE, digest_of_additions
from nox_tiers.provision.python.definition import declaration
from nox_tiers.provision.python.installed import site_packages
from nox_tiers.provision.python.interpreter import Interpreter, needed_libraries
from nox_tiers.provision.python.maker import Contents, Maker, contents_of
from nox_tiers.provision.python.project import Lock, Locker, is_project, reads_project
from nox_tiers.provision.python.requirements import on_disk
from nox_tiers.provision.python.uv import program_in
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import digest_of

__all__ = ["PROBE", "Environment", "ensure_environment", "site_packages"]

_FORMAT = 2  # of an entry's notes; entries of an earlier format are never looked at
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

    def variables(self) -> dict[str, str]:
        """What a process needs to use it. `--plan` asks too, so this reads no file."""
        # With the last two, `uv run` takes this environment as it is, and makes no .venv.
        uv_run = {"UV_PROJECT_ENVIRONMENT": str(self.path), "UV_NO_SYNC": "1"}
        return {"VIRTUAL_ENV": str(self.path), **self.libraries, **uv_run}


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
    root, cache = tree.root, tree.cache
    # One that holds nothing from a folder is shared between projects.
    names_files = any(on_disk(root, python.deps)) or python.tox or python.hatch
    is_own = names_files or (reads_project(python) and is_project(root))
    declared, ours = declaration(tree, python), digest_of_additions(kit=python.kit)
    key = digest_of(_FORMAT, root if is_own else None, declared, interpreter, provide, ours)

    maker = Maker(tree, python, interpreter, provide)
    entry = cache.ensure(
        "environments",
        key,
        maker.fill,
        check_files=to_run,
        is_current=maker.is_current,
        update=maker.update,
    )
    held, program = contents_of(entry), program_in(entry.path)
    notes = []
    if maker.lock and python.lock == "checked":
        is_stale = held.lock_is_stale
        if maker.lock.locker is Locker.UV:
            state = [declared, held.demands]
            is_stale = lock_check.is_stale(tree, maker.lock, state, lambda: maker.uv, program)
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
    )


def _written(maker: Maker, held: Contents) -> dict[str, str]:
    """Less setuptools' egg-info, which only repeats the metadata and lists the sources."""
    builds = filter(None, map(maker.builds.last, held.local))
    written = {name: digest for build in builds for name, digest in build.written.items()}
    return {name: digest for name, digest in written.items() if ".egg-info/" not in name}


def _stale_lock(lock: Lock, *, strict: bool) -> str:
    cause = f"{lock.path.name} no longer matches pyproject.toml."
    fix = f'{_RELOCK[lock.locker]}, or set `python.lock = "frozen"` to accept it.'
    if strict:
        raise PrerequisiteError(cause, fix)
    return f"{cause} {fix}"
