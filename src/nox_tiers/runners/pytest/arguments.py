"""pytest's command line, and what the caller's own arguments mean for it."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.schema.tier import Settings
from nox_tiers.plan import Plan
from nox_tiers.provision.python.environment import PROBE
from nox_tiers.runners.base import SELECTION_CHANGED, Choice
from nox_tiers.system.errors import UsageError

_JUNIT = ("--junitxml", "--junit-xml")
_WORKERS = ("-n", "--numprocesses")
# For `--plan`, which may not start pytest: options that are expected to leave the run whole.
# In a run the probe asks pytest's own parser.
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
    root, settings, options, workers = plan.root, plan.settings, plan.options, plan.workers
    arguments = list(_parse(options.runner_args))
    used = {argument.option: argument.value for argument in arguments}
    if {"--pdb", "--trace"} & used.keys() and not options.interactive:
        raise UsageError("A debugger needs standard input.", "Put --interactive first.")
    if options.shard and "--splits" in used:
        raise UsageError("--shard and --splits would split the tests twice.", "Drop one of them.")

    rerun = (choice.only or []) if settings.paths and not choice.collect_all else []
    given = sorted({test.partition("::")[0] for test in rerun})
    has_paths, paths = bool(given), []
    for before, argument in itertools.pairwise([_Argument("", "", []), *arguments]):
        path = None if argument.option else _test_path(argument.value, root, options.cwd)
        if path and (_takes_no_more(before) or _holds_tests(root / path.partition("::")[0])):
            given.append(path)
            paths.append(path)
            has_paths = True
        elif argument.option not in _JUNIT:
            given += argument.words

    own, defaults = ["pytest", "-p", PROBE], []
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
    own += [word for words in defaults for word in words]
    own += [*_selection(settings, has_paths), *settings.args]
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
