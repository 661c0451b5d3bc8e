import errno
import shlex
import sys
from pathlib import Path

from nox_tiers.sandbox import no_namespaces


def test_under_apparmor_the_fix_is_a_stored_profile_for_this_python_alone(monkeypatch):
    settings = {"sys/kernel/apparmor_restrict_unprivileged_userns": "1"}
    monkeypatch.setattr(no_namespaces, "_read", lambda name: settings.get(name, ""))
    cause = no_namespaces.cause_of(errno.EACCES, "mount /: Permission denied")
    _, profile, *rest = shlex.split(cause.split("`")[1])
    assert f'"{Path(sys.executable).resolve()}" flags=(unconfined) {{ userns, }}' in profile
    assert rest[-1].startswith("/etc/apparmor.d/")
    assert "sysctl" not in cause
