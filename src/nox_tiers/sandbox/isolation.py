"""Choosing how a run is held and its network denied, and claiming only what was probed."""

import os
import shutil
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from nox_tiers import process
from nox_tiers.errors import PrerequisiteError
from nox_tiers.network import DEAD_PROXY
from nox_tiers.plan import Plan
from nox_tiers.sandbox.jail import PROBES, Jail, NamespaceJail, NamespacesRefusedError, PlainJail

WEAKER = "the network is denied only by a Python socket guard and dead proxies, which is weaker"
HOW_TO_ALLOW = (
    "Allow user namespaces (on Ubuntu 24.04: "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`), or pass --no-strict."
)
# The event alone shows that the hook is in place: nothing is sent.
_GUARD_PROBE = """
import sys
try: sys.audit("socket.gethostbyname", "guard.invalid")
except OSError: print("guarded")
"""


class Isolation(NamedTuple):
    jail: Jail
    kind: Literal["namespace", "guard", "open"]
    variables: dict[str, str]
    warning: str | None


def isolate(plan: Plan, folder: Path, env: dict[str, str], *, deny: bool) -> Isolation:
    refusal = ""
    if sys.platform == "linux" and plan.settings.namespaces:
        try:
            visible = [plan.root, folder, Path(env["PYTHONPYCACHEPREFIX"])]
            jail = NamespaceJail(deny_network=deny, visible=visible)
            return Isolation(jail, "namespace" if deny else "open", {}, None)
        except NamespacesRefusedError as error:
            refusal = f"differs from CI: Linux namespaces were refused ({error})"
        if plan.strict and deny:
            raise PrerequisiteError(f"No kernel isolation. This run {refusal}.", HOW_TO_ALLOW)
    if not deny:
        return Isolation(PlainJail(), "open", {}, refusal or None)
    warning = f"{refusal}, so {WEAKER}" if refusal else WEAKER
    return Isolation(PlainJail(), "guard", _guard(folder / "guard", env), warning)


def _guard(folder: Path, env: dict[str, str]) -> dict[str, str]:
    folder.mkdir(exist_ok=True)
    shutil.copyfile(PROBES / "guard.py", folder / "sitecustomize.py")
    path = os.pathsep.join(filter(None, [str(folder), env.get("PYTHONPATH")]))
    variables = DEAD_PROXY | {"PYTHONPATH": path}
    python = shutil.which("python", path=env["PATH"]) if "VIRTUAL_ENV" in env else None
    probed = process.run([python or sys.executable, "-c", _GUARD_PROBE], env=env | variables)
    if "guarded" not in probed.stdout:
        raise PrerequisiteError(
            f"The socket guard did not load, so the network cannot be denied.\n{probed.stderr}",
            'Use a Python that reads PYTHONPATH, or declare network = "allow".',
        )
    return variables
