"""`tiers reproduce`: show how this machine differs from a CI run, and rerun that run's failures."""

import argparse
from pathlib import Path

import msgspec

from nox_tiers.commands import command_parser
from nox_tiers.config.load import load
from nox_tiers.config.options import Options, parse_options
from nox_tiers.history.cases import damage, recorded
from nox_tiers.history.report import Report, Status
from nox_tiers.history.stored import Run, opened
from nox_tiers.run import run
from nox_tiers.select.replay import Replay, replay_of
from nox_tiers.show import wording
from nox_tiers.system import console
from nox_tiers.system.errors import FAILED, UsageError

_MOST_LISTED = 10

parser = command_parser("reproduce")
parser.allow_abbrev = False
parser.epilog = "Other arguments after PATH reach the runner."
parser.add_argument("path", type=Path, metavar="PATH", help="an artifact: a zip or a folder")
parser.add_argument(
    "--whole-shard",
    action="store_true",
    help="run all of the job's tests on one worker, in CI's order",
)
parser.add_argument("--binary", metavar="PATH", help="test this binary, such as the one CI built")
parser.add_argument(
    "--offline", action="store_true", help="give the tests no network and no secret"
)
parser.add_argument("--interactive", action="store_true", help="keep standard input, for --pdb")


def main(words: list[str]) -> int:
    end = words.index("--") if "--" in words else len(words)
    given, for_runner = parser.parse_known_args(words[:end])
    for_runner += words[end + 1 :]
    project = load()
    with opened([given.path]) as stored:
        for warning in (*stored.warnings, *filter(None, map(damage, stored.latest))):
            console.warn(wording.printable(warning))
        runs = [each for each in stored.latest if each.report.exit_code]
        if not runs and not given.whole_shard:
            cause = f"Nothing to reproduce: no tier's last run in {given.path} failed."
            raise UsageError(cause, "Name an earlier run's own folder, or add --whole-shard.")
        runs = runs or stored.latest
        replays = [replay_of(project, each, whole_shard=given.whole_shard) for each in runs]
    all_options = [_options(replay, given, for_runner, words) for replay in replays]
    code = 0
    for replay, options in zip(replays, all_options, strict=True):
        earlier = replay.earlier
        when = wording.started_at(earlier.report)
        _say(f"Reproducing {earlier}: {earlier.report.status} at {when} UTC")
        report = run(project, replay.variant, options, replay)
        if report.status == Status.INTERRUPTED:
            return report.exit_code
        code = max(code, _conclude(project.root, replay, report, in_order=given.whole_shard))
    return code


def _options(
    replay: Replay, given: argparse.Namespace, for_runner: list[str], typed: list[str]
) -> Options:
    words = list(replay.options)
    words += [f"--{flag}" for flag in ("offline", "interactive") if getattr(given, flag)]
    if given.binary is not None:
        words.append(f"--binary={given.binary}")
    if runner_args := [*replay.runner_args, *for_runner]:
        words += ["--", *runner_args]
    return msgspec.structs.replace(parse_options(words), rerun=["tiers", "reproduce", *typed])


def _conclude(root: Path, replay: Replay, report: Report, *, in_order: bool) -> int:
    """A pass here must not stand for tests that this checkout did not run."""
    results = recorded(Run(root / report.evidence, report))
    if not (replay.tests and results and results.selection):
        return report.exit_code
    here = {*results.assigned, *(result.test for result in results.results)}
    here |= {test.partition("::")[0] for test in here}  # a file that CI could not collect
    if absent := [test for test in replay.tests if test not in here]:
        title = f"Not run: the tier does not select {console.counted(len(absent), 'test')} here."
        _say("\n  ".join([title, *absent[:_MOST_LISTED]]))
        return report.exit_code or FAILED
    if report.status == Status.PASSED and not in_order:
        console.say("It passed here. If the failure may depend on other tests, try --whole-shard.")
    return report.exit_code


def _say(text: str) -> None:
    console.say(wording.printable(text), foreign=True)
