"""Which tests to run, and why."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec

from nox_tiers.inputs.facts import module_of
from nox_tiers.inside.probe.ids import containers_of
from nox_tiers.select.affected.changes import Change, How
from nox_tiers.select.affected.code import Code, Edit
from nox_tiers.select.affected.record import SHARED, Dependency, Record, Use
from nox_tiers.system.console import counted

_SHOWN = 10
_GUESSES = (Use.UNSEEN, Use.BENEATH, Use.BLIND)
_VERBS = {
    Use.RAN: "runs it",
    Use.IMPORTED: "imports it",
    Use.READ: "reads it, or follows a test that did",
    Use.LOOKED: "looks for it, or follows a test that did",
    Use.LISTED: "lists its folder, or follows a test that did",
    Use.SOUGHT: "imports a module of that name",
    Use.BINARY: "may start it",
    Use.COMMIT: "asks git for it",
    Use.BLIND: "could not be recorded in full",
}


class Guess(msgspec.Struct, frozen=True, kw_only=True):
    everything: str | None = None
    """Why every test runs."""
    chosen: dict[str, str] = {}
    """The reason for each recorded test that runs. A test with no record runs too."""
    failing: list[str] = []
    left_out_tests: list[str] = []
    left_out_files: list[str] = []
    """The test files that need not even be collected."""
    must_collect: bool = False
    changes: list[str] = []
    remarks: list[str] = []
    unreached: list[str] = []

    @property
    def is_empty(self) -> bool:
        return not (self.everything or self.chosen or self.must_collect)

    def headline(self, chosen: int, total: int) -> str:
        if self.everything:
            tests = f"{chosen} of {counted(total, 'test')}" if total else "All tests"
            return f"{tests} affected: {self.everything}."
        changes = counted(len(self.changes), "change")
        return f"{chosen} of {counted(total, 'test')} affected by {changes}."


class Cause(NamedTuple):
    change: str
    dependency: Dependency
    how: str
    """It completes "and the test ..."."""

    def __str__(self) -> str:
        return f"{self.change}, and the test {self.how}"


def choose(
    record: Record,
    changes: Sequence[Change],
    code: Code,
    old_source: Callable[[str], bytes | None],
    failed: Collection[str],
    seconds: Mapping[str, float],
) -> Guess:
    """`failed` holds the tests and files that the tier's runs in this checkout left failing."""
    reach = _Reach(record, code)
    for change in changes:
        reach.add(change, old_source)
    causes = reach.parts()

    unstarted = set(record.unstarted)
    failing = []
    chosen = {}
    decisive: Counter[Dependency] = Counter()
    for test, part in record.tests.items():
        cause = causes.get(part) or causes.get(SHARED)
        if failed and test not in unstarted and any(name in failed for name in containers_of(test)):
            failing.append(test)
            chosen[test] = "it failed last time"
        elif not part:
            chosen[test] = "it has not passed since it was last affected"
        elif cause:
            chosen[test] = str(cause)
            decisive[cause.dependency] += 1

    files = set()
    for file, part in record.files.items():
        if file in failed or not part or part in causes or SHARED in causes:
            files.add(file)
    must_collect = not record.complete or any(change.how is How.ADDED for change in changes)
    # A statement that no test uses can still fail, so each such file is imported once.
    for file, why in reach.edited_statements.items():
        collectors = reach.having(Dependency(Use.COLLECTED, file))
        importers = reach.having(Dependency(Use.IMPORTED, file))
        files.update(name for name, part in record.files.items() if part in collectors)
        tests = [test for test, part in record.tests.items() if part in importers]
        if SHARED in importers:
            must_collect = True
        elif tests and chosen.keys().isdisjoint(tests):
            quickest = min(tests, key=lambda test: seconds.get(test, 0))
            chosen[quickest] = f"{why}, and this is the quickest test that imports it"

    left_out_tests = [test for test in record.tests if test not in chosen]
    needed = files | {test.partition("::")[0] for test in chosen}
    is_whole = chosen and not left_out_tests
    unreached = reach.unreached if all(record.tests.values()) else []
    return Guess(
        chosen=chosen,
        failing=failing,
        left_out_tests=left_out_tests,
        left_out_files=[] if is_whole else [file for file in record.files if file not in needed],
        must_collect=must_collect or bool(files),
        changes=list(reach.changes),
        remarks=list(_remarks(unreached, decisive, causes.get(SHARED))),
        unreached=unreached,
    )


class _Reach:
    """From changes to dependencies, and from those to the parts that have or need them."""

    def __init__(self, record: Record, code: Code) -> None:
        self._record = record
        self._code = code
        self._numbers = {each: number for number, each in enumerate(record.dependencies)}
        self._by_path: dict[str, list[Dependency]] = defaultdict(list)
        for dependency in record.dependencies:
            self._by_path[dependency.path].append(dependency)
        self._causes: dict[int, Cause] = {}
        self.changes: dict[str, None] = {}
        self.unreached: list[str] = []
        self.edited_statements: dict[str, str] = {}

    def add(self, change: Change, old_source: Callable[[str], bytes | None]) -> None:
        path = change.path
        own = self._by_path[path]
        if change.how is How.CONTENT and any(each.use in (Use.RAN, Use.IMPORTED) for each in own):
            holds_tests = path in self._record.files or PurePosixPath(path).name == "conftest.py"
            edits = self._code.edits(path, old_source(path), holds_tests=holds_tests)
            if edits is not None:
                self._add_edits(path, edits)
                return
        touched = list(self._touched_by(change))
        if touched or change.how in (How.ADDED, How.REMOVED, How.CONTENT, How.BINARY):
            self._touch(str(change), touched)
        is_data = change.how in (How.ADDED, How.REMOVED, How.CONTENT) and not path.endswith(".py")
        if is_data and not own:
            for user in self._code.mentions(path):
                self._touch(str(change), [user], f"uses {_named(user)}, which has its name in it")

    def parts(self) -> dict[str, Cause]:
        """Why each part is affected. What was seen comes before what is assumed."""
        seen = {n: cause for n, cause in self._causes.items() if not _is_a_guess(cause)}
        direct = self._having(self._causes) | self._having(seen)
        causes = self._with_dependants(direct)
        if SHARED in causes or causes.keys() >= set(self._record.tests.values()):
            return causes
        return self._with_dependants(self._through_kept_results(causes)) | causes

    def having(self, dependency: Dependency) -> Collection[str]:
        """The parts that have it themselves, or through a child."""
        if dependency not in self._numbers:
            return ()
        direct = self._having({self._numbers[dependency]: Cause("", dependency, "")})
        children = {name for name in direct if self._record.parts[name].is_child}
        found = set(direct)
        for name, part in self._record.parts.items():
            if not children.isdisjoint(part.needs):
                found.add(name)
        return found

    def _add_edits(self, file: str, edits: list[Edit]) -> None:
        for edit in edits:
            change = f"{file}::{edit.what} changed" if edit.what else f"{file} changed"
            self.changes[change] = None
            itself = [Dependency(Use.IMPORTED, file), Dependency(Use.RAN, file, edit.what)]
            for user in edit.reaches:
                how = None if user in itself else f"uses {_named(user)}, which names it"
                self._touch(change, [user], how)
            by_file = "imports it, in a Python that cannot tell which functions run"
            self._touch(change, [Dependency(Use.RAN, file)], by_file)
            if file in self._record.files:
                for other in self._code.borrowers(file):
                    self._touch(change, [Dependency(Use.RAN, other)], by_file)
            self._touch(change, self._unseen())
            if not edit.is_in_a_body:
                self.edited_statements[file] = change
            elif not self._numbers.keys() & {*edit.reaches, Dependency(Use.RAN, file)}:
                self.unreached.append(f"{file}::{edit.what}")
        change = f"{file} changed" if edits else f"{file} changed in its comments or layout"
        as_text = [Dependency(Use.READ, file), Dependency(Use.BLIND), *_above(file)]
        if not edits or self._numbers.keys() & as_text:
            self._touch(change, as_text)

    def _touched_by(self, change: Change) -> Iterator[Dependency]:
        path = change.path
        candidates = [Dependency(Use.BLIND)]
        if change.how is How.ENTRIES:
            candidates = [Dependency(Use.LISTED, path)]
        elif change.how is How.IGNORED:
            candidates.append(Dependency(Use.BENEATH, path))
            if path == ".":
                candidates += self._unseen()
        elif change.how is How.BINARY:
            candidates += [Dependency(Use.BINARY)]
        elif change.how is How.COMMIT:
            candidates += [Dependency(Use.COMMIT), *self._unseen()]
        else:
            candidates += [*self._by_path[path], *_above(path), *self._unseen()]
            if change.how is not How.CONTENT:
                candidates.append(Dependency(Use.SOUGHT, module_of(path)))
        for each in candidates:
            # A look also tells a file's size and time, on which caches of data rely.
            is_only_a_look = each.use is Use.LOOKED and path.endswith(".py")
            is_unmoved = change.how is How.CONTENT and (is_only_a_look or each.use is Use.SOUGHT)
            is_prose_for_an_import = each.use is Use.SOUGHT and not _may_be_a_module(path)
            if each in self._numbers and not is_unmoved and not is_prose_for_an_import:
                yield each

    def _unseen(self) -> list[Dependency]:
        return [each for each in self._by_path["."] if each.use is Use.UNSEEN]

    def _touch(self, change: str, touched: Iterable[Dependency], how: str | None = None) -> None:
        self.changes[change] = None
        for each in touched:
            if each in self._numbers and each.use not in (Use.COLLECTED, Use.ASKER):
                cause = Cause(change, each, how or _verb(each))
                self._causes.setdefault(self._numbers[each], cause)

    def _through_kept_results(self, causes: Mapping[str, Cause]) -> dict[str, Cause]:
        """Only a pytest process lives from one test to the next."""
        dependencies = self._record.dependencies
        parts = self._record.parts
        changed: dict[Dependency, Cause] = {}
        askers: dict[Dependency, Cause] = {}
        work: set[int] = set()
        for name, cause in causes.items():
            part = parts[name]
            if part.is_child:
                continue
            has_a_child = any(n in causes and parts[n].is_child for n in part.needs if n in parts)
            for number in part.numbers:
                use, file, function = dependencies[number]
                if use is Use.RAN and function and number in self._causes:
                    changed.setdefault(dependencies[number], self._causes[number])
                    work.update(part.numbers)
                elif use is Use.ASKER and (has_a_child or cause.dependency.use is not Use.RAN):
                    askers.setdefault(Dependency(Use.RAN, file, function), cause)
        keepers = {}
        if changed:
            all_work = [dependencies[number] for number in work]
            first = next(iter(changed.values())).change
            change = first if len(changed) == 1 else f"{first}, among others"
            keepers = dict.fromkeys(self._code.keepers(set(changed), all_work), change)
        for asker, cause in askers.items():  # what it got is kept close by
            for keeper in self._code.keepers({asker}, self._by_path[asker.path]):
                keepers.setdefault(keeper, cause.change)
        found = {}
        for keeper, change in keepers.items():
            if keeper in self._numbers:
                how = f"uses {_named(keeper)}, which may have kept its result"
                found[self._numbers[keeper]] = Cause(change, keeper, how)
        having = self._having(found)
        return {n: cause for n, cause in having.items() if n != SHARED and not parts[n].is_child}

    def _having(self, causes: Mapping[int, Cause]) -> dict[str, Cause]:
        if not causes:
            return {}
        found = {}
        wanted = set(causes)
        for name, part in self._record.parts.items():
            numbers = wanted.intersection(part.numbers)
            if numbers:
                found[name] = causes[min(numbers)]
        return found

    def _with_dependants(self, direct: Mapping[str, Cause]) -> dict[str, Cause]:
        if not direct:
            return {}
        needed_by = defaultdict(list)
        for name, part in self._record.parts.items():
            for need in part.needs:
                needed_by[need].append(name)
        causes = dict(direct)
        pending = list(direct)
        while pending:
            name = pending.pop()
            for dependant in needed_by[name]:
                is_better = dependant not in causes or (
                    _is_a_guess(causes[dependant]) and not _is_a_guess(causes[name])
                )
                if is_better:
                    causes[dependant] = causes[name]
                    pending.append(dependant)
        return causes


def _above(path: str) -> list[Dependency]:
    file = PurePosixPath(path)
    return [Dependency(Use.BENEATH, str(each)) for each in (file, *file.parents)]


def _may_be_a_module(path: str) -> bool:
    return PurePosixPath(path).suffix in ("", ".py", ".pyc", ".so", ".pyd")


def _is_a_guess(cause: Cause) -> bool:
    return cause.dependency.use in _GUESSES


def _named(code: Dependency) -> str:
    return f"{code.path}::{code.detail}" if code.detail else code.path


def _verb(dependency: Dependency) -> str:
    if dependency.use is Use.UNSEEN:
        return f"starts {dependency.detail}, which cannot be seen into"
    if dependency.use is Use.BENEATH:
        return f"hands {dependency.path} to a program, or links to it"
    return _VERBS[dependency.use]


def _remarks(
    unreached: list[str], decisive: Counter[Dependency], for_all: Cause | None
) -> Iterator[str]:
    if unreached:
        more = f" and {len(unreached) - _SHOWN} more" if len(unreached) > _SHOWN else ""
        yield f"No test of this tier reaches {', '.join(unreached[:_SHOWN])}{more}."
    for (use, path, name), count in decisive.items():
        tests = counted(count, "test")
        if use is Use.UNSEEN:
            yield (
                f"Assumed: {name} cannot be seen into, so it may read any file of the project "
                f"({tests})."
            )
        elif use is Use.BENEATH:
            yield f"Assumed: a program or a link that is given {path} may read all of it ({tests})."
        elif use is Use.BLIND:
            yield f"Assumed: a process was not recorded in full, so any change counts ({tests})."
    if for_all and for_all.dependency.use is Use.UNSEEN:
        yield (
            f"Every test counts as starting {for_all.dependency.detail}. If they do not, a pytest "
            "plugin, a conftest.py, a service or a `before` command does. "
            "`-p no:NAME` turns a plugin off."
        )
