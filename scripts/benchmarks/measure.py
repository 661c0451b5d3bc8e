"""Timing commands, and printing one comparison."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOX = [sys.executable, "-m", "nox"]
TIERS = [sys.executable, "-m", "nox_tiers"]
ENV = {k: v for k, v in os.environ.items() if k not in ("PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV")}


def seconds(command, cwd, *, until=None, may_end=False, codes=(0,), **env):
    """The time that a command takes, or takes to print a line that holds `until`."""
    started, lines = time.perf_counter(), []
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=ENV | env,
        shell=isinstance(command, str),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as child:
        for line in child.stdout:
            lines.append(line)
            if until and until in line:
                taken = time.perf_counter() - started
                child.terminate()
                child.communicate()
                return taken
    if (until and not may_end) or child.returncode not in codes:
        sys.exit(f"{command} exited with {child.returncode}:\n{b''.join(lines[-30:]).decode()}")
    return time.perf_counter() - started


def medians(rounds, *sides, warm_up=True):
    for side in sides if warm_up else ():
        side()
    taken = [[side() for side in sides] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*taken, strict=True)]


def row(work, ours, against, theirs, target=None):
    verdict = f"target {target}: {'met' if ours / theirs <= target else 'MISSED'}" if target else ""
    print(
        f"{work} {ours:.3f}s | {against} {theirs:.3f}s | {ours / theirs:.3f} | {verdict}",
        flush=True,
    )


def folder_with(files):
    folder = Path(tempfile.mkdtemp(dir=ENV["SCRATCH"]))
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def empty_session():
    noxfile = "import nox\n@nox.session(venv_backend='none')\ndef empty(session): pass\n"
    folder = folder_with({"noxfile.py": noxfile})
    return lambda: seconds([*NOX, "-s", "empty"], folder)


def latest(project, tier, name="report.json"):
    report = json.loads((project / ".tiers" / tier / "latest.json").read_bytes())
    return json.loads((project / report["evidence"] / name).read_bytes())


def until_the_runner(project, tier, **env):
    return seconds([*NOX, "-s", tier, "--", "--offline"], project, until=b"$ pytest", **env)


def many_tests(count):
    """A project with that many empty tests."""
    test = "import pytest\n@pytest.mark.parametrize('n', range(100))\ndef test_it(n): pass\n"
    files = {f"tests/test_{n}.py": test for n in range(count // 100)}
    return folder_with(files | {"tiers.toml": '[tier.t]\npaths = ["tests"]\nargs = ["-q"]'})
