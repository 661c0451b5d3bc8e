"""A tier's earlier runs, in `.tiers/`."""

import re
import time
from collections.abc import Callable
from pathlib import Path

from nox_tiers.config.project import Variant
from nox_tiers.history.report import Report
from nox_tiers.runners.outcome import Attempt, Results
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import remove
from nox_tiers.system.records import read_record

KEPT_RUNS = 20
_RUN_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{4}")


def runs_of(root: Path, variant: Variant) -> list[Path]:
    """The folders of its earlier runs, the newest first."""
    found = (root / ".tiers" / variant.folder).glob("*")
    return sorted((path for path in found if _RUN_NAME.fullmatch(path.name)), reverse=True)


def prune(root: Path, variant: Variant) -> None:
    for old in runs_of(root, variant)[KEPT_RUNS:]:
        with ignoring(OSError):
            # One with no report may belong to a long run that is still going.
            if (old / "report.json").exists() or time.time() - old.stat().st_mtime > 86400:
                remove(old)


def earlier_failures(root: Path, variant: Variant, state: Callable[[], str]) -> dict[str, Attempt]:
    """The failures of the kept runs that had the same tree, options and environment."""
    failures: dict[str, Attempt] = {}
    for run in reversed(runs_of(root, variant)):
        with ignoring(UsageError):
            report = read_record(run / "report.json", Report)
            if report.state and report.state == state():
                for result in read_record(run / "results.json", Results).failures:
                    for attempt in (each for each in result.attempts if each.failure):
                        failures[result.test] = attempt
    return failures
