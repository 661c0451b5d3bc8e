"""The options of a run. `nox -s TIER -- ...` and `tiers run TIER ...` share this parser."""

import argparse
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import msgspec

from nox_tiers.config.schema.base import Name, seconds
from nox_tiers.system.errors import UsageError

JSON_HELP = "print one JSON document on standard output, and all else on standard error"


class Shard(msgspec.Struct, frozen=True):
    index: int
    total: int

    def __str__(self) -> str:
        return f"{self.index}/{self.total}"


class Options(msgspec.Struct, frozen=True, kw_only=True):
    plan: bool = False
    json: bool = False
    offline: bool = False
    interactive: bool = False
    keep: bool = False
    workers: int | str | None = None
    shard: Shard | None = None
    row: dict[str, str] = {}
    runtime: dict[str, str] = {}
    failed: bool = False
    cached: bool = False
    affected: bool = False
    watch: bool = False
    binary: str | None = None
    previous: str | None = None
    rebuild: bool = False
    timeout: float | None = None
    strict: bool | None = None
    save_durations: bool = False
    retries: int | None = None
    repeat: int | None = None
    runner_args: list[str] = []
    typed: list[str] = []
    """All arguments as the caller gave them, for the command that reruns a failure."""
    cwd: Path = msgspec.field(default_factory=Path.cwd)
    rerun: list[str] | None = None
    """The whole command that repeats this run, where that is not the tier's own."""
    may_be_absent: bool = False
    """A matrix row that cannot run here may be reported as not run."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"See `{self.prog} --help`.")


def _shard(text: str) -> Shard:
    match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, found {text!r}.")
    return Shard(int(match[1]), int(match[2]))


def _workers(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and 1 <= int(text) <= 256):
        raise argparse.ArgumentTypeError(f"expected 1 to 256, or auto, found {text!r}.")
    return text if text == "auto" else int(text)


def _number_from(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isdecimal() and int(text) >= least):
            raise argparse.ArgumentTypeError(f"expected {least} or more, found {text!r}.")
        return int(text)

    return number


def _timeout(text: str) -> float:
    try:
        if limit := seconds(text):
            return limit
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a time such as 90s or 3m, found {text!r}.")


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, found {text!r}.")
    return name, value


def _runtime(text: str) -> tuple[str, str]:
    name, _, version = text.partition("=")
    try:
        return msgspec.convert((name, version), tuple[Name, Name])
    except msgspec.ValidationError:
        raise argparse.ArgumentTypeError(f"expected NAME=VERSION, found {text!r}.") from None


def add_run_options(parser: argparse.ArgumentParser) -> dict[str, bool]:
    """Add our options, and return whether each takes a value."""
    add = parser.add_argument
    actions = [
        add(flag, action="store_true", help=meaning)
        for flag, meaning in {
            "--plan": "show the commands, variables and installs, and run no test",
            "--json": JSON_HELP,
            "--offline": "give the tests no network and no secret",
            "--interactive": "keep standard input for --pdb, with one worker and no time limit",
            "--keep": "keep the private home even if the run passes",
            "--failed": "rerun each test that has not passed since it failed",
            "--cached": "reuse the last pass if nothing has changed",
            "--affected": "run only the tests that the edits since the last such run can change",
            "--watch": "after each save, run the affected tests and then the whole tier",
            "--rebuild": "build the binary even if there is a current one",
            "--save-durations": "write this run's test times to the tier's durations file",
        }.items()
    ]
    actions += [
        add("--workers", type=_workers, metavar="N", help="use this many processes, or auto"),
        add(
            "--shard",
            type=_shard,
            metavar="I/N",
            help="run the Ith of N parts; an xdist_group stays in one part",
        ),
        add(
            "--retries",
            type=_number_from(0),
            metavar="N",
            help="run a failed test up to N more times",
        ),
        add(
            "--repeat",
            type=_number_from(1),
            metavar="N",
            help="run the tests N times, and give each test's failure rate",
        ),
        add(
            "--row",
            type=_assignment,
            action="append",
            metavar="NAME=VALUE",
            help="choose a row of the matrix",
        ),
        add(
            "--runtime",
            type=_runtime,
            action="append",
            metavar="NAME=VERSION",
            help="use this version of a runtime, or latest",
        ),
        add("--previous", metavar="ARTIFACT", help="test the upgrade from this earlier release"),
        add("--binary", metavar="PATH", help="test this binary, if the tier uses a built one"),
        add(
            "--timeout",
            type=_timeout,
            metavar="T",
            help="use this time limit in place of the tier's",
        ),
        add(
            "--strict",
            action=argparse.BooleanOptionalAction,
            help="make a difference from CI an error (the default in CI)",
        ),
    ]
    return {flag: action.nargs != 0 for action in actions for flag in action.option_strings}


@functools.cache
def _takes_value() -> dict[str, bool]:
    return add_run_options(Parser())


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Ours come first. The first that is not ours, and all after it, are the runner's."""
    takes_value = _takes_value()
    end = 0
    while end < len(arguments) and arguments[end].partition("=")[0] in takes_value:
        end += 2 if takes_value.get(arguments[end]) else 1
    return list(arguments[:end]), list(arguments[end:])


def with_ours_first(arguments: Sequence[str]) -> list[str]:
    """What the caller most likely meant, if an option of ours stands among the runner's."""
    ours, rest = split_arguments(arguments)
    theirs = []
    while rest and rest[0] != "--":
        theirs.append(rest.pop(0))
        late, rest = split_arguments(rest)
        ours += late
    return [*ours, *theirs, *rest]


def parse_options(arguments: Sequence[str], cwd: Path | None = None) -> Options:
    parser = Parser(prog="tiers run", allow_abbrev=False)
    add_run_options(parser)
    ours, rest = split_arguments(arguments)
    given = vars(parser.parse_args(ours))
    given["row"] = dict(given["row"] or [])
    given["runtime"] = dict(given["runtime"] or [])
    options = Options(
        **given,
        runner_args=rest[1:] if rest[:1] == ["--"] else rest,
        typed=list(arguments),
        cwd=cwd or Path.cwd(),
    )
    if options.json and (options.watch or options.interactive):
        cause = "--json prints one document, so it cannot go with --watch or --interactive."
        raise UsageError(cause, "Drop one of them.")
    if options.binary is not None and options.rebuild:
        raise UsageError("--binary and --rebuild contradict each other.", "Drop one of them.")
    if options.affected or options.watch:
        _refuse_other_selections(options)
    return options


def _refuse_other_selections(options: Options) -> None:
    ours = "--watch" if options.watch else "--affected"
    others = {"--failed": options.failed, "--cached": options.cached, "--shard": options.shard}
    for flag, used in others.items():
        if used:
            raise UsageError(f"{ours} and {flag} would each choose what runs.", "Drop one of them.")
    if options.watch and options.plan:
        raise UsageError("--plan runs nothing, so there is nothing to repeat.", "Use --affected.")
