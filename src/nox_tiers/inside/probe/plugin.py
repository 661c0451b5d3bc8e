"""The pytest plugin. `--tiers-probe` names the settings that nox-tiers wrote for this run."""

from __future__ import annotations

import json
import os
import shutil
import signal
import sys
from collections.abc import Generator
from pathlib import Path

import pytest

from .attempts import Attempts
from .crashes import Crashes
from .events import Events
from .hangs import Hangs
from .own_settings import OwnSettings, yield_to_the_project
from .scratch import ScratchKeeper
from .selection import Selection

_HOME_VARIABLES = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--tiers-probe", help="the settings that nox-tiers wrote for this run")


# A wrapper, since pytest-cov reads its options in this same hook, and asks to be first.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    if path := early_config.known_args_namespace.tiers_probe:
        _start(early_config, parser, args, Path(path))
    yield


def _start(config: pytest.Config, parser: pytest.Parser, args: list[str], path: Path) -> None:
    settings = json.loads(path.read_bytes())
    if sys.platform == "win32":  # there a run is stopped by Ctrl-Break, which would skip the report
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    events = Events(path.parent, Path(settings["root"]))
    if events.worker:
        _move_home(settings["home"], f"{settings['home']}-{events.worker}")
    yield_to_the_project(config, parser, args, settings)
    config.pluginmanager.register(OwnSettings(settings, events, parser))
    for part in (Selection, Attempts, Crashes, Hangs):
        config.pluginmanager.register(part(settings, events))
    config.pluginmanager.register(ScratchKeeper(settings, path.parent, events.id_of))
    if settings["choice"]:
        from .affected import register  # late: only `--affected` pays for it

        register(config, settings["choice"], events)


def _move_home(shared: str, own: str) -> None:
    """Before any conftest runs, give this worker its own copy of the home."""
    try:  # noqa: SIM105
        shutil.copytree(shared, own, symlinks=True)
    except OSError:
        pass  # sockets, and files that a service has just removed, stay behind
    for name in _HOME_VARIABLES:
        if os.environ.get(name, "").startswith(shared):
            os.environ[name] = own + os.environ[name][len(shared) :]
    if os.environ.get("HOMEPATH") == os.path.splitdrive(shared)[1]:
        os.environ["HOMEPATH"] = os.path.splitdrive(own)[1]
