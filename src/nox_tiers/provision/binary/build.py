"""Running one build: from a staged copy, in a private home, and watched."""

import os
import shutil
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import msgspec

from nox_tiers.config.placeholders import fill
from nox_tiers.config.schema.binary import BUILD_SECONDS, Binary
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.binary import pyinstaller
from nox_tiers.provision.binary.bundle import prove_it_starts
from nox_tiers.provision.binary.observation import Observation
from nox_tiers.provision.binary.patch import keep_sources
from nox_tiers.provision.binary.reads import Frozen, Provenance, Reads
from nox_tiers.provision.binary.sources import Sources
from nox_tiers.provision.binary.target import Target, build_variables
from nox_tiers.provision.python.environment import installing
from nox_tiers.provision.python.project import workspace_of
from nox_tiers.system import console, process
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import make_executable, remove, rename
from nox_tiers.system.git import files_in, git
from nox_tiers.system.platforms import EXE, WINDOWS

_UNWATCHED = Reads(unseen=True)
_MOST_NAMED = 12


def build(target: Target, stamp: str | None, folder: Path) -> Provenance:
    """Fill the empty `folder`. Its subfolder `bundle` then holds a binary that starts."""
    binary = target.binary
    sources = target.sources
    environment = target.environment
    work = folder / "work"
    output = folder / "output"
    output.mkdir()
    with _backends_kept_out(target):
        before = sources.digests(sources.inputs(_UNWATCHED) if binary.build else sources.names)
        stage = target.root if target.builds_in_place else _stage(target, work / "source", stamp)
    places = {
        "project": str(stage),
        "home": str(work / "home"),
        "cache": str(target.cache.work_folder("build", target.root)),
        "binary": str(output / f"{binary.name}{EXE}"),
        "python": str(environment.python) if environment else "",
        "commit": (stamp or "")[:7],
    }
    env = build_variables(target, work)
    env |= {name: fill(str(value), places) for name, value in binary.env.items()}
    trace = work / "git-trace"  # git writes to it whenever it is started
    env["GIT_TRACE"] = str(trace)
    code: dict[str, list[Frozen]] = {}
    if binary.build:
        command = [fill(word, places) for word in binary.build]
        command[0] = shutil.which(command[0], path=env["PATH"]) or command[0]
        process.check("The build", command, env=env, cwd=stage, timeout=BUILD_SECONDS)
        reads = _UNWATCHED
    else:
        assert environment
        observation = Observation(sources, stage, work)
        job = pyinstaller.Job(binary, target.root, stage, work, environment, env, places)
        has_copies = pyinstaller.freeze(job, output, observation.variables)
        reads, code = observation.result(environment)
        code = {name: frozen for name, frozen in code.items() if name in sources.names}
        if has_copies:  # what was read of them has no name in the project
            reads = msgspec.structs.replace(reads, unseen=True)
        _warn_of_ignored_files(reads, sources)
    asked_git = trace.exists() or any(name.startswith(".git/") for name in reads.read)
    reads = msgspec.structs.replace(reads, asked_git=asked_git)
    try:
        prove_it_starts(take_bundle(output, folder / "bundle", binary), binary)
        _check_unchanged(before, sources.inputs(reads) - sources.written, sources)
    except PrerequisiteError as error:
        raise _keeping(error, folder, target) from None
    keep_sources(code, sources, stamp, folder)
    remove(work)
    return Provenance(reads, sources.state(reads, before), code)


def _backends_kept_out(target: Target) -> AbstractContextManager[object]:
    """The tier's environment is made at the same time, and its backend writes the same files."""
    if not target.sources.written:
        return nullcontext()
    return installing(workspace_of(target.root, target.cache), target.cache)


def _stage(target: Target, folder: Path, stamp: str | None) -> Path:
    """A copy of the project, in a repository of its own that has the history and the tags. So a
    build can ask git for the version, and cannot change the user's repository."""
    top = (git(target.root, "rev-parse", "--show-toplevel") or "").rstrip("\n")
    if not (stamp and top):
        return target.sources.stage(folder, stamp)
    stage = target.sources.stage(folder / target.root.relative_to(Path(top).resolve()), stamp)
    git(folder, "clone", "--mirror", "--shared", "--template=", top, ".git")
    if not (folder / ".git").is_dir():
        return stage
    for remote in (git(folder, "remote") or "").split():  # or a push would reach the checkout
        git(folder, "config", "--remove-section", f"remote.{remote}")
    git(folder, "config", "core.bare", "false")
    git(folder, "read-tree", stamp)
    # What is unedited in the checkout must look so here, even if it is stamped or was not copied.
    unedited = set(files_in(folder))
    status = git(Path(top), "--no-optional-locks", "status", "-z", "-uno", "--no-renames") or ""
    unedited -= {line[3:] for line in status.split("\0")}
    process.run(
        ["git", "update-index", "--assume-unchanged", "-z", "--stdin"],
        env={"PATH": os.environ.get("PATH", "")},
        cwd=folder,
        stdin=b"".join(os.fsencode(name) + b"\0" for name in unedited if name),
    )
    return stage


def _warn_of_ignored_files(reads: Reads, sources: Sources) -> None:
    sought = reads.read | reads.looked_for | {f"{name}.py" for name in reads.imported}
    visible = {name.lower() for name in sources.names}
    for name in sorted(sought - visible):
        if name.partition("/")[0] not in ("..", ".git") and (sources.root / name).is_file():
            console.warn(
                f"The build looked for {name} and did not get it, because git ignores it. "
                "If the binary needs it, add it to `binary.inputs`."
            )


def _check_unchanged(before: dict[str, str], names: set[str], sources: Sources) -> None:
    now = Tree(sources.root, sources.tree.cache, names).digests(names)
    if changed := [name for name in names if now.get(name) != before.get(name)]:
        cause = f"An input changed during the build: {min(changed)}."
        raise PrerequisiteError(cause, "Run again. If the build writes it, have git ignore it.")


def _keeping(error: PrerequisiteError, folder: Path, target: Target) -> PrerequisiteError:
    """Move a finished build that cannot be used to where its owner can look into it."""
    made = folder / "bundle" if (folder / "bundle").exists() else folder / "output"
    if not any(made.iterdir()):
        return error
    kept = target.cache.work_folder("unusable build", target.root) / target.binary.name
    remove(kept)
    rename(made, kept)
    return PrerequisiteError(str(error).replace(str(made), str(kept)), f"It is kept in {kept}")


def take_bundle(output: Path, bundle: Path, binary: Binary) -> Path:
    """Move the executable's folder to `bundle`, and return the executable."""
    name = f"{binary.name}{EXE}"
    # PyInstaller puts a one-file build at the top, and a one-folder build one level down.
    files = list(filter(Path.is_file, [*sorted(output.glob("*")), *sorted(output.glob("*/*"))]))
    programs = [path for path in files if _is_program(path)]
    named = [path for path in files if path.name == name]
    if not named and len(programs) != 1:
        made = [path.relative_to(output).as_posix() for path in programs or files]
        holds = ", ".join(made[:_MOST_NAMED]) or "nothing"
        fix = "Have it write {binary}." if binary.build else "Set `binary.name` to one of them."
        if not (made or binary.build):
            fix = "Give the spec an EXE."
        raise PrerequisiteError(f"The build succeeded but made no `{name}`. It made {holds}.", fix)
    executable = (named or programs)[0]
    if executable.name != name:
        console.warn(
            f"The build made `{executable.name}`, which is used under the name `{name}`. "
            "Set `binary.name` to keep its own name."
        )
        rename(executable, executable.with_name(name))
    rename(executable.parent, bundle)
    remove(output)
    make_executable(bundle / name)
    return bundle / name


def _is_program(path: Path) -> bool:
    if WINDOWS:
        return path.suffix.lower() == ".exe"
    is_library = {".so", ".dylib"} & set(path.suffixes)
    return os.access(path, os.X_OK) and not is_library
