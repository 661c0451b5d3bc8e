"""The stage `select`. A new shortcut gets a module beside this one, and a branch here."""

from msgspec.structs import replace

from nox_tiers.history.history import History
from nox_tiers.plan import Plan
from nox_tiers.provision.binary.locate import Origin
from nox_tiers.provision.prepare import Prepared
from nox_tiers.select.cached import select_cached
from nox_tiers.select.failed import select_failed
from nox_tiers.select.flaky import earlier_failures
from nox_tiers.select.replay import Replay, select_replay
from nox_tiers.select.selection import Selection, why_partial


def select(plan: Plan, prepared: Prepared, history: History, replay: Replay | None) -> Selection:
    selection = _shortcut(plan, prepared, history, replay)
    is_patched = bool(prepared.binary and prepared.binary.origin is Origin.PATCHED)
    partial = why_partial(plan, selection, is_patched=is_patched)
    cached = select_cached(plan, prepared, partial)
    if cached.earlier_pass:
        return cached
    choice = replace(
        selection.choice,
        seconds=history.seconds() | selection.choice.seconds,
        earlier_failures=earlier_failures(plan, prepared, selection.choice, history),
    )
    notes = [*selection.notes, *cached.notes]
    return replace(selection, choice=choice, partial=partial, notes=notes, files=cached.files)


def _shortcut(plan: Plan, prepared: Prepared, history: History, replay: Replay | None) -> Selection:
    if replay:
        return select_replay(plan, prepared, replay)
    if plan.options.failed:
        return select_failed(plan, history)
    if plan.options.affected:
        from nox_tiers.select.affected.session import select_affected  # late: seldom needed

        return select_affected(plan, prepared, history)
    return Selection()
