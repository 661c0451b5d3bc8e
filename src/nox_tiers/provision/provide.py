"""Getting all that a plan needs, side by side."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

from nox_tiers import console, process
from nox_tiers.config.schema import Python, Runtime
from nox_tiers.handoff import Environment, Provided, RuntimeReady, Tool
from nox_tiers.plan import Plan
from nox_tiers.provision.cache import Cache
from nox_tiers.provision.environment import PYTEST, ensure_environment
from nox_tiers.provision.interpreter import find_interpreter, is_version
from nox_tiers.provision.needs import Survey

_HEAD_START_SECONDS = 20
_Result = TypeVar("_Result")


def provide(plan: Plan, host: Survey, cache: Cache, *, quiet: bool = False) -> Provided:
    from nox_tiers.provision.binary import console_script, locate, override_of

    built = plan.binary if plan.settings.binary == "built" else None
    if built:
        override_of(plan, built)  # a bad value is reported before any slow work
    under_way = threading.Event()

    def later(job: Callable[..., _Result], *arguments: object) -> _Result:
        """A build is the longest job and leaves cores idle, so nothing may delay its beginning."""
        if built:
            under_way.wait(_HEAD_START_SECONDS)
        return job(*arguments, cache)

    with ThreadPoolExecutor(max_workers=2 + len(plan.runtimes)) as pool:
        binary = pool.submit(locate, plan, built, cache, under_way.set) if built else None
        if binary:
            binary.add_done_callback(lambda _: under_way.set())
        python = pool.submit(later, _environment, plan, plan.python) if plan.python else None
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
    notes = []
    if environment and plan.python and not is_version(environment.version, plan.python.version):
        notes.append(f"differs from CI: Python {environment.version}, not {plan.python.version}")
        console.warn(notes[-1])
    return Provided(
        tools=host.tools,
        environment=environment,
        binary=used,
        runtimes={name: job.result() for name, job in runtimes.items()},
        scratch=cache.work_folder("tier", plan.root, plan.variant.tier),
        bytecode=cache.work_folder("bytecode"),
        notes=notes,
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


def _environment(plan: Plan, python: Python, cache: Cache) -> Environment:
    packages = [*PYTEST] if plan.settings.is_pytest else []
    packages += [] if plan.settings.min_coverage is None else ["pytest-cov"]
    interpreter = find_interpreter(python.version, cache, strict=plan.strict)
    return ensure_environment(plan.root, python, interpreter, packages, cache)


def ensure_runtime(
    name: str, runtime: Runtime, python: Python | None, tools: list[Tool], cache: Cache
) -> RuntimeReady:
    from nox_tiers.provision.runtimes import install

    def interpreter() -> Path:
        return find_interpreter(python.version if python else None, cache, strict=False).path

    node = next((str(tool.path) for tool in tools if tool.name == "node"), None)
    found = install(name, runtime, cache, node=node, python=interpreter)
    scratch = cache.work_folder("runtime", name, found.digest)
    return RuntimeReady(found.version, found.command, found.digest, scratch)
