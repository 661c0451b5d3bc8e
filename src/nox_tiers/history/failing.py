"""What `--failed` reruns: each test that failed or never ran, until it passes."""

from pathlib import Path

import filelock
import msgspec

from nox_tiers.config.project import Variant
from nox_tiers.history.runs import runs_of
from nox_tiers.inside.probe.ids import containers_of
from nox_tiers.plan import Plan
from nox_tiers.runners.outcome import Outcome, Results
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.masking import Masker
from nox_tiers.system.records import read_record, write_record


class _Failing(msgspec.Struct):
    tests: list[str] = []
    """Ids of tests, or of files that could not be collected."""


def tests_to_rerun(root: Path, variant: Variant) -> list[str]:
    tests = _pending(root, variant)
    if tests is None:
        cause = f"--failed: {variant.session} has no earlier run here."
        raise UsageError(cause, "Run it without --failed first.")
    if variant.settings.paths:
        tests = [test for test in tests if (root / test.partition("::")[0]).exists()]
    if not tests:
        cause = f"--failed: no test failed in {variant.session}, or each has passed since."
        raise UsageError(cause, "Run it without --failed.")
    return tests


def still_failing(root: Path, variant: Variant) -> list[str]:
    return _pending(root, variant) or []


def remember_failures(plan: Plan, outcome: Outcome, masker: Masker) -> None:
    if not (results := outcome.results) or not (results.selection or results.results):
        return
    file = _file(plan.root, plan.variant)
    with filelock.FileLock(file.with_suffix(".lock")):  # shards may run side by side
        pending = _still_pending(_pending(plan.root, plan.variant) or [], plan, results)
        pending += [*(result.test for result in results.failures), *results.running]
        if not outcome.ending.succeeded:  # or it was told to run none, as by --collect-only
            pending += results.not_run
        if masker.finds_any("\n".join(pending).encode()):
            # A masked id would match no test, so its whole function stands in for it.
            pending = [
                t if masker.text(t) == t else masker.text(t.partition("[")[0]) for t in pending
            ]
        write_record(file, _Failing(list(dict.fromkeys(pending))))


def _still_pending(earlier: list[str], plan: Plan, results: Results) -> list[str]:
    finished = {result.test for result in results.results}
    is_narrowed = plan.options.runner_args or (plan.only_tests and not plan.options.failed)
    if is_narrowed or any("::" not in test for test in finished):  # or a file is broken
        return [test for test in earlier if test not in finished]
    # The selection shows what a file stands for, and which tests no longer exist.
    wanted = set(earlier)
    unfinished = (test for test in results.selection if test not in finished)
    return [test for test in unfinished if not wanted.isdisjoint(containers_of(test))]


def _pending(root: Path, variant: Variant) -> list[str] | None:
    with ignoring(UsageError):
        return read_record(_file(root, variant), _Failing).tests
    for run in runs_of(root, variant):  # the first release kept no such file
        with ignoring(UsageError):
            last = read_record(run / "results.json", Results)
            if last.results or last.running:
                return [*(result.test for result in last.failures), *last.running]
    return None


def _file(root: Path, variant: Variant) -> Path:
    return root / ".tiers" / variant.folder / "failing.json"
