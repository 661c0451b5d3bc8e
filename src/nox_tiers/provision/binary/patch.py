"""Making a bundle from an earlier one, where only the code of its modules has changed."""

import shutil
from collections.abc import Collection
from pathlib import Path

import msgspec

from nox_tiers.cache.store import Entry
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.binary.bundle import prove_it_starts
from nox_tiers.provision.binary.reads import Provenance
from nox_tiers.provision.binary.sources import Sources
from nox_tiers.provision.binary.target import Target, build_variables
from nox_tiers.system import process
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import remove
from nox_tiers.system.package import INSIDE
from nox_tiers.system.platforms import EXE

_SOURCES = "sources.msgpack"  # in one file, since a warm run looks at each file of a cache entry


def keep_sources(names: Collection[str], sources: Sources, stamp: str | None, folder: Path) -> None:
    """A patch compares each module with the text that was frozen."""
    texts = {name: sources.content(name, stamp) for name in names}
    (folder / _SOURCES).write_bytes(msgspec.msgpack.encode(texts))


def edited_code(earlier: Provenance, state: dict[str, str]) -> list[str]:
    """The source files that differ from the earlier build's. Empty if anything else does."""
    if state.keys() != earlier.state.keys():
        return []
    edited = sorted(name for name in state if state[name] != earlier.state[name])
    return edited if earlier.code.keys() >= set(edited) else []


def patch(
    target: Target, base: Entry, earlier: Provenance, state: dict[str, str], folder: Path
) -> None:
    """Fill `folder` with a bundle for `state`. A PrerequisiteError says why that cannot be done."""
    assert target.environment
    sources = target.sources
    work = folder / "work"
    edited = edited_code(earlier, state)
    variables = build_variables(target, work)
    frozen = msgspec.msgpack.decode((base.path / _SOURCES).read_bytes(), type=dict[str, bytes])
    edits = []
    for number, name in enumerate(edited):
        old = work / f"old{number}.py"
        new = work / f"new{number}.py"
        old.write_bytes(frozen[name])
        new.write_bytes(sources.content(name, base.notes["stamp"]))
        files = {"old": str(old), "new": str(new)}
        edits += [msgspec.to_builtins(place) | files for place in earlier.code[name]]
    if not Tree(target.root, target.cache, edited).digests(edited).items() <= state.items():
        raise PrerequisiteError("a file changed meanwhile")
    (work / "edits.json").write_bytes(msgspec.json.encode(edits))
    shutil.copytree(base.path / "bundle", folder / "bundle", symlinks=True)
    executable = folder / "bundle" / f"{target.binary.name}{EXE}"
    program = INSIDE / "freezing" / "patch_executable.py"
    command: list[str | Path] = [target.environment.python, "-I", program, executable]
    done = process.run([*command, work / "edits.json"], env=variables, cwd=work, timeout=600)
    if done.returncode:
        raise PrerequisiteError(process.tail(done.stderr, lines=1).strip())
    try:
        prove_it_starts(executable, target.binary)
    except PrerequisiteError:
        raise PrerequisiteError("the patched binary did not start") from None
    remove(work)
