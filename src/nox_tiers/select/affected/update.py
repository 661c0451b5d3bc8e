"""The next record, from the last one and a run. Whatever is in doubt stays owed."""

import functools
import operator
import os
from collections import defaultdict
from collections.abc import Callable, Iterable

import msgspec

from nox_tiers.inputs.tree import Tree
from nox_tiers.runners.outcome import CaseOutcome, Outcome, Results
from nox_tiers.select.affected.changes import (
    FOLDER,
    MISSING,
    Change,
    How,
    is_by_product,
    listings_of,
    states_of,
)
from nox_tiers.select.affected.facts import (
    ABOUT_A_PATH,
    Kind,
    Numbering,
    footprint_of,
    numbers_in,
    parse,
)
from nox_tiers.select.affected.journals import Footprints
from nox_tiers.select.affected.reach import Reach
from nox_tiers.select.affected.record import Baseline, Record, Test, pack, unpack
from nox_tiers.select.affected.selection import Selection

_CLOCK_TICK_NS = 20_000_000  # a file's time can lag the clock by this much


def with_debts(record: Record, selection: Selection, now: Baseline) -> Record:
    """The record as of `now`, before any test has run: all that was chosen is owed."""
    tests = {
        name: Test(b"", test.seconds, test.failed) if name in selection.chosen else test
        for name, test in record.tests.items()
    }
    spared = set(selection.spared_files)
    files = {name: packed if name in spared else b"" for name, packed in record.files.items()}
    complete = not selection.may_find_tests
    return msgspec.structs.replace(
        record, baseline=now, tests=tests, files=files, complete=complete
    )


def with_results(
    record: Record, outcome: Outcome, found: Footprints, doubtful: int, mask: Callable[[str], str]
) -> Record:
    """`doubtful` holds the facts that changed while the tests ran."""

    def packed(footprint: int) -> bytes:
        return b"" if not footprint or footprint & doubtful else pack(footprint)

    results, tests, files = outcome.results or Results(), dict(record.tests), record.files
    ran = [result for result in results.results if "::" in result.test]
    # pytest also lists its tests when a file could not be collected.
    is_listed = bool(ran or outcome.ending.succeeded) and len(ran) == len(results.results)
    if is_listed:
        collected = {mask(name): packed(footprint) for name, footprint in found.files.items()}
        untouched = {name: each for name, each in files.items() if each and name not in collected}
        files = untouched | collected
        tests = {name: test for name, test in tests.items() if name.split("::")[0] in untouched}
        tests |= {name: record.tests.get(name, Test()) for name in map(mask, results.selection)}
    by_name = defaultdict(list)  # two ids may differ only in a secret
    for result in ran:
        by_name[mask(result.test)].append(result)
    for name, group in by_name.items():
        footprints = [found.tests.get(result.test, 0) for result in group]
        tests[name] = Test(
            packed(_union(footprints)) if all(footprints) else b"",
            sum(result.seconds for result in group),
            any(result.outcome == CaseOutcome.FAILED for result in group),
        )
    for name in map(mask, [*results.running, *results.not_run]):
        tests[name] = msgspec.structs.replace(tests.get(name, Test()), footprint=b"")
    return msgspec.structs.replace(record, tests=tests, files=files, complete=is_listed)


def watched(now: Baseline, numbering: Numbering, tree: Tree, began: int) -> tuple[Baseline, int]:
    """The baseline with the files that the run asked for, and the facts that changed meanwhile."""
    named, listed = _paths(numbering.lines)
    after = states_of(tree.again(), now.files.keys() | named)
    files, moved = dict(now.files), []
    for name, state in after.items():
        path, is_new = os.fsdecode(name), False
        if state not in (FOLDER, MISSING):
            is_new = _written_at(tree, path) > began - _CLOCK_TICK_NS
        # A file that appeared during the run must still seem new to the next one.
        if files.setdefault(name, MISSING if is_new else state) != state or is_new:
            moved.append(Change(path, How.CONTENT if state else How.REMOVED))
    listings = listings_of(tree.root, listed - now.listings.keys()) | now.listings
    reach = Reach(numbering.lines if moved else [])
    doubtful = footprint_of([number for change in moved for number in reach.touched_by(change)])
    return msgspec.structs.replace(now, files=files, listings=listings), doubtful


def pruned(record: Record, lines: list[str], tree: Tree, mask: Callable[[str], str]) -> Record:
    """Without the facts that no footprint holds any more, and without any secret."""
    packed = {*(test.footprint for test in record.tests.values()), *record.files.values()}
    held = set(numbers_in(_union(map(unpack, packed))))
    lines = [line if number in held else "" for number, line in enumerate(lines)]
    if mask(text := "\n".join(lines)) != text:  # a masked name would match no file
        lines = [line if mask(line) == line else Kind.BLIND for line in lines]
    (named, listed), baseline = _paths(lines), record.baseline
    named |= set(map(os.fsencode, tree.statuses))
    asks_git = any(line == Kind.COMMIT or line.startswith(f"{Kind.UNSEEN}\t") for line in lines)
    baseline = Baseline(
        {name: state for name, state in baseline.files.items() if name in named},
        {name: listing for name, listing in baseline.listings.items() if name in listed},
        baseline.binary,
        baseline.commit if asks_git else "",
    )
    facts = [line.encode(errors="surrogatepass") for line in lines]
    return msgspec.structs.replace(record, facts=facts, baseline=baseline)


def _paths(lines: Iterable[str]) -> tuple[set[bytes], set[bytes]]:
    """The paths that these facts are about, and the folders among them that were listed."""
    facts = {fact[:2] for fact in map(parse, lines) if fact.kind in ABOUT_A_PATH}
    kept = [(kind, os.fsencode(path)) for kind, path in facts if not is_by_product(path)]
    return {name for _, name in kept}, {name for kind, name in kept if kind == Kind.LISTED}


def _written_at(tree: Tree, path: str) -> int:
    try:
        status = os.stat(f"{tree.root}/{path}")  # noqa: PTH116 - Path triples the time
    except OSError:
        return 0
    return max(status.st_ctime_ns, status.st_mtime_ns)


def _union(footprints: Iterable[int]) -> int:
    return functools.reduce(operator.or_, footprints, 0)
