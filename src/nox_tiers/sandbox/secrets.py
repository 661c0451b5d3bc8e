"""What a run must keep out of its output: the tier's secrets, and its canaries."""

import os
from typing import NamedTuple

from nox_tiers.plan import Plan
from nox_tiers.system import console
from nox_tiers.system.masking import Masker


class Secrets(NamedTuple):
    masker: Masker
    canaries: dict[str, str]
    """The fake secret of each canary variable and file."""

    def leaked_canaries(self) -> list[str]:
        return [name for name in self.canaries if name in self.masker.seen]


def hide_secrets(plan: Plan) -> Secrets:
    """Make the canaries, and from now on mask them and the secrets."""
    declared = plan.settings.canaries
    canaries = {name: os.urandom(12).hex() for name in (*declared.env, *declared.files)}
    values = plan.secret_values(os.environ)
    # Actions masks a secret line by line.
    for line in set("\n".join(values.values()).splitlines()):
        if line.strip():
            console.workflow_command("add-mask", line)
    console.hide(values | canaries)
    return Secrets(Masker(values | canaries), canaries)
