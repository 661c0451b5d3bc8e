"""What a run will execute: all of the tier's tests, some, none, or an earlier pass."""

from typing import TYPE_CHECKING

import msgspec

from nox_tiers.inputs.scan import Scan
from nox_tiers.plan import Plan
from nox_tiers.runners.base import SELECTION_CHANGED, Choice

if TYPE_CHECKING:
    from nox_tiers.select.affected.session import Affected
    from nox_tiers.select.cached import Pass


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    choice: Choice = Choice()
    is_empty: bool = False
    earlier_pass: "Pass | None" = None
    partial: str | None = None
    """Why the run is no proof of the tier."""
    heading: str = ""
    """What to say before the tests start."""
    notes: list[str] = []
    files: Scan | None = None
    """The inputs before the run, if its pass can be kept for `--cached`."""
    affected: "Affected | None" = None

    @property
    def runs_tests(self) -> bool:
        return not (self.is_empty or self.earlier_pass)


def why_partial(plan: Plan, selection: Selection, *, is_patched: bool = False) -> str | None:
    """The one list of what makes a run partial before it starts."""
    options = plan.options
    settings = plan.settings
    if options.failed or selection.choice.only is not None:
        return SELECTION_CHANGED
    if selection.is_empty or not selection.choice.is_whole:
        return "it ran only what was affected"
    if is_patched:
        return "its binary was patched"
    if options.runtime:
        return "it had another version of a runtime"
    if options.interactive:
        return "it was interactive"
    if options.repeat:
        return "it was repeated"
    if (options.retries or 0) > settings.retries:
        return "it had more retries than the tier allows"
    if options.offline and (settings.uses_network or settings.secrets):
        return "it was taken offline"
    return None
