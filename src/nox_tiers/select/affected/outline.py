"""A Python file as its function bodies and the rest, with no trace of comments or layout."""

import ast
import warnings
from typing import NamedTuple

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Outline(NamedTuple):
    bodies: dict[str, list[str]]
    """By qualified name. A property's getter and setter share one."""
    rest: str


def outline(source: bytes) -> Outline | None:
    """None if it does not compile, which a function's body can cause for the whole file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
            compile(module, "", "exec", dont_inherit=True)
        bodies: dict[str, list[str]] = {}
        _take_bodies(module, "", bodies)
        return Outline(bodies, ast.dump(module))
    except (SyntaxError, ValueError, RecursionError):
        return None


def _take_bodies(node: ast.AST, prefix: str, bodies: dict[str, list[str]]) -> None:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Function):
            bodies.setdefault(prefix + child.name, []).append(ast.dump(child))
            # Others can see these without a call: click shows a docstring as help, and pytest
            # treats a generator differently.
            yields = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(child))
            seen = (ast.get_docstring(child, clean=False), yields)
            child.body = [ast.Expr(ast.Constant(repr(seen)))]
        elif isinstance(child, ast.ClassDef):
            _take_bodies(child, f"{prefix}{child.name}.", bodies)
        elif not isinstance(child, ast.expr):
            _take_bodies(child, prefix, bodies)
