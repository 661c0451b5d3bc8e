"""The project's own pytest settings stand. Whatever else changed the run is recorded."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import private_api
from .events import Events

# pytest's own groups of options that change only how a run is shown, or where its tests run.
_HARMLESS_GROUPS = ("terminal reporting", "xdist")
# These show more, stop sooner or are stricter. No failure can become a pass through them.
_HARMLESS = {"capture", "maxfail", "strict_markers", "basetemp", "setupshow", "cov_report"}
_HARMLESS |= {"quiet"}  # `-q` also sets this value, which belongs to no option


def yield_to_the_project(
    config: pytest.Config, parser: pytest.Parser, args: list[str], settings: dict[str, Any]
) -> None:
    """Move the tier's defaults before `addopts`, since the last of two options wins."""
    for words in settings["defaults"]:
        first = len(args) - len(config.invocation_params.args)
        places = range(max(first, 0), len(args))
        start = next((i for i in places if args[i : i + len(words)] == words), None)
        if start is not None:
            del args[start : start + len(words)]
            if not parser.parse_known_and_unknown_args(words)[1]:  # or its plugin is off
                args[:0] = words
    sources = getattr(config.known_args_namespace, "cov_source", [])
    if settings["adds_coverage"] and len(sources) > 1:
        sources.remove(True)  # our bare --cov would cancel the project's --cov=PACKAGE


def move_cache(config: pytest.Config, folder: Path) -> None:
    """Not with `-o cache_dir`, which is an unknown key under `-p no:cacheprovider`."""
    getini = config.getini

    def with_our_cache(name: str) -> Any:
        return str(folder) if name == "cache_dir" else getini(name)

    config.getini = with_our_cache  # type: ignore[method-assign]


class OwnSettings:
    def __init__(self, settings: dict[str, Any], events: Events, parser: pytest.Parser) -> None:
        self._settings = settings
        self._events = events
        self._parser = parser

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, None, None]:
        # A whole run starts with an empty cache, as in CI, or `--lf` in addopts would shrink it.
        cache = self._events.folder / "pytest-cache"
        move_cache(config, cache)
        if not self._events.worker:
            changed = self._changed_from_outside(config)
            junit = self._parser.parse_known_args(self._committed(config)).xmlpath
            self._events.record(changed=changed, junit=junit)
            if changed and Path(self._settings["pytest_cache"]).is_dir():
                shutil.copytree(self._settings["pytest_cache"], cache / "v")
        yield

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config = session.config
        # Of several conftests outside any package, only the last is in `sys.modules`.
        modules = [*sys.modules.values(), *config.pluginmanager.get_plugins()]
        files = [vars(each).get("__file__") for each in modules if _plain(each)]
        installed = (sys.prefix, sys.base_prefix, str(Path(self._settings["home"]).parent))
        own = {file for file in files if isinstance(file, str) and not file.startswith(installed)}
        self._events.record(loaded=sorted(own), config=config.inipath and str(config.inipath))
        if not self._events.worker:
            self._save_coverage(config)

    def _committed(self, config: pytest.Config) -> list[str]:
        fixed = "" if self._settings["passed_addopts"] else os.environ.get("PYTEST_ADDOPTS", "")
        return [*config.getini("addopts"), *shlex.split(fixed)]

    def _changed_from_outside(self, config: pytest.Config) -> list[str]:
        """The options that pytest's parser reads otherwise for the caller's words."""
        settings = self._settings
        parser = self._parser
        passed = os.environ.get("PYTEST_ADDOPTS", "") if settings["passed_addopts"] else ""
        if not (passed or settings["given"]):
            return []
        committed = self._committed(config)
        without = vars(parser.parse_known_args([*committed, *settings["own"]]))
        words = [*committed, *shlex.split(passed), *settings["own"], *settings["given"]]
        actual = vars(parser.parse_known_args(words))
        groups = list(_HARMLESS_GROUPS)
        if not without.get("cov_source"):  # with no floor, asking for coverage can hide nothing
            groups.append("cov")
        harmless = set(_HARMLESS)
        for group in groups:
            harmless.update(option.dest for option in parser.getgroup(group).options)
        if "--strict-markers" in settings["given"]:  # pytest 9 turns it into `-o strict_markers`
            for values in (without, actual):
                overrides = values["override_ini"] or []
                values["override_ini"] = [o for o in overrides if o != "strict_markers=true"]
        flags = {**private_api.flags_by_destination(parser), "file_or_dir": "a path"}
        changed = []
        for name in {**without, **actual}:
            if name not in harmless and without.get(name) != actual.get(name):
                changed.append(flags.get(name, name))
        return changed

    def _save_coverage(self, config: pytest.Config) -> None:
        """Beside the project's own reports, and with its own settings."""
        coverage = private_api.coverage_of(config)
        if not coverage or config.option.collectonly:
            return
        from coverage import CoverageException

        with contextlib.suppress(CoverageException):  # nothing was measured
            target = Path(self._settings["evidence"], "coverage.json")
            coverage.json_report(outfile=str(target), ignore_errors=True)


def _plain(module: object) -> bool:
    """Asking a lazy module for anything would import it."""
    return type(module) is type(sys)
