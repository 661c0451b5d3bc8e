# PYTHON_ARGCOMPLETE_OK
"""The `tiers` command: parse, call, exit."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import nox_tiers
from nox_tiers import console
from nox_tiers.config.load import find_root, load
from nox_tiers.errors import INTERRUPTED, TiersError, UsageError, from_os_error
from nox_tiers.network import passwords_in
from nox_tiers.options import Parser, add_run_options, parse_options
from nox_tiers.platforms import in_ci

COMMANDS = {
    "init": "set this project up: config, noxfile, tasks file and scripts",
    "list": "show each tier",
    "doctor": "show which tiers can run here, and what the others lack",
    "run": "run a tier, or with --on EVENT all that CI runs for an event",
    "shell": "open a shell, or run the command after --, in a tier's environment",
    "build": "write the binary, its archive and their checksums to dist/",
    "runtimes": "list the AI runtimes, or install them into the cache",
    "model": "serve the mock model on loopback",
    "validate": "inspect a built binary or archive, and run the validation tier on it",
    "workflows": "write the GitHub Actions files",
    "check": "fail where the workflows or the selected tests have drifted",
    "gate": "judge the collected reports of one CI event",
    "clean": "remove evidence and kept homes, and show or prune the cache",
    "schema": "print the JSON Schema of the config",
    "completion": "print the code that completes `tiers` in a shell",
}


def main(arguments: Sequence[str] | None = None) -> int:
    return guarded(lambda: _dispatch(list(sys.argv[1:] if arguments is None else arguments)))


def guarded(action: Callable[[], int]) -> int:
    """The action's exit code. An error becomes one message and its code."""
    console.hide(passwords_in(os.environ))
    try:
        return action()
    except KeyboardInterrupt:
        return INTERRUPTED
    except (TiersError, OSError) as error:
        known = from_os_error(error) if isinstance(error, OSError) else error
        console.error(str(known))
        return known.exit_code


def parsers() -> tuple[Parser, dict[str, Parser]]:
    """The parser of `tiers`, and that of each command."""
    parser = Parser(prog="tiers", description=nox_tiers.__doc__)
    parser.add_argument("--version", action="version", version=f"nox-tiers {nox_tiers.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    sub = {name: commands.add_parser(name, help=h, description=h) for name, h in COMMANDS.items()}

    def flag(command: str, *names: str, meaning: str) -> None:
        sub[command].add_argument(*names, action="store_true", help=meaning)

    def value(command: str, *names: str, meaning: str, **more: Any) -> None:
        sub[command].add_argument(*names, help=meaning, **more)

    for name in ("run", "shell"):
        sub[name].add_argument("tier", nargs="?").completer = _tier_names  # type: ignore[attr-defined]
        add_run_options(sub[name])
    sub[
        "run"
    ].epilog = "The first argument that is not listed here, and all after it, reach the runner."
    value("run", "--on", metavar="EVENT", meaning="in place of a tier")
    flag("init", "--force", meaning="overwrite files that exist")
    flag("build", "--rebuild", meaning="build even if the cache has a current binary")
    value("build", "--strict", action=argparse.BooleanOptionalAction, meaning="as for `run`")
    value("runtimes", "names", nargs="*", metavar="NAME", meaning="install these")
    flag("runtimes", "--fetch", "--prefetch", meaning="install all that the tiers use")
    value("model", "--port", type=int, default=0, meaning="default: a free one")
    value("validate", "artifact", type=Path, meaning="a binary, its folder, a .tar.gz or a .zip")
    value("validate", "--profile", meaning="use this profile, and no project")
    value("validate", "--expect-version", metavar="VERSION", meaning="default: the commit's v* tag")
    value("validate", "--max-glibc", metavar="VERSION", meaning="in place of validate.max-glibc")
    flag("validate", "--inspect-only", meaning="do not run the validation tier")
    value("gate", "--on", "--event", required=True, metavar="EVENT", meaning="the CI event")
    value("gate", "--reports", type=Path, metavar="FOLDER", meaning="default: .tiers")
    value("gate", "--base", metavar="REF", meaning="the commit that path filters compare with")
    flag("gate", "--due", meaning="only print which tiers the path filters leave due")
    flag("clean", "--cache", meaning="also remove every cache entry that is not in use")
    value("clean", "--older-than", type=float, metavar="DAYS", meaning="only entries idle so long")
    value("completion", "shell", choices=("bash", "zsh", "fish", "powershell"), meaning="its name")
    return parser, sub


def _tier_names(**context: object) -> list[str]:
    with contextlib.suppress(TiersError):
        return list(load().config.tier)
    return []


def _dispatch(arguments: list[str]) -> int:
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parsers()[0])
    if arguments[:1] in (["run"], ["shell"]) and not {"-h", "--help"} & set(arguments[1:3]):
        return _in_a_tier(arguments[0], arguments[1:])
    given = parsers()[0].parse_args(arguments or ["--help"])
    return _with_a_project(given) if (code := _without_a_project(given)) is None else code


def _in_a_tier(command: str, arguments: list[str]) -> int:
    """Split by hand: argparse would reorder the runner's arguments, and swallow their `--`."""
    from nox_tiers.commands import running, shell

    first, *rest = arguments or [""]
    if command == "run" and first.partition("=")[0] == "--on":
        event, *rest = ([first.partition("=")[2]] if "=" in first else []) + rest or [""]
        return running.run_event(load(), event, parse_options(rest))
    if not first or first.startswith("-"):
        raise UsageError(f"`tiers {command}` needs a tier's name first.", "See `tiers list`.")
    action = running.run_tier if command == "run" else shell.shell
    return action(load(), first, parse_options(rest))


def _without_a_project(given: argparse.Namespace) -> int | None:
    match given.command:
        case "init":
            from nox_tiers.commands.init import init

            return init(Path.cwd(), force=given.force)
        case "validate":
            from nox_tiers.commands.validate import validate

            expected = given.expect_version, given.max_glibc
            return validate(
                given.artifact, given.profile, *expected, inspect_only=given.inspect_only
            )
        case "clean":
            from nox_tiers.commands.stock import clean

            return clean(find_root(), cache_too=given.cache, older_than=given.older_than)
        case "model":
            from nox_tiers.commands.extras import serve_model

            return serve_model(given.port)
        case "schema":
            from nox_tiers.commands.extras import print_schema

            return print_schema()
        case "completion":
            from nox_tiers.commands.extras import print_completion

            return print_completion(given.shell)
    return None


def _with_a_project(given: argparse.Namespace) -> int:
    project = load()
    match given.command:
        case "list" | "doctor":
            from nox_tiers.commands.overview import doctor, list_tiers

            return list_tiers(project) if given.command == "list" else doctor(project)
        case "build":
            from nox_tiers.commands.stock import build

            strict = in_ci(os.environ) if given.strict is None else given.strict
            return build(project, rebuild=given.rebuild, strict=strict)
        case "runtimes":
            from nox_tiers.commands.stock import runtimes

            return runtimes(project, given.names, fetch=given.fetch)
        case "workflows":
            from nox_tiers.ci.workflows import write_workflows

            return write_workflows(project)
        case "gate":
            from nox_tiers.ci.gate import gate, print_due

            if given.due:
                return print_due(project, event=given.on, base=given.base)
            reports = given.reports or project.root / ".tiers"
            return gate(project, event=given.on, reports=reports, base=given.base)
    from nox_tiers.ci.check import check

    return check(project)
