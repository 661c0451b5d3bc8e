"""The one way into a tier's sandbox, for a run, a shell and the check."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.placeholders import fill
from nox_tiers.inputs.facts import Fact, Kind, Log, paths_of
from nox_tiers.network.gateway import Gateway, Hosts
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.sandbox.binary_watch import BinaryWatch
from nox_tiers.sandbox.bytecode import Bytecode, bytecode_of
from nox_tiers.sandbox.home import write_home
from nox_tiers.sandbox.hosts import TierHosts, hosts_of
from nox_tiers.sandbox.isolation import (
    Isolated,
    Isolation,
    isolate,
    prove_the_guard,
    wants_namespaces,
)
from nox_tiers.sandbox.jail import NamespaceJail
from nox_tiers.sandbox.layout import copy_out_of_tmp, layout_of
from nox_tiers.sandbox.output import Output
from nox_tiers.sandbox.programs import Program, programs_in
from nox_tiers.sandbox.secrets import Secrets
from nox_tiers.sandbox.services import Services, free_ports
from nox_tiers.sandbox.supervisor import Ending, Stop, Supervisor
from nox_tiers.sandbox.terminal import on_a_terminal
from nox_tiers.sandbox.variables import PROXY, places_of, values_of, variables_of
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
    facts: Sequence[Fact] = ()
    hosts: Hosts = Hosts()
    cpu_seconds: float | None = None
    """Of the runner and the commands before it, with all that they waited for."""
    programs: Sequence[Program] = ()


class Sandbox(NamedTuple):
    plan: Plan
    prepared: Prepared
    folders: Folders
    secrets: Secrets
    isolated: Isolated
    supervisor: Supervisor
    services: Services
    ports: dict[str, str]
    gateway: Gateway | None

    def filled(self, command: Sequence[str]) -> list[str]:
        places = places_of(self.plan, self.prepared, self.folders)
        return [fill(word, places) for word in command]

    def start_services(self) -> Ending:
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
                how = f"failed (exit {ending.returncode})"
                if ending.stopped:
                    how = "timed out" if ending.stopped is Stop.TIMED_OUT else "was interrupted"
                problem = f"The `{key}` command `{process.quote(argv)}` {how}."
                return ending._replace(problem=ending.problem or problem)
        return Ending(0)

    def close(self, *, failed: bool) -> Closing:
        """Run `on-failure`, whose own failures are only notes, and then `after`."""
        self.supervisor.services.clear()  # the end of one must not stop these commands
        binary_started = self.supervisor.watch.started()
        facts = Log(self.folders.facts).facts()
        cpu_seconds = self.isolated.jail.cpu_seconds()
        answered = self.supervisor.take_interrupts()
        notes = list(self.isolated.warnings)
        if failed and not answered:
            notes += self._run_each("on-failure", self.plan.settings.on_failure, answered)
        problems = list(self._run_each("after", self.plan.settings.after, answered))
        notes += self.services.notes()
        jail = self.isolated.jail
        if self.isolated.is_read_only and isinstance(jail, NamespaceJail):
            words = [*self.plan.settings.args, *self.plan.options.runner_args]
            notes += copy_out_of_tmp(jail, words)
        if self.gateway:
            for host, cause in sorted(self.gateway.failures.items()):
                notes.append(f"{host} is permitted, but could not be reached: {cause}")
        return Closing(
            isolation=self.isolated.kind,
            home=self.folders.home,
            problems=problems,
            notes=notes,
            interrupted=interrupts.count > 0,
            binary_started=binary_started,
            read_only_host=self.isolated.is_read_only,
            facts=facts,
            hosts=hosts_of(self.gateway, facts),
            cpu_seconds=cpu_seconds,
            programs=programs_in(facts),
        )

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
    is_shell: bool = False,
) -> Iterator[Sandbox]:
    """On leaving the sandbox, every process has ended and all output is in `log`."""
    bytecode = Bytecode(prepared)
    ports = free_ports(list(plan.services))

    declared = values_of(variables_of(plan, prepared, folders, ports, secrets.canaries))

    interrupts.defer()  # from here on the supervisor stops things in order
    with contextlib.ExitStack() as stack:
        # Done while the jail starts, which is mostly waiting.
        dropping = stack.enter_context(ThreadPoolExecutor(1)).submit(bytecode.drop_unsealed)
        if fold:
            stack.enter_context(console.folded(plan.variant.session))
        stack.callback(remove, bytecode_of(folders.root, prepared.bytecode))
        typed = (is_shell or plan.options.interactive) and on_a_terminal()
        output = Output(log, secrets.masker, echo=echo, typed=typed)
        stack.callback(output.close)
        hosts = TierHosts(plan, folders, ports, declared)
        write_home(plan, prepared, folders, declared, secrets.canaries)
        _begin_the_log(folders, declared, prepared.bytecode)
        if plan.settings.fetch:
            with _jailed(plan, prepared, folders, secrets, ports, output, hosts=None) as box:
                dropping.result()
                _fetch(box)
            _begin_the_log(folders, declared, prepared.bytecode)  # that was no test
        with _jailed(plan, prepared, folders, secrets, ports, output, hosts=hosts) as box:
            dropping.result()
            for warning in box.isolated.warnings:
                console.warn(warning)
            yield box
    read = paths_of(Log(folders.facts).facts(), Kind.READ, Kind.IMPORTED)
    with ignoring(OSError):  # what is not sealed is only compiled again
        bytecode.seal(name for name in read if name.endswith(".py"))
    if output.log_error:
        raise from_os_error(OSError(*output.log_error.args, str(log)))


@contextlib.contextmanager
def _jailed(
    plan: Plan,
    prepared: Prepared,
    folders: Folders,
    secrets: Secrets,
    ports: dict[str, str],
    output: Output,
    *,
    hosts: TierHosts | None,
) -> Iterator[Sandbox]:
    """With no `hosts`, commands have the caller's own network."""
    layout = None
    if wants_namespaces(plan):
        layout = layout_of(plan, prepared, folders, places_of(plan, prepared, folders))
        if hosts:
            layout = hosts.added_to(layout, prepared)
    isolated = isolate(plan, folders, layout, deny=bool(hosts) and not plan.network_open)
    with contextlib.ExitStack() as stack:
        stack.callback(isolated.jail.close)
        gateway = None
        isolation = None
        env = network_settings(os.environ)
        if hosts:
            isolated = isolated._replace(warnings=[*isolated.warnings, *hosts.warnings()])
            gateway = stack.enter_context(hosts.gateway(isolated))
            isolation = isolated.kind
            env = {}
        if gateway and gateway.proxy:
            ports = ports | {PROXY: str(gateway.proxy.getsockname()[1])}
        env |= values_of(
            variables_of(
                plan, prepared, folders, ports, secrets.canaries, isolation, isolated.is_plain
            )
        )
        if isolation is Isolation.GUARD:
            prove_the_guard(env)
        binary = prepared.binary.path if prepared.binary else None
        watch = BinaryWatch(binary, isolated.jail, folders.launched)
        supervisor = Supervisor(isolated.jail, env, plan.root, output, watch, folders)
        services = Services(supervisor, folders)
        stack.callback(services.stop)
        yield Sandbox(
            plan=plan,
            prepared=prepared,
            folders=folders,
            secrets=secrets,
            isolated=isolated,
            supervisor=supervisor,
            services=services,
            ports=ports,
            gateway=gateway,
        )


def _begin_the_log(folders: Folders, given: dict[str, str], bytecode: Path) -> None:
    """The observer learns the names of the caller's other variables, and never their values."""
    withheld = os.environ.keys() - given.keys()
    log = Log(folders.facts)
    log.begin(run=folders.root, withheld=withheld, bytecode=bytecode, stacks=folders.probe)


def _fetch(box: Sandbox) -> None:
    ending = box.run_all("fetch", box.plan.settings.fetch, time.monotonic() + _FETCH_SECONDS)
    if ending.stopped is Stop.INTERRUPTED:
        raise KeyboardInterrupt
    if ending.problem:
        raise PrerequisiteError(ending.problem, "Check the network, and the output above.")
