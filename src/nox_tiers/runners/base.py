"""What every runner offers, and the steps that come before any of them."""

import time
from typing import Protocol

import msgspec

from nox_tiers.runners.outcome import Attempt, Outcome
from nox_tiers.sandbox.enter import Sandbox
from nox_tiers.system.errors import PrerequisiteError

SELECTION_CHANGED = "its selection was changed"


class Choice(msgspec.Struct, frozen=True, kw_only=True):
    """Which of the tier's tests to run, and what earlier runs tell of them."""

    only: list[str] | None = None
    """The ids of the only tests to run."""
    collect_all: bool = False
    """`only` merely filters the tier's own selection: no id reaches the runner as a path."""
    keep_order: bool = False
    """Run `only` in its order."""
    left_out_files: list[str] = []
    left_out_tests: list[str] = []
    first: list[str] = []
    """The tests that failed last time."""
    seconds: dict[str, float] = {}
    earlier_failures: dict[str, Attempt] = {}
    """Those of earlier runs in which nothing was different."""

    @property
    def is_whole(self) -> bool:
        return self.only is None and not self.left_out_files and not self.left_out_tests


class Runner(Protocol):
    own: list[str]
    """The words of its command that come from the config. Placeholders are still to be filled."""
    given: list[str]
    """The words that come from the caller, which are never read for placeholders."""
    workers: int
    narrowed: str | None
    """How the caller's arguments change what runs, as far as that is known before it starts."""
    writes_for_the_caller: bool

    def run(self, box: Sandbox, deadline: float | None) -> Outcome: ...


def run_tests(runner: Runner, box: Sandbox) -> Outcome:
    """Start the services, then run `before` and the runner on the tier's clock."""
    try:
        ending = box.start_services()
        started = time.monotonic()
        limit = box.plan.timeout
        deadline = None if limit is None else started + limit
        if ending.succeeded:
            ending = box.run_all("before", box.plan.settings.before, deadline)
        if not ending.succeeded:
            return Outcome(ending=ending, narrowed=runner.narrowed)
        outcome = runner.run(box, deadline)
    except PrerequisiteError as error:
        return Outcome(error=str(error), narrowed=runner.narrowed)
    problem = outcome.ending.problem or box.supervisor.ended_service()
    ending = outcome.ending._replace(problem=problem)
    return msgspec.structs.replace(outcome, ending=ending, seconds=time.monotonic() - started)
