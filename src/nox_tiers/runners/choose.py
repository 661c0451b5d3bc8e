"""Which runner a tier has."""

from nox_tiers.config.project import Variant
from nox_tiers.plan import Plan
from nox_tiers.runners.base import Choice, Runner
from nox_tiers.runners.command import CommandRunner
from nox_tiers.runners.pytest.runner import PytestRunner


def runner_for(plan: Plan, choice: Choice | None = None) -> Runner:
    if plan.settings.command:
        return CommandRunner(plan, plan.settings.command)
    return PytestRunner(plan, choice or Choice())


def can_collect(variant: Variant) -> bool:
    """Whether its runner can list its tests without running them."""
    return not variant.settings.command
