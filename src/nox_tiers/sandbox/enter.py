"""The one way into a tier's sandbox, for a run, a shell and the check."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.placeholders import fill
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.sandbox.binary_watch import BinaryWatch
from nox_tiers.sandbox.bytecode import Bytecode, bytecode_of
from nox_tiers.sandbox.furnish import furnish
from nox_tiers.sandbox.isolation import Isolated, Isolation, isolate, prove_the_guard
from nox_tiers.sandbox.output import Output
from nox_tiers.sandbox.secrets import Secrets
from nox_tiers.sandbox.services import Services, free_ports
from nox_tiers.sandbox.supervisor import Ending, Stop, Supervisor
from nox_tiers.sandbox.terminal import on_a_terminal
from nox_tiers.sandbox.variables import places_of, values_of, variables_of
from nox_tiers.sandbox.witnessed import Seen, Sighting, prepare_witness, read_sightings
from nox_tiers.sandbox.workspace import Folders
from nox_tiers.system import console, process
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError, from_os_error
from nox_tiers.system.files import remove
from nox_tiers.system.interrupts import interrupts
from nox_tiers.system.network import network_settings

_FETCH_SECONDS = 1800
_CLOSING_SECONDS = 300  # for each `on-failure` and `after` command


class Closing(NamedTuple):
    """What the sandbox knows of a run once its last command has ended."""

    isolation: Isolation | None = None
    home: Path | None = None
    problems: Sequence[str] = ()
    notes: Sequence[str] = ()
    interrupted: bool = False
    binary_started: bool | None = None
    """Whether the runner or a service started the binary, or None where that cannot be known."""
    read_only_host: bool = False
    """Whether the kernel really refused writes to the host."""
    sightings: Sequence[Sighting] = ()


class Sandbox(NamedTuple):
    plan: Plan
    prepared: Prepared
    folders: Folders
    secrets: Secrets
    isolated: Isolated
    supervisor: Supervisor
    services: Services
    ports: dict[str, str]

    def filled(self, command: Sequence[str]) -> list[str]:
        places = places_of(self.plan, self.prepared, self.folders)
        return [fill(word, places) for word in command]

    def start_services(self) -> Ending:
        self.supervisor.trouble = self.services.casualty
        places = places_of(self.plan, self.prepared, self.folders)
        for name, service in self.plan.services.items():
            if stop := self.supervisor.reason_to_stop(None):
                return stop
            ending = self.services.start(name, service, places | {"port": self.ports[name]})
            if not ending.succeeded:
                return ending
        return Ending(0)

    def run_all(self, key: str, commands: Sequence[Sequence[str]], until: float | None) -> Ending:
        """Run commands of the config in order, up to the first that fails."""
        for argv in map(self.filled, commands):
            self.supervisor.output.say(f"{key}: {process.quote(argv)}")
            with self.supervisor.watch.ignoring_launches():
                ending = self.supervisor.run(argv, until, watched=False)
            if not ending.succeeded:
                stops = {Stop.TIMED_OUT: "timed out", Stop.INTERRUPTED: "was interrupted"}
                how = (
                    stops[ending.stopped]
                    if ending.stopped
                    else f"failed (exit {ending.returncode})"
                )
                problem = f"The `{key}` command `{process.quote(argv)}` {how}."
                return ending._replace(problem=ending.problem or problem)
        return Ending(0)

    def close(self, *, failed: bool) -> Closing:
        """Run `on-failure`, whose own failures are only notes, and then `after`."""
        self.supervisor.trouble = lambda: None
        started, notes = self.supervisor.watch.started(), list(self.isolated.warnings)
        sightings, answered = read_sightings(self.folders), self.supervisor.take_interrupts()
        if failed and not answered:
            notes += self._run_each("on-failure", self.plan.settings.on_failure, answered)
        problems = list(self._run_each("after", self.plan.settings.after, answered))
        interrupted = interrupts.count > 0
        kind, read_only = self.isolated.kind, self.isolated.is_read_only
        home = self.folders.home
        return Closing(kind, home, problems, notes, interrupted, started, read_only, sightings)

    def _run_each(
        self, key: str, commands: Sequence[Sequence[str]], answered: int
    ) -> Iterator[str]:
        """Run each command whatever became of the others, until a signal beyond `answered`."""
        for command in commands:
            if interrupts.count > answered:
                return
            try:
                ending = self.run_all(key, [command], time.monotonic() + _CLOSING_SECONDS)
            except PrerequisiteError as error:
                ending = Ending(problem=str(error))
            if ending.problem:
                yield ending.problem


@contextlib.contextmanager
def enter(
    plan: Plan,
    prepared: Prepared,
    folders: Folders,
    secrets: Secrets,
    log: Path,
    *,
    echo: bool = True,
    fold: bool = True,
) -> Iterator[Sandbox]:
    """On leaving the sandbox, every process has ended and all output is in `log`."""
    bytecode = Bytecode(prepared)
    bytecode.drop_unsealed()
    ports = free_ports(list(plan.services))

    def variables(isolation: Isolation | None, *, plain: bool = False) -> dict[str, str]:
        found = variables_of(plan, prepared, folders, ports, secrets.canaries, isolation, plain)
        return values_of(found)

    @contextlib.contextmanager
    def jailed(*, deny: bool, beneath: dict[str, str]) -> Iterator[Sandbox]:
        isolated = isolate(plan, prepared, folders, places_of(plan, prepared, folders), deny=deny)
        with contextlib.closing(isolated.jail):
            env = beneath | variables(isolated.kind, plain=isolated.is_plain)
            if isolated.kind is Isolation.GUARD:
                prove_the_guard(env)
            binary = prepared.binary.path if prepared.binary else None
            watch = BinaryWatch(binary, isolated.jail, folders.launched)
            supervisor = Supervisor(isolated.jail, env, plan.root, output, watch, folders.probe)
            services = Services(supervisor, folders.evidence)
            try:
                yield Sandbox(
                    plan, prepared, folders, secrets, isolated, supervisor, services, ports
                )
            finally:
                services.stop()

    interrupts.defer()  # from here on the supervisor stops things in order
    with contextlib.ExitStack() as stack:
        if fold:
            stack.enter_context(console.folded(plan.variant.session))
        stack.callback(remove, bytecode_of(folders.root, prepared.bytecode))
        is_shell = echo and not fold
        typed = (is_shell or plan.options.interactive) and on_a_terminal()
        output = Output(log, secrets.masker, echo=echo, typed=typed)
        stack.callback(output.close)
        furnish(plan, prepared, folders, variables(None), secrets.canaries)
        prepare_witness(folders, variables(None), prepared.bytecode)
        if plan.settings.fetch:
            with jailed(deny=False, beneath=network_settings(os.environ)) as box:
                _fetch(box)
            prepare_witness(folders, variables(None), prepared.bytecode)  # that was no test
        with jailed(deny=not plan.network_open, beneath={}) as box:
            for warning in box.isolated.warnings:
                console.warn(warning)
            yield box
    read = (each.name for each in read_sightings(folders) if each.kind is Seen.READ)
    with ignoring(OSError):  # what is not sealed is only compiled again
        bytecode.seal(name for name in read if name.endswith(".py"))
    if output.log_error:
        raise from_os_error(OSError(*output.log_error.args, str(log)))


def _fetch(box: Sandbox) -> None:
    ending = box.run_all("fetch", box.plan.settings.fetch, time.monotonic() + _FETCH_SECONDS)
    if ending.stopped is Stop.INTERRUPTED:
        raise KeyboardInterrupt
    if ending.problem:
        raise PrerequisiteError(ending.problem, "Check the network, and the output above.")
