"""Choosing how a run is held and its network denied, and claiming only what was probed."""

import enum
import shutil
import sys
from collections.abc import Sequence
from typing import NamedTuple

from nox_tiers.inputs import facts
from nox_tiers.plan import Plan
from nox_tiers.sandbox.jail import Jail, Layout, NamespaceJail, NamespacesRefusedError, PlainJail
from nox_tiers.sandbox.workspace import Folders
from nox_tiers.system import process
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.package import INSIDE
from nox_tiers.system.platforms import own_python_variables

WEAKER = "the network is denied only by a Python socket guard and proxy variables, which is weaker"
HOW_TO_ALLOW = "Allow user namespaces on this machine, or pass --no-strict."
# The event alone shows that the hook is in place: nothing is sent.
_GUARD_PROBE = """
import sys
try: sys.audit("socket.gethostbyname", "guard.invalid")
except OSError: print("guarded")
"""


class Isolation(enum.StrEnum):
    NAMESPACE = "namespace"
    GUARD = "guard"
    OPEN = "open"


class Isolated(NamedTuple):
    jail: Jail
    kind: Isolation
    warnings: Sequence[str] = ()
    is_read_only: bool = False

    @property
    def is_plain(self) -> bool:
        return isinstance(self.jail, PlainJail)


def wants_namespaces(plan: Plan) -> bool:
    return plan.platform.os == "linux" and plan.settings.namespaces


def isolation_of(*, deny: bool, in_namespaces: bool) -> Isolation:
    if not deny:
        return Isolation.OPEN
    return Isolation.NAMESPACE if in_namespaces else Isolation.GUARD


def isolate(plan: Plan, folders: Folders, layout: Layout | None, *, deny: bool) -> Isolated:
    """With no `layout`, it does not try namespaces."""
    warnings = []
    cause = "`namespaces` is false" if plan.platform.os == "linux" else "that needs Linux"
    if layout:
        try:
            return _in_namespaces(plan, layout, deny=deny)
        except NamespacesRefusedError as error:
            warnings.append(f"differs from CI: Linux namespaces were refused ({error})")
            cause = "that needs Linux namespaces"
        if plan.strict and (deny or plan.settings.read_only_host):
            raise PrerequisiteError(f"No kernel isolation. This run {warnings[0]}.", HOW_TO_ALLOW)
    folders.guard.mkdir(exist_ok=True)
    shutil.copyfile(INSIDE / "site_hook.py", folders.guard / "sitecustomize.py")
    if deny:
        shutil.copyfile(INSIDE / "socket_guard.py", folders.guard / "nox_tiers_socket_guard.py")
        warnings = [", so ".join([*warnings, WEAKER])]
    if plan.settings.read_only_host is not False:
        warnings.append(_still_writable(plan, cause))
    return Isolated(PlainJail(folders.mark), isolation_of(deny=deny, in_namespaces=False), warnings)


def _in_namespaces(plan: Plan, layout: Layout, *, deny: bool) -> Isolated:
    jail = NamespaceJail(deny_network=deny, layout=layout)
    kind = isolation_of(deny=deny, in_namespaces=True)
    if layout.writable is None:
        return Isolated(jail, kind)
    if not jail.read_only_refusal:
        return Isolated(jail, kind, is_read_only=True)
    try:
        cause = f"that needs Linux 5.12 or later ({jail.read_only_refusal})"
        return Isolated(jail, kind, [_still_writable(plan, cause)])
    except PrerequisiteError:
        jail.close()
        raise


def _still_writable(plan: Plan, cause: str) -> str:
    """The warning, unless a strict run on Linux has asked for a read-only host in so many words."""
    if plan.strict and plan.settings.read_only_host and plan.platform.os == "linux":
        raise PrerequisiteError(
            f"The host cannot be made read-only, as {cause}.",
            "Set `read-only-host = false` for this tier, or pass --no-strict.",
        )
    return f"the host is not read-only, as {cause}"


def prove_the_guard(env: dict[str, str]) -> None:
    python = shutil.which("python", path=env["PATH"]) if "VIRTUAL_ENV" in env else None
    env = env | {facts.VARIABLE: ""}  # this is no test, so the observer must not log its host
    if not python:
        env = own_python_variables() | env
    probed = process.run([python or sys.executable, "-c", _GUARD_PROBE], env=env)
    if "guarded" not in probed.stdout:
        raise PrerequisiteError(
            f"The socket guard did not load, so the network cannot be denied.\n{probed.stderr}",
            'Use a Python that reads PYTHONPATH, or declare network = "allow".',
        )
