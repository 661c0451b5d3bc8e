"""Any other runner: a command, judged by its exit code and by its JUnit file if it has one."""

from pathlib import Path

from nox_tiers.plan import Plan
from nox_tiers.runners.base import SELECTION_CHANGED
from nox_tiers.runners.junit import count, failed_names, read_report, skip_reasons
from nox_tiers.runners.outcome import Outcome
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
        for flag in (flag for flag, used in only_for_pytest.items() if used):
            raise UsageError(
                f"{flag} needs a pytest tier, unlike `{plan.variant.tier}`.",
                "Drop it, or put `--` before it to hand it to the runner.",
            )
        self.own, self.given = [*command, *plan.settings.args], options.runner_args
        self.workers = plan.workers
        self.narrowed = SELECTION_CHANGED if self.given else None

    def run(self, box: Sandbox, deadline: float | None) -> Outcome:
        declared = box.plan.settings.junit
        junit = box.plan.root / box.filled([declared])[0] if declared else None
        left_over = _signature(junit)
        command = [*box.filled(self.own), *self.given]
        box.supervisor.output.say(f"$ {process.quote(command)}")
        ending = box.supervisor.run(command, deadline, attended=box.plan.options.interactive)
        if not junit:
            return Outcome(ending=ending, narrowed=self.narrowed)
        if junit != box.folders.junit and _signature(junit) not in (None, left_over):
            box.folders.junit.write_bytes(junit.read_bytes())
            box.secrets.masker.copy(box.folders.junit, junit)
        cases, unreadable = read_report(box.folders.junit, declared, from_pytest=False)
        return Outcome(
            ending=ending,
            narrowed=self.narrowed,
            counts=count(cases),
            failed=failed_names(cases),
            skips=skip_reasons(cases),
            unreadable=unreadable,
            outputs=[junit],
        )


def _signature(junit: Path | None) -> str | None:
    """Tells this run's JUnit from one that an earlier run left in the project."""
    return signature_of(junit.stat()) if junit and junit.is_file() else None
