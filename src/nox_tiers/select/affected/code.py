"""Which of the recorded functions an edit to a Python file reaches, going by names."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from nox_tiers.inputs.facts import module_of
from nox_tiers.select.affected.outline import ANY, Outline, Unit, is_dunder, outline
from nox_tiers.select.affected.record import Dependency, Use, read_exactly
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import write_atomically
from nox_tiers.system.masking import Masker

_PROSE = (".md", ".rst")
_SETTINGS = (".toml", ".yaml", ".yml", ".json", ".lock")
_AFTER_A_DOT_OR_QUOTE = re.compile(r"""[.:"'](\w+)""")
_IMPORT = re.compile(r"from ([\w.]+) import (\([^)]*|.*)")
_REFLECTION = re.compile(r"(?:attr|vars|dir|getmembers)\((?:\w+\.)*(\w+)")


class Edit(NamedTuple):
    what: str
    """A function, a name, or nothing for the whole file."""
    reaches: list[Dependency]
    is_in_a_body: bool = False


class Code:
    """The project's Python files as they are now. `loaded` are those that some test imported."""

    def __init__(
        self, root: Path, digests: Mapping[str, str], loaded: set[str], kept: Path, masker: Masker
    ) -> None:
        self._root = root
        self._digests = digests
        self._loaded = loaded
        self._kept = kept
        self._masker = masker
        self._holders: dict[str, list[str]] = {}
        self._reached: dict[str, set[str]] = {}
        self._texts: dict[str, bytes] = {}
        self._outlines: dict[str, Outline | None] = {}

    def edits(self, file: str, old: bytes | None, *, holds_tests: bool) -> list[Edit] | None:
        """None if the two versions cannot be compared."""
        before = None if old is None else outline(old)
        new = self._text(file)
        after = outline(new) if new else None
        if not before or not after:
            return None
        self._outlines[file] = after
        edits = []
        for name, body in before.bodies.items():
            if name not in after.bodies or after.bodies[name].digest != body.digest:
                edits.append(Edit(name, [Dependency(Use.RAN, file, name)], is_in_a_body=True))
        importers = Dependency(Use.IMPORTED, file)
        if _is_reordered(before, after):
            edits.append(Edit("", [importers]))
        for unit in _differing(before, after):
            if not holds_tests and _stays(unit, before) and _stays(unit, after):
                edits.append(Edit(unit.function, self._reached_by_a_def_line(file, unit)))
                continue
            if unit.overrides and unit.function not in before.bodies:
                reaches = list(self._reached_by_a_new_method(file, unit))
            else:
                reaches = list(self.users(file, unit.binds))
            if unit.function:
                reaches.append(Dependency(Use.RAN, file, unit.function))
            # pytest looks at all the names of its own files.
            if holds_tests or unit.has_effects or self._imports_for_effects(unit, before, after):
                reaches.append(importers)
            edits.append(Edit(unit.function or min(unit.binds, default=""), reaches))
        return edits

    def users(self, file: str, names: set[str], *, anywhere: bool = False) -> set[Dependency]:
        """What names one of the file's names, directly or through statements that do.

        Another file counts only if it mentions this one, unless `anywhere` is set."""
        found = set()
        pending = [(file, name) for name in names]
        seen = set(pending)
        while pending:
            home, name = pending.pop()
            for other, unit in self._naming(home, name, anywhere=anywhere and home == file):
                if unit.function:
                    found.add(Dependency(Use.RAN, other, unit.function))
                is_a_subclass = unit.binds and not unit.calls and not unit.function
                if unit.has_effects and not is_a_subclass:
                    found.add(Dependency(Use.IMPORTED, other))
                if unit.function:
                    continue  # with the name in its `def` line, it changes only for its callers
                for bound in unit.binds:
                    if (other, bound) not in seen:
                        seen.add((other, bound))
                        pending.append((other, bound))
        return found

    def borrowers(self, file: str) -> list[str]:
        """Those that may import a test file. pytest has loaded it, so no import of it is seen."""
        return self._containing(module_of(file).rpartition("/")[2])

    def mentions(self, path: str) -> set[Dependency]:
        """A C library opens its files unseen. The code that hands it one most likely names it."""
        data = PurePosixPath(path)
        found: set[Dependency] = set()
        # Code has names such as README.md and package.json in it for other folders' files.
        if data.suffix in _PROSE or (data.suffix in _SETTINGS and not data.parent.name):
            return found
        for file in self._containing(data.name):
            if file.startswith(f"{data.parent}/") or _encoded(data.parent.name) in self._text(file):
                found |= self.users(file, {data.name})
        return found

    def keepers(self, changed: set[Dependency], work: Collection[Dependency]) -> set[Dependency]:
        """A test that gets a kept result runs none of the code that made it. It does run a caller
        of that code which consults what was kept, or names one that a decorator answers for.

        `work` is all that was done by the tests which ran the changed functions."""
        ran = {each for each in work if each.use is Use.RAN}
        imported = {each.path for each in work if each.use is Use.IMPORTED}
        files = imported | {each.path for each in ran}
        found = set()
        callers = set(changed)
        pending = list(changed)
        while pending:
            callee = pending.pop()
            for file, unit in self._naming(callee.path, _name_of(callee.detail), among=files):
                caller = Dependency(Use.RAN, file, unit.function)
                if unit.function and caller in ran and caller not in callers:
                    callers.add(caller)
                    pending.append(caller)
                elif not unit.function and unit.calls and "__name__" not in unit.names:
                    # A statement has called or wrapped it, as in `TABLE = load()`.
                    found |= self.users(file, unit.binds)
                    if unit.has_effects and file in imported:
                        found.add(Dependency(Use.IMPORTED, file))

        helpers = [self._body(each) for each in self._callees(callers, ran)]
        state = {name for body in [*map(self._body, callers), *helpers] for name in body.writes}
        getters = {_name_of(body.function) for body in helpers if body.reads & state}
        for caller in callers:
            if self._body(caller).reads & (state | getters):
                found.add(caller)
            if self._body(caller).is_wrapped:
                name = _name_of(caller.detail)
                found |= self.users(caller.path, {name}, anywhere="." in caller.detail)
        return found

    def _reached_by_a_def_line(self, file: str, unit: Unit) -> list[Dependency]:
        """A test that reaches a call of the function has run it. Others may look into it."""
        reaches = [Dependency(Use.RAN, file, unit.function)]
        for user in self.users(file, unit.binds):
            is_only_imported = user.use is Use.IMPORTED and unit.has_effects
            if not is_only_imported and not unit.binds <= self._body(user).only_calls:
                reaches.append(user)
        if unit.has_effects:  # a decorator may have made it a command, with a help text
            for other in self._containing("--help"):
                reaches += self.users(other, {"--help"})
        if _name_of(unit.function).startswith("pytest_"):
            reaches.append(Dependency(Use.IMPORTED, file))
        return reaches

    def _reached_by_a_new_method(self, file: str, unit: Unit) -> set[Dependency]:
        """Python or a base class may call it, though no code of the project names it."""
        owner, _, name = unit.function.rpartition(".")
        is_abstract = "abstractmethod" in unit.names or "abc.abstractmethod" in unit.attributes
        if is_abstract or is_dunder(name) or self._may_call_unnamed(file, owner, frozenset()):
            return self.users(file, {unit.overrides})
        return self.users(file, {name}, anywhere=True)

    def _may_call_unnamed(self, file: str, name: str, seen: frozenset[tuple[str, str]]) -> bool:
        """Whether this class, or a base of it, is a library's or picks methods by computed name."""
        code = self._outline(file) or Outline()
        parents = [(file, base) for base in code.bases.get(name, []) if base != "ABC"]
        for unit in code.statements:
            if unit.module and name in unit.binds:
                module, _, original = unit.module.rpartition("/")
                homes = [each for each in self._loaded if _is_one_of(each, [module])]
                parents += [(home, original) for home in homes]
        if (file, name) in seen or (name not in code.bases and not parents):
            return True
        methods = [body for body in code.bodies.values() if body.function.startswith(f"{name}.")]
        if any(ANY in method.attributes for method in methods):
            return True
        return any(self._may_call_unnamed(*each, seen | {(file, name)}) for each in parents)

    def _callees(self, callers: set[Dependency], ran: set[Dependency]) -> set[Dependency]:
        by_name = defaultdict(list)
        for function in ran:
            by_name[_name_of(function.detail)].append(function)
        found = set()
        for caller in callers:
            body = self._body(caller)
            for name in body.names | body.attributes:
                for callee in by_name[name]:
                    stem = _encoded(module_of(callee.path).rpartition("/")[2])
                    if callee.path == caller.path or stem in self._text(caller.path):
                        found.add(callee)
        return found

    def _naming(
        self, home: str, name: str, *, anywhere: bool = False, among: Collection[str] = ()
    ) -> Iterator[tuple[str, Unit]]:
        module = module_of(home)
        stem = module.rpartition("/")[2]
        # A method or a file's name may follow any dot. A global follows its module's name.
        is_global = self._is_global(home, name)
        words = (f"{stem}.{name}",) if is_global else (name,)
        for unit in self._units(home):
            is_an_attribute = not unit.module and not unit.attributes.isdisjoint((*words, ANY))
            if name in unit.names or is_an_attribute:
                yield home, unit
        ways = (name, f"{stem}/{name}", f"/{name}", f"{stem}/*")
        below = [file for file in self._loaded if file.startswith(f"{module}/")]  # a package's own
        for file in {*self._containing(name if anywhere else stem), *below}:
            if file == home or (among and file not in among):
                continue
            if file not in self._reached:
                self._reached[file] = _reached_by(self._text(file))
            if self._reached[file].isdisjoint(ways):
                continue
            # A search for callers does not follow the import that binds the name here.
            is_bound = bool(among) or _encoded(f"{stem} import *") in self._text(file)
            for unit in self._units(file):
                if unit.module:
                    is_named = unit.module == name or f"/{unit.module}".endswith(f"/{stem}/{name}")
                else:
                    is_named = not unit.attributes.isdisjoint((*words, ANY + stem))
                if is_named or (is_bound and name in unit.names):
                    yield file, unit

    def _is_global(self, file: str, name: str) -> bool:
        for unit in self._units(file):
            if unit.function.endswith(f".{name}"):
                return False
        return name.isidentifier()

    def _imports_for_effects(self, unit: Unit, before: Outline, after: Outline) -> bool:
        """Importing a module may register something. That is no news if tests import it anyway."""
        if not unit.module:
            return False
        is_used = False
        for other in [*before.units(), *after.units()]:
            is_used |= not other.module and bool(unit.binds & (other.names | other.attributes))
        modules = [unit.module, unit.module.rpartition("/")[0]]
        for file in self._digests:
            is_its_file = _is_one_of(file, modules)
            is_news = file not in self._loaded or (not is_used and unit in before.statements)
            if is_its_file and is_news and any(each.has_effects for each in self._units(file)):
                return True
        return False

    def _units(self, file: str) -> list[Unit]:
        return (self._outline(file) or Outline()).units()

    def _body(self, function: Dependency) -> Unit:
        return (self._outline(function.path) or Outline()).bodies.get(function.detail, Unit())

    def _containing(self, word: str) -> list[str]:
        if word not in self._holders:
            encoded = _encoded(word)
            self._holders[word] = [file for file in self._loaded if encoded in self._text(file)]
        return self._holders[word]

    def _text(self, file: str) -> bytes:
        if file not in self._texts:
            self._texts[file] = read_exactly(self._root / file, self._digests.get(file, "")) or b""
        return self._texts[file]

    def _outline(self, file: str) -> Outline | None:
        if file not in self._outlines:
            self._outlines[file] = self._kept_or_new_outline(file)
        return self._outlines[file]

    def _kept_or_new_outline(self, file: str) -> Outline | None:
        source = self._text(file)
        if not source:  # it is empty, or has changed again
            return None
        kept = self._kept / self._digests[file]
        with ignoring(FileNotFoundError, msgspec.DecodeError):
            return msgspec.msgpack.decode(kept.read_bytes(), type=Outline)
        new = outline(source, to_compare=False)
        if new and not self._masker.finds_any(source):
            write_atomically(kept, msgspec.msgpack.encode(new))
        return new


def _differing(before: Outline, after: Outline) -> list[Unit]:
    old = Counter(unit.digest for unit in before.statements)
    new = Counter(unit.digest for unit in after.statements)
    statements = [*before.statements, *after.statements]
    return [unit for unit in statements if old[unit.digest] != new[unit.digest]]


def _stays(unit: Unit, file: Outline) -> bool:
    """Whether the file has this function too, and likewise with or without a decorator."""
    for other in file.statements:
        if unit.function and other.function == unit.function:
            return other.has_effects == unit.has_effects
    return False


def _is_reordered(before: Outline, after: Outline) -> bool:
    """The order of plain functions does not count."""
    differing = {unit.digest for unit in _differing(before, after)}

    def order(file: Outline) -> list[str]:
        digests = []
        for unit in file.statements:
            if unit.digest not in differing and (unit.has_effects or not unit.function):
                digests.append(unit.digest)
        return digests

    return order(before) != order(after)


def _reached_by(source: bytes) -> set[str]:
    """All that a file might take from others. This costs far less than its outline."""
    text = source.decode(errors="replace")
    reached = set(_AFTER_A_DOT_OR_QUOTE.findall(text))
    for module, names in _IMPORT.findall(text):
        for name in re.findall(r"\w+|\*", names):
            reached.add(f"{module.rpartition('.')[2]}/{name}")
    reached.update(f"{module}/*" for module in _REFLECTION.findall(text))
    return reached


def _name_of(function: str) -> str:
    """The name by which others call it: that of its class for `__init__` and its like."""
    owner, _, name = function.rpartition(".")
    return owner.rpartition(".")[2] if owner and is_dunder(name) else name


def _is_one_of(file: str, modules: list[str]) -> bool:
    if not file.endswith(".py"):
        return False
    return f"/{module_of(file)}".endswith(tuple(f"/{module}" for module in modules))


def _encoded(word: str) -> bytes:
    return word.encode(errors="replace")
