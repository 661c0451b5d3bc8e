"""`--plan --affected`: each chosen test, with its reason."""

import contextlib
import os
import sys
from typing import Any

from nox_tiers.cache.store import Cache
from nox_tiers.history.history import History
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import prepare
from nox_tiers.select.affected.rules import Guess
from nox_tiers.select.affected.session import NO_RECORD, Affected, has_a_record
from nox_tiers.system import console


def explain(plan: Plan) -> dict[str, Any]:
    """It fills the cache as a run would: only that shows whether the environment or the binary
    has changed. The project and the record stay as they are."""
    console.hide(plan.secret_values(os.environ))
    with Cache() as cache:
        guess = Guess(everything=NO_RECORD)
        notes = [guess.headline(0, 0)]
        if has_a_record(plan, cache):
            with contextlib.redirect_stdout(sys.stderr):  # which may be JSON
                prepared = prepare(plan, cache, quiet=True)
            affected = Affected(plan, prepared, History(plan.root, plan.variant))
            guess = affected.guess
            notes = affected.notes(None)
    if guess.must_collect and not guess.everything:
        notes.append("Any new test will run too.")
    return {
        "all": bool(guess.everything),
        "tests": guess.chosen,
        "changes": guess.changes,
        "unreached": guess.unreached,
        "notes": notes,
    }
