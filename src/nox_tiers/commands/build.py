"""`tiers build`: write the release into dist/."""

import argparse
import os
from collections.abc import Iterable

from nox_tiers.cache.store import Cache
from nox_tiers.commands import command_parser
from nox_tiers.config.load import load
from nox_tiers.config.schema.binary import Binary
from nox_tiers.inputs.tree import snapshot
from nox_tiers.provision.binary.dist import Signing, write_release
from nox_tiers.provision.binary.target import Target
from nox_tiers.system import console, platforms
from nox_tiers.system.errors import PrerequisiteError, UsageError
from nox_tiers.system.interrupts import handling_interrupts
from nox_tiers.system.network import passwords_in

parser = command_parser("build")
parser.add_argument(
    "--rebuild", action="store_true", help="build even if the cache has a current binary"
)
parser.add_argument(
    "--any-stamp", action="store_true", help="accept a cached build that names an earlier commit"
)
parser.add_argument(
    "--require-signature",
    action="store_true",
    help="fail if `binary.sign` lacks one of its secrets, and write no unsigned build",
)
parser.add_argument(
    "--strict",
    action=argparse.BooleanOptionalAction,
    help="fail on a stale lock file, as in CI; --no-strict also accepts another Python",
)


def main(words: list[str]) -> int:
    given = parser.parse_args(words)
    project = load()
    strict = platforms.in_ci(os.environ) if given.strict is None else given.strict
    binary = project.config.binary
    if not binary or not binary.has_source:
        fix = "Give [binary] a name, and one of spec, script, entry-point or build."
        raise UsageError(f"{project.file} declares no binary to build.", fix)
    signing = _signing(binary, project.config.ci.sign_secrets, required=given.require_signature)
    with handling_interrupts(), Cache() as cache:
        tree = snapshot(project.root, cache)
        any_python = given.strict is False
        target = Target(tree, binary, platforms.current(), strict=strict, any_python=any_python)
        dist = write_release(target, signing, rebuild=given.rebuild, any_stamp=given.any_stamp)
    remark = ""
    if binary.sign:
        remark = " (signed)" if signing else " (unsigned)"
    for path in (dist.executable, dist.archive):
        console.say(f"Wrote {path.relative_to(project.root).as_posix()}{remark}")
    return 0


def _signing(binary: Binary, names: Iterable[str], *, required: bool) -> Signing | None:
    # Taken out of our own variables, so that no other program can inherit them.
    secrets = {name: os.environ.pop(name, "") for name in names}
    console.hide(passwords_in(os.environ) | secrets)
    command = binary.sign_command(platforms.current().name)
    if not command:
        return None
    missing = ", ".join(name for name, value in secrets.items() if not value)
    if not missing:
        return Signing(command, secrets)
    if required:
        cause = f"The build must be signed, and `binary.sign` lacks {missing}."
        raise PrerequisiteError(cause, "Set each name of `ci.sign-secrets`.")
    console.warn(f"The build is unsigned, because `binary.sign` lacks {missing}.")
    return None
