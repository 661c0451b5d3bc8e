"""`tiers build`: write the release into dist/."""

import argparse
import os

from nox_tiers.cache.store import Cache
from nox_tiers.commands import command_parser
from nox_tiers.config.load import load
from nox_tiers.inputs.tree import snapshot
from nox_tiers.provision.binary.dist import write_release
from nox_tiers.provision.binary.target import Target
from nox_tiers.system import console, platforms
from nox_tiers.system.errors import UsageError
from nox_tiers.system.interrupts import handling_interrupts

parser = command_parser("build")
parser.add_argument(
    "--rebuild", action="store_true", help="build even if the cache has a current binary"
)
parser.add_argument(
    "--any-stamp", action="store_true", help="accept a cached build that names an earlier commit"
)
parser.add_argument("--strict", action=argparse.BooleanOptionalAction, help="as for `run`")


def main(words: list[str]) -> int:
    given, project = parser.parse_args(words), load()
    strict = platforms.in_ci(os.environ) if given.strict is None else given.strict
    binary = project.config.binary
    if not binary or not binary.has_source:
        fix = "Give [binary] a name, and one of spec, script, entry-point or build."
        raise UsageError(f"{project.file} declares no binary to build.", fix)
    with handling_interrupts(), Cache() as cache:
        target = Target(snapshot(project.root, cache), binary, platforms.current(), strict=strict)
        dist = write_release(target, rebuild=given.rebuild, any_stamp=given.any_stamp)
    for path in (dist.executable, dist.archive):
        console.say(f"Wrote {path.relative_to(project.root).as_posix()}")
    return 0
