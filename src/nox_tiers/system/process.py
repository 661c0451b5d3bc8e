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

from nox_tiers.system import console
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
        self._survivors: dict[int, list[psutil.Process]] = {}
        """For each child that has ended, the processes that it left in its session."""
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
        log_command(argv, cwd)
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

    def wait(self, child: "subprocess.Popen[bytes]", seconds: float | None) -> int | None:
        """Its exit code, if it ends in time. What it leaves in its session stays in the family."""
        if child.returncode is None and _has_ended(child, seconds):
            self._survivors[child.pid] = _members_of_session(child.pid)
        return child.returncode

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
            sessions = self._sessions()
            members = [each for each in psutil.process_iter() if self._owns(each, sessions)]
            for member in members:
                with ignoring(psutil.Error):
                    members += [kid for kid in member.children() if kid not in members]
            for member in members:
                with ignoring(psutil.Error):
                    member.kill()
            if not members:
                return
            time.sleep(0.02)

    def _sessions(self) -> set[int]:
        """The sessions that are certainly still ours. A session has the id of the child that
        began it, and once it is empty the system may give that id to any other process."""
        sessions = {child.pid for child in self._children if child.returncode is None}
        for session, survivors in self._survivors.items():
            for survivor in survivors:
                if _session_of(survivor.pid) == session and survivor.is_running():
                    sessions.add(session)
        return sessions

    def _owns(self, process: "psutil.Process", sessions: set[int]) -> bool:
        import psutil

        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
            if _session_of(process.pid) in sessions:
                return True
            try:
                variables = process.environ()
            except psutil.AccessDenied:
                variables = {}
            if variables:
                return self._mark in variables.get(MARKER, "").split()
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


def _has_ended(child: "subprocess.Popen[bytes]", seconds: float | None) -> bool:
    try:
        child.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def _session_of(pid: int) -> int | None:
    if sys.platform == "win32":
        return None
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _members_of_session(session: int) -> list["psutil.Process"]:
    import psutil

    members = []
    for pid in psutil.pids():
        if _session_of(pid) == session:
            with ignoring(psutil.Error):
                members.append(psutil.Process(pid))
    return members


def log_command(argv: Sequence[str], cwd: Path | str | None = None) -> None:
    """For TIERS_DEBUG. The variables are left out, since they may hold credentials."""
    place = f" in {cwd}" if cwd else ""
    console.debug(f"running{place}: {quote(argv)}")


def signal_group(child: "subprocess.Popen[bytes]", number: int) -> None:
    """Signal a child of a `Family`, and the processes in its group."""
    if child.returncode is not None:  # its id may be another's by now
        return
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
            if spare_daemons:
                _has_ended(child, timeout)
            else:
                family.wait(child, timeout)
        finally:
            _running.discard(family)
            timed_out = child.returncode is None
            if timed_out or not spare_daemons:
                family.end()
        if child.returncode:
            console.debug(f"{words[0]} exited with {child.returncode}")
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
