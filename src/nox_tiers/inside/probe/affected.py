"""The plugin of `--affected`. It leaves out what is not affected, and tells the observer's log
whom the work at hand counts for: a test, a shared fixture or the collection of a file."""

from __future__ import annotations

import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .events import Events

QUICK_SECONDS = 0.05  # quicker tests keep their order, and so share their modules' fixtures


def register(config: pytest.Config, choice: dict[str, Any], events: Events) -> None:
    # A run of every test is proof of the tier, so it keeps the order of a plain run.
    if choice["left_out_files"] or choice["left_out_tests"]:
        config.pluginmanager.register(Chooser(choice, events))
    observer = sys.modules.get("nox_tiers_observer")
    if observer and observer.calls:
        config.pluginmanager.register(Marker(observer, events))


class Chooser:
    def __init__(self, choice: dict[str, Any], events: Events) -> None:
        self._events = events
        self._files = set(choice["left_out_files"])
        self._tests = set(choice["left_out_tests"])
        self._failed = set(choice["failed"])
        self._seconds = choice["seconds"]

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.loadscopereorder = False  # xdist would put the largest groups first

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if self._events.file_of(collection_path) in self._files else None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        yield
        chosen = []
        left_out = []
        for item in items:
            if self._events.id_of(item) in self._tests:
                left_out.append(item)
            else:
                chosen.append(item)
        if left_out:
            config.hook.pytest_deselected(items=left_out)
        items[:] = sorted(chosen, key=self._rank)

    def _rank(self, item: pytest.Item) -> tuple[bool, float]:
        test = self._events.id_of(item)
        return test not in self._failed, max(self._seconds.get(test, 0), QUICK_SECONDS)


class Marker:
    """Spans may be nested. What happens outside all of them counts for every test."""

    def __init__(self, observer: Any, events: Events) -> None:
        self._log = observer.log
        self._calls = observer.calls
        self._events = events
        self._active: dict[str, set[str]] = {}  # the shared fixtures that are set up, by name
        self._tearing_down: set[int] = set()
        self._declared: list[str] = []
        self._children: set[str] = set()
        self._log.become_a_runner()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        file = collector.getparent(pytest.File)
        if not file or file.path.is_dir() or file.path.name == "__init__.py":
            yield
            return
        self._begin("file", self._events.file_of(file.path))
        yield
        self._end()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._declared = getattr(item, "fixturenames", [])
        self._begin("test", self._events.id_of(item))
        yield
        self._end()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: Any) -> None:
        if self._active:
            # Only the request knows of the fixtures that were asked for by `getfixturevalue`.
            request = (getattr(item, "funcargs", None) or {}).get("request")
            self._uses(getattr(request, "fixturenames", self._declared))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function":
            yield
            return
        self._begin("fixture", _label(fixturedef))
        yield
        self._uses([name for name in request.fixturenames if name not in self._declared])
        self._end()
        self._active.setdefault(fixturedef.argname, set()).add(_label(fixturedef))
        fixturedef.addfinalizer(lambda: self._tear_down(fixturedef))  # the last added runs first

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if id(fixturedef) in self._tearing_down:
            self._tearing_down.remove(id(fixturedef))
            self._end()

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        self._log.write("mark", "finished")
        self._log.held = None

    def _tear_down(self, fixture: Any) -> None:
        self._tearing_down.add(id(fixture))
        self._active[fixture.argname].discard(_label(fixture))
        self._begin("fixture", _label(fixture))

    def _uses(self, names: list[str]) -> None:
        for name in names:
            for label in self._active.get(name, ()):
                self._log.write_later("mark", "uses", label)

    def _begin(self, what: str, label: str) -> None:
        for child in self._log.children():
            if child not in self._children:  # a hook has started it, or the span around this one
                self._claim(child)
        self._log.write_later("mark", what, label)
        self._calls.again()

    def _end(self) -> None:
        for child in self._log.children():  # it counts for each span that it lives through
            self._claim(child)
        self._log.write("mark", "end")
        self._calls.again()

    def _claim(self, child: str) -> None:
        self._children.add(child)
        self._log.write_later("mark", "child", child)


def _label(fixture: Any) -> str:
    return f"{getattr(fixture.func, '__module__', '')}.{fixture.argname}"
