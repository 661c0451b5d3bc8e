"""AI runtimes, installed once into the cache. A warm call starts no process and no download."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.cache.store import Cache, Entry
from nox_tiers.config.load import load
from nox_tiers.config.schema.python import Python
from nox_tiers.config.schema.runtime import LATEST, Runtime
from nox_tiers.plan import Plan
from nox_tiers.provision.lock import FILE, Lock, NpmPin, PypiPin, not_pinned, read_lock
from nox_tiers.provision.python.interpreter import Interpreter, find_interpreter, is_version
from nox_tiers.provision.python.uv import program_in
from nox_tiers.provision.runtimes.recipe import (
    Recipe,
    built_in_lock,
    default_version,
    recipe_for,
    wanted_version,
)
from nox_tiers.provision.tools import Tool
from nox_tiers.system import console, platforms, process
from nox_tiers.system.errors import PrerequisiteError


class RuntimeReady(NamedTuple):
    version: str
    command: list[str]
    digest: str
    scratch: Path


def lock_for(plan: Plan) -> Lock | None:
    """The project's lock. If it has one, that must pin each runtime that the config asks for."""
    lock = read_lock(plan.root) if plan.runtimes else None
    if not lock:
        return None
    for name, runtime in plan.runtimes.items():
        if runtime.url or runtime.version == LATEST or name in plan.options.runtime:
            continue
        recipe = recipe_for(name, runtime, wanted_version(name, runtime, lock), plan.platform)
        if not recipe.pin_in(lock):
            not_pinned(f"{recipe.label} ({recipe.request})", strict=plan.strict)
    return lock


def ensure_runtime(
    name: str,
    runtime: Runtime,
    python: Python | None,
    tools: Sequence[Tool],
    cache: Cache,
    lock: Lock | None = None,
) -> RuntimeReady:
    node = next((str(tool.path) for tool in tools if tool.name == "node"), None)
    version = wanted_version(name, runtime, lock)
    if version == LATEST:
        from nox_tiers.provision.runtimes.versions import newest  # late, as below

        version = newest(name, runtime, python, cache)
        console.say(f"The latest {name} is {version}")
    recipe = recipe_for(name, runtime, version, platforms.current())
    pin = _pin(recipe, lock)

    def fill(folder: Path) -> dict[str, str]:
        from nox_tiers.provision.runtimes import npm, program, pypi  # late: requests takes 70 ms

        if recipe.pypi:
            interpreter = interpreter_of(name, runtime, python, cache)
            notes = pypi.install(recipe, pin, folder, interpreter.path)
        elif recipe.npm:
            origin = f"in {FILE}" if recipe.pin_in(lock) else "recorded in nox-tiers"
            notes = npm.install(recipe, pin, origin, folder, node, cache.cancelled)
        else:
            notes = program.from_url(recipe, folder, cache.cancelled)
        return notes | {"label": recipe.label}

    entry = cache.ensure("runtimes", recipe.key(pin), fill)
    if not _still_runs(entry):
        console.debug(f"cache miss: {recipe.label}: its Python is gone, or the cache was moved")
        entry = cache.ensure("runtimes", recipe.key(pin), fill, refill=True)
    scratch = cache.work_folder("runtime", name, entry.digest)
    return RuntimeReady(version, _command(name, entry, node), entry.digest, scratch)


def bisect_commands(plan: Plan, ran: Mapping[str, str]) -> list[str]:
    """For a failed run: a command for each `latest` runtime that is not at its pinned version."""
    commands = []
    for name, version in ran.items():
        if plan.runtimes[name].version != LATEST:
            continue
        pinned = load(plan.root).config.runtime[name].version
        if pinned in (None, LATEST):
            pinned = default_version(name, read_lock(plan.root))
        if pinned != version:
            words = ["tiers", "bisect", plan.variant.tier, name]
            words += ["--good", pinned or "VERSION", "--bad", version]
            words += [f"--row={key}={value}" for key, value in plan.variant.row.items()]
            commands.append(process.quote(words))
    return commands


def is_cached(name: str, runtime: Runtime, version: str, lock: Lock | None, cache: Cache) -> bool:
    try:
        recipe = recipe_for(name, runtime, version, platforms.current())
    except PrerequisiteError:  # it is not made for this platform
        return False
    entry = cache.find("runtimes", recipe.key(_pin(recipe, lock)))
    return entry is not None and _still_runs(entry)


def interpreter_of(name: str, runtime: Runtime, python: Python | None, cache: Cache) -> Interpreter:
    """The tier's Python, unless the runtime cannot run on it."""
    for request in (python.version if python else None, runtime.python):
        found = find_interpreter(request, cache, strict=False)
        if is_version(found.version, runtime.python):
            return found
    raise PrerequisiteError(
        f"The runtime {name} needs Python {runtime.python}, and none was found.",
        f"Install one: `uv python install '{runtime.python}'`.",
    )


def _pin(recipe: Recipe, lock: Lock | None) -> NpmPin | PypiPin | None:
    return recipe.pin_in(lock) or recipe.pin_in(built_in_lock())


def _still_runs(entry: Entry) -> bool:
    """An environment outlives neither the Python that it was made from, nor a move."""
    if "python" not in entry.notes:
        return True
    return Path(entry.notes["python"]).exists() and entry.notes["made-in"] == str(entry.path)


def _command(name: str, entry: Entry, node: str | None) -> list[str]:
    program = str(entry.path / entry.notes["program"])
    if entry.notes["runs-on"] == "python":
        # -I ignores every PYTHON* variable, and -B keeps tests from writing into the cache.
        return [str(program_in(entry.path)), "-I", "-B", "-X", "utf8", program]
    if entry.notes["runs-on"] != "node":
        return [program]
    if not node:
        fix = f'Add the version that it needs to [runtime.{name}], as in `node = ">=20"`.'
        raise PrerequisiteError(f"The runtime {name} is a Node.js script.", fix)
    return [node, program]
