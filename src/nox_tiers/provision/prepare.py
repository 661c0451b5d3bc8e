"""Getting all that a plan needs, side by side."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from nox_tiers.cache.store import Cache
from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.tree import Tree
from nox_tiers.plan import Plan
from nox_tiers.provision.binary.locate import BinaryUsed, console_script, locate, named_path
from nox_tiers.provision.host import require
from nox_tiers.provision.python.environment import Environment, ensure_environment
from nox_tiers.provision.python.interpreter import interpreter_for, is_version, python_request
from nox_tiers.provision.runtimes.install import RuntimeReady, ensure_runtime
from nox_tiers.provision.tools import Tool
from nox_tiers.system import console, process
from nox_tiers.system.errors import PrerequisiteError

_HEAD_START_SECONDS = 20
_OLDEST_PYTEST = 7  # the probe uses the hooks that take a pathlib.Path
_Result = TypeVar("_Result")


class Prepared(NamedTuple):
    tree: Tree
    tools: list[Tool]
    environment: Environment | None
    binary: BinaryUsed | None
    runtimes: dict[str, RuntimeReady]
    scratch: Path
    """`{cache}`."""
    bytecode: Path
    notes: list[str]
    seconds: float


def prepare(
    plan: Plan, packages: Sequence[str], tree: Tree, cache: Cache, *, quiet: bool = False
) -> Prepared:
    """`packages` are what the runner needs in the Python environment."""
    started, host = time.monotonic(), require(plan, cache.remember)
    built = plan.binary if plan.settings.binary == "built" else None
    if built:
        named_path(plan, built)  # a bad value is reported before any slow work
    under_way = threading.Event()

    def later(job: Callable[..., _Result], *arguments: object) -> _Result:
        """A build is the longest job and leaves cores idle, so nothing may delay its beginning."""
        if built:
            under_way.wait(_HEAD_START_SECONDS)
        return job(*arguments, cache)

    with ThreadPoolExecutor(max_workers=2 + len(plan.runtimes)) as pool:
        binary = pool.submit(locate, plan, built, tree, under_way.set) if built else None
        if binary:
            binary.add_done_callback(lambda _: under_way.set())
        python = plan.python and pool.submit(later, _environment, plan, plan.python, packages, tree)
        runtimes = {
            name: pool.submit(later, ensure_runtime, name, runtime, plan.python, host.tools)
            for name, runtime in plan.runtimes.items()
        }
        _finish([job for job in (binary, python, *runtimes.values()) if job], cache)

    environment = python.result() if python else None
    used = binary.result() if binary else None
    if plan.binary and environment and not built:
        used = console_script(plan.binary, environment)
    if used and not quiet:
        doubt = "" if used.verified else ", unverified"
        console.say(f"Binary: {used.path} ({used.why}{doubt})")
    # An optional tool that is absent is named only where a test wanted it.
    notes = [f"optional secret {each.name} is not set" for each in plan.secrets if not each.source]
    if environment and plan.python:
        for note in (*_other_python(plan, plan.python, environment, cache), *environment.notes):
            notes.append(note)
            console.warn(note)
    return Prepared(
        tree=tree,
        tools=host.tools,
        environment=environment,
        binary=used,
        runtimes={name: job.result() for name, job in runtimes.items()},
        scratch=cache.work_folder("tier", plan.root, plan.variant.tier),
        bytecode=cache.work_folder("bytecode"),
        notes=notes,
        seconds=time.monotonic() - started,
    )


def _finish(jobs: list["Future[Any]"], cache: Cache) -> None:
    """Wait for all jobs. The first failure, or an interruption, stops the others."""
    pending = set(jobs)
    try:
        while pending:
            done, pending = wait(pending, timeout=0.5, return_when=FIRST_EXCEPTION)
            for job in done:
                job.result()
    finally:
        while not all(job.done() for job in jobs):
            cache.cancelled.set()
            process.end_all()
            wait(jobs, timeout=0.1)


def _environment(
    plan: Plan, python: Python, packages: Sequence[str], tree: Tree, cache: Cache
) -> Environment:
    interpreter = interpreter_for(tree, python, strict=plan.strict)
    environment = ensure_environment(tree, python, interpreter, packages, strict=plan.strict)
    version = environment.packages.get("pytest", "")
    if "pytest" in packages and int(version.partition(".")[0]) < _OLDEST_PYTEST:
        raise PrerequisiteError(
            f"The project has pytest {version}. A tier needs pytest {_OLDEST_PYTEST} or later.",
            'Raise its pin, or run it as it is with `command = ["pytest", ...]`.',
        )
    return environment


def _other_python(plan: Plan, python: Python, environment: Environment, cache: Cache) -> list[str]:
    request = python_request(plan.root, python, cache.remember)
    if is_version(environment.version, request):
        return []
    return [f"differs from CI: Python {environment.version}, not {request}"]
