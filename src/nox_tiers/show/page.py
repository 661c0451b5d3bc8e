"""One self-contained HTML page for some runs. Its script draws the tests from embedded JSON."""

import base64
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec

from nox_tiers.history.cases import never_finished, tests_of
from nox_tiers.history.evidence import FAILED_TESTS
from nox_tiers.history.flakes import flakes
from nox_tiers.history.report import Status
from nox_tiers.history.stored import Run
from nox_tiers.runners.junit import ALL_TEXTS, LONGEST_TEXT, SHORTEST_TEXT, shortened
from nox_tiers.runners.outcome import Result, Results
from nox_tiers.show import wording
from nox_tiers.show.timeline import timeline
from nox_tiers.system import console
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import write_atomically

_TEMPLATE = Path(__file__).with_name("template")
_LOG_BYTES = 20_000


class GateVerdict(NamedTuple):
    headline: str
    failed: bool
    problems: Sequence[str] = ()


class _About(msgspec.Struct):
    test: str


def write_page(
    file: Path,
    runs: Sequence[Run],
    *,
    root: Path,
    gate: GateVerdict | None = None,
    history: Sequence[Run] = (),
    warnings: Sequence[str] = (),
) -> None:
    """`root` is the project that the rerun commands are for. `history` gives the flaky rates."""
    runs = sorted(runs, key=lambda run: (not run.report.exit_code, run.target, run.shard.index))
    tests = [tests_of(run) for run in runs]
    texts = sum(
        bool(attempt.failure) + bool(attempt.output)
        for results in tests
        for result in results.results
        for attempt in result.attempts
    )
    # The failures share one allowance, so that a run in which all fails still opens quickly.
    limit = max(SHORTEST_TEXT, min(LONGEST_TEXT, ALL_TEXTS // max(texts, 1)))
    notes = list(gate.problems) if gate else [*warnings, *wording.caveats(runs)]
    style, script = (_source(name) for name in ("page.css", "page.js"))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.from_string(_source("page.html")).render(
        headline=gate.headline if gate else wording.headline(runs),
        tone=_tone(runs, gate, notes),
        notes=notes,
        runs=runs,
        flakes=flakes(history or runs),
        data=[_data(root, *each, limit) for each in zip(runs, tests, strict=True)],
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}",
        wording=wording,
        duration=console.duration,
        end_of_log=_end_of_log,
    )
    write_atomically(file, page.encode(errors="replace"))


def _tone(runs: Sequence[Run], gate: GateVerdict | None, notes: Sequence[str]) -> str:
    if gate:
        return "failed" if gate.failed else "passed"
    if any(run.report.exit_code for run in runs):
        return "failed"
    proven = not notes and all(run.report.status == Status.PASSED for run in runs)
    return "passed" if proven else "doubtful"


def _data(root: Path, run: Run, results: Results, limit: int) -> dict[str, object]:
    """Each test is `[id, state, seconds]`, followed by its details if it has any."""
    command = wording.rerun_commands(root, run)
    scratch = dict(_kept_scratch(run))
    tests: list[list[object]] = []
    for result in results.results:
        state = _state(result)
        tests.append([result.test, state, result.seconds])
        if state in ("failed", "flaky"):
            attempts = [
                [attempt.outcome, _cut(attempt.failure, limit), _cut(attempt.output, limit)]
                for attempt in result.attempts
            ]
            details = {"message": _cut(result.message, limit), "attempts": attempts}
            details |= {"rerun": command(result.test), "kept": scratch.get(result.test, "")}
            tests[-1].append(details)
    running = set(results.running)
    for test in never_finished(results):
        if test in running:
            message = "It was still running when the run ended."
            tests.append([test, "unfinished", 0, {"message": message, "rerun": command(test)}])
        else:
            tests.append([test, "not run", 0])
    phases, workers = timeline(run.report, results.results)
    return {
        "name": str(run),
        "target": run.target,
        "rerun": command(None),
        "tests": tests,
        "phases": phases,
        "workers": list(workers.items()),
    }


def _state(result: Result) -> str:
    if result.flaky:
        return "flaky"
    return result.outcome


def _kept_scratch(run: Run) -> Iterator[tuple[str, str]]:
    """Each test whose `tmp_path` is in the evidence, and where."""
    for file in run.folder.glob(f"{FAILED_TESTS}/*/about.json"):
        with ignoring(OSError, msgspec.DecodeError):
            test = msgspec.json.decode(file.read_bytes(), type=_About).test
            yield test, f"{run.report.evidence}/{FAILED_TESTS}/{file.parent.name}"


def _end_of_log(run: Run) -> str:
    file = run.folder / "output.log"
    if file.is_symlink() or not file.is_file():  # a link could lead to any file of this machine
        return ""
    with file.open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
        return wording.uncoloured(log.read().decode(errors="replace"))


def _cut(text: str, limit: int) -> str:
    return shortened(wording.uncoloured(text), limit)


def _source(name: str) -> str:
    return (_TEMPLATE / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    """By this the browser knows our own style and script, and refuses any other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
