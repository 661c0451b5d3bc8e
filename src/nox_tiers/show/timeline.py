"""When each part of a run happened, in seconds since the run started."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from nox_tiers.history.report import Report
from nox_tiers.runners.outcome import Result
from nox_tiers.system.console import ignoring


class Phase(NamedTuple):
    name: str
    start: float
    seconds: float


class Bar(NamedTuple):
    test: int
    """Its place among the results."""
    start: float
    seconds: float
    outcome: str


class Timeline(NamedTuple):
    phases: list[Phase]
    workers: dict[str, list[Bar]]


def timeline(report: Report, results: Sequence[Result]) -> Timeline:
    workers = _workers(report, results)
    bars = [bar for lane in workers.values() for bar in lane]
    total = report.timings.get("total", 0)
    ends = {"set-up": report.timings.get("provision", total)}
    if bars:
        ends["start and collection"] = min(bar.start for bar in bars)
        ends["tests"] = max(bar.start + bar.seconds for bar in bars)
    elif "tests" in report.timings:
        ends["tests"] = ends["set-up"] + report.timings["tests"]
    ends["closing"] = total
    phases = []
    start = 0.0
    for name, end in ends.items():
        if end > start:
            phases.append(Phase(name, start, end - start))
            start = end
    return Timeline(phases, workers)


def _workers(report: Report, results: Sequence[Result]) -> dict[str, list[Bar]]:
    """Empty where the runner does not say when its tests began, or an earlier run ran them."""
    lanes: dict[str, list[Bar]] = {}
    if report.cached or (zero := _started(report)) is None:
        return lanes
    for index, result in enumerate(results):
        for attempt in result.attempts:
            # A test that freezes the clock can record any time.
            if 0 <= (start := attempt.began - zero) <= report.timings.get("total", 0):
                bar = Bar(index, round(start, 3), attempt.seconds, attempt.outcome)
                lanes.setdefault(attempt.worker or "main", []).append(bar)
    return {name: lanes[name] for name in sorted(lanes, key=lambda name: (len(name), name))}


def _started(report: Report) -> float | None:
    with ignoring(ValueError):
        return datetime.fromisoformat(report.started).timestamp()
    return None
