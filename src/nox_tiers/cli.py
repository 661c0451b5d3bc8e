# PYTHON_ARGCOMPLETE_OK
"""The `tiers` command: parse, call, exit."""

import atexit
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType

from nox_tiers.commands import COMMANDS, wants_json
from nox_tiers.config.options import Parser
from nox_tiers.system import console
from nox_tiers.system.errors import FAILED, INTERRUPTED, TiersError, from_os_error
from nox_tiers.system.interrupts import handling_interrupts
from nox_tiers.system.network import passwords_in
from nox_tiers.system.package import VERSION

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main(arguments: Sequence[str] | None = None) -> int:
    name, *words = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    return guarded(lambda: _dispatch(name, words), as_json=wants_json(name, words))


def guarded(action: Callable[[], int], *, as_json: bool = False) -> int:
    """The action's exit code. An error becomes one message and its code."""
    # Importing makes many objects and little garbage, so collecting it would slow every start.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    console.hide(passwords_in(os.environ))
    output = contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext()
    try:
        console.require_output()
        with handling_interrupts(), output:
            code = action()
        if as_json:
            console.print_answer(status="failed" if code else "passed", exit_code=code)
        console.require_output()
        return code
    except KeyboardInterrupt:
        code = INTERRUPTED
        document = {"status": "interrupted"}
    except (TiersError, OSError) as error:
        known = from_os_error(error) if isinstance(error, OSError) else error
        console.error(str(known))
        code = known.exit_code
        document = {"status": "failed" if code == FAILED else "error", "error": str(known)}
    if as_json and sys.stdout:
        console.print_answer(**document, exit_code=code)
    return code


def parsers() -> tuple[Parser, dict[str, Parser]]:
    """The parser of `tiers`, and that of each command."""
    own = {name: _command(name).parser for name in COMMANDS}
    return _top_parser(own), own


def _dispatch(name: str, words: list[str]) -> int:
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete  # late: only a shell's completion needs it

        argcomplete.autocomplete(parsers()[0])
    if name not in COMMANDS:
        _top_parser({}).parse_args([name])  # it prints the help or the version, or refuses
    return int(_command(name).main(words))


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"nox_tiers.commands.{name}")


def _top_parser(own: dict[str, Parser]) -> Parser:
    description = "Declare each test tier once; run it the same way on a laptop and in CI."
    parser = Parser(prog="tiers", description=description)
    parser.add_argument("--version", action="version", version=f"nox-tiers {VERSION}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, meaning in COMMANDS.items():
        parents = [own[name]] if name in own else []
        commands.add_parser(name, help=meaning, parents=parents, add_help=False)
    return parser
