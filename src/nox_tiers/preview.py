"""`--plan`: what a run would do. What exists only during a run is shown in angle brackets."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nox_tiers.cache.store import Cache
from nox_tiers.config.placeholders import fill
from nox_tiers.config.schema.binary import Binary
from nox_tiers.config.schema.python import Python
from nox_tiers.history.history import History
from nox_tiers.inputs.tree import Tree
from nox_tiers.plan import Plan
from nox_tiers.provision.binary.locate import BinaryUsed, Origin
from nox_tiers.provision.lock import read_lock
from nox_tiers.provision.prepare import Prepared
from nox_tiers.provision.python.environment import Environment
from nox_tiers.provision.python.interpreter import (
    installed_interpreter,
    needed_libraries,
    own_interpreter,
    python_request,
)
from nox_tiers.provision.python.uv import program_in
from nox_tiers.provision.runtimes.recipe import wanted_version
from nox_tiers.runners.choose import can_collect, runner_for
from nox_tiers.sandbox.isolation import isolation_of, wants_namespaces
from nox_tiers.sandbox.variables import places_of, variables_of
from nox_tiers.sandbox.workspace import Folders
from nox_tiers.select.failed import select_failed
from nox_tiers.select.selection import Selection, why_partial
from nox_tiers.system import console, process
from nox_tiers.system.masking import Masker


def show_plans(plans: Sequence[Plan]) -> int:
    previews = [_preview(plan) | _affected(plan) for plan in plans]
    if plans[0].options.json:
        console.answer(previews[0] if len(previews) == 1 else previews)
        return 0
    for plan, preview in zip(plans, previews, strict=True):
        limit = console.duration(plan.timeout) if plan.timeout else "none"
        console.say(f"{plan.variant.session} on {plan.platform.name}")
        network = ", ".join(plan.allowed_hosts) or preview["network"]
        console.say(f"Network: {network}. Time limit: {limit}. Strict: {plan.strict}.")
        if preview["served"]:
            console.say(f"Served: {', '.join(preview['served'])}.")
        if partial := _partial(plan):
            console.say(f"Partial: {partial}.")
        console.say("\nProvision:\n  " + "\n  ".join(preview["provision"] or ["nothing"]))
        console.say("\nCommands:")
        for stage, commands in preview["commands"].items():
            for command in commands:
                console.say(f"  {stage}: {process.quote(command)}")
        console.say()
        variables = preview["variables"].items()
        rows = [(name, found["origin"], found["value"]) for name, found in variables]
        console.table(("Variable", "From", "Value"), rows)
        console.say()
        if affected := preview.get("affected"):
            for test, reason in affected["tests"].items():
                console.say(f"{test}\n  {reason}", foreign=True)
            console.say("\n".join(affected["notes"]), foreign=True)
    return 0


def _preview(plan: Plan) -> dict[str, Any]:
    settings = plan.settings
    runner = runner_for(plan, _selection(plan).choice)
    prepared = Prepared(
        tree=Tree(plan.root, Cache(), []),
        tools=[],
        environment=_environment(plan.root, plan.python) if plan.python else None,
        binary=BinaryUsed("<binary>", Origin.BUILT, "", "", True) if plan.binary else None,
        runtimes={},
        scratch=Path("<cache>"),
        bytecode=Path("<bytecode>"),
    )
    folders = Folders(Path("<run>"))
    ports = dict.fromkeys(plan.services, "<port>")
    canaries = dict.fromkeys(settings.canaries.env, "<canary>")
    in_namespaces = wants_namespaces(plan)
    isolation = isolation_of(deny=not plan.network_open, in_namespaces=in_namespaces)
    found = variables_of(plan, prepared, folders, ports, canaries, isolation, not in_namespaces)
    mask = Masker(plan.secret_values(os.environ)).text

    def filled(commands: Sequence[Sequence[str]]) -> list[list[str]]:
        places = places_of(plan, prepared, folders) | {"port": "<port>", "notes": "<notes>"}
        return [[fill(word, places) for word in command] for command in commands]

    command = [*filled([runner.own])[0], *map(mask, runner.given)]
    variables = {
        name: {"value": mask(variable.value), "origin": variable.origin}
        for name, variable in sorted(found.items())
    }
    for secret in plan.secrets:
        if secret.source:
            continue
        need = "required" if secret.required else "optional"
        origin = f"{need} secret, from {' or '.join(secret.sources)}"
        variables[secret.name] = {"value": "(not set)", "origin": origin}
    return {
        "tier": plan.variant.tier,
        "row": dict(plan.variant.row) or None,
        "platform": plan.platform.name,
        "network": "allow" if plan.network_open else plan.allowed_hosts or "deny",
        "served": [host for service in plan.services.values() for host in service.hosts],
        "timeout": plan.timeout,
        "strict": plan.strict,
        "partial": bool(_partial(plan)),
        "shard": str(plan.options.shard) if plan.options.shard else None,
        "provision": list(_provisions(plan)),
        "command": command,
        "commands": {
            "fetch": filled(settings.fetch),
            "service": filled([service.command for service in plan.services.values()]),
            "before": filled(settings.before),
            "tests": [command],
            "on-failure": filled(settings.on_failure),
            "after": filled(settings.after),
        },
        "variables": variables,
    }


def _selection(plan: Plan) -> Selection:
    if plan.options.failed and can_collect(plan.variant):
        return select_failed(plan, History(plan.root, plan.variant))
    # Which tests are affected is known only once the tier has been prepared.
    return Selection(is_empty=plan.options.affected)


def _partial(plan: Plan) -> str | None:
    return why_partial(plan, _selection(plan)) or runner_for(plan).narrowed


def _environment(root: Path, python: Python) -> Environment:
    folder = Path("<environment>")
    libraries = {}
    if "LD_LIBRARY_PATH" in os.environ:  # only then is it worth looking for the Python
        found = installed_interpreter(python_request(root, python))
        libraries = needed_libraries(found or own_interpreter())
    return Environment(folder, program_in(folder), "", "", libraries=libraries)


def _affected(plan: Plan) -> dict[str, Any]:
    if not plan.options.affected:
        return {}
    from nox_tiers.select.affected.explain import explain  # late: seldom needed

    return {"affected": explain(plan)}


def _provisions(plan: Plan) -> Iterator[str]:
    if python := plan.python:
        parts = [f"extra {name}" for name in python.extras]
        parts += [*(f"group {name}" for name in python.groups), *python.deps]
        if python.kit:
            parts.append("kit")
        with_parts = f", with {', '.join(parts)}" if parts else ""
        yield f"a Python {python.version or '(any)'} environment{with_parts}"
    if plan.binary:
        yield f"binary {plan.binary.name}: {_binary_source(plan, plan.binary)}"
    for name, runtime in plan.runtimes.items():
        yield f"runtime {name} {wanted_version(name, runtime, read_lock(plan.root))}"
    yield from (f"host tool {tool}" for tool in plan.tools)
    yield from (f"host tool {tool} (optional)" for tool in plan.settings.optional_tools)


def _binary_source(plan: Plan, binary: Binary) -> str:
    if plan.settings.binary == "source":
        return "the console script"
    if plan.named_binary:
        return plan.named_binary.path
    return f"from dist/, else {'the cache, else a build' if binary.has_source else 'PATH'}"
