"""Telling the journal whom the work at hand counts for: a test, a fixture, a file or everyone."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .journal import identity
from .state import State

if TYPE_CHECKING:
    from collections.abc import Generator, Iterator
    from types import CodeType, FrameType

    from ..events import Events
    from .recorder import Recorder

_ALL_STATE = "*"


class Attribution:
    """Work is done inside nested spans. What no span is open for counts for the whole process."""

    def __init__(self, recorder: Recorder, events: Events) -> None:
        self._journal, self._calls = recorder.journal, recorder.calls
        self._id_of, self._file_of = events.id_of, events.file_of
        self._children = Path(self._journal.folder, "runners", identity(os.getpid()))
        self._children.mkdir(exist_ok=True)
        self._state, self._moment, self._depth = State(), 0, 0
        self._named: set[str] = set()
        self._named_before: set[str] = set()
        self._modules: set[int] = set()
        self._left: set[str] = set()
        self._replaced: set[str] = set()
        self._known_children: set[str] = set()
        self._collecting: str | None = None
        self._imports: list[CodeType] = []
        self._values: dict[str, dict[str, Any]] = {}
        self._tearing_down: set[int] = set()
        self._journal.write("runner", str(time.time_ns()))
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and self._calls.file_of(file):
                self._state.watch(vars(module))
        self._calls.on_start, recorder.before_child = self._code_starts, self._look
        if self._calls.sees_functions:
            self._calls.report_returns(self._module_ends)
        if hasattr(os, "register_at_fork"):  # a fork has all the state, and cannot say what it used
            os.register_at_fork(before=lambda: self._named.update(self._state.changed))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        file = collector.getparent(pytest.File)
        if not file or file.path.is_dir() or file.path.name == "__init__.py":
            yield
            return
        self._collecting = self._calls.file_of(str(file.path))
        # Its stem is how another module would import it, unseen, from sys.modules.
        with self._span("file", self._file_of(file.path), leaves=file.path.stem):
            yield
        self._collecting = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        # Where calls cannot be seen, neither can state: any result may have been remembered.
        leaves = None if self._calls.sees_functions else _ALL_STATE
        with self._span("test", self._id_of(item), leaves=leaves):
            self._named.add(_ALL_STATE)
            self._journal.write("needs", "file", self._file_of(item.path))
            yield
        self._replaced = set()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        yield
        # What a fixture has just reset holds nothing of the tests before.
        self._replaced = self._state.replaced(list(self._modules))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: Any) -> Generator[None, Any, None]:
        # Only the request knows of the fixtures that were asked for by `getfixturevalue`.
        request = getattr(item, "_request", None)
        declared = getattr(request, "_arg2fixturedefs", {}).values()  # with overridden ones
        for fixture in itertools.chain(getattr(request, "_fixture_defs", {}).values(), *declared):
            if fixture.scope != "function":
                self._journal.write("needs", "fixture", _label(fixture))
                self._named.add(_label(fixture))
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function":
            yield
            return
        label = _label(fixturedef)
        with self._span("fixture", label, leaves=label):
            yield
            self._named.update(_label(other) for other in request._fixture_defs.values())
        if fixturedef.cached_result:  # its value may be a cache that the tests fill
            self._values[label] = {label: fixturedef.cached_result[0]}
            self._state.watch(self._values[label])
        fixturedef.addfinalizer(lambda: self._tear_down(fixturedef))  # the last added runs first

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if id(fixturedef) in self._tearing_down:
            self._tearing_down.remove(id(fixturedef))
            self._end()

    def pytest_unconfigure(self) -> None:
        self._settle()

    def _tear_down(self, fixture: Any) -> None:
        self._tearing_down.add(id(fixture))
        self._begin("fixture", _label(fixture))
        self._state.forget(self._values.pop(_label(fixture), {}))

    @contextlib.contextmanager
    def _span(self, kind: str, label: str, leaves: str | None) -> Iterator[None]:
        self._begin(kind, label)
        try:
            yield
        finally:
            self._end(leaves)

    def _begin(self, kind: str, label: str) -> None:
        self._settle()
        self._depth += 1
        self._journal.write("begin", kind, label)
        self._calls.again()

    def _end(self, leaves: str | None = None) -> None:
        self._settle(leaves)
        self._depth -= 1
        self._journal.write("end")
        self._calls.again()

    def _look(self) -> None:
        """Only the work before a change of state can have gone into it, so mark the moment."""
        self._claim_children()
        self._note_uses()
        self._moment += 1
        self._journal.write("moment", str(self._moment))
        try:
            self._state.look(list(self._named), list(self._modules), self._moment)
        except Exception:
            self._journal.note("blind")

    def _settle(self, leaves: str | None = None) -> None:
        self._look()
        left = {leaves: self._moment} if leaves else {}
        try:
            left.update(self._state.settle())
        except Exception:
            self._journal.note("blind")
        for name, moment in left.items():
            self._journal.write("leaves", str(moment), name)
        self._left.update(left)
        self._named, self._modules = set(), set()

    def _note_uses(self) -> None:
        self._named.update([name.rpartition(".")[2] for name in list(self._named) if "." in name])
        self._named.update(self._state.cache_hits())
        for name in (self._named & self._left) - self._replaced:
            self._journal.note("uses", name)

    def _claim_children(self) -> None:
        """A child counts for each span that it lives through: it may be a server."""
        for name in _listdir(self._children):
            if self._depth or name not in self._known_children:
                self._journal.note("child", name)
            self._known_children.add(name)
            if not _may_be_alive(int(name.partition("-")[0])):
                _unlink(self._children / name)

    def _code_starts(self, code: CodeType, frame: FrameType, file: str) -> None:
        is_module = code.co_name == "<module>"
        is_shared = is_module and file != self._collecting
        if not self._calls.sees_functions:
            if is_shared:
                self._journal.write("importing", "1")
                self._journal.write("code", file)
                for name in {name.rpartition(".")[2] for name in code.co_names} & self._left:
                    self._journal.write("uses", name)
                self._journal.write("importing", "")
        elif is_module:
            self._calls.follow(code)
            if is_shared and _is_registered(frame):
                self._import_begins(code)
        else:
            self._modules.add(id(frame.f_globals))
            self._named.add(code.co_qualname.partition(".")[0])
        self._named.update(code.co_names)

    def _import_begins(self, code: CodeType) -> None:
        """A module is imported once, for whichever tests of this process come to use it."""
        if not self._imports:
            self._claim_children()
            self._note_uses()
            self._named_before, self._named = self._named, set()  # these are not everyone's
            self._journal.write("importing", "1")
            self._calls.again()
        self._imports.append(code)

    def _module_ends(self, code: CodeType, frame: FrameType) -> None:
        if self._calls.file_of(code.co_filename) and (self._collecting or _is_registered(frame)):
            try:
                self._state.watch(frame.f_globals)
            except Exception:
                self._journal.note("blind")
        if any(code is other for other in self._imports):
            self._imports = [other for other in self._imports if other is not code]
            if not self._imports:
                self._claim_children()
                self._note_uses()
                self._journal.write("importing", "")
                self._named |= self._named_before


def _is_registered(frame: FrameType) -> bool:
    """Whether a later import will get this module without running it."""
    module = sys.modules.get(frame.f_globals.get("__name__", ""))
    return getattr(module, "__dict__", None) is frame.f_globals


def _label(fixture: Any) -> str:
    return f"{fixture.baseid}::{fixture.argname}"


def _may_be_alive(pid: int) -> bool:
    if sys.platform == "win32":  # where signal 0 is Ctrl-C
        return True
    try:
        _kill(pid, 0)
    except ProcessLookupError:
        return False
    except OSError:
        pass
    return True


_kill, _listdir, _unlink = os.kill, os.listdir, os.unlink  # a test may mock these
