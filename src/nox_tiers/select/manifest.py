"""The inputs that a pass stands for, and whether they still hold.

Everything in the project is an input, unless the tier's `inputs` say otherwise. What the run was
seen to use only adds to that, because a shell or a C library reads files unseen.
"""

import os
import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from nox_tiers.cache.store import cache_root
from nox_tiers.inputs import scan
from nox_tiers.inputs.audit import Usage, our_streams, outputs_of
from nox_tiers.inputs.scan import ABSENT, Item, Scan
from nox_tiers.inputs.tree import SETTLED_NS
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.runners.choose import runner_for
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import digest_of, write_atomically
from nox_tiers.system.platforms import WINDOWS

MOST_FILES = 1_000_000
_MOST_FILES_UNASKED = 50_000  # a run without --cached must not pay much for keeping its pass


class _State(msgspec.Struct, array_like=True):
    """An input as the run left it. Either the signature or the digest shows that it is the same."""

    shape: str
    signature: str = ""
    digest: str = ""
    may_be_absent: bool = False


class Manifest(msgspec.Struct):
    root: bytes
    options: str
    scanned: dict[bytes, _State]
    """There may be no other names than these."""
    seen: dict[bytes, _State]
    """What the run was seen to use beyond them."""
    listings: dict[bytes, str]


class ChangedError(Exception):
    """The name of an input that changed during the run."""


def scan_inputs(plan: Plan, prepared: Prepared) -> Scan:
    tree = prepared.tree
    files = {}
    if plan.settings.inputs is None and plan.has_checkout:
        limit = MOST_FILES if plan.options.cached else _MOST_FILES_UNASKED
        files = scan.scan(plan.root, tree.cache.root, limit)
    for name in (*prepared.declared, *tree.outside):
        files[name] = scan.item_of(f"{plan.root}/{name}")
    outputs = own_outputs(plan, prepared)
    streams = our_streams()
    return {
        name: item
        for name, item in files.items()
        if name not in outputs and item.identity not in streams
    }


def manifest_of(
    plan: Plan, prepared: Prepared, before: Scan, usage: Usage, outputs: set[str], began_ns: int
) -> Manifest:
    """What a later run must find, to reuse this one's pass."""
    after = scan_inputs(plan, prepared)
    created = after.keys() - before.keys()
    _check_writes(prepared, before, after, usage, outputs)
    seen = _seen_beyond(plan, after, usage, outputs | own_outputs(plan, prepared), began_ns)
    scanned = _states(plan, prepared, after, began_ns)
    for name in created:
        scanned[os.fsencode(name)].may_be_absent = True
    listings = {}
    for name in usage.listed | usage.linked:
        is_scanned = name in after or (name == "." and plan.settings.inputs is None)
        if not (is_scanned or scan.is_never_an_input(name) or scan.is_in_a_tool_cache(name)):
            listings[os.fsencode(name)] = scan.listing_of(str(plan.root / name))
    return Manifest(
        root=os.fsencode(plan.root),
        options=_options(plan),
        scanned=scanned,
        seen=_states(plan, prepared, seen, began_ns),
        listings=listings,
    )


def _options(plan: Plan) -> str:
    runner = runner_for(plan)
    return digest_of(runner.own, runner.given, plan.timeout, plan.strict)


def own_outputs(plan: Plan, prepared: Prepared) -> set[str]:
    """What the build backend wrote is part of the environment's digest."""
    generated = prepared.environment.written if prepared.environment else ()
    return outputs_of(plan, prepared.tree, generated)


def difference(plan: Plan, prepared: Prepared, manifest: Manifest, files: Scan) -> str | None:
    if manifest.options != _options(plan):
        return "an option"
    now = {os.fsencode(name): item for name, item in files.items()}
    if added := now.keys() - manifest.scanned.keys():
        return os.fsdecode(min(added))
    if changed := _first_changed(prepared, plan.root, manifest.scanned, now):
        return changed
    # In a sibling worktree, nothing tells whether a file outside was named by its absolute path.
    for root in {plan.root, Path(os.fsdecode(manifest.root))}:
        seen = {name: state for name, state in manifest.seen.items() if _lies_at(plan, root, name)}
        now = {name: scan.item_of(str(root / os.fsdecode(name))) for name in seen}
        if changed := _first_changed(prepared, root, seen, now):
            return changed
        for name, listing in manifest.listings.items():
            folder = str(root / os.fsdecode(name))
            if _lies_at(plan, root, name) and scan.listing_of(folder) != listing:
                return f"the list of files in {os.fsdecode(name)}"
    return None


def _lies_at(plan: Plan, root: Path, name: bytes) -> bool:
    return root == plan.root or name.startswith(b"..")


def _first_changed(
    prepared: Prepared, root: Path, then: Mapping[bytes, _State], now: Mapping[bytes, Item]
) -> str | None:
    doubtful = {}
    for name, state in then.items():
        item = now.get(name, ABSENT)
        if item == ABSENT and state.may_be_absent:
            continue
        if item.shape != state.shape:
            return os.fsdecode(name)
        if item.signature != state.signature:
            if not state.digest or root != prepared.tree.root:
                return os.fsdecode(name)
            doubtful[os.fsdecode(name)] = state.digest
    digests = _digests(prepared, doubtful)
    return next((name for name in doubtful if digests.get(name) != doubtful[name]), None)


def _check_writes(
    prepared: Prepared, before: Scan, after: Scan, usage: Usage, outputs: set[str]
) -> None:
    """A run may create files, and replace what a run created. Anything else is an edit."""
    store = prepared.tree.cache.work_folder("created", prepared.tree.root) / "files.msgpack"
    left: dict[bytes, str] = {}
    with ignoring(FileNotFoundError, msgspec.DecodeError):
        left = msgspec.msgpack.decode(store.read_bytes(), type=dict[bytes, str])
    written = [name for name in after.keys() | before.keys() if after.get(name) != before.get(name)]
    edited = []
    for name in sorted(set(written) - outputs):
        old = before.get(name)
        new = after.get(name, ABSENT)
        if old:
            is_ours = name in usage.wrote or left.pop(os.fsencode(name), None) == old.signature
        else:
            is_ours = True
        # A file whose old content or absence the run depended on will be different next time.
        depended = name in usage.read_first or (not old and name in usage.looked_first)
        if is_ours:
            left[os.fsencode(name)] = new.signature
        if not is_ours or (depended and new.signature):
            edited.append(name)
    if written:
        write_atomically(store, msgspec.msgpack.encode(left))
    if edited:
        raise ChangedError(edited[0])


def _seen_beyond(plan: Plan, scanned: Scan, usage: Usage, outputs: set[str], began_ns: int) -> Scan:
    """What the run used outside the project, outside its `inputs`, or in a tool's cache."""
    used = set(usage.read | usage.looked)
    for name in usage.linked - scanned.keys():
        below = scan.scan(plan.root / name, cache_root(), _MOST_FILES_UNASKED)
        used.update(posixpath.normpath(f"{name}/{inner}") for inner in below)
    seen = {}
    for name in used - scanned.keys() - outputs - {"."}:
        if scan.is_never_an_input(name):
            continue
        item = scan.item_of(str(plan.root / name))
        is_own = name in usage.wrote and name not in usage.read_first
        if item.changed_ns < began_ns:
            seen[name] = item
        elif not (is_own or scan.is_in_a_tool_cache(name)):
            raise ChangedError(name)
    return seen


def _states(plan: Plan, prepared: Prepared, items: Scan, began_ns: int) -> dict[bytes, _State]:
    """Ignored files can be gigabytes, so only a run with --cached reads them all."""
    states = {name: _State(item.shape, item.signature) for name, item in items.items()}
    to_read = []
    for name, item in items.items():
        # A second write within one tick of a coarse clock would keep the signature.
        is_trusted = not WINDOWS and began_ns - item.changed_ns > SETTLED_NS
        if not is_trusted:
            states[name].signature = ""
        if item.signature and (
            not is_trusted or plan.options.cached or name in prepared.tree.statuses
        ):
            to_read.append(name)
    for name, digest in _digests(prepared, to_read).items():
        states[name].digest = digest
    return {os.fsencode(name): state for name, state in states.items()}


def _digests(prepared: Prepared, names: Iterable[str]) -> dict[str, str]:
    """Of the files as they are now, and not as the snapshot from before the run has them."""
    return prepared.tree.emptied().digests(names, modes=False)
