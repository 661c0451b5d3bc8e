"""Any other runner: a command, judged by its exit code and by its JUnit if it writes any."""

import shutil
from collections import Counter
from pathlib import Path

from nox_tiers.inputs.declared import junit_files
from nox_tiers.plan import Plan
from nox_tiers.runners.base import SELECTION_CHANGED
from nox_tiers.runners.junit import JUnit, read_junit
from nox_tiers.runners.outcome import CaseOutcome, Counts, Outcome, Results
from nox_tiers.sandbox.enter import Sandbox
from nox_tiers.system import process
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import signature_of


class CommandRunner:
    writes_for_the_caller = False

    def __init__(self, plan: Plan, command: list[str]) -> None:
        options = plan.options
        only_for_pytest = {
            "--shard": options.shard,
            "--failed": options.failed,
            "--workers": options.workers,
            "--retries": options.retries is not None,
            "--repeat": options.repeat,
        }
        for flag, is_used in only_for_pytest.items():
            if is_used:
                raise UsageError(
                    f"{flag} needs a pytest tier, unlike `{plan.variant.tier}`.",
                    "Drop it, or put `--` before it to hand it to the runner.",
                )
        self.own = [*command, *plan.settings.args]
        self.given = options.runner_args
        self.workers = plan.workers
        self.narrowed = SELECTION_CHANGED if self.given else None

    def run(self, box: Sandbox, deadline: float | None) -> Outcome:
        declared = box.plan.settings.junit
        pattern = box.filled([declared])[0] if declared else ""
        left_over = _signatures(box.plan.root, pattern)
        command = [*box.filled(self.own), *self.given]
        box.supervisor.output.say(f"$ {process.quote(command)}")
        ending = box.supervisor.run(command, deadline, attended=box.plan.options.interactive)
        if not declared:
            return Outcome(ending=ending, narrowed=self.narrowed)

        written = []
        for file, signature in _signatures(box.plan.root, pattern).items():
            if left_over.get(file) != signature:
                written.append(file)
        junit = JUnit([], f"The runner wrote no JUnit file ({declared}).")
        if written:
            junit = read_junit(written, runner_passed=ending.succeeded)
            _keep(box, written)
        results = Results(results=junit.results)
        outcomes = Counter[str](result.outcome for result in junit.results)
        skips = Counter(r.message for r in junit.results if r.outcome == CaseOutcome.SKIPPED)
        return Outcome(
            ending=ending,
            narrowed=self.narrowed,
            counts=Counts(**outcomes, flaky=sum(result.flaky for result in junit.results)),
            failed=[result.test for result in results.failures],
            skips=dict(skips.most_common()),
            results=results,
            unreadable=junit.unreadable,
            outputs=written,
        )


def _signatures(root: Path, pattern: str) -> dict[Path, str]:
    """They tell this run's JUnit from what an earlier run left in the project."""
    files = junit_files(root, pattern) if pattern else []
    return {file: signature_of(file.stat()) for file in files}


def _keep(box: Sandbox, files: list[Path]) -> None:
    """Put them into the evidence as one file, and leave no secret in the project's own."""
    from nox_tiers.runners.junit_writer import join_junit  # late: SAX is slow to import

    joined = box.folders.probe / "junit.xml"
    if len(files) == 1:
        shutil.copyfile(files[0], joined)
    else:
        join_junit(files, joined)
    for file in files:
        if box.secrets.masker.has_secrets and not file.is_relative_to(box.folders.evidence):
            unmasked = box.folders.probe / "unmasked.xml"
            shutil.copyfile(file, unmasked)
            box.secrets.masker.copy(unmasked, file)
    joined.replace(box.folders.junit)
