"""Running `tiers` on a machine that differs from this one, made from Linux namespaces."""

import sys

TIERS = (sys.executable, "-m", "nox_tiers")
# Not root, and with no capabilities, while the test's own files stay readable.
AS_ORDINARY_USER = ("unshare", "--map-user=1000", "--map-group=1000", *TIERS)


def after(setup):
    """`tiers`, once a shell command has changed a private copy of the mounts and the network."""
    return ("unshare", "-Urmn", "sh", "-ec", f'{setup}\nexec "$@"', "sh", *TIERS)


WITHOUT_NAMESPACES = after(
    "for kind in user pid net; do echo 0 > /proc/sys/user/max_${kind}_namespaces; done"
)
