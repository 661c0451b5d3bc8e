"""What differs between the project as it was recorded and as it is."""

import enum
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nox_tiers.inputs.tree import NEVER_INPUTS, Tree
from nox_tiers.select.affected.facts import Kind, parse
from nox_tiers.select.affected.outline import outline
from nox_tiers.select.affected.record import Baseline, Record, Store, read_exactly
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import digest_of

FOLDER, MISSING = "folder", ""
_BY_PRODUCTS = NEVER_INPUTS - {".git"}


class How(enum.StrEnum):
    ADDED = "was added"
    REMOVED = "was removed"
    CONTENT = "changed"
    OUTSIDE = "changed outside its functions"
    BODIES = "changed in its functions"
    COMMENTS = "changed in its comments or layout"
    ENTRIES = "has other entries"
    BINARY = "the binary changed"
    COMMIT = "the commit changed"


class Change(NamedTuple):
    path: str
    how: How
    function: str = ""
    named_in: tuple[str, ...] = ()
    """For a data file that no test was seen to read: the Python files that have its name."""

    def __str__(self) -> str:
        if self.function:
            return f"{self.path}::{self.function} changed"
        return f"{self.path} {self.how}".strip()


def is_by_product(name: str) -> bool:
    """Tools rewrite these on every run, and no test's result depends on them."""
    parts = name.split("/")
    return parts[-1].startswith(".coverage.") or not _BY_PRODUCTS.isdisjoint(parts)


def states_of(tree: Tree, names: Iterable[bytes]) -> dict[bytes, str]:
    """Of files in the tree, and of any others that tests have asked for."""
    states, files = {}, []
    for name in names:
        text = os.fsdecode(name)
        if text in tree.statuses or (tree.root / text).is_file():
            files.append(text)
        else:
            states[name] = FOLDER if (tree.root / text).is_dir() else MISSING
    digests = tree.digests(files)
    return states | {os.fsencode(name): digests.get(name, MISSING) for name in files}


def listings_of(root: Path, folders: Iterable[bytes]) -> dict[bytes, str]:
    listings = dict.fromkeys(folders, MISSING)
    for folder in listings:
        with ignoring(OSError):
            names = (entry.name for entry in (root / os.fsdecode(folder)).iterdir())
            listings[folder] = digest_of(sorted(n for n in names if not is_by_product(n)))
    return listings


def changes_between(then: Baseline, now: Baseline, root: Path, store: Store) -> Iterator[Change]:
    for name in sorted(now.files):
        old, new, path = then.files.get(name, MISSING), now.files[name], os.fsdecode(name)
        if old == new:
            continue
        if old == MISSING or FOLDER in (old, new):
            yield Change(path, How.ADDED if new else How.REMOVED)
        elif new == MISSING:
            yield Change(path, How.REMOVED)
        elif path.endswith(".py"):
            yield from _edits(path, store.source(old), read_exactly(root / path, new))
        else:
            yield Change(path, How.CONTENT)
    for name, listing in then.listings.items():
        if now.listings[name] != listing:
            yield Change(os.fsdecode(name), How.ENTRIES)
    if then.binary != now.binary:
        yield Change("", How.BINARY)
    if then.commit and then.commit != now.commit:
        yield Change("", How.COMMIT)


def with_mentions(changes: list[Change], record: Record, root: Path) -> list[Change]:
    """A C library opens its files unseen. The code that hands it a path most likely names it."""
    data = [each for each in changes if each.path and not each.path.endswith(".py")]
    facts = [parse(line.decode(errors="surrogatepass")) for line in record.facts if data]
    seen = {fact.subject for fact in facts if fact.kind in (Kind.READ, Kind.LOOKED)}
    unread = [each for each in data if each.how is not How.ENTRIES and each.path not in seen]
    if not unread:
        return changes
    from ahocorasick_rs import BytesAhoCorasick  # late: most edits are to Python files

    search = BytesAhoCorasick([os.fsencode(each.path.rpartition("/")[2]) for each in unread])
    mentions: dict[Change, set[str]] = defaultdict(set)
    for module in {fact.subject for fact in facts if fact.kind in (Kind.IMPORTED, Kind.CODE)}:
        with ignoring(OSError):
            source = (root / module).read_bytes()
            for index, _, _ in search.find_matches_as_indexes(source, overlapping=True):
                mentions[unread[index]].add(module)
    return [each._replace(named_in=tuple(sorted(mentions[each]))) for each in changes]


def _edits(path: str, old: bytes | None, new: bytes | None) -> list[Change]:
    before = None if old is None else outline(old)
    after = None if new is None else outline(new)
    if not before or not after:
        return [Change(path, How.CONTENT)]
    edited = [name for name, body in after.bodies.items() if before.bodies.get(name) != body]
    changes = [Change(path, How.BODIES, name) for name in edited]
    if before.rest != after.rest:
        changes.append(Change(path, How.OUTSIDE))
    return changes or [Change(path, How.COMMENTS)]
