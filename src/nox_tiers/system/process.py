"""Starting processes so that they, and all that they start, can be ended."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError

if TYPE_CHECKING:
    import psutil

MARKER = "TIERS_FAMILY"
Stream = int | IO[bytes]


def family_variables(mark: str) -> dict[str, str]:
    # Marks add up, so that an outer family still finds the members of an inner one.
    return {MARKER: f"{os.environ.get(MARKER, '')} {mark}".strip()}


class Family:
    """Processes started together. A marker variable finds those that detach; on Windows a job
    object holds them."""

    def __init__(self, mark: str | None = None) -> None:
        self._mark = mark or os.urandom(8).hex()
        self._children: list[subprocess.Popen[bytes]] = []
        if sys.platform == "win32":
            from nox_tiers.system.windows_job import Job

            self._job = Job()

    def start(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path | str | None,
        stdin: Stream,
        stdout: Stream,
        stderr: Stream = subprocess.STDOUT,
    ) -> "subprocess.Popen[bytes]":
        if sys.platform == "win32":
            launch = self._job.popen
        else:
            launch = subprocess.Popen
        child = launch(
            argv,
            env={**env, **family_variables(self._mark)},
            cwd=cwd,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        self._children.append(child)
        return child

    def end(self) -> None:
        if sys.platform == "win32":
            self._job.end()
        else:
            self._kill_members()
        for child in self._children:
            child.wait()

    def _kill_members(self) -> None:
        import psutil

        for _ in range(100):  # a member may fork between our looking and our killing
            members = [process for process in psutil.process_iter() if self._owns(process)]
            for member in members:
                with ignoring(psutil.Error):
                    members += [kid for kid in member.children() if kid not in members]
            for member in members:
                with ignoring(psutil.Error):
                    member.kill()
            if not members:
                return
            time.sleep(0.02)

    def _owns(self, process: "psutil.Process") -> bool:
        import psutil

        if sys.platform == "win32":
            raise NotImplementedError
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
            if any(os.getsid(process.pid) == child.pid for child in self._children):
                return True
            with ignoring(psutil.AccessDenied):
                if variables := process.environ():
                    return self._mark in variables.get(MARKER, "")
            return self._is_stray(process)
        except (psutil.Error, OSError):
            return False

    def _is_stray(self, process: "psutil.Process") -> bool:
        """macOS hides the variables of its own programs, such as /bin/sh. But a run's mark is the
        name of its folder, so an orphan that works there, or names a file there, is the run's."""
        if sys.platform == "win32":
            raise NotImplementedError
        if process.ppid() != 1 or process.terminal():  # the user may be looking around there
            return False
        return any(f"/{self._mark}/" in f"{word}/" for word in (process.cwd(), *process.cmdline()))


def signal_group(child: "subprocess.Popen[bytes]", number: int) -> None:
    """Signal a child of a `Family`, and the processes in its group."""
    # With no console, Python 3.11 on Windows terminates the child and raises SystemError.
    with ignoring(OSError, SystemError):
        if sys.platform == "win32":
            child.send_signal(signal.CTRL_BREAK_EVENT if number == signal.SIGINT else number)
        else:
            os.killpg(child.pid, number)


class Completed(NamedTuple):
    returncode: int
    stdout: str
    stderr: str
    timed_out: bool


_running: set[Family] = set()


def run(
    argv: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    timeout: float | None = None,
    stdin: bytes = b"",
    spare_daemons: bool = True,
) -> Completed:
    """Run to the end. A time-out or an interruption ends every descendant too."""
    family = Family()
    # Files, not pipes: a daemon that keeps them open cannot make us wait.
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        given.write(stdin)
        given.seek(0)
        words = [os.fspath(word) for word in argv]
        child = family.start(words, env=env, cwd=cwd, stdin=given, stdout=out, stderr=err)
        _running.add(family)
        try:
            with ignoring(subprocess.TimeoutExpired):
                child.wait(timeout)
        finally:
            _running.discard(family)
            if (timed_out := child.poll() is None) or not spare_daemons:
                family.end()
        return Completed(child.returncode, _read(out), _read(err), timed_out)


def check(
    what: str,
    argv: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    timeout: float = 3600,
    fix: str = "",
) -> str:
    """The output of a provisioning command, or an error that shows the end of its log."""
    try:
        done = run(argv, env=env, cwd=cwd, timeout=timeout, spare_daemons=False)
    except OSError as error:
        raise PrerequisiteError(f"{what} failed: {argv[0]}: {error.strerror}", fix) from None
    if done.timed_out or done.returncode:
        how = "timed out" if done.timed_out else f"failed (exit {done.returncode})"
        raise PrerequisiteError(f"{what} {how}:\n{tail(done.stdout + done.stderr)}", fix)
    return done.stdout


def end_all() -> None:
    """End what other threads are waiting for in `run`."""
    for family in list(_running):
        family.end()


def tail(log: str, lines: int = 25) -> str:
    return "\n".join(f"    {line[:1000]}" for line in log.strip().splitlines()[-lines:])


def quote(argv: Sequence[str]) -> str:
    """A command as it would be typed into this system's shell."""
    return subprocess.list2cmdline(argv) if sys.platform == "win32" else shlex.join(argv)


def _read(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
