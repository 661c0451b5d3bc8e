"""What a tier needs of the host, checked before any slow work."""

import os
from typing import NamedTuple

from nox_tiers.cache.store import Remember, forgetful
from nox_tiers.config.schema.base import platform_names
from nox_tiers.plan import Plan
from nox_tiers.provision.host_checks import failed_checks
from nox_tiers.provision.tools import Tool, find_tool, tool_name
from nox_tiers.system.errors import PrerequisiteError


class Survey(NamedTuple):
    tools: list[Tool]
    lacks: list[str]
    """Each names what is missing, and how to get it."""
    absent: list[str]
    """The optional secrets that are not set."""
    missing_tools: list[str]
    """Those of `optional-tools` that were not found."""


class LackError(PrerequisiteError):
    def __init__(self, lacks: list[str], *, excusable: bool) -> None:
        super().__init__("\n".join(lacks))
        self.lacks = lacks
        self.excusable = excusable


def require(plan: Plan, remember: Remember) -> Survey:
    if (host := survey(plan, remember)).lacks:
        optional = plan.settings.optional and not plan.strict
        raise LackError(host.lacks, excusable=optional or not _on_its_platform(plan))
    return host


def _on_its_platform(plan: Plan) -> bool:
    return plan.platform.name in platform_names(plan.settings.platforms)


def survey(plan: Plan, remember: Remember = forgetful) -> Survey:
    settings = plan.settings
    found = Survey([], [], [], [])
    if not _on_its_platform(plan):
        allowed = ", ".join(platform_names(settings.platforms))
        found.lacks.append(f"It does not run on {plan.platform.name}.\n  Run it on: {allowed}.")
    for secret in plan.secrets:
        if secret.source:
            continue
        if secret.required:
            fix = f"Set {' or '.join(secret.sources)}."
            found.lacks.append(f"The secret {secret.name} is missing.\n  {fix}")
        else:
            found.absent.append(f"optional secret {secret.name} is not set")
    for path in settings.host_paths:
        if not (plan.root / os.path.expanduser(path)).exists():  # noqa: PTH111
            found.lacks.append(f"The path {path} does not exist.\n  Run on a host that has it.")
    for requirement in dict.fromkeys([*plan.tools, *settings.optional_tools]):
        try:
            found.tools.append(find_tool(requirement, plan.root, remember))
        except PrerequisiteError as error:
            if requirement in plan.tools:
                found.lacks.append(f"{error}{_needed_by(plan, requirement)}")
            else:
                found.missing_tools.append(requirement)
    found.lacks.extend(failed_checks(settings.host_checks, plan.root))
    return found


def _needed_by(plan: Plan, requirement: str) -> str:
    versions = requirement.removeprefix(tool_name(requirement))
    names = [name for name, runtime in plan.runtimes.items() if runtime.node == versions]
    return f" The runtime {names[0]} needs Node.js {versions}." if names else ""
