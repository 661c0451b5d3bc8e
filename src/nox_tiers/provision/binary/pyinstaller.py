"""Calling PyInstaller: to freeze a spec, a script or an entry point, and to open one file."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nox_tiers.cache.store import Cache
from nox_tiers.config.placeholders import fill
from nox_tiers.config.schema.binary import BUILD_SECONDS, Binary
from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.python.environment import Environment, ensure_environment, site_packages
from nox_tiers.provision.python.interpreter import own_interpreter
from nox_tiers.system import process
from nox_tiers.system.errors import UsageError, suggest
from nox_tiers.system.files import remove
from nox_tiers.system.home import make_home

REQUIREMENT = "pyinstaller==6.22.3"  # for a project that brings none of its own
_FIX = (
    "If it misses a file that git ignores, add that to `binary.inputs`. "
    "To sign on macOS, set `binary.keychain = true`."
)
_EXTRACT = """
import pathlib, sys
from PyInstaller.archive.readers import CArchiveReader
archive = CArchiveReader(sys.argv[1])
for name, (*_, kind) in archive.toc.items():
    if kind in "bx":  # binaries and data
        file = pathlib.Path(sys.argv[2], *(part for part in name.split("/") if part != ".."))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(archive.extract(name))
"""


class Job(NamedTuple):
    binary: Binary
    root: Path
    source: Path
    """The staged copy of `root`."""
    work: Path
    environment: Environment
    variables: dict[str, str]
    places: dict[str, str]


def freeze(job: Job, output: Path, watched: Callable[[list[Path]], dict[str, str]]) -> None:
    """Run PyInstaller. `watched` gives the variables that set its import path and observe it."""
    command = [str(job.environment.python), "-m", "PyInstaller", "--noconfirm"]
    command += ["--distpath", str(output), "--workpath", str(job.work / "build")]
    command += [job.binary.spec] if job.binary.spec else _without_a_spec(job)
    variables = job.variables | watched(_import_path(job))
    process.check(
        "PyInstaller", command, env=variables, cwd=job.source, timeout=BUILD_SECONDS, fix=_FIX
    )
    for name in () if job.binary.spec else job.binary.freeze.leave_out:
        for file in list(output.rglob(name)):
            remove(file)


def unpack_one_file(executable: Path, target: Path, scratch: Path, cache: Cache) -> None:
    """Write out the libraries and data that a one-file build unpacks whenever it starts."""
    bare = Python(project=False, dependencies=False)
    environment = ensure_environment(
        Tree(scratch, cache, []), bare, own_interpreter(), [REQUIREMENT]
    )
    command: list[str | Path] = [environment.python, "-IB", "-c", _EXTRACT, executable, target]
    env = {**make_home(scratch, scratch), **environment.libraries}
    process.check("Opening the one-file build", command, env=env)


def _import_path(job: Job) -> list[Path]:
    """Editable installs point at the checkout, so their staged twins have to come first. Some
    work through an import hook, which PyInstaller does not consult."""
    projects = (job.root, *job.environment.editables)
    folders = [folder for project in projects for folder in (project, project / "src")]
    for pth in site_packages(job.environment.path).glob("*.pth"):
        lines = map(Path, pth.read_text(encoding="utf-8").splitlines())
        folders += [folder for folder in lines if folder.is_relative_to(job.root)]
    return [
        job.source / folder.relative_to(job.root) if folder.is_relative_to(job.root) else folder
        for folder in dict.fromkeys(folders)
        if folder.is_dir()
    ]


def _without_a_spec(job: Job) -> list[str]:
    binary, freeze = job.binary, job.binary.freeze
    arguments = ["--name", binary.name, "--specpath", str(job.source)]
    arguments += ["--onefile" if freeze.one_file else "--onedir"]
    script, version = binary.script, ""
    if binary.entry_point:
        script, distribution, version = _entry_script(job, binary.entry_point)
        arguments += ["--copy-metadata", distribution]
    for name, text in freeze.files.items():
        file = job.work / "files" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(fill(text, job.places | {"version": version}), encoding="utf-8")
        arguments += ["--add-data", f"{file}:{Path(name).parent}"]
    return [*arguments, *(fill(word, job.places) for word in freeze.args), str(script)]


def _entry_script(job: Job, name: str) -> tuple[str, str, str]:
    """A script that calls the console script's function; its distribution, and that's version."""
    from importlib.metadata import distributions

    found = {
        entry.name: (entry, distribution)
        for distribution in distributions(path=[str(site_packages(job.environment.path))])
        for entry in distribution.entry_points.select(group="console_scripts")
    }
    if name not in found:
        cause = f"binary.entry-point: no installed package has the console script `{name}`."
        raise UsageError(cause, suggest(name, found))
    entry, distribution = found[name]
    script = job.work / "entry" / "frozen_main.py"
    script.parent.mkdir()
    first = entry.attr.partition(".")[0]
    text = f"import sys\nfrom {entry.module} import {first}\nsys.exit({entry.attr}())\n"
    script.write_text(text, encoding="utf-8")
    return str(script), distribution.name, distribution.version
