"""A tier's services: started on free ports inside its sandbox, watched, and stopped."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import Mapping, Sequence

from nox_tiers.config.placeholders import fill
from nox_tiers.config.schema.base import seconds
from nox_tiers.config.schema.tier import Service
from nox_tiers.sandbox.supervisor import Ending, Stop, Supervisor
from nox_tiers.sandbox.workspace import Folders
from nox_tiers.system.console import ignoring
from nox_tiers.system.package import BARE_PYTHON, INSIDE

# Root seen as another user: files stay ours, and a server that refuses root is content.
_AS_NOBODY = ["unshare", "--map-user=65534", "--map-group=65534", "--"]
_SET_UP_SECONDS = 600
_MOST_NOTES = 20


def free_ports(names: Sequence[str]) -> dict[str, str]:
    with contextlib.ExitStack() as held:
        sockets = {name: held.enter_context(socket.socket()) for name in names}
        for each in sockets.values():
            each.bind(("127.0.0.1", 0))
        return {name: str(each.getsockname()[1]) for name, each in sockets.items()}


class Services:
    def __init__(self, supervisor: Supervisor, folders: Folders) -> None:
        self._supervisor = supervisor
        self._folders = folders
        self._started: dict[str, int] = {}

    def start(self, name: str, service: Service, places: Mapping[str, str]) -> Ending:
        """Return once it is ready, or is known never to be."""
        places = {**places, "notes": str(self._folders.service_notes(name))}
        env = {key: fill(str(value), places) for key, value in service.env.items()}
        with self._folders.service_log(name).open("ab") as log:

            def start(command: Sequence[str], *, watched: bool = False) -> int:
                argv = [fill(word, places) for word in command]
                if service.unprivileged and sys.platform == "linux" and os.geteuid() == 0:
                    argv = [*_AS_NOBODY, self._supervisor.resolve(argv[0]), *argv[1:]]
                return self._supervisor.start(argv, env=env, output=log.fileno(), watched=watched)

            def run(command: Sequence[str], deadline: float) -> Ending:
                with self._supervisor.watch.ignoring_launches():
                    return self._supervisor.wait(start(command), deadline)

            for command in service.before:
                ending = run(command, time.monotonic() + _SET_UP_SECONDS)
                if not ending.succeeded:
                    return self._failed(name, f"could not run `{command[0]}` first", ending)
            self._started[name] = start(service.command, watched=True)
            self._supervisor.services[name] = self._started[name]
            limit = seconds(service.ready.timeout)
            deadline = time.monotonic() + limit
            ending = Ending(0)
            check = service.ready.command or _ready_probe(service)
            while check and not (ending := run(check, deadline)).succeeded:
                if ending.stopped or ending.problem:
                    break
                if reason := self._supervisor.reason_to_stop(deadline):
                    ending = reason
                    break
                time.sleep(0.1)
        if ending.succeeded:
            return ending
        return self._failed(name, f"was not ready within {limit:g}s", ending)

    def notes(self) -> list[str]:
        """The distinct lines that services appended to their `{notes}` files."""
        lines: list[str] = []
        for name in self._started:
            with ignoring(FileNotFoundError):
                text = self._folders.service_notes(name).read_bytes().decode(errors="replace")
                lines += filter(None, text.splitlines())
        notes = list(dict.fromkeys(lines))
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"the evidence has {len(notes) - _MOST_NOTES} more such notes"]
        return notes

    def stop(self) -> None:
        for pid in reversed(self._started.values()):
            if self._supervisor.jail.wait(pid, 0) is None:
                self._supervisor.stop(pid, politely=False)
        self._started.clear()

    def _failed(self, name: str, what: str, ending: Ending) -> Ending:
        if ending.stopped is Stop.INTERRUPTED or ending.problem:
            return ending
        return Ending(problem=self._supervisor.service_problem(name, what))


def _ready_probe(service: Service) -> list[str] | None:
    ready = service.ready
    if not (ready.tcp or ready.http or service.hosts):
        return None
    return [*BARE_PYTHON, str(INSIDE / "wait_for_port.py"), "{port}", ready.http or ""]
