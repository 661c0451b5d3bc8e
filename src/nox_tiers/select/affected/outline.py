"""A Python file as its functions and its other statements, with no trace of comments or layout."""

import ast
import builtins
import copy
import hashlib
import itertools
import re
import sys
import warnings
from collections.abc import Iterator, Sequence

import msgspec

ANY = "*"  # `globals()` reaches any name of its own file, and `vars(prices)` any of "*prices"
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_REFLECTION = ("getattr", "hasattr", "vars", "dir", "getmembers", "globals")
_KEEP_NOTHING = ("staticmethod", "classmethod", "property", "setter", "contextmanager")
_WORD = re.compile(r"[\w.-]{1,80}")


class Unit(msgspec.Struct, array_like=True):
    """The body of a function, or a statement that runs when the file is imported."""

    digest: str = ""
    names: set[str] = set()
    attributes: set[str] = set()
    """The names after a dot, in an import or in a string: alone, and as "module.name"."""
    function: str = ""
    """The qualified name of the function whose body or `def` line this is."""
    # Only for a body:
    writes: set[str] = set()
    """The variables and attributes in which it may leave something for a later call."""
    reads: set[str] = set()
    only_calls: set[str] = set()
    """The names that it calls, and neither passes on nor looks into."""
    is_wrapped: bool = False
    """Whether a decorator may answer in its place."""
    # Only for a statement:
    binds: set[str] = set()
    overrides: str = ""
    """A class whose behaviour may change when it gains this method, though nothing names that."""
    module: str = ""
    """What it imports from outside the standard library, with / for each dot."""
    calls: bool = False
    has_effects: bool = False
    """Whether it may do more than bind its names."""


class Outline(msgspec.Struct, array_like=True):
    bodies: dict[str, Unit] = {}
    statements: list[Unit] = []
    bases: dict[str, list[str]] = {}
    """For each class, its bases and its metaclass as they are written."""

    def units(self) -> list[Unit]:
        return [*self.bodies.values(), *self.statements]


def outline(source: bytes, *, to_compare: bool = True) -> Outline | None:
    """None if it does not compile, which a function's body can cause for the whole file.

    One that is only searched for names needs no digests, and takes half the time."""
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            module = ast.parse(source)
            if to_compare:
                compile(module, "", "exec", dont_inherit=True)
        reader = _Reader(module, to_compare)
        reader.read(module.body, "", [])
    except (SyntaxError, ValueError, RecursionError):
        return None
    for warning in caught:  # a project may turn it into an error
        reader.outline.statements.append(Unit(str(warning.message), has_effects=True))
    return reader.outline


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class _Reader:
    def __init__(self, module: ast.Module, to_compare: bool) -> None:
        self.outline = Outline()
        self._to_compare = to_compare
        self._standard_modules: set[str] = set()
        self._aliases: dict[str, str] = {}
        for node in _imports(module.body):
            for alias in node.names:
                if alias.asname:
                    self._aliases[alias.asname] = alias.name.rpartition(".")[2]
                if _is_standard(node, alias):
                    self._standard_modules.add(_bound_by(alias))
        self._standard = self._standard_modules.union(dir(builtins))

    def read(self, body: Sequence[ast.stmt], owner: str, conditions: list[ast.expr]) -> None:
        """`owner` is the class that holds these statements, followed by a dot."""
        for node in body:
            if isinstance(node, ast.If):
                self.read(node.body, owner, [*conditions, node.test])
                self.read(node.orelse, owner, [*conditions, ast.UnaryOp(ast.Not(), node.test)])
            elif isinstance(node, ast.Try):
                self.read([*node.body, *node.orelse, *node.finalbody], owner, conditions)
                for handler in node.handlers:
                    caught = handler.type or ast.Constant("except")
                    self.read(handler.body, owner, [*conditions, caught])
            elif isinstance(node, _Function):
                self._function(node, owner, conditions)
            elif isinstance(node, ast.ClassDef):
                self._class(node, owner, conditions)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._import(node, owner, conditions)
            elif not isinstance(node, ast.Pass):
                self._other(node, owner, conditions)

    def _function(self, node: _Function, owner: str, conditions: list[ast.expr]) -> None:
        name = owner + node.name
        docstring = ast.get_docstring(node, clean=False)
        statements = node.body[1:] if docstring is not None else node.body
        parts = [part for statement in statements for part in ast.walk(statement)]
        body = self.outline.bodies.setdefault(name, Unit(function=name))  # a setter shares it
        body.digest = self._digest(body.digest, *statements)
        _add_words(body, parts, self._standard_modules)
        body.attributes.update(_qualified(parts, self._aliases))
        _add_state(body, parts)
        body.only_calls = _only_called(parts)
        for decorator in node.decorator_list:
            body.is_wrapped |= _last_name(decorator) not in _KEEP_NOTHING

        # Others see these without a call: click shows a docstring, and pytest tells a generator.
        header = copy.copy(node)
        yields = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in parts)
        header.body = [ast.Expr(ast.Constant(repr((docstring, yields))))]
        unit = self._add(header, owner, conditions, {node.name})
        unit.function = name
        is_special = is_dunder(node.name)
        if owner and (is_special or self.outline.bases[owner.removesuffix(".")]):
            unit.overrides = owner.partition(".")[0]
        unit.has_effects |= is_special and not owner
        unit.has_effects |= not all(map(self._is_harmless, node.decorator_list))

    def _class(self, node: ast.ClassDef, owner: str, conditions: list[ast.expr]) -> None:
        header = copy.copy(node)
        header.body = []
        unit = self._add(header, owner, conditions, {node.name})
        # A base class or a metaclass may keep a list of its subclasses.
        givers = [*node.decorator_list, *node.bases, *(each.value for each in node.keywords)]
        unit.has_effects |= not all(map(self._is_harmless, givers))
        bases = self.outline.bases.setdefault(owner + node.name, [])
        bases += map(ast.unparse, [*node.bases, *node.keywords])
        self.read(node.body, f"{owner}{node.name}.", conditions)

    def _import(
        self, node: ast.Import | ast.ImportFrom, owner: str, conditions: list[ast.expr]
    ) -> None:
        for alias in node.names:
            one = copy.copy(node)
            one.names = [alias]
            unit = self._add(one, owner, conditions, {_bound_by(alias)})
            module = getattr(node, "module", None) or ""
            unit.has_effects |= alias.name == "*" or module == "__future__"
            if _is_standard(node, alias):
                unit.attributes.clear()
            elif alias.name != "*":
                unit.module = f"{module}.{alias.name}".strip(".").replace(".", "/")

    def _other(self, node: ast.stmt, owner: str, conditions: list[ast.expr]) -> None:
        binds = set()
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            unit = self._add(node, owner, conditions, {"__doc__"})
            unit.attributes.clear()
            return
        only_binds = isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign)
        for part in ast.walk(node):
            if isinstance(getattr(part, "ctx", None), ast.Store):
                if isinstance(part, ast.Name):
                    binds.add(part.id)
                elif isinstance(part, ast.Attribute | ast.Subscript):
                    only_binds = False
        self._add(node, owner, conditions, binds).has_effects |= not only_binds

    def _add(self, node: ast.stmt, owner: str, conditions: list[ast.expr], binds: set[str]) -> Unit:
        unit = Unit(self._digest(owner, node, *conditions), binds=binds)
        parts = [part for each in (node, *conditions) for part in ast.walk(each)]
        _add_words(unit, parts, self._standard_modules)
        unit.attributes.update(_qualified(parts, self._aliases))
        if owner and not isinstance(node, _Function):  # a field is part of the class
            unit.binds = {owner.partition(".")[0], *binds} - {"__doc__"}
        calls = [part.func for part in parts if isinstance(part, ast.Call)]
        unit.calls = bool(calls)
        unit.has_effects = not all(map(self._is_harmless, calls))
        unit.has_effects |= any(name.startswith("pytest_") for name in binds)
        self.outline.statements.append(unit)
        return unit

    def _digest(self, prefix: str, *nodes: ast.AST) -> str:
        if not self._to_compare:
            return ""
        text = prefix + "".join(map(ast.dump, nodes))
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]

    def _is_harmless(self, callee: ast.expr) -> bool:
        """The standard library is taken to change nothing that another file could notice."""
        if _last_name(callee) in _KEEP_NOTHING:
            return True
        while isinstance(callee, ast.Attribute | ast.Subscript | ast.Call):
            callee = callee.func if isinstance(callee, ast.Call) else callee.value
        return not isinstance(callee, ast.Name) or callee.id in self._standard


def _add_words(unit: Unit, parts: list[ast.AST], standard_modules: set[str]) -> None:
    for part in parts:
        if isinstance(part, ast.Name):
            unit.names.add(part.id)
        elif isinstance(part, ast.Attribute):
            if getattr(part.value, "id", "") not in standard_modules:
                unit.attributes.add(part.attr)
            if part.attr == "__dict__":
                unit.attributes.add(_any_of(part.value))
        elif isinstance(part, ast.alias):
            unit.attributes.add("__all__" if part.name == "*" else part.name)
        elif isinstance(part, ast.Constant) and isinstance(part.value, str | bytes):
            text = part.value if isinstance(part.value, str) else part.value.decode("latin-1")
            word = text.rpartition("/")[2].rpartition(":")[2]
            if _WORD.fullmatch(word):  # a file's name, or a target such as "shop.prices.RATE"
                unit.attributes.update([word, *word.split(".")])
        elif isinstance(part, ast.Call) and _last_name(part.func) in _REFLECTION:
            is_named = part.args[1:] and isinstance(part.args[1], ast.Constant)
            if not is_named:
                unit.attributes.add(_any_of(part.args[0]) if part.args else ANY)


def _qualified(parts: list[ast.AST], aliases: dict[str, str]) -> Iterator[str]:
    """Each name with what it is taken from, as in `prices.RATE` or `patch(prices, "RATE")`."""
    pairs = []
    aliases = dict(aliases)
    for part in parts:
        if isinstance(part, ast.Attribute):
            pairs.append((_last_name(part.value), part.attr))
        elif isinstance(part, ast.alias) and part.asname:
            aliases[part.asname] = part.name.rpartition(".")[2]
        elif isinstance(part, ast.ImportFrom):
            module = (part.module or "").rpartition(".")[2]
            pairs += [(module, alias.name) for alias in part.names]
        elif isinstance(part, ast.Call) and part.args[1:]:
            if isinstance(part.args[1], ast.Constant):
                pairs.append((_last_name(part.args[0]), ascii(part.args[1].value).strip("'")))
        elif isinstance(part, ast.Constant) and isinstance(part.value, str):
            dotted = part.value.replace(":", ".")
            if _WORD.fullmatch(dotted):
                pairs += itertools.pairwise(dotted.split("."))
    for holder, name in pairs:
        yield f"{aliases.get(holder, holder)}.{name}"


def _add_state(body: Unit, parts: list[ast.AST]) -> None:
    """`cache[key] = x` and `cache.put(x)` write `cache`. Only another use of it reads it."""
    targets: list[ast.expr] = []
    fresh = set()
    shared = set()
    for part in parts:
        if isinstance(part, ast.Global | ast.Nonlocal):
            shared.update(part.names)
        elif isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store):
            targets.append(part)
        elif isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store):
            targets.append(part.value)
        elif isinstance(part, ast.Expr) and isinstance(part.value, ast.Call):
            if isinstance(part.value.func, ast.Attribute):
                targets.append(part.value.func.value)
        elif isinstance(part, ast.Attribute) and part.attr == "setdefault":
            shared.add(_last_name(part.value))
        elif isinstance(part, ast.Assign | ast.AnnAssign) and _is_a_new_object(part.value):
            assigned = part.targets if isinstance(part, ast.Assign) else [part.target]
            for target in assigned:
                if isinstance(target, ast.Name):
                    fresh.add(target.id)
    body.writes |= ({_last_name(target) for target in targets} - fresh | shared) - {"", "self"}
    written = set(map(id, targets))
    for part in parts:
        if isinstance(part, ast.Name | ast.Attribute) and id(part) not in written:
            body.reads.add(_last_name(part))
    body.reads -= fresh - shared


def _only_called(parts: list[ast.AST]) -> set[str]:
    callees = {id(part.func) for part in parts if isinstance(part, ast.Call)}
    called: set[str] = set()
    otherwise: set[str] = set()
    for part in parts:
        if isinstance(part, ast.Name | ast.Attribute):
            (called if id(part) in callees else otherwise).add(_last_name(part))
    # A call with the wrong arguments fails before the function starts.
    return set() if "TypeError" in otherwise else called - otherwise


def _is_a_new_object(value: ast.expr | None) -> bool:
    if isinstance(value, ast.Call):
        name = _last_name(value.func)
        return name[:1].isupper() or name in ("list", "dict", "set", "sorted")
    return isinstance(value, ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp)


def _any_of(holder: ast.expr) -> str:
    name = _last_name(holder)
    return ANY if name in ("self", "cls", "modules", "") else ANY + name


def _last_name(node: ast.expr) -> str:
    while isinstance(node, ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _imports(body: Sequence[ast.AST]) -> Iterator[ast.Import | ast.ImportFrom]:
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler):
            yield from _imports(list(ast.iter_child_nodes(node)))


def _is_standard(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> bool:
    if isinstance(node, ast.ImportFrom) and node.level:
        return False
    module = getattr(node, "module", None) or alias.name
    return module.partition(".")[0] in sys.stdlib_module_names


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
