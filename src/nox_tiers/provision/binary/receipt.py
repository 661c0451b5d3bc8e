"""The receipt beside a build in `dist/`: writing it, and checking that it still holds."""

from pathlib import Path

import msgspec

from nox_tiers.config.load import read_toml
from nox_tiers.provision.binary.bundle import bundle_digest
from nox_tiers.provision.binary.reads import Reads
from nox_tiers.provision.binary.sources import Sources
from nox_tiers.provision.binary.target import Target
from nox_tiers.system.files import digest_of
from nox_tiers.system.git import commit, git, uncommitted

# What version 0.1.0 put into `sources`.
_FIRST_BINARY_KEYS = (
    *("name", "path-variable", "spec", "script", "entry-point", "build", "inputs", "freeze"),
    *("stamp", "env", "tools", "start-args"),
)
_FIRST_PYTHON_KEYS = ("version", "extras", "groups", "deps", "kit", "project", "dependencies")
_FIRST_DEFINING_FILES = ("setup.cfg", "setup.py", "uv.lock", "uv.toml")
_FIRST_PYINSTALLER = "pyinstaller==6.22.3"


class Receipt(msgspec.Struct, kw_only=True):
    schema: int = 1
    sources: str
    toolchain: str
    bundle: str
    stamp: str | None = None
    checkout: str | None = None
    reads: Reads | None = None
    signed: bool = False
    """Whether `binary.sign` ran on it."""


def receipt_for(
    target: Target, reads: Reads, bundle: Path, stamp: str | None, *, signed: bool
) -> Receipt:
    return Receipt(
        sources=_sources(target, reads),
        toolchain=target.toolchain,
        bundle=bundle_digest(bundle, target.cache),
        stamp=stamp,
        checkout=_checkout(target, reads),
        reads=reads,
        signed=signed,
    )


def why_stale(receipt: Receipt, target: Target, bundle: str, in_ci: bool) -> str | None:
    """Why the receipt does not vouch for the bundle of this digest, or None if it does."""
    if receipt.bundle != bundle:
        return "its files differ from its receipt"
    if receipt.reads is None:
        is_current = _matches_first_format(receipt, target)
    else:
        # In CI another job built it, in an environment that this one need not make.
        is_current = in_ci and _is_same_checkout(receipt, target, receipt.reads)
        is_current = is_current or receipt.sources == _sources(target, receipt.reads)
    if not is_current:
        return "it is stale, as its inputs have changed"
    reads = receipt.reads or Reads()
    names_another = target.holds_commit(reads) and receipt.stamp != commit(target.root)
    if names_another and not _is_same_checkout(receipt, target, reads):  # as --any-stamp allows
        return "it was built for another commit"
    if not in_ci and receipt.toolchain != target.toolchain:
        return "it was built with another Python or compiler"
    return None


def _sources(target: Target, reads: Reads) -> str:
    state = target.sources.state(reads)
    if ignored := target.ignored_state():
        state["\0ignored"] = ignored
    return digest_of(target.settings, target.packages.code, state)


def _is_same_checkout(receipt: Receipt, target: Target, reads: Reads) -> bool:
    return receipt.checkout is not None and receipt.checkout == _checkout(target, reads)


def _checkout(target: Target, reads: Reads) -> str | None:
    """Stands for the commit, its tags and any edits: all that the environment is made from."""
    if not (head := commit(target.root)):
        return None
    tags = git(target.root, "tag", "--points-at", "HEAD")
    # Jobs may fetch the history to different depths, and a build leaves ignored files behind.
    reads = msgspec.structs.replace(reads, asked_git=False)
    state = Sources(target.tree, target.binary).state(reads)
    if target.uses_python:
        state = {name: state[name] for name in state.keys() & target.tree.statuses.keys()}
    return digest_of(target.settings, head, tags, uncommitted(target.root), state)


def _matches_first_format(receipt: Receipt, target: Target) -> bool:
    """Receipts from before builds were observed hold one digest of the declared inputs."""
    binary = target.binary
    tree = target.tree
    settings = msgspec.json.decode(msgspec.json.encode(binary))
    python = msgspec.json.decode(msgspec.json.encode(target.python))
    python = {key: python[key] for key in _FIRST_PYTHON_KEYS}
    settings = {key: settings[key] for key in _FIRST_BINARY_KEYS}
    settings["python"] = python if binary.python else None
    definition = None
    if target.uses_python:
        pyproject = {}
        files = []
        if any(python[key] for key in ("dependencies", "project", "groups", "extras")):
            if (target.root / "pyproject.toml").is_file():
                pyproject = read_toml(target.root / "pyproject.toml")
            pyproject["tool"] = pyproject.get("tool", {})
            pyproject["tool"].pop("tiers", None)
            files = list(tree.digests(_FIRST_DEFINING_FILES, modes=False).values())
        # That digest misses a version that comes from a tag or from a file.
        is_dynamic = pyproject.get("project", {}).get("dynamic") or "setup.py" in tree.statuses
        if is_dynamic and receipt.stamp != commit(target.root):
            return False
        definition = digest_of(python, pyproject, files)
    inputs = Sources(tree, binary).declared.union(tree.names if binary.inputs is None else ())
    requirement = None if binary.build else _FIRST_PYINSTALLER
    parts = (tree.digest(sorted(inputs)), settings, definition, requirement, target.platform.name)
    return receipt.sources == digest_of(*parts)
