"""Which tests run, and in which order: shards, `--failed`, and the longest first."""

from __future__ import annotations

import heapq
import os
import re
import zlib
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from .events import Events
from .ids import containers_of, lies_in
from .private_api import markers_match

SLOW_SECONDS = 0.5


def weigh(units: Mapping[str, Sequence[str]], durations: Mapping[str, float]) -> dict[str, int]:
    """Microseconds for each unit of tests: whole numbers add up alike on every machine."""
    known = {}
    for tests in units.values():
        for test in tests:
            if test in durations:
                known[test] = round(durations[test] * 1e6) + 1
    usual = sum(known.values()) // len(known) if known else 1
    return {unit: sum(known.get(test, usual) for test in tests) for unit, tests in units.items()}


def split(weights: Mapping[str, int], total: int) -> dict[str, int]:
    """The shard, from 1, of each unit: the heaviest first, each to the lightest shard so far."""
    loads = [(0, shard) for shard in range(1, total + 1)]
    assigned = {}
    for unit in sorted(weights, key=lambda unit: (-weights[unit], unit)):
        load, assigned[unit] = loads[0]
        heapq.heapreplace(loads, (load + weights[unit], assigned[unit]))
    return assigned


class Selection:
    def __init__(self, settings: dict[str, Any], events: Events) -> None:
        self._settings = settings
        self._events = events
        self._selection: list[str] | None = None

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        part = self._settings.get("warm_part")
        if not part or collection_path.suffix != ".py":
            return None
        return True if zlib.crc32(os.fsencode(collection_path)) % part[1] != part[0] else None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if self._settings["timings"] and getattr(config.option, "dist", "") == "loadgroup":
            config.option.loadscopereorder = False  # xdist would put the largest groups first

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        found = list(items)
        for item in found:
            self._events.id_of(item)  # before xdist appends the group's name
        yield
        if found and not items and config.option.markexpr:
            self._events.record(dropped=self._dropped(found, config.option.markexpr))
        self._selection = [self._events.id_of(item) for item in items]
        kept = self._arranged(items, config)
        if len(kept) < len(items):
            staying = set(kept)
            config.hook.pytest_deselected(items=[item for item in items if item not in staying])
        items[:] = kept

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._events.worker not in ("", "gw0"):  # every worker collects the same tests
            return
        # A collection that was cut short lists some tests, before any marker has dropped one.
        is_whole = self._selection is not None
        assigned = [self._events.id_of(item) for item in session.items if is_whole]
        self._events.record(selection=self._selection or assigned, assigned=assigned)
        if session.config.option.collectonly:
            _refuse_unknown_markers(session.config)
            markers = {self._events.id_of(item): _markers(item) for item in session.items}
            self._events.record(markers=markers)

    def _arranged(self, items: list[pytest.Item], config: pytest.Config) -> list[pytest.Item]:
        settings = self._settings
        id_of = self._events.id_of
        unit_of = {item: self._unit(item) for item in items}
        units: dict[str, list[str]] = {}
        for item, unit in unit_of.items():
            units.setdefault(unit, []).append(id_of(item))
        kept = list(items)
        if settings["shard"]:
            index, total = settings["shard"]
            shards = split(weigh(units, settings["durations"]), total)
            kept = [item for item in kept if shards[unit_of[item]] == index]
        if settings["only"] is not None:
            only = set(settings["only"])
            kept = [item for item in kept if not only.isdisjoint(containers_of(id_of(item)))]
        if settings["keep_order"]:
            place = {test: index for index, test in enumerate(settings["only"])}
            kept.sort(key=lambda item: place.get(id_of(item), len(place)))
        elif settings["timings"] and getattr(config.option, "loadgroup", False):
            # Quick tests keep their order, and so share their modules' fixtures. xdist's other
            # modes promise the order within a file or a class, so theirs is left alone.
            weights = weigh(units, settings["timings"])
            slow = {unit: weight for unit, weight in weights.items() if weight > SLOW_SECONDS * 1e6}
            kept.sort(key=lambda item: -slow.get(unit_of[item], 0))
        return kept

    def _dropped(self, items: list[pytest.Item], expression: str) -> dict[str, object] | None:
        """Why `-m` left nothing, and the other tiers whose paths and markers take these tests."""
        if any(markers_match(expression, _markers(item)) is not False for item in items):
            return None  # something else dropped them, or pytest does not tell
        tiers = []
        for name, paths, markers in self._settings["other_tiers"]:
            if any(self._is_selected(item, paths, markers) for item in items):
                tiers.append(name)
        named = set(re.findall(r"\w+", expression))
        markers = sorted({name for item in items for name in _markers(item)} & named)
        return {"tests": len(items), "expression": expression, "markers": markers, "tiers": tiers}

    def _is_selected(self, item: pytest.Item, paths: list[str], markers: str | None) -> bool:
        if not any(lies_in(self._events.id_of(item), path) for path in paths):
            return False
        return not markers or bool(markers_match(markers, _markers(item)))

    def _unit(self, item: pytest.Item) -> str:
        """What must stay in one process: an `xdist_group`, or else the test alone."""
        groups = {
            str(mark.args[0] if mark.args else mark.kwargs.get("name", "default"))
            for mark in item.iter_markers("xdist_group")
        }
        return "@" + "_".join(sorted(groups)) if groups else self._events.id_of(item)


def _markers(item: pytest.Item) -> list[str]:
    return [mark.name for mark in item.iter_markers()]


def _refuse_unknown_markers(config: pytest.Config) -> None:
    """Before pytest 9.2, a misspelt name in -m selects too little or too much, in silence."""
    registered = {re.split(r"[:(]", line)[0].strip() for line in config.getini("markers")}
    expression = re.sub(r"\(\s*\w+\s*=[^)]*\)", "", config.option.markexpr)
    unknown = set(re.findall(r"\w+", expression)) - registered - {"and", "or", "not"}
    if unknown and "--strict-markers" in config.invocation_params.args:
        raise pytest.UsageError(f"-m names a marker that is not registered: {min(unknown)}")
