"""Getting all that a plan needs, side by side."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nox_tiers.cache.store import Cache
from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.audit import ignored_inputs
from nox_tiers.inputs.declared import declared_inputs
from nox_tiers.inputs.fingerprint import BINARY, Fingerprint
from nox_tiers.inputs.tree import Tree, snapshot
from nox_tiers.plan import Plan
from nox_tiers.provision.binary.locate import BinaryUsed, console_script, locate, named_path
from nox_tiers.provision.host import require
from nox_tiers.provision.previous import Previous, previous_release
from nox_tiers.provision.python.environment import Environment, ensure_environment
from nox_tiers.provision.python.interpreter import interpreter_for, is_version, python_request
from nox_tiers.provision.runtimes.install import RuntimeReady, ensure_runtime, lock_for
from nox_tiers.provision.tools import Tool
from nox_tiers.system import console, process
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.package import VERSION

if TYPE_CHECKING:
    from nox_tiers.provision.mirror import Repositories

_OLDEST_PYTEST = 7  # the probe uses the hooks that take a pathlib.Path


class Prepared(NamedTuple):
    tree: Tree
    tools: list[Tool]
    environment: Environment | None
    binary: BinaryUsed | None
    runtimes: dict[str, RuntimeReady]
    scratch: Path
    """`{cache}`."""
    bytecode: Path
    repositories: "Repositories | None" = None
    previous: Previous | None = None
    declared: Sequence[str] = ()
    """The files of the tree that the tier's config names."""
    ignored: Sequence[str] = ()
    substitutes: Sequence[str] = ()
    """What it holds in place of what the project declares."""
    notes: Sequence[str] = ()
    seconds: float = 0
    fingerprint: Fingerprint = Fingerprint()


def prepare(plan: Plan, cache: Cache, *, quiet: bool = False) -> Prepared:
    tree = snapshot(plan.root, cache, has_checkout=plan.has_checkout)
    started = time.monotonic()
    host = require(plan, cache.remember)
    built = plan.binary if plan.settings.binary == "built" else None
    if built:
        named_path(plan, built)  # a bad value is reported before any slow work
    lock = lock_for(plan)
    previous = previous_release(plan, cache)

    with ThreadPoolExecutor(max_workers=4 + len(plan.runtimes)) as pool:
        binary = built and pool.submit(locate, plan, built, tree)
        python = plan.python and pool.submit(_environment, plan, plan.python, tree)
        runtimes = {
            name: pool.submit(ensure_runtime, name, runtime, plan.python, host.tools, cache, lock)
            for name, runtime in plan.runtimes.items()
        }
        mirrors = pool.submit(_repositories, plan, cache)
        ignored = pool.submit(ignored_inputs, plan, tree)
        _finish([job for job in (binary, python, mirrors, *runtimes.values()) if job], cache)

    environment = python.result() if python else None
    repositories = mirrors.result()
    used = binary.result() if binary else None
    if plan.binary and environment and not built:
        used = console_script(plan.binary, environment)
    if used and not quiet:
        doubt = "" if used.verified else ", unverified"
        console.say(f"Binary: {used.path} ({used.why}{doubt})")
    # An optional tool that is absent is named only where a test wanted it.
    notes = [f"optional secret {each.name} is not set" for each in plan.secrets if not each.source]
    notes += repositories.notes if repositories else []
    substitutes = []
    if environment and plan.python:
        other_python = _other_python(plan, plan.python, environment, cache)
        substitutes = [*other_python, *environment.notes]
        for note in (*other_python, *environment.notes_for(plan.settings)):
            notes.append(note)
            console.warn(note)
        tree = tree.beside(f for f in environment.editables if not f.is_relative_to(plan.root))
    declared = declared_inputs(plan, tree)
    tree = tree.including(declared)
    unlisted = {name for name in tree.statuses.keys() - tree.listed if not name.startswith("../")}
    unlisted &= set(declared)
    generated = environment.written if environment else ()
    prepared = Prepared(
        tree=tree,
        tools=host.tools,
        environment=environment,
        binary=used,
        runtimes={name: job.result() for name, job in runtimes.items()},
        scratch=cache.work_folder("tier", plan.root, plan.variant.tier),
        bytecode=cache.work_folder("bytecode"),
        repositories=repositories,
        previous=previous,
        declared=declared,
        ignored=sorted({*ignored.result(), *unlisted}.difference(generated)),
        substitutes=substitutes,
        notes=notes,
        seconds=time.monotonic() - started,
    )
    return prepared._replace(fingerprint=_fingerprint(plan, prepared))


def _fingerprint(plan: Plan, prepared: Prepared) -> Fingerprint:
    """A new kind of input goes here. `--cached`, `--affected` and the flaky mark then follow it."""
    return Fingerprint.of(
        {
            "nox-tiers": VERSION,
            "the platform": plan.platform.name,
            "the config": plan.config_hash,
            "a variable from your shell": plan.passed_values(os.environ),
            "the Python environment": prepared.environment and prepared.environment.digest,
            BINARY: prepared.binary and prepared.binary.signature,
            "a runtime": {name: runtime.digest for name, runtime in prepared.runtimes.items()},
            "a served repository": prepared.repositories and prepared.repositories.digest,
            "the previous release": prepared.previous and prepared.previous.digest,
            "a tool": {tool.name: tool.signature for tool in prepared.tools},
        }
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


def _repositories(plan: Plan, cache: Cache) -> "Repositories | None":
    if not plan.serves_github:
        return None
    from nox_tiers.provision.mirror import ensure_repositories  # late: few tiers need it

    return ensure_repositories(plan, cache)


def _environment(plan: Plan, python: Python, tree: Tree) -> Environment:
    interpreter = interpreter_for(tree, python, strict=plan.options.strict is not False)
    environment = ensure_environment(tree, python, interpreter, plan.packages, strict=plan.strict)
    version = environment.packages.get("pytest", "")
    if "pytest" in plan.packages and int(version.partition(".")[0]) < _OLDEST_PYTEST:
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
