"""From the observer's log of a run to the parts of a record."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from nox_tiers.inputs.facts import ABSENT, Fact, Kind
from nox_tiers.runners.outcome import Results
from nox_tiers.select.affected.changes import is_by_product
from nox_tiers.select.affected.programs import Places, assumed, command_key
from nox_tiers.select.affected.record import SHARED, Dependency, Part, Record, Use, compacted
from nox_tiers.system.masking import Masker

_USES = {
    Kind.RAN: Use.RAN,
    Kind.IMPORTED: Use.IMPORTED,
    Kind.READ: Use.READ,
    Kind.LOOKED: Use.LOOKED,
    Kind.LISTED: Use.LISTED,
    Kind.SOUGHT: Use.SOUGHT,
    Kind.LINKED: Use.BENEATH,
}
_OF_DATA = (Kind.READ, Kind.LOOKED, Kind.LISTED)
_KEPT = (Use.RAN, Use.IMPORTED, Use.READ, Use.LOOKED, Use.LISTED, Use.SOUGHT)
_RUNNER = {"_pytest", "pluggy", "xdist", "coverage", "nox_tiers_probe"}
_RUNNER_MARK = Fact(Kind.MARK, "runner")


class Recording:
    """What one run adds to a record. `bundle` is the folder of the built binary."""

    def __init__(self, record: Record, places: Places, bundle: str, masker: Masker) -> None:
        self._record = record
        self._dependencies = list(record.dependencies)
        self._numbers = {dependency: number for number, dependency in enumerate(self._dependencies)}
        self._parts: dict[str, Part] = {SHARED: Part()}
        self._tests: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self._places = places
        self._bundle = bundle
        self._masker = masker
        self._run = os.urandom(4).hex()  # the parts of earlier runs stay as they are
        self._logged_commands: set[str] = set()
        self._written: set[str] = set()
        self._number_of: dict[Fact, int | None] = {}
        self._names: dict[tuple[str, str], str] = {}

    def read(self, processes: Iterable[tuple[str, list[Fact]]]) -> None:
        logs = dict(processes)
        for facts in logs.values():
            for command in (facts[0].words, facts[0].words[1:]):  # or it was started by its #!
                if command:
                    self._logged_commands.add(command_key(command))
        unclaimed = set()
        for name, facts in logs.items():
            self._written = set()
            if _RUNNER_MARK in facts:
                self._read_runner(name, facts)
            else:
                unclaimed.add(self._name("child", name))
                self._parts[self._name("child", name)] = Part(
                    self._numbers_of(facts), is_child=True
                )
        # A service or a `before` command works for every test.
        shared = self._parts[SHARED]
        for part in self._parts.values():
            unclaimed.difference_update(part.needs)
        for name in unclaimed.union(shared.needs) & self._parts.keys():
            shared.numbers += self._parts[name].numbers
        shared.needs.clear()

    def add_own_command(self, words: Sequence[str], cwd: str) -> None:
        """A service or a `before` command, which no observed process has started."""
        self._parts[SHARED].numbers += self._of_program(words, cwd, set())

    def merged(self, results: Results, *, succeeded: bool) -> Record:
        record = self._record
        mask = self._masker.text
        tests = dict(record.tests)
        files = record.files
        ran = [result.test for result in results.results if "::" in result.test]
        # pytest also lists its tests when a file could not be collected.
        is_listed = bool(ran or succeeded) and len(ran) == len(results.results)
        if is_listed:
            files = {file: part for file, part in files.items() if part and file not in self._files}
            tests = {test: part for test, part in tests.items() if test.partition("::")[0] in files}
            files |= self._files
            for test in map(mask, results.selection):
                tests[test] = record.tests.get(test, "")
        for test in map(mask, ran):
            tests[test] = self._tests.get(test, "")
        for test in (*(each.test for each in results.failures), *results.running, *results.not_run):
            if "::" in test:
                tests[mask(test)] = ""
        # A narrow run collects fewer files, and must not forget what the others import.
        shared = self._parts[SHARED]
        if SHARED in record.parts and any([*record.tests.values(), *record.files.values()]):
            shared.numbers += record.parts[SHARED].numbers
        parts = record.parts | self._parts
        record = replace(record, dependencies=self._dependencies, parts=parts)
        record = replace(record, unstarted=list(map(mask, results.not_run)))
        return compacted(replace(record, tests=tests, files=files, complete=is_listed))

    def _read_runner(self, process: str, facts: list[Fact]) -> None:
        """A pytest process. Its marks divide its facts into spans, which may be nested."""
        spans = [(Fact(Kind.MARK), self._parts[SHARED])]
        unsorted: list[Fact] = []
        earlier: list[str] = []
        kept: set[int] = set()
        for fact in [*facts, _RUNNER_MARK]:
            if fact.kind is not Kind.MARK:
                unsorted.append(fact)
                continue
            mark, part = spans[-1]
            numbers = self._numbers_of(unsorted)
            if mark.subject == "file":
                self._add_collection(mark.detail, numbers, part)
            else:
                part.numbers += numbers
            if mark.subject in ("test", "fixture"):
                # Any library may have kept a file, and Python keeps each module. So these count
                # for each later test of the process, through a chain of parts.
                others = self._without_own_files(mark.detail.partition("::")[0], unsorted, part)
                new = set(filter(self._may_be_kept, self._numbers_of(others))) - kept
                if new:
                    kept |= new
                    name = self._name("kept", f"{process}-{len(kept)}")
                    self._parts[name] = Part(list(new), earlier)
                    earlier = [name]
            unsorted = []

            if fact.subject in ("test", "file", "fixture"):
                name = self._name(fact.subject, fact.detail)
                inner = self._parts.setdefault(name, Part())
                inner.needs += earlier
                spans.append((fact, inner))
            elif fact.subject == "uses":
                part.needs.append(self._name("fixture", fact.detail))
            elif fact.subject == "child":
                part.needs.append(self._name("child", fact.detail))
            elif fact.subject == "end" and len(spans) > 1:
                spans.pop()
                self._finish(mark, part)
                if mark.subject == "fixture" and len(spans) > 1:
                    spans[-1][1].needs.append(self._name("fixture", mark.detail))

    def _without_own_files(self, file: str, facts: list[Fact], part: Part) -> list[Fact]:
        """What a test file asks for by itself can be kept only by its own functions."""
        others = []
        for fact in facts:
            if fact.kind in _OF_DATA and fact.caller and self._places.name_of(fact.caller) == file:
                function = fact.function.partition(".<")[0]
                part.numbers.append(self._number(Dependency(Use.ASKER, file, function)))
            else:
                others.append(fact)
        return others

    def _finish(self, mark: Fact, part: Part) -> None:
        name = self._name(mark.subject, mark.detail)
        if mark.subject == "test":
            self._tests[self._masker.text(mark.detail)] = name
            part.needs.append(self._name("file", mark.detail.partition("::")[0]))
        elif mark.subject == "file":
            self._files[self._masker.text(mark.detail)] = name
            part.numbers.append(self._number(Dependency(Use.IMPORTED, mark.detail)))

    def _add_collection(self, file: str, numbers: list[int], part: Part) -> None:
        """All test files are imported into one process, so what one imports counts for all."""
        for number in numbers:
            dependency = self._dependencies[number]
            is_its_own = dependency.path == file or dependency.path == file.removesuffix(".py")
            if is_its_own or dependency.use in (Use.UNSEEN, Use.BINARY, Use.ASKER):
                part.numbers.append(number)
                continue
            self._parts[SHARED].numbers.append(number)
            if dependency.use is Use.IMPORTED:
                part.numbers.append(self._number(Dependency(Use.COLLECTED, dependency.path)))

    def _numbers_of(self, facts: list[Fact]) -> list[int]:
        numbers = []
        told: set[str] = set()
        programs = {fact.subject for fact in facts if fact.kind is Kind.STARTED}
        for fact in facts:
            if fact.kind in _USES:
                if fact not in self._number_of:
                    dependency = self._dependency_of(fact)
                    self._number_of[fact] = dependency and self._number(dependency)
                number = self._number_of[fact]
                is_started = fact.kind is Kind.READ and fact.subject in programs
                if number is not None and not is_started and fact.subject not in self._written:
                    numbers.append(number)
            elif fact.kind in (Kind.CREATED, Kind.WROTE):  # it is the run's own output
                self._written.add(fact.subject)
            elif fact.kind is Kind.TOLD:
                told.add(fact.subject)
            elif fact.kind is Kind.BLIND:
                numbers.append(self._number(Dependency(Use.BLIND)))
            elif fact.kind is Kind.STARTED and Path(fact.subject).is_absolute():
                guessed = self._of_program([fact.subject, *fact.words[1:]], fact.detail, told)
                numbers += guessed
                told = set()
                file = fact.caller and self._places.name_of(fact.caller)
                needs_no_file = {self._dependencies[n].use for n in guessed} == {Use.BINARY}
                if file and not needs_no_file:
                    function = fact.function.partition(".<")[0]
                    numbers.append(self._number(Dependency(Use.ASKER, file, function)))
        return numbers

    def _may_be_kept(self, number: int) -> bool:
        use, _, function = self._dependencies[number]
        return use in _KEPT and not function

    def _of_program(self, words: Sequence[str], cwd: str, told: set[str]) -> list[int]:
        if command_key(words) in self._logged_commands:
            return []
        return [self._number(each) for each in assumed(self._places, words, cwd, told)]

    def _dependency_of(self, fact: Fact) -> Dependency | None:
        if self._bundle and fact.subject.startswith(self._bundle):
            return Dependency(Use.BINARY) if fact.kind is Kind.READ else None
        is_code = fact.kind in (Kind.RAN, Kind.IMPORTED)
        name = self._places.name_of(fact.subject, anywhere=is_code)
        if not name or is_by_product(name) or _is_the_runners_own(fact):
            return None
        return Dependency(_USES[fact.kind], name, fact.detail if is_code else "")

    def _number(self, dependency: Dependency) -> int:
        if dependency not in self._numbers:
            if self._masker.text(dependency.path) != dependency.path:
                return self._number(Dependency(Use.BLIND))  # a masked name would match no file
            self._numbers[dependency] = len(self._dependencies)
            self._dependencies.append(dependency)
        return self._numbers[dependency]

    def _name(self, what: str, label: str) -> str:
        """It stands for the label, which may hold a secret."""
        return self._names.setdefault((what, label), f"{self._run}{len(self._names)}")


def _is_the_runners_own(fact: Fact) -> bool:
    """pytest reads and lists the tests all the time. That is not a test depending on them."""
    if not fact.callers or fact.caller or _RUNNER.isdisjoint(Path(fact.callers[0]).parts):
        return False
    if fact.kind is Kind.READ:
        return fact.subject.endswith(".py")
    return fact.detail != ABSENT
