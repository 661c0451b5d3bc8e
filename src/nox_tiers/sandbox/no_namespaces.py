"""Why Linux refused the namespaces, as far as the system shows it."""

import errno
import shlex
import sys
from pathlib import Path

from nox_tiers.system.console import ignoring
from nox_tiers.system.files import digest_of


def cause_of(number: int, reason: str) -> str | None:
    """`number` and `reason` are the error of the call that failed."""
    if number == errno.ENOSPC:
        return "a limit in /proc/sys/user/ allows no more: raise `user.max_user_namespaces`"
    if number not in (errno.EPERM, errno.EACCES, errno.ENOSYS):
        return None
    if reason.startswith("unshare") and "Seccomp:\t2" in _read("self/status"):
        return (
            "a seccomp filter forbids them, as Docker's default profile does: start the container "
            "with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined`"
        )
    if reason.startswith("mount /proc"):
        return (
            "parts of /proc are masked, as in Docker: start the container with "
            "`--security-opt systempaths=unconfined`"
        )
    if _read("self/attr/current").startswith("docker-default"):
        return (
            "Docker's AppArmor profile forbids mounts: start the container with "
            "`--security-opt apparmor=unconfined`"
        )
    if _read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
        return f"AppArmor restricts them, as on Ubuntu 24.04: run `{apparmor_command()}`"
    if _read("sys/kernel/unprivileged_userns_clone") == "0":
        return "they are switched off: run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    return None


def apparmor_command() -> str:
    """Lets this Python alone make user namespaces. AppArmor loads the profile at each boot."""
    python = Path(sys.executable).resolve()
    name = f"nox-tiers-{digest_of(python)[:8]}"
    profile = f'abi <abi/4.0>, profile {name} "{python}" flags=(unconfined) {{ userns, }}'
    file = f"/etc/apparmor.d/{name}"
    return f"echo {shlex.quote(profile)} | sudo tee {file} && sudo apparmor_parser -r {file}"


def _read(name: str) -> str:
    with ignoring(OSError):
        return Path("/proc", name).read_text(encoding="utf-8", errors="replace").strip()
    return ""
