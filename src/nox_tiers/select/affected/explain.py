"""`--plan --affected`: each chosen test, with its reason."""

import contextlib
import os
import sys
from typing import Any

from nox_tiers.cache.store import Cache
from nox_tiers.history.history import History
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import prepare
from nox_tiers.select.affected.selection import Selection
from nox_tiers.select.affected.session import NO_RECORD, Affected, store_for
from nox_tiers.system import console


def explain(plan: Plan) -> dict[str, Any]:
    """It fills the cache as a run would: only that shows whether the environment or the binary
    has changed. The project and the record stay as they are."""
    console.hide(plan.secret_values(os.environ))
    with Cache() as cache:
        selection = Selection(everything=NO_RECORD)
        notes = [selection.headline(0, 0)]
        if store_for(plan, cache).exists():
            with contextlib.redirect_stdout(sys.stderr):  # which may be JSON
                prepared = prepare(plan, cache, quiet=True)
            affected = Affected(plan, prepared, History(plan.root, plan.variant))
            selection, notes = affected.found, affected.notes(None)
    if selection.may_find_tests and not selection.everything:
        notes.append("Any new test will run too.")
    return {
        "all": bool(selection.everything),
        "tests": selection.chosen,
        "changes": selection.changes,
        "unreached": selection.unreached,
        "notes": notes,
    }
