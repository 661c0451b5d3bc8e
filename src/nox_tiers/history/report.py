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
    runtime: dict[str, str] = {}
    runner_args: list[str] = []


class Hosts(msgspec.Struct, frozen=True):
    reached: list[str] = []
    refused: list[str] = []


class Program(msgspec.Struct, frozen=True):
    name: str
    """The program's name."""
    starts: int
    """How often the tests started it."""
    cpu_seconds: float
    """The CPU time of all its starts."""


class Report(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    """The version of this format, which is 1."""
    tier: str
    """The tier's name."""
    status: Status
    """The verdict."""
    counts: Counts = Counts()
    """The numbers of tests. `flaky` counts those among the passed that also failed."""
    cached: bool = False
    """Whether an earlier pass was reused."""
    partial: bool = False
    """Whether the run is no proof of the tier."""
    isolation: Isolation | None = None
    """How the network was restricted. It is null if no sandbox was entered."""
    commit: str | None = None
    """The commit that was checked out."""
    uncommitted: str | None = None
    """A digest of the edits to tracked files, or null."""
    platform: str
    """The platform that ran the tier."""
    row: dict[str, str] | None = None
    """The matrix row's value for each name."""
    shard: Shard | None = None
    """Which shard ran."""
    started: str = ""
    """When the run began, in UTC."""
    timings: dict[str, float] = {}
    """The seconds for `provision`, `tests` and `total`."""
    timeout: float | None = None
    """The time limit, in seconds."""
    config_hash: str = ""
    """A digest of the tier's settings."""
    python: str | None = None
    """The version of the tier's Python."""
    binary: BinaryUsed | None = None
    """The binary under test, why it was chosen, and whether a test started it."""
    runtimes: dict[str, str] = {}
    """The version of each AI runtime."""
    problems: list[str] = []
    """Why the run did not pass."""
    notes: list[str] = []
    """The summary's notes."""
    skips: dict[str, int] = {}
    """The number of skipped tests for each reason."""
    evidence: str = ""
    """The run's folder."""
    home: str | None = None
    """The private home, if it was kept."""
    rerun: str = ""
    """The command that repeats the run. It is empty for a pass."""
    hints: list[str] = []
    """The summary's hints."""
    coverage: CoverageFigure | None = None
    """The coverage, and the folders and files that it measured."""
    in_ci: bool | None = None
    """Whether it ran in CI."""
    changed: list[str] = []
    """Up to 1,000 files that were edited during the run, even if the edit was undone."""
    untracked: list[str] = []
    """Up to 1,000 files that the run could read and that no commit holds."""
    ignored: list[str] = []
    """Outside CI, the ignored files and folders that a test could have read without being seen."""
    substitutes: list[str] = []
    """What the run used in place of what the commit declares, such as another Python."""
    hosts: Hosts = Hosts()
    """The names of the hosts that the tier reached, and of those that it was refused."""
    cpu_seconds: float | None = None
    """The CPU time of all the tier's processes, where the system tells it."""
    programs: list[Program] = []
    """The programs that the tests started, the costliest first."""
    state: str | None = None
    """For a run with failures, a digest of its files, options and environment. A later pass with
    the same state is flaky."""
    modules: list[str] = []
    """The tier's `modules`."""
    # These are None in a report of the first release.
    options: RunOptions | None = None
    """The caller's options, which `tiers reproduce` repeats."""
    packages: dict[str, str] | None = None
    """The version of each installed package."""
    tools: dict[str, str] | None = None
    """For a failed run, each declared tool's version, or the start of its digest if it prints
    none."""
    variables: list[str] | None = None
    """The names of the variables and secrets that came from the caller, and never their values."""

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.status, 0)
