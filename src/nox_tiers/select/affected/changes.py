"""What differs between the project as it was recorded and as it is."""

import enum
import os
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from nox_tiers.inputs import scan
from nox_tiers.inputs.tree import NEVER_INPUTS, Tree
from nox_tiers.select.affected.record import Record, State, Use
from nox_tiers.system import git
from nox_tiers.system.files import digest_of

MISSING = ""
FOLDER = "folder"
UNKNOWN = "unknown"  # it changed while the tests ran, so the next run takes it for changed
_BY_PRODUCTS = NEVER_INPUTS - {".git"}
_MOST_FILES = 200_000
_WITH_A_STATE = (Use.RAN, Use.IMPORTED, Use.READ, Use.LOOKED, Use.LISTED, Use.BENEATH)


class How(enum.StrEnum):
    ADDED = "was added"
    REMOVED = "was removed"
    CONTENT = "changed"
    ENTRIES = "has other entries"
    IGNORED = "holds other files that git ignores"
    BINARY = "the binary changed"
    COMMIT = "the commit changed"


class Change(NamedTuple):
    path: str
    how: How

    def __str__(self) -> str:
        return f"{'the project' if self.path == '.' else self.path} {self.how}".strip()


def is_by_product(name: str) -> bool:
    """Tools rewrite these on every run, and no test's result depends on them."""
    parts = name.split("/")
    return parts[-1].startswith(".coverage.") or not _BY_PRODUCTS.isdisjoint(parts)


def state_of(tree: Tree, record: Record, binary: str) -> State:
    """Of all that git lists, and of whatever else the record's tests depend on."""
    names = record.paths(*_WITH_A_STATE) | tree.statuses.keys()
    names.update(_answers(tree, record.paths(Use.SOUGHT)))
    listings = {}
    for folder in record.paths(Use.LISTED):
        entries = scan.entries_of(f"{tree.root}/{folder}")
        listings[folder] = digest_of([name for name in entries if not is_by_product(name)])
    asks_git = record.paths(Use.COMMIT, Use.UNSEEN)
    return State(
        files=files_of(tree, names),
        listings=listings,
        ignored=_ignored(tree, record.paths(Use.BENEATH, Use.UNSEEN)),
        binary=binary,
        commit=(git.commit(tree.root) or "") if asks_git else "",
    )


def files_of(tree: Tree, names: Iterable[str]) -> dict[str, str]:
    states = {}
    files = []
    for name in names:
        shape = "file" if name in tree.statuses else scan.item_of(f"{tree.root}/{name}").shape
        states[name] = FOLDER if shape.startswith("folder") else MISSING
        if shape.startswith("file"):
            files.append(name)
    return states | tree.digests(files)


def changes_between(then: State, now: State) -> Iterator[Change]:
    for name in sorted(then.files.keys() | now.files.keys()):
        old = then.files.get(name, MISSING)
        new = now.files.get(name, MISSING)
        if old == new:
            continue
        if new == MISSING:
            yield Change(name, How.REMOVED)
        elif old == MISSING or FOLDER in (old, new):
            yield Change(name, How.ADDED)
        else:
            yield Change(name, How.CONTENT)
    for name, listing in now.listings.items():
        if then.listings.get(name) != listing:
            yield Change(name, How.ENTRIES)
    for name, digest in now.ignored.items():
        if then.ignored.get(name) != digest:
            yield Change(name, How.IGNORED)
    if then.binary != now.binary:
        yield Change("", How.BINARY)
    if now.commit and then.commit != now.commit:
        yield Change("", How.COMMIT)


def _answers(tree: Tree, modules: Collection[str]) -> Iterator[str]:
    """The files that imports of these names would find, though git may ignore them."""
    for folder in {module.rpartition("/")[0] for module in modules}:
        for entry in scan.entries_of(f"{tree.root}/{folder}"):
            name = f"{folder}/{entry}".removeprefix("/")
            stem, _, suffix = entry.partition(".")
            is_module = not suffix or suffix.endswith(("py", "so", "pyd"))
            if is_module and name.removesuffix(entry) + stem in modules:
                yield name


def _ignored(tree: Tree, folders: set[str]) -> dict[str, str]:
    """Sizes and times stand for the content, since a build's folder can hold gigabytes."""
    digests = {}
    for folder in folders:
        try:
            items = scan.scan(tree.root / folder, tree.cache.root, _MOST_FILES)
        except scan.TooManyFilesError:
            digests[folder] = os.urandom(8).hex()
            continue
        prefix = "" if folder == "." else f"{folder}/"
        signatures = []
        for name, item in items.items():
            is_ignored = item.signature and prefix + name not in tree.statuses
            if is_ignored and not is_by_product(name) and ".egg-info/" not in name:
                signatures.append((name, item.signature))
        digests[folder] = digest_of(sorted(signatures))
    return digests
