"""Which tests to run, and why. It reads no file."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from nox_tiers.inside.probe.ids import containers_of
from nox_tiers.select.affected.changes import Change, How
from nox_tiers.select.affected.facts import Kind, footprint_of
from nox_tiers.select.affected.reach import Reach, assumption, reason
from nox_tiers.select.affected.record import Record, unpack
from nox_tiers.system.console import counted

_SHOWN = 10
_MINOR = (How.ENTRIES, How.COMMIT)  # counted as changes only where they affect a test


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    everything: str | None = None
    """Why every test runs."""
    chosen: dict[str, str] = {}
    """The reason for each recorded test that runs. A test with no record runs too."""
    failing: list[str] = []
    spared: list[str] = []
    spared_files: list[str] = []
    """The test files that need not even be collected."""
    may_find_tests: bool = False
    changes: list[str] = []
    unreached: list[str] = []
    assumed: list[str] = []
    started_for_all: list[str] = []
    """The unseen programs that chose tests, and that every test counts as starting."""

    @property
    def is_empty(self) -> bool:
        return not (self.everything or self.chosen or self.may_find_tests)

    def headline(self, chosen: int, total: int) -> str:
        if self.everything:
            tests = f"{chosen} of {counted(total, 'test')}" if total else "All tests"
            return f"{tests} affected: {self.everything}."
        changes = counted(len(self.changes), "change")
        return f"{chosen} of {counted(total, 'test')} affected by {changes}."

    def remarks(self) -> Iterator[str]:
        if self.unreached:
            more = len(self.unreached) - _SHOWN
            names = self.unreached[:_SHOWN] + ([f"and {more} more"] if more > 0 else [])
            yield f"No test of this tier reaches {', '.join(names)}."
        yield from (f"Assumed: {text}." for text in self.assumed)
        for program in self.started_for_all:
            yield (
                f"Every test counts as starting {program}. If they do not, a pytest plugin, a "
                "conftest.py, a service or a `before` command does. "
                "`-p no:NAME` turns a plugin off."
            )


def select(record: Record, changes: Sequence[Change], failed: set[str]) -> Selection:
    """`failed` holds the tests and files that the tier's other runs left failing."""
    reach = Reach([line.decode(errors="surrogatepass") for line in record.facts if changes])
    touches: dict[int, list[Change]] = defaultdict(list)
    for change in changes:
        for number in reach.touched_by(change):
            touches[number].append(change)
    touched = footprint_of(list(touches))
    guessed = footprint_of([number for number in touches if assumption(reach.facts[number])])
    failing = {  # that list also has the tests which never got their turn, and are owed here
        name
        for name, test in record.tests.items()
        if test.failed or (failed and test.footprint and not failed.isdisjoint(containers_of(name)))
    }
    chosen, assumed, reached = {}, Counter[str | None](), 0
    in_all, deciding = guessed, set[int]()
    for name, test in record.tests.items():
        hit = touched and touched & unpack(test.footprint)
        reached |= hit
        if test.footprint:
            in_all &= hit
        if name in failing:
            chosen[name] = "it failed last time"
        elif not test.footprint:
            chosen[name] = "it has not finished since it was last affected"
        elif hit:
            number = (hit & ~guessed or hit).bit_length() - 1
            fact = reach.facts[number]
            chosen[name] = reason(touches[number][0], fact)
            assumed[assumption(fact)] += 1
            deciding.add(number)
    stale = {
        name
        for name, packed in record.files.items()
        if name in failed or not packed or (touched and touched & unpack(packed))
    }
    needed = stale | {name.partition("::")[0] for name in chosen}
    explained = {change for n, found in touches.items() if reached >> n & 1 for change in found}
    all_on_record = all(test.footprint for test in record.tests.values())
    is_any_new = any(change.how is How.ADDED for change in changes)
    common = [reach.facts[n] for n in deciding if in_all >> n & 1 and len(record.tests) > 1]
    return Selection(
        chosen=chosen,
        failing=sorted(failing),
        spared=[name for name in record.tests if name not in chosen],
        spared_files=[name for name in record.files if name not in needed],
        may_find_tests=bool(stale) or is_any_new or not record.complete,
        changes=[str(c) for c in changes if c.how not in _MINOR or c in explained],
        unreached=[
            f"{change.path}::{change.function}"
            for change in changes
            if change.function and change not in explained and all_on_record
        ],
        assumed=[f"{text} ({counted(n, 'test')})" for text, n in assumed.items() if text],
        started_for_all=sorted({fact.detail for fact in common if fact.kind == Kind.UNSEEN}),
    )
