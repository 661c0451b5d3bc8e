"""`--failed`: each test that failed or never ran, until it passes."""

from nox_tiers.history.history import History
from nox_tiers.plan import Plan
from nox_tiers.runners.base import Choice
from nox_tiers.select.selection import Selection
from nox_tiers.system.errors import UsageError


def select_failed(plan: Plan, history: History) -> Selection:
    session = plan.variant.session
    if history.failing() is None:
        cause = f"--failed: {session} has no earlier run here."
        raise UsageError(cause, "Run it without --failed first.")
    tests = tests_to_rerun(plan, history)
    if not tests:
        cause = f"--failed: no test failed in {session}, or each has passed since."
        raise UsageError(cause, "Run it without --failed.")
    return Selection(choice=Choice(only=tests))


def tests_to_rerun(plan: Plan, history: History) -> list[str]:
    tests = history.failing() or []
    if plan.settings.paths:
        return [test for test in tests if (plan.root / test.partition("::")[0]).exists()]
    return tests
