"""One tier's sandbox, from the furnishing of its home to the end of its last process."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nox_tiers import process
from nox_tiers.config.placeholders import fill
from nox_tiers.errors import PrerequisiteError
from nox_tiers.handoff import Ending, Provided
from nox_tiers.interrupts import Interrupts
from nox_tiers.network import network_settings
from nox_tiers.plan import Plan
from nox_tiers.sandbox.isolation import Isolation, isolate
from nox_tiers.sandbox.layout import furnish, lay_out
from nox_tiers.sandbox.output import Output
from nox_tiers.sandbox.services import Services, free_ports, services_of
from nox_tiers.sandbox.supervisor import Supervisor
from nox_tiers.sandbox.workspace import Folders

_FETCH_SECONDS = 1800
_CLOSING_SECONDS = 300  # for each `on-failure` and `after` command


class Sandbox(NamedTuple):
    plan: Plan
    isolation: Isolation
    supervisor: Supervisor
    services: Services
    places: dict[str, str]
    ports: dict[str, str]

    def filled(self, command: Sequence[str]) -> list[str]:
        return [fill(word, self.places) for word in command]

    def start_services(self) -> Ending:
        self.supervisor.trouble = self.services.casualty
        for name, service in services_of(self.plan).items():
            ending = self.services.start(name, service, self.places | {"port": self.ports[name]})
            if not ending.succeeded:
                return ending
        return Ending(0)

    def run_all(self, key: str, commands: Sequence[Sequence[str]], until: float | None) -> Ending:
        """Run commands of the config in order, up to the first that fails."""
        for argv in map(self.filled, commands):
            self.supervisor.output.say(f"{key}: {process.quote(argv)}")
            ending = self.supervisor.run(argv, until)
            if not ending.succeeded:
                how = "timed out" if ending.stopped else f"failed (exit {ending.returncode})"
                problem = f"The `{key}` command `{process.quote(argv)}` {how}."
                return ending._replace(problem=ending.problem or problem)
        return Ending(0)

    def close_with(self, key: str, commands: Sequence[Sequence[str]]) -> list[str]:
        """Run each command whatever became of the others, and return their problems."""
        self.supervisor.trouble = lambda: None
        problems = []
        for command in commands:
            try:
                problem = self.run_all(key, [command], time.monotonic() + _CLOSING_SECONDS).problem
            except PrerequisiteError as error:
                problem = str(error)
            problems += [problem] if problem else []
        return problems


@contextlib.contextmanager
def sealed(
    plan: Plan,
    provided: Provided,
    folders: Folders,
    output: Output,
    interrupts: Interrupts,
    canaries: Mapping[str, str],
) -> Iterator[Sandbox]:
    ports = free_ports(plan.settings.services)
    layout = lay_out(plan, provided, folders, os.environ, ports, canaries)
    furnish(plan, provided, folders, layout, canaries)

    @contextlib.contextmanager
    def jailed(env: dict[str, str], *, deny: bool) -> Iterator[Sandbox]:
        isolation = isolate(plan, folders.root, env, deny=deny)
        with contextlib.closing(isolation.jail):
            env["TIERS_VARIABLES"] = " ".join([env["TIERS_VARIABLES"], *isolation.variables])
            env |= isolation.variables
            supervisor = Supervisor(isolation.jail, env, plan.root, output, interrupts)
            services = Services(supervisor, folders.evidence)
            try:
                yield Sandbox(plan, isolation, supervisor, services, layout.places, ports)
            finally:
                services.stop()

    if plan.settings.fetch:
        with jailed(network_settings(os.environ) | layout.env, deny=False) as box:
            ending = box.run_all("fetch", plan.settings.fetch, time.monotonic() + _FETCH_SECONDS)
        if ending.stopped == "interrupted":
            raise KeyboardInterrupt
        if ending.problem:
            raise PrerequisiteError(ending.problem, "Check the network, and the output above.")
    with jailed(layout.env, deny=not plan.network_open) as box:
        yield box
