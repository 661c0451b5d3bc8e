"""The programs that a test file starts, as far as its text shows. `init` runs no test to see."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# Version managers keep these in the user's home, where a tier does not look.
_HOST_TOOLS = {"uv", "uvx", "node", "npm", "npx", "pnpm", "yarn", "go", "cargo"}
_STARTERS = {
    *("run", "call", "check_call", "check_output", "getoutput", "Popen", "popen", "system"),
    *("which", "spawn", "create_subprocess_exec", "create_subprocess_shell"),
}


class Programs(NamedTuple):
    started: set[str]
    """Those that it starts by name, and so finds on PATH."""
    host_tools: set[str]
    variables: set[str]
    """Those from which it seems to take a program's path, such as TOOL_BINARY."""


def programs_in(file: Path) -> Programs:
    nodes = nodes_of(file)
    assigned = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    found = Programs(set(), set(), set())
    for node in nodes:
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [command, *_]) if (
                name in _STARTERS
            ):
                found.started.update(_first_words(command, assigned))
            case ast.List([ast.Constant(str(name)), _, *_]) if name in _HOST_TOOLS:
                found.host_tools.add(name)
            case ast.Constant(str(name)) if _names_a_program(name):
                found.variables.add(name)
    found.host_tools.update(found.started & _HOST_TOOLS)
    return found


def nodes_of(file: Path) -> list[ast.AST]:
    """None for a file that our Python cannot read: it may be written for a newer one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(file.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return []


def _names_a_program(variable: str) -> bool:
    return bool(re.fullmatch(r"\w+_(BIN|BINARY|EXE|EXECUTABLE|CMD|COMMAND)(_PATH)?", variable))


def _first_words(command: ast.expr, assigned: dict[str, ast.expr]) -> Iterator[str]:
    match command:
        case ast.Constant(str(text)):
            yield from text.split()[:1]
        case ast.List([first, *_]) | ast.Tuple([first, *_]) | ast.JoinedStr([first, *_]):
            yield from _first_words(first, assigned)
        case ast.BinOp(first) | ast.Starred(first) | ast.FormattedValue(first):
            yield from _first_words(first, assigned)
        case ast.Call(ast.Attribute(text, "split"), arguments):  # of a string, or of shlex
            yield from _first_words(arguments[0] if arguments else text, assigned)
        case ast.Name(name) if name in assigned:
            others = {key: value for key, value in assigned.items() if key != name}
            yield from _first_words(assigned[name], others)
