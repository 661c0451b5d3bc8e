"""Asking pytest what it collects, in a tier's sandbox with the network denied. No test runs."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence

import msgspec

from nox_tiers.config.options import Options
from nox_tiers.config.project import Project, Variant
from nox_tiers.execute import sandboxed
from nox_tiers.plan import plan_for
from nox_tiers.runners.base import Choice
from nox_tiers.runners.pytest.runner import PytestRunner
from nox_tiers.sandbox.enter import Sandbox
from nox_tiers.sandbox.supervisor import Stop
from nox_tiers.system import process
from nox_tiers.system.errors import TiersError

_PLUGIN = "nox_tiers_probe.survey"
_SECONDS = 900
_FINISHED = (0, 2, 5)  # pytest's exit codes for success, errors in some files, and no test

Tests = dict[str, list[str]]
"""Each test's id, with the names of its markers."""


class Question(msgspec.Struct, frozen=True):
    paths: tuple[str, ...] = ()
    markers: str | None = None
    """None keeps the project's own `-m`."""
    with_default: bool = False
    """Add what pytest collects when it is given no path."""
    ignored: tuple[str, ...] = ()


class Answer(msgspec.Struct, frozen=True):
    tests: Tests
    complete: bool
    """Each of the paths held a test, and none held an error."""


class Collected(msgspec.Struct, frozen=True):
    answers: list[Answer]
    errors: dict[str, str]
    """pytest's report on each file or folder that it could not collect."""
    default_paths: list[str]
    default_markers: str
    registered: list[str]


def ask_pytest(
    project: Project, variant: Variant, questions: Sequence[Question], *options: str
) -> Collected:
    """One collection, with the tier's packages, variables and `args`, for all the questions."""
    with _light_sandbox(project, with_settings(variant, min_coverage=None)) as box:
        asked = box.folders.probe / "questions.json"
        answered = box.folders.probe / "answers.json"
        asked.write_bytes(msgspec.json.encode(questions))
        command = ["pytest", "-p", _PLUGIN, *box.filled(variant.settings.args), *options]
        # Rewriting the tests' assertions would take longer than all the rest.
        command += [f"--tiers-survey={asked}", "--collect-only", "-qq", "--assert=plain"]
        command += ["--maxfail=0", f"--junitxml={os.devnull}"]
        with box.folders.log.open("ab") as log:
            pid = box.supervisor.start(command, output=log.fileno())
        ending = box.supervisor.wait(pid, time.monotonic() + _SECONDS)
        if ending.stopped is Stop.INTERRUPTED:
            raise KeyboardInterrupt
        if ending.stopped or ending.returncode not in _FINISHED or not answered.is_file():
            end = process.tail(box.folders.log.read_text(encoding="utf-8", errors="replace"))
            raise TiersError(f"pytest could not list the tests:\n{end}")
        return msgspec.json.decode(answered.read_bytes(), type=Collected)


def collect_tier(project: Project, variant: Variant) -> Tests:
    """What one tier selects, by the very command that runs it."""
    with _light_sandbox(project, variant) as box:
        return PytestRunner(box.plan, Choice()).collect(box)


def with_settings(variant: Variant, **settings: object) -> Variant:
    return variant._replace(settings=msgspec.structs.replace(variant.settings, **settings))


def cause_of(report: str) -> str:
    """The line of pytest's report on a file that says what went wrong."""
    lines = [line for line in report.splitlines() if line.strip()] or [""]
    marked = [line[1:].strip() for line in lines if line.startswith("E ")]
    return marked[-1] if marked else lines[0]


@contextlib.contextmanager
def _light_sandbox(project: Project, variant: Variant) -> Iterator[Sandbox]:
    """The tier's own, with no built binary, runtimes or mirrors, and on any platform."""
    settings = variant.settings
    light = with_settings(
        variant,
        binary="source" if settings.binary == "source" else None,
        must_start_binary=False,
        platforms=None,
        runtimes=[],
        repositories=[],
        fetch=[],
        host_paths=[],
        tools=[],
        optional_tools=[*settings.tools, *settings.optional_tools],
    )
    plan = plan_for(project, light, Options(offline=True, workers=1, strict=False))
    with sandboxed(plan, echo=False) as box:
        yield box
