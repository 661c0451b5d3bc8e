"""What the sandbox's processes are doing at the moment of a time-out."""

import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from nox_tiers.system.console import ignoring
from nox_tiers.system.package import INSIDE
from nox_tiers.system.process import quote

_ANSWER_SECONDS = 1
_LONGEST = 200
_PLUMBING = (
    *("/_pytest/", "/pluggy/", "/execnet/", "/xdist/", "/nox_tiers_probe/", "/bin/pytest"),
    *("/site-packages/pytest_", "/nox_tiers_observer/"),
)


def sandbox_processes() -> list[psutil.Process]:
    """A run has no other children while it is in its sandbox."""
    return psutil.Process().children(recursive=True)


def inner_pid(process: psutil.Process) -> int:
    """The number by which a process knows itself, which differs inside a PID namespace."""
    with ignoring(OSError):
        for line in Path(f"/proc/{process.pid}/status").read_bytes().splitlines():
            if line.startswith(b"NSpid:"):
                return int(line.split()[-1])
    return process.pid


def describe(processes: list[psutil.Process], probe: Path) -> str:
    """Each process with its command, below its parent, and its stacks if it is a Python."""
    commands: dict[psutil.Process, list[str]] = {}
    for process in processes:
        with ignoring(psutil.Error):
            words = process.cmdline()
            if words and not any(word.startswith(str(INSIDE)) for word in words):
                commands[process] = words
    files = {process: probe / f"stack-{inner_pid(process)}" for process in commands}
    _ask_for_stacks(files)
    lines = []
    for process, words in commands.items():
        with ignoring(psutil.Error):
            indent = "  " * sum(parent in commands for parent in process.parents())
            short = [Path(word).name if "/environments/" in word else word for word in words]
            lines.append(f"{indent}process {inner_pid(process)}: {quote(short)[:_LONGEST]}")
            lines += [f"{indent}  {line}" for line in _stacks(files[process])]
    return "\n".join(lines)


def _ask_for_stacks(files: dict[psutil.Process, Path]) -> None:
    if sys.platform == "win32":  # there pytest's processes write theirs shortly before the limit
        return
    asked = []
    for process, file in files.items():
        with ignoring(psutil.Error, OSError):
            if Path(process.exe()).name.lower().startswith("python"):
                file.write_bytes(b"")  # it may hold an earlier answer
                process.send_signal(signal.SIGURG)
                asked.append(file)
    deadline = time.monotonic() + _ANSWER_SECONDS
    while time.monotonic() < deadline and not all(f.stat().st_size for f in asked):
        time.sleep(0.02)
    time.sleep(0.05)  # a stack is written line by line


def _stacks(file: Path) -> Iterator[str]:
    """In faulthandler's words, without the frames of pytest itself."""
    with ignoring(OSError):
        text = file.read_text(encoding="utf-8", errors="replace")
        for thread in text.split("\n\n"):
            title, *frames = thread.strip().splitlines() or [""]
            own = [f for f in frames if not any(part in f.replace("\\", "/") for part in _PLUMBING)]
            is_pytests = own != frames and any("_bootstrap_inner" in frame for frame in frames)
            if own and not is_pytests:  # such as a plugin's own thread
                yield from (title, *own)
