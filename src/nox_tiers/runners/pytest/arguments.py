"""pytest's command line, and what the caller's own arguments mean for it."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.schema.tier import Settings
from nox_tiers.inside.probe.ids import containers_of
from nox_tiers.plan import Plan
from nox_tiers.provision.python.environment import PROBE
from nox_tiers.runners.base import SELECTION_CHANGED, Choice
from nox_tiers.system.errors import UsageError

_SECONDS_FOR_A_WORKER = 2
_JUNIT = ("--junitxml", "--junit-xml")
_WORKERS = ("-n", "--numprocesses")
# Options that leave the run whole. This is only a forecast, for `--plan` and `--cached`, which do
# not start pytest. In a run the probe asks pytest's own parser; a test holds the two together.
_NEUTRAL_FLAGS = {
    *("--verbose", "--quiet", "--exitfirst", "--showlocals", "--full-trace", "--no-header"),
    *("--no-summary", "--disable-warnings", "--strict-markers", "--setup-show"),
}
_NEUTRAL_WITH_VALUE = {
    *("-r", "--tb", "--color", "--capture", "--maxfail", "--durations", "--durations-min"),
    *("--dist", "--basetemp", "--show-capture"),
    *("--cov-report", *_WORKERS, *_JUNIT),
}
_WITH_VALUE = _NEUTRAL_WITH_VALUE | {
    *("-k", "-m", "-p", "-o", "-c", "--ignore", "--ignore-glob", "--deselect", "--rootdir"),
    *("--confcutdir", "--splits", "--group", "--durations-path", "--log-file", "--html", "--cov"),
    *("-W", "--log-level", "--log-cli-level", "--cov-fail-under", "--cov-config"),
}


class CommandLine(NamedTuple):
    own: list[str]
    given: list[str]
    workers: int
    defaults: list[list[str]]
    """Options in `own` that yield to the same option in the project's `addopts`."""
    choice: Choice
    narrowed: str | None
    looks_narrowed: bool
    junit_copy: Path | None
    paths: list[str]
    """The files, folders and tests that the caller named."""


class _Argument(NamedTuple):
    option: str
    value: str
    words: list[str]


def command_line(plan: Plan, choice: Choice) -> CommandLine:
    settings = plan.settings
    options = plan.options
    arguments = list(_parse(options.runner_args))
    used = {argument.option: argument.value for argument in arguments}
    if {"--pdb", "--trace"} & used.keys() and not options.interactive:
        raise UsageError("A debugger needs standard input.", "Put --interactive first.")
    if options.shard and "--splits" in used:
        raise UsageError("--shard and --splits would split the tests twice.", "Drop one of them.")

    rerun = (choice.only or []) if settings.paths and not choice.collect_all else []
    rerun_files = sorted({test.partition("::")[0] for test in rerun})
    words, paths = _callers_words(plan, arguments)
    given = [*rerun_files, *words]

    own = ["pytest", "-p", PROBE]
    defaults = []
    workers = plan.workers
    chosen = next((used[option] for option in _WORKERS if option in used), None)
    if chosen is not None:
        workers = max(1, int(chosen)) if chosen.isdecimal() else max(2, workers)
    elif options.interactive or options.workers:
        own += ["-n", str(workers) if workers > 1 else "0"]  # the project may ask for others
    elif workers > 1:
        defaults.append(["-n", str(workers)])
    if workers > 1 and "--dist" not in used:
        defaults.append(["--dist", "loadgroup"])
    if options.retries is not None and plan.retries:
        own += ["--reruns", str(plan.retries)]
    elif plan.retries:
        defaults.append(["--reruns", str(plan.retries)])
    for default in defaults:
        own += default
    own += [*_selection(settings, bool(rerun_files or paths)), *settings.args]
    expected = [*arguments, *_parse(_passed_addopts(plan))]
    looks_narrowed = not all(
        _is_neutral(each) or _is_free_coverage(each, plan) for each in expected
    )
    narrowed = SELECTION_CHANGED if paths else _passed_setting(plan)
    if settings.min_coverage is not None and not options.interactive:
        own.append("--cov")
        if options.shard or narrowed or not choice.is_whole:  # a part cannot reach the floor
            own.append("--cov-fail-under=0")
    own.append("--junitxml={evidence}/junit.xml")
    copy = next((options.cwd / used[option] for option in _JUNIT if option in used), None)
    return CommandLine(own, given, workers, defaults, choice, narrowed, looks_narrowed, copy, paths)


def decisive_words(plan: Plan) -> list[str]:
    """Those of the caller's arguments that may change which tests run, or how they end."""
    arguments = _parse(command_line(plan, Choice()).given)
    return [word for each in arguments if not _is_neutral(each) for word in each.words]


def useful_workers(plan: Plan, choice: Choice, paths: Sequence[str]) -> int:
    """Each worker starts a Python and collects every test, so little work gets few of them.

    `paths` are those that the caller named. A number that was asked for by name stands."""
    is_part = plan.options.affected or choice.only or paths
    may_shrink = is_part or (plan.settings.workers == "auto" and not plan.in_ci)
    if plan.workers == 1 or plan.options.workers or plan.options.shard or not may_shrink:
        return plan.workers
    seconds = _expected_seconds(plan, choice, choice.only or paths)
    if seconds is None:
        return plan.workers
    return max(1, min(plan.workers, len(seconds), int(sum(seconds) / _SECONDS_FOR_A_WORKER)))


def _expected_seconds(plan: Plan, choice: Choice, named: Sequence[str]) -> list[float] | None:
    """For each test that is to run, as far as earlier runs tell."""
    if choice.left_out_tests:
        left_out = set(choice.left_out_tests)
        return [taken for test, taken in choice.seconds.items() if test not in left_out]
    named = named or plan.settings.paths or []
    wanted = set(named)
    unknown = set(named)
    seconds = []
    for test, taken in choice.seconds.items():
        found = wanted.intersection([".", *containers_of(test)])
        if found:
            unknown -= found
            seconds.append(taken)
    is_one_file = len(named) == 1 and ".py" in named[0] and named != plan.settings.paths
    if is_one_file:  # a new one is most likely small, and the next run will know
        return seconds
    return seconds if named and not unknown else None


def _callers_words(plan: Plan, arguments: list[_Argument]) -> tuple[list[str], list[str]]:
    """What pytest gets of them, and the paths among that, as seen from the project's root."""
    words = []
    paths = []
    for before, argument in itertools.pairwise([_Argument("", "", []), *arguments]):
        path = None if argument.option else _test_path(argument.value, plan.root, plan.options.cwd)
        if path and (_takes_no_more(before) or _holds_tests(plan.root / path.partition("::")[0])):
            words.append(path)
            paths.append(path)
        elif argument.option not in _JUNIT:
            words += argument.words
    return words, paths


def _passed_addopts(plan: Plan) -> list[str]:
    setting = plan.variables.get("PYTEST_ADDOPTS")
    return os.environ.get(setting.source, "").split() if setting and setting.source else []


def _passed_setting(plan: Plan) -> str | None:
    """pytest and its plugins take settings from variables too, which no parser shows."""
    for name, setting in plan.variables.items():
        if setting.source and name.startswith("PYTEST_") and name != "PYTEST_ADDOPTS":
            return f"it took {name} from your shell"
    return None


def _is_free_coverage(argument: _Argument, plan: Plan) -> bool:
    is_coverage = argument.option.startswith(("--cov", "--no-cov"))
    return is_coverage and plan.settings.min_coverage is None


def _selection(settings: Settings, paths_replaced: bool) -> list[str]:
    targets = ["--pyargs", *settings.modules] if settings.modules else settings.paths or []
    markers = [] if settings.markers is None else ["-m", settings.markers]
    return markers if paths_replaced else [*targets, *markers]


def _parse(words: Sequence[str]) -> Iterator[_Argument]:
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if not word.startswith("-"):
            yield _Argument("", word, [word])
        elif word in _WITH_VALUE and rest and not (word == "--cov" and rest[0].startswith("-")):
            yield _Argument(word, rest[0], [word, rest.pop(0)])
        elif word.startswith("--"):
            option, _, value = word.partition("=")
            yield _Argument(option, value, [word])
        else:
            yield _Argument(word[:2], word[2:].removeprefix("="), [word])


def _is_neutral(argument: _Argument) -> bool:
    if argument.option in _NEUTRAL_FLAGS or argument.option in _NEUTRAL_WITH_VALUE:
        return True
    return bool(argument.option) and set(argument.words[0][1:]) <= set("vqxsl")


def _takes_no_more(argument: _Argument) -> bool:
    """False for an option that we do not know, whose value the next word may be."""
    return not argument.option or bool(argument.value) or _is_neutral(argument)


def _holds_tests(path: Path) -> bool:
    return path.suffix == ".py" or any(path.rglob("*test*.py"))


def _test_path(word: str, root: Path, cwd: Path) -> str | None:
    """The path as seen from the project's root, if the word names one from here or from there."""
    file, colons, test = word.partition("::")
    for folder in (cwd, root):
        if file and os.path.exists(folder / file):  # noqa: PTH110 - Path.exists fails on long words
            path = (folder / file).resolve()
            shown = path.relative_to(root) if path.is_relative_to(root) else path
            return f"{shown.as_posix()}{colons}{test}"
    return None
