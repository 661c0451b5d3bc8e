"""Running one build: from a staged copy, in a private home, and watched."""

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import msgspec

from nox_tiers.config.placeholders import fill
from nox_tiers.config.schema.binary import BUILD_SECONDS
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.binary import pyinstaller
from nox_tiers.provision.binary.bundle import prove_it_starts
from nox_tiers.provision.binary.observation import Observation
from nox_tiers.provision.binary.output import take_bundle
from nox_tiers.provision.binary.patch import keep_sources
from nox_tiers.provision.binary.reads import Frozen, Provenance, Reads
from nox_tiers.provision.binary.recipe import Recipe
from nox_tiers.provision.binary.sources import Sources
from nox_tiers.provision.binary.variables import build_variables
from nox_tiers.provision.python.maker import installing
from nox_tiers.provision.python.project import workspace_of
from nox_tiers.system import console, process
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import remove
from nox_tiers.system.platforms import EXE

_UNWATCHED = Reads(unseen=True)


def build(
    recipe: Recipe, stamp: str | None, folder: Path, on_start: Callable[[], None]
) -> Provenance:
    """Fill the empty `folder`. Its subfolder `bundle` then holds a binary that starts."""
    binary, sources, environment = recipe.binary, recipe.sources, recipe.environment
    work, output = folder / "work", folder / "output"
    output.mkdir()
    # A command with no stamp edits nothing of ours, and may need ignored files.
    in_place = binary.build and not binary.stamp
    with _backends_kept_out(recipe):
        before = sources.digests(sources.inputs(_UNWATCHED) if binary.build else sources.names)
        stage = recipe.root if in_place else sources.stage(work / "source", stamp)
    places = {
        "project": str(stage),
        "home": str(work / "home"),
        "cache": str(recipe.cache.work_folder("build", recipe.root)),
        "binary": str(output / f"{binary.name}{EXE}"),
        "python": str(environment.python) if environment else "",
        "commit": (stamp or "")[:7],
    }
    env = build_variables(recipe, work)
    env |= {name: fill(str(value), places) for name, value in binary.env.items()}
    on_start()
    code: dict[str, list[Frozen]] = {}
    if binary.build:
        reads = _run_command([fill(word, places) for word in binary.build], env, stage, work)
    else:
        assert environment
        observation = Observation(sources, stage, work)
        job = pyinstaller.Job(binary, recipe.root, stage, work, environment, env, places)
        pyinstaller.freeze(job, output, observation.variables)
        reads, code = observation.result(environment)
        code = {name: frozen for name, frozen in code.items() if name in sources.names}
        _warn_of_ignored_files(reads, sources)
    try:
        prove_it_starts(take_bundle(output, folder / "bundle", binary), binary)
        _check_unchanged(before, sources.inputs(reads) - sources.written, sources)
    except PrerequisiteError as error:
        raise _keeping(error, folder, recipe) from None
    keep_sources(code, sources, stamp, folder)
    remove(work)
    return Provenance(reads, sources.state(reads, before), code)


def _backends_kept_out(recipe: Recipe) -> AbstractContextManager[object]:
    """The tier's environment is made at the same time, and its backend writes the same files."""
    if not recipe.sources.written:
        return nullcontext()
    return installing(workspace_of(recipe.root, recipe.cache), recipe.cache)


def _run_command(command: list[str], env: dict[str, str], cwd: Path, work: Path) -> Reads:
    command[0] = shutil.which(command[0], path=env["PATH"]) or command[0]
    trace = work / "git-trace"  # git writes to it whenever it is started
    env = env | {"GIT_TRACE": str(trace)}
    process.check("The build", command, env=env, cwd=cwd, timeout=BUILD_SECONDS)
    return msgspec.structs.replace(_UNWATCHED, asked_git=trace.exists())


def _warn_of_ignored_files(reads: Reads, sources: Sources) -> None:
    sought = reads.read | reads.looked_for | {f"{name}.py" for name in reads.imported}
    visible = {name.lower() for name in sources.names}
    for name in sorted(sought - visible):
        if not name.startswith("../") and (sources.root / name).is_file():
            console.warn(
                f"The build looked for {name} and did not get it, because git ignores it. "
                "If the binary needs it, add it to `binary.inputs`."
            )


def _check_unchanged(before: dict[str, str], names: set[str], sources: Sources) -> None:
    now = Tree(sources.root, sources.tree.cache, names).digests(names)
    if changed := [name for name in names if now.get(name) != before.get(name)]:
        cause = f"An input changed during the build: {min(changed)}."
        raise PrerequisiteError(cause, "Run again. If the build writes it, have git ignore it.")


def _keeping(error: PrerequisiteError, folder: Path, recipe: Recipe) -> PrerequisiteError:
    """Move a finished build that cannot be used to where its owner can look into it."""
    made = folder / "bundle" if (folder / "bundle").exists() else folder / "output"
    if not any(made.iterdir()):
        return error
    kept = recipe.cache.work_folder("unusable build", recipe.root) / recipe.binary.name
    remove(kept)
    made.rename(kept)
    return PrerequisiteError(str(error).replace(str(made), str(kept)), f"It is kept in {kept}")
