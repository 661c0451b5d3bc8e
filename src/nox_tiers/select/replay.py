"""What to run here to repeat a stored run.

An artifact is data. It can only choose among the tiers, rows and tests that this checkout has, and
among options that name no file, module or program. Its `rerun` and `binary.path` are never used.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nox_tiers.config.options import parse_options
from nox_tiers.config.project import Project, Variant
from nox_tiers.history.cases import is_flaky, never_finished, recorded
from nox_tiers.history.report import RunOptions
from nox_tiers.history.stored import Run
from nox_tiers.runners.choose import can_collect
from nox_tiers.runners.outcome import CaseOutcome, Result, Results
from nox_tiers.system.errors import UsageError

# Many of pytest's options load code (-p, -W, -c, -o) or write and delete (--basetemp, --junitxml),
# and -m or a path could reach tests that the tier leaves out. So only these are repeated.
_HARMLESS = re.compile(
    r"-[vqxsl]+|--(verbose|quiet|exitfirst|showlocals|full-trace)"
    r"|--maxfail[= ]\d{1,6}|--(tb|capture|dist)[= ][a-z-]+|-k[= ]\w[\w .()\[\]-]*",
    re.ASCII,
)


class Replay(NamedTuple):
    variant: Variant
    tests: list[str] | None
    """None for all that the tier, or the shard, selects here."""
    options: list[str]
    runner_args: list[str]
    left_out: list[str]
    """The runner's arguments that are not repeated."""


def replay_of(project: Project, run: Run, *, whole_shard: bool) -> Replay:
    variant, options = _variant(project, run), run.report.options or RunOptions()
    words = _own_options(options, whole_shard=whole_shard)
    if run.report.shard:
        _check([f"--shard={run.shard}"], run)
    _check(words, run)
    if not can_collect(variant):  # nobody knows what an argument means to another runner
        return Replay(variant, None, words, [], options.runner_args)
    results = recorded(run) or Results()
    tests = _in_order(results) if whole_shard else _failed(results)
    if not tests and run.report.shard:
        words.append(f"--shard={run.shard}")
    return Replay(variant, tests or None, words, *_sifted(options.runner_args))


def _variant(project: Project, run: Run) -> Variant:
    fix = "Check out the commit that it tested, which `tiers report` shows."
    for variant in project.variants.get(run.report.tier, []):
        if variant.row == (run.report.row or {}):
            return variant
    raise UsageError(f"{project.file} does not declare {run.variant.session!a}.", fix)


def _own_options(options: RunOptions, *, whole_shard: bool) -> list[str]:
    words = ["--offline"] if options.offline else []
    if options.timeout:
        words.append(f"--timeout={options.timeout:g}")
    if options.retries is not None:
        words.append(f"--retries={options.retries}")
    if options.repeat:
        words.append(f"--repeat={options.repeat}")
    if options.workers and not whole_shard:
        words.append(f"--workers={options.workers}")
    return words


def _check(words: list[str], run: Run) -> None:
    try:
        parse_options(words)
    except UsageError:
        cause = f"The report of {run.target!a} has options that no run can have: {words!a}."
        raise UsageError(cause, "Download the artifact again.") from None


def _failed(results: Results) -> list[str]:
    """With no failure, the flaky tests are what can have failed the run."""
    tests = [*(result.test for result in results.failures), *results.running]
    return list(dict.fromkeys(tests)) or [each.test for each in results.results if is_flaky(each)]


def _in_order(results: Results) -> list[str]:
    """Worker by worker, and first those with a failure, whose tests then meet the same state."""
    if not results.assigned:  # it failed while collecting
        return []
    workers: dict[str, list[Result]] = {}
    for result in results.results:  # each worker's are stored in the order in which it ran them
        workers.setdefault(result.attempts[-1].worker if result.attempts else "", []).append(result)
    ordered = sorted(
        workers.values(), key=lambda ran: all(each.outcome != CaseOutcome.FAILED for each in ran)
    )
    return [*(result.test for ran in ordered for result in ran), *never_finished(results)]


def _sifted(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The harmless arguments, and the others."""
    harmless: list[str] = []
    others, rest = list[str](), list(words)
    while rest:
        word = rest.pop(0)
        if _HARMLESS.fullmatch(word):
            harmless.append(word)
        elif rest and " " not in word and _HARMLESS.fullmatch(f"{word} {rest[0]}"):
            harmless += [word, rest.pop(0)]
        else:
            others.append(word)
    return harmless, others
