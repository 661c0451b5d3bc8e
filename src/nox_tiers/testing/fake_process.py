"""What runs when a fake command is called, and the state that it shares with the test."""

import contextlib
import copy
import importlib.util
import json
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from nox_tiers.system.files import write_atomically
from nox_tiers.system.process import quote

REJECTED = 97  # unlike any exit code that the subject is likely to handle
State = dict[str, Any]


@dataclass(frozen=True)
class Call:
    args: list[str]
    cwd: str
    stdin: str = ""
    exit_code: int | None = None  # None until the call has ended


@dataclass(frozen=True)
class Reply:
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0


Behaviour = Callable[[Call, Any], object]


def load(folder: Path) -> State:
    with FileLock(folder / "lock"):
        state: State = json.loads((folder / "state.json").read_bytes())
        return state


def save(folder: Path, state: State) -> None:
    write_atomically(folder / "state.json", json.dumps(state, indent=1).encode())


@contextlib.contextmanager
def transaction(folder: Path) -> Iterator[State]:
    with FileLock(folder / "lock"):
        state = json.loads((folder / "state.json").read_bytes())
        yield state
        save(folder, state)


def replace_world(state: State, world: Any) -> None:
    """Keep the world before the last change, which is what a stale read sees."""
    world = json.loads(json.dumps(world))
    if world != state["world"]:
        state["earlier_world"] = state["world"]
        state["world"] = world


def main(folder: Path, settings: dict[str, Any]) -> int:
    # Input is read before the lock is taken, or `fake | fake` would deadlock.
    stdin = sys.stdin.read() if settings.get("reads_stdin") else ""
    call = Call(sys.argv[1:], str(Path.cwd()), stdin)
    with transaction(folder) as state:
        position = len(state["calls"])
        state["calls"].append(asdict(call))
        fault = _take_fault(state, call)
    if fault and "reply" in fault:
        reply = Reply(**fault["reply"])
    elif "real" in settings:
        reply = Reply(exit_code=_forward([settings["real"], *call.args]))
    else:
        reply = _answer(folder, settings["behaviour"], call, stale=bool(fault))
    with transaction(folder) as state:
        state["calls"][position]["exit_code"] = reply.exit_code
    sys.stdout.buffer.write(reply.stdout.encode(errors="surrogateescape"))
    sys.stderr.buffer.write(reply.stderr.encode(errors="surrogateescape"))
    return reply.exit_code


def _take_fault(state: State, call: Call) -> dict[str, Any] | None:
    """Count the call against each fault that it matches, and take the first that is now due."""
    due = None
    for fault in state["faults"]:
        if call.args[: len(fault["args"])] == fault["args"]:
            fault["countdown"] -= 1
            if fault["countdown"] == 0 and due is None:
                due = fault
    if due:
        state["faults"].remove(due)
    return due


def _forward(argv: list[str]) -> int:
    code = subprocess.call(argv)
    return code if code >= 0 else 128 - code  # a signal, as a shell reports it


def _answer(folder: Path, location: list[str], call: Call, *, stale: bool) -> Reply:
    command = quote([folder.name, *call.args])
    try:
        behaviour = _import(*location)
        with transaction(folder) as state:
            if stale and "earlier_world" not in state:
                raise LookupError("A stale read needs a world that has changed at least once.")
            world = copy.deepcopy(state["earlier_world" if stale else "world"])
            if (answer := behaviour(call, world)) is not None:
                reply = _as_reply(answer)
                if not stale:
                    replace_world(state, world)
                return reply
        problem = f"The fake does not know the call `{command}`."
    except (Exception, SystemExit):
        problem = f"The fake crashed on `{command}`:\n{traceback.format_exc()}"
    with transaction(folder) as state:
        state["rejected"].append(problem)
    return Reply(stderr=f"{problem}\n", exit_code=REJECTED)


def _as_reply(answer: object) -> Reply:
    if isinstance(answer, Reply):
        return answer
    return Reply(answer if isinstance(answer, str) else json.dumps(answer) + "\n")


def _import(module_name: str, file: str, name: str) -> Behaviour:
    """By its file, because pytest gives test modules names that cannot be imported."""
    spec = importlib.util.spec_from_file_location(module_name, file)
    assert spec and spec.loader
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    behaviour: Behaviour = getattr(module, name)
    return behaviour
