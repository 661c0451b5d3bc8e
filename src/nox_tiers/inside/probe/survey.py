"""The pytest plugin that collects once, and then tells what each of several selections holds.

Importing the tests is the slow part. Choosing among them is pytest's `modifyitems` hook, which
this plugin calls again for each selection, so that `-m` and the project's own hooks decide.

It is copied into the tier's environment, whose Python and pytest may be older than ours.
"""

from __future__ import annotations

import gc
import glob
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .ids import lies_in
from .own_settings import move_cache
from .private_api import keywords_restorer

if TYPE_CHECKING:
    from collections.abc import Generator, Iterable


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--tiers-survey", help="the questions that nox-tiers wrote")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, args: list[str]
) -> Generator[None, None, None]:
    gc.disable()  # a collection makes millions of objects, and keeps nearly all of them
    given = early_config.known_args_namespace
    survey = Survey(Path(given.tiers_survey))
    if survey.wants_default and not given.file_or_dir:
        given.file_or_dir = _expanded(early_config.getini("testpaths")) or ["."]
    # The conftests on the way to a tier's paths load first, as in its run: they may add options.
    given.file_or_dir = [*given.file_or_dir, *survey.paths]
    if hasattr(given, "no_cov"):  # pytest-cov would write its reports into the checkout
        given.no_cov = True
        args.append("--no-cov")
    move_cache(early_config, Path(given.tiers_survey).with_name("cache"))  # out of the checkout
    early_config.pluginmanager.register(survey)
    yield


def _expanded(testpaths: Iterable[str]) -> list[str]:
    paths = []
    for pattern in testpaths:
        paths += sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207 - it may be absolute
    return paths


def _outermost(paths: Iterable[str]) -> list[str]:
    """Given a folder and a file in it, some versions of pytest collect only the file."""
    files = list(dict.fromkeys(path.partition("::")[0] for path in paths))
    return [file for file in files if not any(lies_in(file, o) for o in files if o != file)]


class Survey:
    def __init__(self, file: Path) -> None:
        self._folder = file.parent
        self._root = Path.cwd()
        self._questions: list[dict[str, Any]] = json.loads(file.read_bytes())
        self._names: dict[str, str] = {}
        self._errors: dict[str, str] = {}
        self._items: list[Any] | None = None
        self.wants_default = any(question["with_default"] for question in self._questions)
        self.paths = [self._name(p) for question in self._questions for p in question["paths"]]

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self._rootpath = config.rootpath

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, None, None]:
        config = session.config
        self._default = [self._name(path) for path in config.args]
        # A path in `addopts` or in the tiers' `args` is part of every selection.
        self._always = self._default if config.option.file_or_dir else []
        first = self._default if self.wants_default else self._always
        config.args = _outermost([*first, *self.paths])
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors[self._name(str(self._rootpath / report.fspath))] = report.longreprtext

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, None, None]:
        if self._items is None:  # pytest's own call, which is left nothing to change
            self._items = items[:]
            items.clear()
        yield

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config = session.config
        items = [(self._id(item), item) for item in self._items or ()]
        own_markers = config.option.markexpr
        found = {
            "answers": [self._answer(session, items, each) for each in self._questions],
            "errors": self._errors,
            "default_paths": self._default,
            "default_markers": own_markers,
            "registered": [re.split(r"[:(]", line)[0].strip() for line in config.getini("markers")],
        }
        (self._folder / "answers.json").write_text(json.dumps(found), encoding="utf-8")
        gc.freeze()  # pytest collects garbage five times on its way out

    def _answer(
        self, session: pytest.Session, items: list[tuple[str, Any]], question: dict[str, Any]
    ) -> dict[str, Any]:
        config = session.config
        paths = [*map(self._name, question["paths"])]
        paths += self._default if question["with_default"] else self._always
        ignored = [*map(self._name, question["ignored"])]

        def reaches(name: str) -> bool:
            """Whether a run of this selection would look at a file or a folder."""
            near = any(lies_in(name, path) or lies_in(path, name) for path in paths)
            return near and not any(lies_in(name, path) for path in ignored)

        items = [each for each in items if not any(lies_in(each[0], path) for path in ignored)]
        held = {path: [test for test, _ in items if lies_in(test, path)] for path in paths}
        inside = {test for tests in held.values() for test in tests}
        ids = {id(item): test for test, item in items if test in inside}
        chosen = [item for test, item in items if test in inside]
        marks = [(item, item.own_markers[:], keywords_restorer(item)) for item in chosen]
        default = config.option.markexpr
        if question["markers"] is not None:
            config.option.markexpr = question["markers"]
        # A conftest's hook sees every folder's tests, but only in a run that loads it.
        unloaded = [plugin for folder, plugin in self._conftests(config) if not reaches(folder)]
        hook = config.pluginmanager.subset_hook_caller("pytest_collection_modifyitems", unloaded)
        hook(session=session, config=config, items=chosen)
        tests = {
            ids.get(id(item)) or self._id(item): [mark.name for mark in item.iter_markers()]
            for item in chosen
        }
        config.option.markexpr = default
        for item, own, restore_keywords in marks:  # a hook may have marked it for this one alone
            item.own_markers[:] = own
            restore_keywords()
        broken = any(map(reaches, self._errors))
        return {"tests": tests, "complete": not broken and all(held.values())}

    def _conftests(self, config: pytest.Config) -> list[tuple[str, object]]:
        return [
            (self._name(str(Path(name).parent)), plugin)
            for name, plugin in config.pluginmanager.list_name_plugin()
            if name.endswith("conftest.py") and self._root in Path(name).parents
        ]

    def _id(self, item: pytest.Item) -> str:
        file = getattr(item, "path", None) or item.fspath
        return f"{self._name(str(file))}::{item.nodeid.partition('::')[2]}"

    def _name(self, path: str) -> str:
        """As seen from the project's root, with `/`."""
        if path not in self._names:
            file, colons, test = path.partition("::")
            relative = Path(os.path.relpath(self._root / file, self._root))
            self._names[path] = f"{relative.as_posix()}{colons}{test}"
        return self._names[path]
