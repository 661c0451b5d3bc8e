"""The rules: which facts a change touches, and how to say so."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from nox_tiers.select.affected.changes import Change, How
from nox_tiers.select.affected.facts import ABOUT_A_PATH, WHOLE_PROJECT, Fact, Kind, parse

_APPEARED_OR_WENT = (How.ADDED, How.REMOVED)
_OF_CODE = (Kind.RAN, Kind.IMPORTED, Kind.CODE)
_VERBS = {
    Kind.RAN: "runs it or uses its result",
    Kind.IMPORTED: "imports it",
    Kind.CODE: "imports it, in a Python that cannot tell which functions run",
    Kind.READ: "reads it",
    Kind.LOOKED: "looks for it",
    Kind.LISTED: "lists its folder",
    Kind.SOUGHT: "imports a module of that name",
    Kind.BINARY: "may start it",
    Kind.COMMIT: "asks git for it",
    Kind.BLIND: "could not be recorded in full",
}


class Reach:
    def __init__(self, lines: Sequence[str]) -> None:
        self.facts = [parse(line) for line in lines]
        self._by_path: dict[str, list[int]] = defaultdict(list)
        self._by_module: dict[str, list[int]] = defaultdict(list)
        self._general: list[int] = []
        for number, fact in enumerate(self.facts):
            if fact.kind in ABOUT_A_PATH:
                self._by_path[fact.subject].append(number)
            elif fact.kind == Kind.SOUGHT:
                self._by_module[fact.subject].append(number)
            elif fact.kind:
                self._general.append(number)

    def touched_by(self, change: Change) -> Iterator[int]:
        """The numbers of the facts."""
        path = PurePosixPath(change.path)
        if change.path:
            own = self._by_path.get(change.path, ())
            yield from (number for number in own if _touches_own(change, self.facts[number]))
            for folder in path.parents:
                for number in self._by_path.get(str(folder), ()):
                    kind = self.facts[number].kind
                    in_listing = change.how in _APPEARED_OR_WENT and folder == path.parent
                    if kind == Kind.BENEATH or (kind == Kind.LISTED and in_listing):
                        yield number
        if change.how in _APPEARED_OR_WENT:
            for module in _module_names(path):
                yield from self._by_module.get(module, ())
        for module in change.named_in:
            yield from (n for n in self._by_path[module] if self.facts[n].kind in _OF_CODE)
        yield from (n for n in self._general if _touches_general(change, self.facts[n]))


def reason(change: Change, fact: Fact) -> str:
    if fact.kind == Kind.UNSEEN:
        return f"{change}, and the test starts {fact.detail}, which cannot be seen into"
    if fact.kind == Kind.BENEATH:
        return f"{change}, and the test hands {fact.subject} to a program, or links to it"
    if change.how is How.ENTRIES:
        return f"{change}, and the test lists it"
    if fact.subject in change.named_in:
        return f"{change}, and the test imports {fact.subject}, which has its name in it"
    if fact.kind == Kind.RAN and not change.function:
        return f"{change}, and the test imports it"
    return f"{change}, and the test {_VERBS[Kind(fact.kind)]}"


def assumption(fact: Fact) -> str | None:
    if fact.kind == Kind.UNSEEN:
        files = "any file" if fact.subject == WHOLE_PROJECT else "any file that is not Python"
        return f"{fact.detail} cannot be seen into, so it may read {files} of the project"
    if fact.kind == Kind.BENEATH:
        return f"a program or a link that is given {fact.subject} may read all of it"
    if fact.kind == Kind.CODE:
        return "before Python 3.12 calls cannot be seen, so all of an imported file counts"
    if fact.kind == Kind.BLIND:
        return "a process could not be recorded in full, so any change counts"
    return None


def _touches_own(change: Change, fact: Fact) -> bool:
    if change.how in _APPEARED_OR_WENT:
        return True
    if change.how is How.ENTRIES:
        return fact.kind in (Kind.LISTED, Kind.BENEATH)
    match fact.kind:
        case Kind.RAN if change.how is How.BODIES:
            return fact.detail == change.function
        case Kind.RAN | Kind.IMPORTED:
            return change.how in (How.CONTENT, How.OUTSIDE)
        case Kind.CODE:
            return change.how is not How.COMMENTS
        case Kind.LOOKED:  # a look also tells a file's size and time, on which caches rely
            return not change.path.endswith(".py")
    return True


def _touches_general(change: Change, fact: Fact) -> bool:
    if fact.kind == Kind.BINARY:
        return change.how is How.BINARY
    if fact.kind == Kind.COMMIT:
        return change.how is How.COMMIT
    if fact.kind == Kind.BLIND:
        return True
    if fact.subject == WHOLE_PROJECT:
        return change.how not in (How.COMMENTS, How.ENTRIES)
    return change.how not in (How.COMMIT, How.ENTRIES) and not change.path.endswith(".py")


def _module_names(path: PurePosixPath) -> Iterator[str]:
    """Each name that an import might know the file by, whichever folder is on `sys.path`."""
    parts = [*path.parent.parts, path.name.partition(".")[0]]
    if path.suffix in (".py", ".pyc", ".so", ".pyd"):
        if parts[-1] == "__init__":
            parts.pop()
        yield from (".".join(parts[start:]) for start in range(len(parts)))
