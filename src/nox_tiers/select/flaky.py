"""The failures of earlier runs in which nothing was different. A test that passes now is flaky."""

import os

from nox_tiers.history.history import History
from nox_tiers.inputs.audit import outputs_of
from nox_tiers.inputs.scan import TooManyFilesError
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.runners.base import Choice
from nox_tiers.runners.choose import runner_for
from nox_tiers.runners.outcome import Attempt
from nox_tiers.select.manifest import scan_inputs
from nox_tiers.system.files import digest_of


def earlier_failures(
    plan: Plan, prepared: Prepared, choice: Choice, history: History
) -> dict[str, Attempt]:
    states = history.failed_states()
    if not states:
        return {}
    now = state_of(plan, prepared, choice)
    return history.failures_in([run for run, state in states.items() if state == now])


def state_of(plan: Plan, prepared: Prepared, choice: Choice) -> str | None:
    """Two runs have the same one if their files, options and fingerprints are the same."""
    tree = prepared.tree
    try:
        files = scan_inputs(plan, prepared)
    except TooManyFilesError:
        return None
    # The content of what git lists is known, so a file that was only saved again is the same.
    scanned = {}
    for name, item in files.items():
        scanned[name] = item.shape if name in tree.statuses else item
    listed = tree.digest(set(tree.names) - outputs_of(plan, tree, []))
    runner = runner_for(plan)
    options = [runner.own, runner.given, plan.options.shard, choice.only, plan.uses_network]
    # It goes into reports, and must not let anyone test a guess at a secret.
    salt = tree.cache.remember("salt", lambda: os.urandom(16).hex())
    return digest_of(salt, prepared.fingerprint.key, listed, scanned, options)
