"""The pytest plugin of `--affected`: it leaves out what is not affected, and orders the rest."""

from __future__ import annotations

import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..events import Events
from .attribution import Attribution

QUICK_SECONDS = 0.05  # quicker tests keep their order, and so share their modules' fixtures


def register(config: pytest.Config, choice: dict[str, Any], events: Events) -> None:
    config.pluginmanager.register(Chooser(choice, events))
    recorder = getattr(sys.modules.get(f"{__package__}.recorder"), "active", None)
    if recorder:
        config.pluginmanager.register(Attribution(recorder, events))


class Chooser:
    def __init__(self, choice: dict[str, Any], events: Events) -> None:
        self._id_of, self._file_of = events.id_of, events.file_of
        self._files, self._tests = set(choice["spared_files"]), set(choice["spared_tests"])
        self._failed, self._seconds = set(choice["failed"]), choice["seconds"]

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.loadscopereorder = False  # xdist would put the largest groups first

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if self._file_of(collection_path) in self._files else None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        yield
        if spared := [item for item in items if self._id_of(item) in self._tests]:
            config.hook.pytest_deselected(items=spared)
        items[:] = [item for item in items if self._id_of(item) not in self._tests]
        items.sort(key=self._rank)

    def _rank(self, item: pytest.Item) -> tuple[bool, float]:
        test = self._id_of(item)
        return test not in self._failed, max(self._seconds.get(test, 0), QUICK_SECONDS)
