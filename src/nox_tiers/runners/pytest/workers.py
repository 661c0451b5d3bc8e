"""No more workers than the work pays for. Each starts a Python, and collects every test."""

from collections.abc import Sequence

from nox_tiers.inside.probe.ids import containers_of
from nox_tiers.plan import Plan
from nox_tiers.runners.base import Choice

_SECONDS_FOR_A_WORKER = 2


def paid_workers(plan: Plan, choice: Choice, paths: Sequence[str]) -> int:
    """`paths` are those that the caller named. A number that was asked for by name stands."""
    is_part = plan.options.affected or choice.only or paths
    may_shrink = is_part or (plan.settings.workers == "auto" and not plan.in_ci)
    if plan.workers == 1 or plan.options.workers or plan.options.shard or not may_shrink:
        return plan.workers
    seconds = _expected(plan, choice, choice.only or paths)
    if seconds is None:
        return plan.workers
    return max(1, min(plan.workers, len(seconds), int(sum(seconds) / _SECONDS_FOR_A_WORKER)))


def _expected(plan: Plan, choice: Choice, named: Sequence[str]) -> list[float] | None:
    """The seconds of each test that is to run, as far as earlier runs tell."""
    if left_out := set(choice.left_out_tests):
        return [taken for test, taken in choice.seconds.items() if test not in left_out]
    named = named or plan.settings.paths or []
    wanted, seconds = set(named), []
    unknown = set(wanted)
    for test, taken in choice.seconds.items():
        if found := wanted.intersection([".", *containers_of(test)]):
            unknown -= found
            seconds.append(taken)
    is_one_file = len(named) == 1 and ".py" in named[0] and named != plan.settings.paths
    if is_one_file:  # a new one is most likely small, and the next run will know
        return seconds
    return seconds if named and not unknown else None
