"""A tier's past runs, in `.tiers/`. Only the stage `remember` adds to them."""

import time
from pathlib import Path

import filelock
import msgspec

from nox_tiers.config.project import Variant
from nox_tiers.history.latest import LATEST, RUN_NAME
from nox_tiers.history.report import Report
from nox_tiers.inside.probe.ids import containers_of
from nox_tiers.runners.outcome import Attempt, Outcome, Results
from nox_tiers.runners.pytest.durations import Durations, measured
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import remove, write_atomically
from nox_tiers.system.masking import Masker
from nox_tiers.system.records import read_record, write_record

KEPT_RUNS = 20


class _Failing(msgspec.Struct):
    tests: list[str] = []


class History:
    """The runs' folders, and an index of failing tests and of seconds that outlives them."""

    def __init__(self, root: Path, variant: Variant) -> None:
        self.folder = root / ".tiers" / variant.folder
        self._failing = self.folder / "failing.json"
        self._seconds = self.folder / "seconds.json"

    def runs(self) -> list[Path]:
        """Their folders, the newest first."""
        runs = [path for path in self.folder.glob("*") if RUN_NAME.fullmatch(path.name)]
        return sorted(runs, reverse=True)

    def failing(self) -> list[str] | None:
        """Each test that failed or never ran and has not passed since, or None before any run.

        A file that could not be collected stands for its tests."""
        with ignoring(UsageError):
            return read_record(self._failing, _Failing).tests
        for run in self.runs():  # the first release kept no index
            with ignoring(UsageError):
                last = read_record(run / "results.json", Results)
                if last.results or last.running:
                    return [*(result.test for result in last.failures), *last.running]
        return None

    def seconds(self) -> Durations:
        """How long each test took when it last ran."""
        with ignoring(UsageError):
            return read_record(self._seconds, Durations)
        return {}

    def failed_states(self) -> dict[Path, str]:
        """The `state` of each run that had failures, the oldest first."""
        states = {}
        for run in reversed(self.runs()):
            with ignoring(UsageError):
                if state := read_record(run / "report.json", Report).state:
                    states[run] = state
        return states

    def failures_in(self, runs: list[Path]) -> dict[str, Attempt]:
        """The last failed attempt of each test that failed in these runs."""
        failures = {}
        for run in runs:
            with ignoring(UsageError):
                for result in read_record(run / "results.json", Results).failures:
                    for attempt in result.attempts:
                        if attempt.failure:
                            failures[result.test] = attempt
        return failures

    def add_results(self, outcome: Outcome, masker: Masker, *, collected_all: bool) -> None:
        """With `collected_all`, a test that the runner did not find no longer exists."""
        results = outcome.results
        if not results or not (results.selection or results.results):
            return
        with filelock.FileLock(self._failing.with_suffix(".lock")):  # shards may run side by side
            failing = _still_failing(self.failing() or [], results, collected_all)
            failing += [result.test for result in results.failures]
            failing += results.running
            if not outcome.ending.succeeded:  # or it was told to run none, as by --collect-only
                failing += results.not_run
            write_record(self._failing, _Failing(_masked(failing, masker)))
            seconds = self.seconds() | measured(results, masker)
            write_atomically(self._seconds, msgspec.json.encode(seconds))

    def add_report(self, report: Report, folder: Path) -> None:
        write_record(folder / "report.json", report, indent=2)
        write_record(self.folder / LATEST, report, indent=2)
        for old in self.runs()[KEPT_RUNS:]:
            with ignoring(OSError):
                # One with no report may belong to a long run that is still going.
                if (old / "report.json").exists() or time.time() - old.stat().st_mtime > 86400:
                    remove(old)


def _still_failing(earlier: list[str], results: Results, collected_all: bool) -> list[str]:
    finished = {result.test for result in results.results}
    has_broken_file = any("::" not in result.test for result in results.failures)
    if has_broken_file or not collected_all:
        return [test for test in earlier if test not in finished]
    # The selection shows what a file stands for, and which tests no longer exist.
    wanted = set(earlier)
    failing = []
    for test in results.selection:
        if test not in finished and not wanted.isdisjoint(containers_of(test)):
            failing.append(test)
    return failing


def _masked(tests: list[str], masker: Masker) -> list[str]:
    """A masked id would match no test, so its whole function stands in for it."""
    if masker.finds_any("\n".join(tests).encode()):
        for index, test in enumerate(tests):
            if masker.text(test) != test:
                tests[index] = masker.text(test.partition("[")[0])
    return list(dict.fromkeys(tests))
