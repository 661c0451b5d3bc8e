"""Each `tiers X` as the invoke task `X`, with the options of the same parser."""

import argparse
import inspect
import sys
from collections.abc import Iterator
from typing import Any

from invoke.collection import Collection
from invoke.context import Context
from invoke.exceptions import Exit
from invoke.tasks import Task

from nox_tiers.cli import main, parsers
from nox_tiers.commands import COMMANDS

__all__ = ["namespace"]


def _options(parser: argparse.ArgumentParser) -> Iterator[tuple[str, argparse.Action]]:
    """Each of its arguments, under the name of a Python parameter."""
    for action in parser._actions:
        for flag in action.option_strings or [action.dest]:
            if flag not in ("-h", "--help"):
                yield flag.removeprefix("--").replace("-", "_"), action


def _task(command: str, parser: argparse.ArgumentParser) -> Task[Any]:
    options = dict(_options(parser))
    # invoke has no optional positional, and `run --on EVENT` takes no tier.
    by_event = any(word.partition("=")[0] == "--on" for word in sys.argv) and command == "run"
    positional = [
        name
        for name, action in options.items()
        if not action.option_strings and action.nargs != "*" and not by_event
    ]
    repeated = [name for name in options if name in ("row", "runtime", "names")]

    def body(context: Context, **given: Any) -> None:
        words: list[str] = []
        for name in sorted(options, key=lambda name: name not in (*positional, "on")):
            flag = [f"--{name.replace('_', '-')}"] if options[name].option_strings else []
            values = given[name] if name in repeated else [given[name]]
            for value in values:
                if value not in (None, False):
                    words += flag if value is True else [*flag, value]
        # invoke joins what follows `--` with spaces, which would lose its quoting.
        rest = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
        if code := main([command, *words, *rest]):
            raise Exit(code=code)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter("context", kind)] + [
        inspect.Parameter(name, kind, default=False if action.nargs == 0 else None)
        for name, action in options.items()
    ]
    body.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    body.__doc__ = f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}."
    return Task(
        body,
        name=command,
        positional=positional,
        iterable=repeated,
        auto_shortflags=False,
        help={name: action.help for name, action in options.items() if action.help},
    )


namespace = Collection(**{name: _task(name, parser) for name, parser in parsers()[1].items()})
