"""`--plan`: what a run would do. What exists only during a run is shown in angle brackets."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nox_tiers import console, process
from nox_tiers.config.placeholders import fill
from nox_tiers.handoff import BinaryUsed, Environment, Provided
from nox_tiers.plan import Plan
from nox_tiers.provision.uv import program_in
from nox_tiers.redact import Redactor
from nox_tiers.sandbox.layout import lay_out
from nox_tiers.sandbox.workspace import Folders


def show_plans(plans: Sequence[Plan]) -> int:
    previews = [_preview(plan) for plan in plans]
    if plans[0].options.json:
        console.say(json.dumps(previews[0] if len(previews) == 1 else previews, indent=2))
        return 0
    for plan, preview in zip(plans, previews, strict=True):
        limit = console.duration(plan.timeout) if plan.timeout else "none"
        console.say(f"{plan.variant.session} on {plan.platform.name}")
        console.say(f"Network: {preview['network']}. Time limit: {limit}. Strict: {plan.strict}.")
        if plan.partial:
            console.say(f"Partial: {plan.partial}.")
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
    return 0


def _preview(plan: Plan) -> dict[str, Any]:
    settings, python = plan.settings, Path("<environment>")
    provided = Provided(
        tools=[],
        environment=Environment(python, program_in(python), "", "") if plan.python else None,
        binary=BinaryUsed("<binary>", "built", "", "", True) if plan.binary else None,
        runtimes={},
        scratch=Path("<cache>"),
        bytecode=Path("<bytecode>"),
        notes=[],
    )
    ports = dict.fromkeys(settings.services, "<port>")
    canaries = dict.fromkeys(settings.canaries.env, "<canary>")
    layout = lay_out(plan, provided, Folders(Path("<run>")), os.environ, ports, canaries)
    mask = Redactor(plan.secret_values(os.environ)).text

    def filled(commands: Sequence[Sequence[str]]) -> list[list[str]]:
        places = layout.places | {"port": "<port>"}
        return [[fill(word, places) for word in command] for command in commands]

    command = [*filled([plan.runner.own])[0], *map(mask, plan.runner.given)]
    variables = {
        name: {"value": mask(variable.value), "origin": variable.origin}
        for name, variable in sorted(layout.variables.items())
    }
    for secret in (secret for secret in plan.secrets if not secret.source):
        need = "required" if secret.required else "optional"
        origin = f"{need} secret, from {' or '.join(secret.sources)}"
        variables[secret.name] = {"value": "(not set)", "origin": origin}
    return {
        "tier": plan.variant.tier,
        "row": dict(plan.variant.row) or None,
        "platform": plan.platform.name,
        "network": "allow" if plan.network_open else "deny",
        "timeout": plan.timeout,
        "strict": plan.strict,
        "partial": bool(plan.partial),
        "shard": str(plan.options.shard) if plan.options.shard else None,
        "provision": _provisions(plan),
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


def _provisions(plan: Plan) -> list[str]:
    lines = []
    if python := plan.python:
        parts = [f"extra {name}" for name in python.extras]
        parts += [*(f"group {name}" for name in python.groups), *python.deps, *["kit"] * python.kit]
        with_parts = f", with {', '.join(parts)}" if parts else ""
        lines.append(f"a Python {python.version or '(any)'} environment{with_parts}")
    if binary := plan.binary:
        named = plan.options.binary or os.environ.get(binary.path_variable or "=")
        how = (
            named
            or f"from dist/, else {'the cache, else a build' if binary.has_source else 'PATH'}"
        )
        how = "the console script" if plan.settings.binary == "source" else how
        lines.append(f"binary {binary.name}: {how}")
    lines += [f"runtime {name} {runtime.version}" for name, runtime in plan.runtimes.items()]
    lines += ["the mock model"] * plan.mock_model
    lines += [f"host tool {tool}" for tool in plan.tools]
    return lines + [f"host tool {tool} (optional)" for tool in plan.settings.optional_tools]
