"""`report.json`. Later releases must open what earlier ones wrote, so new fields get defaults
and unknown ones are ignored."""

import enum

import msgspec

from nox_tiers.config.options import Shard
from nox_tiers.provision.binary.locate import BinaryUsed
from nox_tiers.runners.coverage import CoverageFigure
from nox_tiers.runners.outcome import Counts
from nox_tiers.sandbox.isolation import Isolation
from nox_tiers.system.errors import FAILED, INTERRUPTED, TIMED_OUT, PrerequisiteError


class Status(enum.StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    TIMED_OUT = "timed-out"
    ERROR = "error"
    INTERRUPTED = "interrupted"
    NOT_RUN = "not-run"


_EXIT_CODES = {
    Status.FAILED: FAILED,
    Status.ERROR: PrerequisiteError.exit_code,
    Status.TIMED_OUT: TIMED_OUT,
    Status.INTERRUPTED: INTERRUPTED,
}


class RunOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The options that the caller gave, as far as `tiers reproduce` needs them."""

    offline: bool = False
    workers: int | str | None = None
    timeout: float | None = None
    retries: int | None = None
    repeat: int | None = None
    runner_args: list[str] = []


class Report(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    tier: str
    status: Status
    counts: Counts = Counts()
    cached: bool = False
    partial: bool = False
    isolation: Isolation | None = None
    commit: str | None = None
    uncommitted: str | None = None
    platform: str
    row: dict[str, str] | None = None
    shard: Shard | None = None
    started: str = ""
    timings: dict[str, float] = {}
    timeout: float | None = None
    config_hash: str = ""
    python: str | None = None
    binary: BinaryUsed | None = None
    runtimes: dict[str, str] = {}
    problems: list[str] = []
    notes: list[str] = []
    skips: dict[str, int] = {}
    evidence: str = ""
    home: str | None = None
    rerun: str = ""
    hints: list[str] = []
    coverage: CoverageFigure | None = None
    in_ci: bool | None = None
    changed: list[str] = []
    untracked: list[str] = []
    state: str | None = None
    modules: list[str] = []
    # These are None in a report of the first release.
    options: RunOptions | None = None
    packages: dict[str, str] | None = None
    tools: dict[str, str] | None = None
    variables: list[str] | None = None
    """Only the names of those that the caller passed."""

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.status, 0)
