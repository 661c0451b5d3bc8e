"""The `tiers` commands. Each is the module of its name, with a `parser` and a `main`."""

from nox_tiers.config.load import load
from nox_tiers.config.options import (
    JSON_HELP,
    Options,
    Parser,
    add_run_options,
    parse_options,
    split_arguments,
)
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import TiersError, UsageError

COMMANDS = {
    "init": "set this project up: config, noxfile, tasks file and scripts",
    "list": "show each tier, its CI events and its description",
    "doctor": "show which tiers can run here, and what the others lack",
    "run": "run a tier, or with --on EVENT all that CI runs for an event",
    "shell": "open a shell in a tier's sandbox, or run the command after -- there",
    "report": "show the last runs, from .tiers or a CI artifact, and write them as a web page",
    "reproduce": "rerun the failures in a CI artifact here, and show what differs",
    "build": "write the binary, its archive and their checksums to dist/",
    "runtimes": "list the AI runtimes, or install them into the cache",
    "lock": "pin the runtimes and the mirrored repositories in tiers.lock",
    "bisect": "find the first release of a runtime on which a tier fails",
    "model": "serve the mock model on loopback",
    "validate": "inspect a built binary or archive, and run the validation tier on it",
    "workflows": "write the GitHub Actions files",
    "check": "fail where the workflows or the selected tests have drifted",
    "gate": "judge the collected reports of one CI event",
    "clean": "remove evidence and kept homes, and show or prune the cache",
    "config": "print the merged config, as TOML that can replace `extends`",
    "schema": "print the JSON Schema of the config",
    "completion": "print the code that completes `tiers` in a shell",
}


def command_parser(name: str) -> Parser:
    return Parser(prog=f"tiers {name}", description=COMMANDS[name])


def add_json_option(parser: Parser) -> None:
    """The command gives its document to `console.answer`."""
    parser.add_argument("--json", action="store_true", help=JSON_HELP)


def wants_json(name: str, words: list[str]) -> bool:
    """Known before the words are parsed, so that an error in them is JSON too."""
    if name in ("run", "shell"):
        first = 2 if words[:1] == ["--on"] else 1
        return "--json" in words[:1] + split_arguments(words[first:])[0]
    return "--json" in words


def tier_parser(name: str) -> Parser:
    """For a command that takes a tier and the options of a run."""
    parser = command_parser(name)
    parser.add_argument("tier", nargs="?", help="the tier's name").completer = _tier_names  # type: ignore[attr-defined]
    add_run_options(parser)
    return parser


def tier_and_options(parser: Parser, words: list[str]) -> tuple[str, Options]:
    """Split by hand: argparse would reorder the runner's arguments, and swallow their `--`."""
    if {"-h", "--help"} & set(words[:2]):
        parser.parse_args(["--help"])
    if not words or words[0].startswith("-"):
        raise UsageError(f"`{parser.prog}` needs a tier's name first.", "See `tiers list`.")
    return words[0], parse_options(words[1:])


def _tier_names(**context: object) -> list[str]:
    with ignoring(TiersError):
        return sorted(load().config.tier)
    return []
