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
    seconds: float = 0
    failure: str = ""
    """The whole text of the failure."""
    output: str = ""
    """What a failed attempt printed and logged."""
    began: float = 0
    """In seconds since 1970."""
    worker: str = ""


class Result(msgspec.Struct, frozen=True, omit_defaults=True):
    test: str
    outcome: CaseOutcome
    seconds: float = 0
    file: str = ""
    line: int = 0
    message: str = ""
    """The first line of the failure."""
    attempts: list[Attempt] = []
    flaky: bool = False


class Results(msgspec.Struct, frozen=True, kw_only=True):
    """A run, test by test."""

    schema: int = 1
    selection: list[str] = []
    """All that the tier selects, before it is split into shards."""
    assigned: list[str] = []
    """What this run was to execute."""
    results: list[Result] = []
    running: list[str] = []
    """Begun and never finished."""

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
    refusal: list[str] = []
    """Why the runner would not run at all."""
    why_empty: str | None = None
    loaded: list[str] = []
    """The runner's config file, and the modules that it imported from outside the environment."""
    outputs: list[Path] = []
    """The files that the runner was told to write."""
    spans: list[Span] = []
