"""`report.json` and `results.json`. Later releases must open what earlier ones wrote, so new
fields get defaults and unknown ones are ignored."""

from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from nox_tiers.errors import FAILED, INTERRUPTED, TIMED_OUT, UsageError
from nox_tiers.files import write_atomically
from nox_tiers.handoff import BinaryUsed
from nox_tiers.options import Shard as Shard

Status = Literal["passed", "failed", "timed-out", "error", "interrupted", "not-run"]
Outcome = Literal["passed", "failed", "skipped"]
T = TypeVar("T")


class Counts(msgspec.Struct):
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"


class Report(msgspec.Struct, kw_only=True):
    schema: int = 1
    tier: str
    status: Status
    counts: Counts = msgspec.field(default_factory=Counts)
    cached: bool = False
    partial: bool = False
    isolation: Literal["namespace", "guard", "open"] | None = None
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

    @property
    def exit_code(self) -> int:
        codes = {"failed": FAILED, "error": 3, "timed-out": TIMED_OUT, "interrupted": INTERRUPTED}
        return codes.get(self.status, 0)


class Result(msgspec.Struct, omit_defaults=True):
    test: str
    outcome: Outcome
    seconds: float = 0
    file: str = ""
    line: int = 0
    message: str = ""


class Results(msgspec.Struct, kw_only=True):
    """A pytest run, test by test."""

    schema: int = 1
    selection: list[str] = []
    """All that the tier selects, before it is split into shards."""
    assigned: list[str] = []
    """What this run was to execute."""
    results: list[Result] = []
    running: list[str] = []
    """Begun and never finished."""


def write(path: Path, record: Report | Results) -> None:
    text = msgspec.json.encode(record)
    write_atomically(path, msgspec.json.format(text) if isinstance(record, Report) else text)


def read(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} cannot be read: {error}", "Run the tier again.") from None
