"""Running commands in a jail, against a deadline, and stopping them in an orderly way."""

import contextlib
import enum
import os
import shutil
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.sandbox.binary_watch import BinaryWatch
from nox_tiers.sandbox.jail import Command, Jail
from nox_tiers.sandbox.output import Output
from nox_tiers.sandbox.terminal import on_a_terminal, relayed_terminal, taking_the_terminal
from nox_tiers.sandbox.workspace import Folders
from nox_tiers.system import console, process
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.interrupts import interrupts
from nox_tiers.system.package import BARE_PYTHON
from nox_tiers.system.platforms import own_python_variables

# Seconds after each signal, usually and in a hurry: pytest writes its report upon SIGINT.
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
_ESCALATION = ((signal.SIGINT, 10, 2), (signal.SIGTERM, 2, 0.5), (_KILL, 2, 0.5))


class Stop(enum.StrEnum):
    TIMED_OUT = "timed-out"
    INTERRUPTED = "interrupted"


class Ending(NamedTuple):
    """How a command in the sandbox ended. A `problem` is one that its exit code does not tell."""

    returncode: int | None = None
    stopped: Stop | None = None
    problem: str | None = None
    stacks: str = ""
    """After a time-out: the processes at that moment, with their Python stacks."""

    @property
    def succeeded(self) -> bool:
        return self == Ending(0)


class Supervisor:
    def __init__(
        self,
        jail: Jail,
        env: Mapping[str, str],
        root: Path,
        output: Output,
        watch: BinaryWatch,
        folders: Folders,
    ) -> None:
        self.jail = jail
        self.env = env
        self.output = output
        self.watch = watch
        self.services: dict[str, int] = {}
        """The process of each running service. If one ends, the command in hand is stopped."""
        self._root = root
        self._folders = folders
        self._answered = 0

    def start(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: int | None = None,
        output: int | None = None,
        watched: bool = False,
    ) -> int:
        """Only a `watched` command counts as a user of the binary."""
        variables = {**self.env, **(env or {})}
        if tuple(argv[: len(BARE_PYTHON)]) == BARE_PYTHON:
            variables = own_python_variables() | variables
        program = self.resolve(argv[0])
        binary = self.watch.before_start(program) if watched else None
        command = Command([program, *argv[1:]], variables, str(self._root), binary)
        with Path(os.devnull).open("rb") as closed:
            source = closed.fileno() if stdin is None else stdin
            try:
                sink = self.output.sink if output is None else output
                return self.jail.start(command, source, sink)
            except OSError as error:
                fix = (
                    "Check that it is executable, and that a script begins with a working #! line."
                )
                raise PrerequisiteError(f"{program}: {error.strerror}.", fix) from None

    def resolve(self, program: str) -> str:
        if Path(program).name != program:
            return os.path.normpath(self._root / program)
        if found := shutil.which(program, path=self.env["PATH"]):
            return found
        fix = f'Install it, and declare it in the tier: tools = ["{program}"].'
        raise PrerequisiteError(f"`{program}` is not on the tier's PATH.", fix)

    def run(
        self,
        argv: Sequence[str],
        deadline: float | None,
        *,
        attended: bool = False,
        watched: bool = True,
        meanwhile: Callable[[], None] | None = None,
        before_stopping: Callable[[], None] = lambda: None,
    ) -> Ending:
        """`attended` gives the command the user's standard input."""
        if self._newly_interrupted():
            return Ending(stopped=Stop.INTERRUPTED)
        with contextlib.ExitStack() as stack:
            if attended and on_a_terminal():
                tty = stack.enter_context(relayed_terminal(self.output.write))
                command = taking_the_terminal([self.resolve(argv[0]), *argv[1:]], self.env)
                term = {"TERM": os.environ.get("TERM", "xterm")}
                pid = self.start(command, env=term, stdin=tty, output=tty, watched=watched)
            else:
                pid = self.start(argv, stdin=0 if attended else None, watched=watched)
            return self.wait(pid, deadline, before_stopping, meanwhile)

    def wait(
        self,
        pid: int,
        deadline: float | None,
        before_stopping: Callable[[], None] = lambda: None,
        meanwhile: Callable[[], None] | None = None,
    ) -> Ending:
        while (code := self.jail.wait(pid, 0.05)) is None:
            if meanwhile:
                meanwhile()
            if ending := self.reason_to_stop(deadline):
                before_stopping()
                if ending.stopped is Stop.TIMED_OUT:
                    ending = ending._replace(stacks=self._stacks())
                return ending._replace(returncode=self.stop(pid))
        return Ending(code)

    def reason_to_stop(self, deadline: float | None) -> Ending | None:
        if self._newly_interrupted():
            return Ending(stopped=Stop.INTERRUPTED)
        if deadline is not None and time.monotonic() >= deadline:
            return Ending(stopped=Stop.TIMED_OUT)
        problem = self.ended_service()
        return Ending(problem=problem) if problem else None

    def ended_service(self) -> str | None:
        """The message for a service that has ended on its own."""
        for name, pid in self.services.items():
            if (code := self.jail.wait(pid, 0)) is not None:
                del self.services[name]
                return self.service_problem(name, f"died (exit {code})")
        return None

    def service_problem(self, name: str, what: str) -> str:
        path = self._folders.service_log(name)
        with path.open("rb") as log:
            log.seek(max(0, path.stat().st_size - 65536))
            end = process.tail(log.read().decode(errors="replace"))
        return f"The service `{name}` {what}. The end of its log:\n{end or '    (empty)'}"

    def stop(self, pid: int, *, politely: bool = True) -> int | None:
        """INT, then TERM, then KILL. Another Ctrl-C skips a wait."""
        # Actions kills a cancelled step after 10 s, and `after` and the report must fit in them.
        hurry = interrupts.count and console.under_actions()
        for number, patience, in_a_hurry in _ESCALATION[0 if politely else 1 :]:
            seconds = in_a_hurry if hurry else patience
            self.jail.signal(pid, number)
            until = time.monotonic() + seconds
            while time.monotonic() < until and not self._newly_interrupted():
                if (code := self.jail.wait(pid, 0.05)) is not None:
                    return code
        return None

    def take_interrupts(self) -> int:
        """Count the signals so far as answered, so that they stop no later command."""
        self._answered = interrupts.count
        return self._answered

    def _stacks(self) -> str:
        from nox_tiers.sandbox import stacks  # late: psutil is slow to import

        return stacks.describe(stacks.sandbox_processes(), self._folders.probe)

    def _newly_interrupted(self) -> bool:
        before = self._answered
        return self.take_interrupts() > before
