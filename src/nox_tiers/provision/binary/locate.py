"""Choosing the binary to test, so that a stale one is never tested by accident."""

import enum
import os
import shutil
from pathlib import Path

import msgspec

from nox_tiers.cache.store import Cache
from nox_tiers.config.schema.binary import Binary
from nox_tiers.inputs.tree import Tree
from nox_tiers.plan import Plan
from nox_tiers.provision.binary.bundle import (
    bundle_digest,
    bundle_of,
    checksum_file,
    prove_it_starts,
    verify_checksum,
)
from nox_tiers.provision.binary.cached import ensure_binary
from nox_tiers.provision.binary.dist import Dist, unpack_download
from nox_tiers.provision.binary.reads import Reads
from nox_tiers.provision.binary.receipt import Receipt, why_stale
from nox_tiers.provision.binary.sources import Sources
from nox_tiers.provision.binary.target import Target
from nox_tiers.provision.python.environment import Environment
from nox_tiers.provision.python.uv import program_in
from nox_tiers.system import console
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import digest_of, make_executable, sha256_of
from nox_tiers.system.platforms import EXE


class Origin(enum.StrEnum):
    OPTION = "option"
    VARIABLE = "variable"
    DIST = "dist"
    CACHE = "cache"
    BUILT = "built"
    PATCHED = "patched"
    PATH = "path"
    SOURCE = "source"


class BinaryUsed(msgspec.Struct, frozen=True):
    path: str
    origin: Origin
    why: str
    digest: str
    verified: bool
    stamp: str | None = None
    started: bool | None = None
    """Whether a test started it, or None where that cannot be known. The report fills it in."""

    @property
    def signature(self) -> str:
        """A program that the caller supplied may read what lies beside it, so its path counts."""
        if self.origin in (Origin.OPTION, Origin.VARIABLE, Origin.PATH):
            return digest_of(self.path, self.digest)
        return self.digest


class _StaleError(Exception):
    """Why the build in dist/ is passed over."""


def console_script(binary: Binary, environment: Environment) -> BinaryUsed:
    path = program_in(environment.path, binary.entry_point or binary.name)
    if not path.is_file():
        raise PrerequisiteError(
            f'binary = "source", but the environment has no console script `{path.stem}`.',
            "Declare it in [project.scripts], or install its package through [python].",
        )
    return BinaryUsed(
        str(path), Origin.SOURCE, "the console script", environment.digest, verified=True
    )


def named_path(plan: Plan, binary: Binary) -> Path | None:
    """The binary that the caller named, if they did."""
    if not plan.named_binary:
        return None
    how = plan.named_binary.variable or "--binary"
    fix = "Point it at the binary, or leave it out."
    if not plan.named_binary.path:
        raise PrerequisiteError(f"{how} is empty.", fix)
    path = (plan.options.cwd / plan.named_binary.path).absolute()
    if path.is_dir():
        path /= f"{binary.name}{EXE}"
    if not path.is_file():
        raise PrerequisiteError(f"{how} names {path}, which does not exist.", fix)
    if not os.access(path, os.X_OK):
        raise PrerequisiteError(f"{how} names {path}, which is not executable.", fix)
    return path


def locate(plan: Plan, binary: Binary, tree: Tree) -> BinaryUsed:
    cache = tree.cache
    if plan.named_binary and (path := named_path(plan, binary)):
        variable = plan.named_binary.variable
        origin = Origin.VARIABLE if variable else Origin.OPTION
        return _unverified(path, origin, f"named by {variable or '--binary'}", binary, cache)
    any_python = plan.options.strict is False
    target = Target(tree, binary, plan.platform, strict=plan.strict, any_python=any_python)
    dist = Dist.of(plan.root, binary, plan.platform)
    if not (plan.options.rebuild and binary.has_source):
        with cache.holding("work", digest_of(dist.folder)):
            if not dist.folder.exists() and dist.archive.is_file():
                unpack_download(dist)
        try:
            if dist.executable.is_file():
                return _from_dist(dist, target, plan.in_ci)
        except _StaleError as stale:
            console.say(f"Not using dist/{dist.folder.name}: {stale}")
    if not binary.has_source:
        if found := shutil.which(binary.name):
            why = "on PATH, as there is no source to build"
            return _unverified(Path(found).absolute(), Origin.PATH, why, binary, cache)
        raise PrerequisiteError(
            f"`{binary.name}` is neither in dist/{dist.folder.name} nor on PATH.",
            "Pass --binary PATH, or give [binary] a spec, script, entry-point or build.",
        )
    return _from_cache(plan, target)


def _from_cache(plan: Plan, target: Target) -> BinaryUsed:
    again = plan.options.rebuild
    # A patch is a guess: the build may have run the old code, as --collect-submodules does.
    may_patch = plan.options.affected and not plan.strict
    built = ensure_binary(target, again=again, may_patch=may_patch)
    if built.patched:
        origin = Origin.PATCHED
        why = f"patched with the new code of {built.patched}"
    elif built.entry.fresh:
        origin = Origin.BUILT
        why = "built now, as " + ("--rebuild was given" if again else "no build matched its inputs")
    else:
        origin = Origin.CACHE
        why = "from the cache, as its inputs are unchanged"
    executable = built.entry.path / "bundle" / f"{target.binary.name}{EXE}"
    return BinaryUsed(
        str(executable), origin, why, built.entry.digest, not built.patched, built.stamp
    )


def _from_dist(dist: Dist, target: Target, in_ci: bool) -> BinaryUsed:
    binary = target.binary
    cache = target.cache
    digest = bundle_digest(dist.folder, cache)
    receipt = None
    if not binary.has_source:
        why = "there is no source to build"
    elif dist.receipt.is_file():
        receipt = _matching_receipt(dist, target, digest, in_ci)
        why = "its receipt matches"
    elif in_ci:
        why = "it has no receipt, and is taken for a downloaded artifact"
    else:
        inputs = Sources(target.tree, binary).inputs(Reads(unseen=True))
        changed, name = target.tree.newest_change([*inputs, *target.ignored_inputs()])
        if changed >= dist.executable.stat().st_mtime:
            raise _StaleError(f"it has no receipt, and {name} is newer")
        why = "it has no receipt, but is newer than every input"
    verify_checksum(dist.executable, checksum_file(dist.folder))
    make_executable(dist.executable)
    started = ("starts", digest, binary.start_args)
    cache.remember(started, lambda: prove_it_starts(dist.executable, binary) or "silently")
    stamp = receipt.stamp if receipt else None
    return BinaryUsed(
        str(dist.executable), Origin.DIST, f"in dist/: {why}", digest, bool(receipt), stamp
    )


def _matching_receipt(dist: Dist, target: Target, digest: str, in_ci: bool) -> Receipt:
    try:
        receipt = msgspec.json.decode(dist.receipt.read_bytes(), type=Receipt)
    except msgspec.DecodeError:
        raise _StaleError("its receipt is damaged") from None
    if stale := why_stale(receipt, target, digest, in_ci):
        raise _StaleError(stale)
    return receipt


def _unverified(path: Path, origin: Origin, why: str, binary: Binary, cache: Cache) -> BinaryUsed:
    prove_it_starts(path, binary)
    folder = bundle_of(path)
    digest = bundle_digest(folder, cache) if folder else sha256_of(path)
    return BinaryUsed(str(path), origin, why, digest, verified=False)
