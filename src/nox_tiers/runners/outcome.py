"""What a runner saw. `Results` is stored as `results.json`, so a new field needs a default."""

import enum
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.runners.coverage import CoverageFigure
from nox_tiers.sandbox.supervisor import Ending


class CaseOutcome(enum.StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


class Counts(msgspec.Struct, frozen=True):
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    flaky: int = 0
    """Those among the passed that also failed."""
    not_run: int = 0

    def __str__(self) -> str:
        text = f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"
        if self.flaky:
            text += f", {self.flaky} flaky"
        if self.not_run:
            text += f", {self.not_run} not run"
        return text


class Attempt(msgspec.Struct, frozen=True, omit_defaults=True):
    outcome: CaseOutcome
    """The attempt's result."""
    seconds: float = 0
    """The time that it took."""
    failure: str = ""
    """The whole text of the failure."""
    output: str = ""
    """What a failed attempt printed and logged."""
    began: float = 0
    """When it began, in seconds since 1970."""
    worker: str = ""
    """The xdist worker that ran it."""


class Result(msgspec.Struct, frozen=True, omit_defaults=True):
    test: str
    """The test's id."""
    outcome: CaseOutcome
    """Its result."""
    seconds: float = 0
    """The time that it took."""
    file: str = ""
    """The test's file."""
    line: int = 0
    """The test's line. For a failure, it is the line that failed."""
    message: str = ""
    """The first line of the failure. In a command tier, also the reason for a skip."""
    attempts: list[Attempt] = []
    """Each attempt. A failure from an earlier run with the same `state` is listed too, with no
    `began`."""
    flaky: bool = False
    """Whether it passed and also failed."""

    def __post_init__(self) -> None:
        if self.outcome == CaseOutcome.PASSED and self.passed_and_failed:
            msgspec.structs.force_setattr(self, "flaky", True)

    @property
    def passed_and_failed(self) -> bool:
        """Unlike `flaky`, this also holds for a test whose failure stands, as with --repeat."""
        outcomes = {attempt.outcome for attempt in self.attempts}
        return self.flaky or outcomes >= {CaseOutcome.PASSED, CaseOutcome.FAILED}


class Results(msgspec.Struct, frozen=True, kw_only=True):
    """A run, test by test."""

    schema: int = 1
    """The version of this format, which is 1."""
    selection: list[str] = []
    """The id of each test that the tier selects, before it is split into shards."""
    assigned: list[str] = []
    """The tests that this run was to execute."""
    results: list[Result] = []
    """One entry for each finished test, and for each file that could not be collected."""
    running: list[str] = []
    """The tests that began and never finished."""

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.outcome == CaseOutcome.FAILED]

    @property
    def not_run(self) -> list[str]:
        begun = {*(result.test for result in self.results), *self.running}
        return [test for test in self.assigned if test not in begun]


class Span(NamedTuple):
    """Where and when a failed attempt ran."""

    test: str
    pid: int
    began: float
    ended: float


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    ending: Ending = Ending()
    error: str | None = None
    """Why a command could not be started."""
    seconds: float | None = None
    """The time on the tier's clock, or None if the runner never started."""
    narrowed: str | None = None
    """How the caller's arguments changed what ran, or how it was judged."""
    counts: Counts | None = None
    """None if the runner does not count its tests."""
    failed: list[str] = []
    skips: dict[str, int] = {}
    results: Results | None = None
    coverage: CoverageFigure | None = None
    unreadable: str | None = None
    """Why the runner's own report cannot be trusted."""
    was_slow: bool = False
    """It timed out while tests were still finishing, and none of them was stuck."""
    refusal: list[str] = []
    """Why the runner would not run at all."""
    why_empty: str | None = None
    loaded: list[str] = []
    """The runner's config file, and the modules that it imported from outside the environment."""
    outputs: list[Path] = []
    """The files that the runner was told to write."""
    spans: list[Span] = []
