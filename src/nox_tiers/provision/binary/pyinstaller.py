"""Calling PyInstaller: to freeze a spec, a script or an entry point, and to open one file."""

import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nox_tiers.cache.store import Cache
from nox_tiers.config.placeholders import fill
from nox_tiers.config.schema.binary import BUILD_SECONDS, Binary
from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.python.distributions import distributions_in
from nox_tiers.provision.python.environment import Environment, ensure_environment, site_packages
from nox_tiers.provision.python.interpreter import own_interpreter
from nox_tiers.system import process
from nox_tiers.system.errors import PrerequisiteError, UsageError, suggest
from nox_tiers.system.files import remove
from nox_tiers.system.home import make_home
from nox_tiers.system.package import INSIDE

REQUIREMENT = "pyinstaller==6.22.3"  # for a project that brings none of its own
# A frozen multiprocessing child starts the executable again, and must not reach main().
# https://pyinstaller.org/en/stable/common-issues-and-pitfalls.html#multi-processing
_ENTRY_SCRIPT = """\
import multiprocessing, sys
if __name__ == "__main__":
    multiprocessing.freeze_support()
    from {module} import {first}
    sys.exit({function}())
"""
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


def freeze(job: Job, output: Path, watched: Callable[[list[Path]], dict[str, str]]) -> bool:
    """Run PyInstaller. `watched` gives the variables that set its import path and observe it.

    Returns whether it was given copies of packages that the backend maps to other folders."""
    command = [str(job.environment.python), "-m", "PyInstaller", "--noconfirm"]
    command += ["--distpath", str(output), "--workpath", str(job.work / "build")]
    command += [job.binary.spec] if job.binary.spec else _without_a_spec(job)
    folders = _import_path(job)
    mapped = job.work / "mapped"
    _copy_mapped_packages(job, folders, mapped)
    if mapped.exists():
        folders.insert(0, mapped)
    variables = job.variables | watched(folders)
    try:
        process.check("PyInstaller", command, env=variables, cwd=job.source, timeout=BUILD_SECONDS)
    except PrerequisiteError as error:
        raise PrerequisiteError(str(error), _fix_for(str(error), job)) from None
    if not job.binary.spec:
        for name in job.binary.freeze.leave_out:
            for file in list(output.rglob(name)):
                remove(file)
    return mapped.exists()


def unpack_one_file(executable: Path, target: Path, scratch: Path, cache: Cache) -> None:
    """Write out the libraries and data that a one-file build unpacks whenever it starts."""
    bare = Python(project=False, dependencies=False)
    environment = ensure_environment(
        Tree(scratch, cache, []), bare, own_interpreter(), [REQUIREMENT]
    )
    command: list[str | Path] = [environment.python, "-IB", "-c", _EXTRACT, executable, target]
    env = {**make_home(scratch, scratch), **environment.libraries}
    process.check("Opening the one-file build", command, env=env)


def _fix_for(log: str, job: Job) -> str:
    """What the end of the log points to, if anything."""
    last = log.splitlines()[-1]
    module = re.search(r"ModuleNotFoundError: No module named '(\w+)", last)
    names = re.findall(r"""['"]([^'"]+)['"]""", last)
    if module:
        names.append(f"{module[1]}.py")
    for name in names:
        path = Path(os.path.normpath(job.source / name))
        if path.is_relative_to(job.source) and not os.path.lexists(path):
            relative = path.relative_to(job.source)
            if os.path.lexists(job.root / relative):
                return f"git ignores {relative.as_posix()}. Add it to `binary.inputs`."
    if module:
        return f"Add the package that holds `{module[1]}`, or its group, to `binary.python`."
    if "codesign" in log and not job.binary.keychain:
        return "To sign with your keychain, set `binary.keychain = true`."
    return ""


def _import_path(job: Job) -> list[Path]:
    """Editable installs point at the checkout, so their staged twins have to come first."""
    folders = []
    for project in (job.root, *job.environment.editables):
        folders += [project, project / "src"]
    for pth in site_packages(job.environment.path).glob("*.pth"):
        lines = map(Path, pth.read_text(encoding="utf-8").splitlines())
        folders += [folder for folder in lines if folder.is_relative_to(job.root)]
    return [_staged(folder, job) for folder in dict.fromkeys(folders) if folder.is_dir()]


def _staged(path: Path, job: Job) -> Path:
    return job.source / path.relative_to(job.root) if path.is_relative_to(job.root) else path


def _copy_mapped_packages(job: Job, import_path: list[Path], target: Path) -> None:
    """Some editable installs work through an import hook, which PyInstaller does not consult.
    Where one leads off the import path, copy the package to where its name says."""
    if not job.environment.editables:
        return
    ask: list[str | Path] = [
        job.environment.python,
        "-IB",
        INSIDE / "freezing" / "find_packages.py",
    ]
    answer = process.check("Looking for the project's packages", ask, env=job.variables)
    copied = set()
    for name, location in sorted(json.loads(answer.splitlines()[-1]).items()):
        original = _staged(Path(location), job)
        relative = Path(*name.split("."))
        if original.is_file():
            relative = relative.with_name(relative.name + "".join(original.suffixes))
        if not original.exists() or any(original == folder / relative for folder in import_path):
            continue
        # A subpackage is found only through its parent, which then has to be a copy too.
        top = relative.parts[0]
        for folder in import_path:
            if "." in name and top not in copied and (folder / top).is_dir():
                shutil.copytree(folder / top, target / top)
                break
        copied.add(top)
        (target / relative).parent.mkdir(parents=True, exist_ok=True)
        if original.is_dir():
            shutil.copytree(original, target / relative, dirs_exist_ok=True)
        else:
            shutil.copy2(original, target / relative)


def _without_a_spec(job: Job) -> list[str]:
    binary = job.binary
    freeze = binary.freeze
    arguments = ["--name", binary.name, "--specpath", str(job.source)]
    arguments += ["--onefile" if freeze.one_file else "--onedir"]
    script = binary.script
    version = ""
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
    found = {}
    for distribution in distributions_in(job.environment.path):
        for entry in distribution.entry_points.select(group="console_scripts"):
            found[entry.name] = (entry, distribution)
    if name not in found:
        cause = f"binary.entry-point: no installed package has the console script `{name}`."
        raise UsageError(cause, suggest(name, found))
    entry, distribution = found[name]
    script = job.work / "entry" / "frozen_main.py"
    script.parent.mkdir()
    first = entry.attr.partition(".")[0]
    text = _ENTRY_SCRIPT.format(module=entry.module, first=first, function=entry.attr)
    script.write_text(text, encoding="utf-8")
    return str(script), distribution.name, distribution.version
