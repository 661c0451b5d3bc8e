"""Old names, until their callers have moved to `junit`."""

from pathlib import Path

from nox_tiers.runners.junit import ALL_TEXTS, LONGEST_TEXT, SHORTEST_TEXT, read_junit, shortened
from nox_tiers.runners.outcome import Result

__all__ = ["ALL_TEXTS", "LONGEST_TEXT", "SHORTEST_TEXT", "junit_results", "shortened"]


def junit_results(file: Path) -> list[Result]:
    return read_junit([file]).results
