"""What to run here to repeat a stored run.

An artifact is data. It can only choose among the tiers, rows and tests that this checkout has, and
among options that name no file, module or program. Its `rerun` and `binary.path` are never used.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nox_tiers.config.options import parse_options
from nox_tiers.config.project import Project, Variant
from nox_tiers.history.cases import never_finished, recorded
from nox_tiers.history.report import RunOptions
from nox_tiers.history.stored import Run
from nox_tiers.plan import LATEST, Plan, chosen_runtimes
from nox_tiers.provision.prepare import Prepared
from nox_tiers.runners.base import Choice
from nox_tiers.runners.choose import can_collect
from nox_tiers.runners.outcome import CaseOutcome, Result, Results
from nox_tiers.select.differences import differences
from nox_tiers.select.selection import Selection
from nox_tiers.system import console, process
from nox_tiers.system.errors import UsageError

# Many of pytest's options load code (-p, -W, -c, -o) or write and delete (--basetemp, --junitxml),
# and -m or a path could reach tests that the tier leaves out. So only these are repeated.
_TRUSTED = re.compile(
    r"-[vqxsl]+|--(verbose|quiet|exitfirst|showlocals|full-trace)"
    r"|--maxfail[= ]\d{1,6}|--(tb|capture|dist)[= ][a-z-]+|-k[= ]\w[\w .()\[\]-]*",
    re.ASCII,
)


class Replay(NamedTuple):
    earlier: Run
    in_order: bool
    variant: Variant
    tests: list[str] | None
    """None for all that the tier, or the shard, selects here."""
    options: list[str]
    runner_args: list[str]
    left_out: list[str]
    """The runner's arguments that are not repeated."""


def replay_of(project: Project, run: Run, *, whole_shard: bool) -> Replay:
    variant = _variant(project, run)
    options = run.report.options or RunOptions()
    words = _own_options(options, whole_shard=whole_shard)
    for name, runtime in chosen_runtimes(project, variant.settings, {}).items():
        version = run.report.runtimes.get(name)
        if version and (runtime.version == LATEST or name in options.runtime):
            words.append(f"--runtime={name}={version}")
    if run.report.shard:
        _check([f"--shard={run.shard}"], run)
    _check(words, run)
    if not can_collect(variant):  # nobody knows what an argument means to another runner
        return Replay(run, False, variant, None, words, [], options.runner_args)
    results = recorded(run) or Results()
    tests = _in_order(results) if whole_shard else _failed(results)
    if not tests and run.report.shard:
        words.append(f"--shard={run.shard}")
    in_order = whole_shard and bool(tests)
    if in_order:
        words.append("--workers=1")
    return Replay(run, in_order, variant, tests or None, words, *_sifted(options.runner_args))


def select_replay(plan: Plan, prepared: Prepared, replay: Replay) -> Selection:
    """Its heading shows how this machine differs from that of the stored run."""
    found = differences(replay.earlier.report, plan, prepared)
    lines = ["Nothing that the report records differs."]
    if found.different:
        lines = console.columns(("Differs", "That run", "Here"), found.different)
    if found.same:
        lines.append(f"The same: {', '.join(found.same)}")
    if found.unknown:
        lines.append(f"Not in its report: {', '.join(found.unknown)}")
    if replay.left_out:
        lines.append(f"Not repeated: {process.quote(replay.left_out)}")
        lines.append("  If you trust these arguments for the runner, add them after `--`.")
    if replay.tests is None:
        lines.append("It names no test to choose, so all of it runs.")
    else:
        order = ", in its order" if replay.in_order else ""
        lines.append(f"Running {console.counted(len(replay.tests), 'test')}{order}.")
    return Selection(
        choice=Choice(only=replay.tests, collect_all=True, keep_order=replay.in_order),
        heading="\n".join(f"  {line}" for line in lines),
    )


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
    return list(dict.fromkeys(tests)) or [r.test for r in results.results if r.passed_and_failed]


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
    """The trusted arguments, and the others."""
    trusted: list[str] = []
    others: list[str] = []
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if _TRUSTED.fullmatch(word):
            trusted.append(word)
        elif rest and " " not in word and _TRUSTED.fullmatch(f"{word} {rest[0]}"):
            trusted += [word, rest.pop(0)]
        else:
            others.append(word)
    return trusted, others
