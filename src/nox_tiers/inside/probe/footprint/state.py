"""What a test leaves behind in the project's modules: a cache, a registry, a singleton.

A later test that gets a remembered result runs none of the code that made it. So when a test
changes such state, its work counts for each later test whose code names that state.
"""

from __future__ import annotations

import gc
import sys
import weakref
from collections import Counter
from types import CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from .marks import CONTAINERS, FUNCTION_CACHE, SCALARS, ids_of, mark_of, shape_of

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_DEEPEST, _MOST_PARTS, _LONGEST = 6, 200, 500
_PLAIN = {*SCALARS, frozenset, ModuleType, CodeType}
# The standard library's other objects, such as paths and loggers, change on their own.
_HOLDERS = {"collections", "functools", "weakref", "types", "_thread", "_weakrefset", "queue"}
_NEVER_HOLDERS = {"_pytest", "pluggy", *getattr(sys, "stdlib_module_names", ())} - _HOLDERS


class _Part:
    """One mutable object, with the global names that lead to it."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.names: set[str] = set()
        self.first = self.settled = self.latest = mark_of(value)
        self.moment = 0

    def is_empty_again(self) -> bool:
        return self.latest == self.first and self.first in (0, hash(()))


class _Module(_Part):
    """A module's own variables. Each is its own name."""

    def __init__(self, variables: dict[str, Any]) -> None:
        super().__init__(variables)
        self.ids = ids_of(variables)
        self._shapes = {name: shape_of(variables[name]) for name in self.ids}

    def is_reset(self, name: str) -> bool:
        """Whether a variable's new value is like the one that the import gave it."""
        return name in self.value and self._shapes.get(name) == shape_of(self.value[name])


class State:
    def __init__(self) -> None:
        self._modules: dict[int, _Module] = {}
        self._by_stem: dict[str, list[_Module]] = {}
        self._roots: dict[str, dict[int, tuple[dict[str, Any], list[_Part]]]] = {}
        self._parts: weakref.WeakValueDictionary[int, _Part] = weakref.WeakValueDictionary()
        self._caches: dict[_Part, int] = {}
        self._owners: Counter[str] = Counter()
        self._moved: set[_Part] = set()
        self.changed: set[str] = set()

    def watch(self, variables: dict[str, Any]) -> None:
        """Begin to watch a module, as it is now."""
        module = self._modules[id(variables)] = _Module(variables)
        if isinstance(dotted := variables.get("__name__"), str):
            self._by_stem.setdefault(dotted.rpartition(".")[2], []).append(module)
        self._owners.update(module.ids.keys())
        for name in module.ids:
            self._walk(variables, name)

    def forget(self, variables: dict[str, Any]) -> None:
        self._modules.pop(id(variables), None)
        for name in variables:
            self._roots.get(name, {}).pop(id(variables), None)

    def look(self, names: Iterable[str], modules: Iterable[int], moment: int) -> None:
        """Note which of these names and modules have changed since the last look."""
        parts: set[_Part] = {self._modules[key] for key in modules if key in self._modules}
        for name in names:
            parts.update(self._by_stem.get(name, ()))
            for _, found in self._roots.get(name, {}).values():
                parts.update(found)
        for part in parts:
            if (mark := mark_of(part.value)) != part.latest:
                part.latest, part.moment = mark, moment
                self._moved.add(part)

    def settle(self) -> dict[str, int]:
        """The names that stay changed, each with the moment of its last change."""
        left: dict[str, int] = {}
        moved, self._moved = self._moved, set()
        for part in (part for part in moved if part.latest != part.settled):
            part.settled, names = part.latest, part.names
            if isinstance(part, _Module):
                before, part.ids = part.ids, ids_of(part.value)
                names = {name for name, _ in before.items() ^ part.ids.items()}
                for name in names:
                    self._walk(part.value, name)
                names = {name for name in names if not part.is_reset(name)}
            elif part.is_empty_again():
                names = set()
            elif type(part.value).__name__ == FUNCTION_CACHE:
                self._caches[part] = part.value.cache_info().hits
            for name in names:
                left[name] = max(left.get(name, 0), part.moment)
        for name in left:
            for variables, _ in list(self._roots.get(name, {}).values()):
                self._walk(variables, name)
        self.changed.update(left)
        return left

    def replaced(self, modules: Iterable[int]) -> set[str]:
        """The variables of these modules that now have another value, if the name is unique."""
        names: set[str] = set()
        for module in (self._modules[key] for key in modules if key in self._modules):
            names.update(name for name, _ in module.ids.items() - ids_of(module.value).items())
        return {name for name in names if self._owners[name] == 1}

    def cache_hits(self) -> Iterator[str]:
        """The names of the `functools` caches that have answered, by whatever way they were got."""
        for part, hits in self._caches.items():
            if (now := part.value.cache_info().hits) != hits:
                self._caches[part] = now
                yield from part.names

    def _walk(self, variables: dict[str, Any], name: str) -> None:
        found: dict[int, _Part] = {}
        level, seen = [root := variables.get(name)], set()
        if type(root) is FunctionType and root.__globals__ is variables:
            level.append(root.__dict__)  # it may come to keep a result as its own attribute
        for _ in range(_DEEPEST):
            below: list[Any] = []
            for value in level:
                if type(value) in _PLAIN or id(value) in seen or len(found) >= _MOST_PARTS:
                    continue
                seen.add(id(value))
                is_mutable, inner = self._inside(value)
                if is_mutable:
                    part = found[id(value)] = self._parts.get(id(value)) or _Part(value)
                    self._parts[id(value)] = part
                    part.names.add(name)
                below += inner[:_LONGEST]
            level = below
        if found:
            self._roots.setdefault(name, {})[id(variables)] = (variables, list(found.values()))
        elif name in self._roots:
            self._roots[name].pop(id(variables), None)

    def _inside(self, value: Any) -> tuple[bool, list[Any]]:
        """Whether an object can hold state, and what it holds. None of its own code is run."""
        kind = type(value)
        if kind is FunctionType:
            if id(value.__globals__) not in self._modules and not value.__dict__:
                return False, []  # a library's, and no decorator's wrapper
            own = [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
            return False, [*own, value.__dict__ or None]
        if issubclass(kind, type):
            module = sys.modules.get(vars(value).get("__module__", ""))
            if not module or id(vars(module)) not in self._modules:
                return False, []
            return True, [*(v for k, v in vars(value).items() if k[:2] != "__"), value.__bases__]
        if kind.__name__ in ("cell", "method", "classmethod", "staticmethod", "property"):
            return kind.__name__ == "cell", gc.get_referents(value)
        if kind.__name__ == FUNCTION_CACHE and self._is_a_librarys(value):
            return False, []
        package = str(kind.__module__).partition(".")[0]
        if package in _NEVER_HOLDERS and not issubclass(kind, CONTAINERS):
            return False, []
        if id(value) in self._modules:
            return False, []
        if kind.__dictoffset__ and kind.__name__ != "_local":
            object.__getattribute__(value, "__dict__")  # or its later making would seem a change
        return kind is not tuple, gc.get_referents(value)

    def _is_a_librarys(self, function: Any) -> bool:
        variables = getattr(sys.modules.get(getattr(function, "__module__", "")), "__dict__", {})
        is_its_own = variables.get(getattr(function, "__name__", "")) is function
        return is_its_own and id(variables) not in self._modules
