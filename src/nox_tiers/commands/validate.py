"""`tiers validate`: inspect a shipped binary, then run the validation tier on a copy of it."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from nox_tiers.cache.store import Cache
from nox_tiers.commands import add_json_option, command_parser
from nox_tiers.commands.run import run_tier
from nox_tiers.config.load import find_root, from_raw, load
from nox_tiers.config.options import Options
from nox_tiers.config.project import Project, Variant
from nox_tiers.config.schema.binary import Binary, Validate
from nox_tiers.config.schema.python import Python
from nox_tiers.provision.binary.artifact import (
    copy_artifact,
    denied_libraries,
    highest_glibc,
    is_one_file_build,
    missing_files,
    platforms_of,
)
from nox_tiers.provision.binary.bundle import prove_it_starts
from nox_tiers.provision.binary.pyinstaller import unpack_one_file
from nox_tiers.sandbox.workspace import Workspace
from nox_tiers.system import console, platforms
from nox_tiers.system.errors import PrerequisiteError, TiersError, UsageError
from nox_tiers.system.git import git
from nox_tiers.system.interrupts import handling_interrupts

parser = command_parser("validate")
parser.add_argument("artifact", type=Path, help="a binary, its folder, a .tar.gz or a .zip")
parser.add_argument("--profile", help="use this profile, so that no checkout is needed")
parser.add_argument(
    "--expect-version",
    metavar="VERSION",
    help="the version that it must print; by default the commit's v* tag",
)
parser.add_argument(
    "--max-glibc", metavar="VERSION", help="use this ceiling in place of validate.max-glibc"
)
parser.add_argument(
    "--previous", type=Path, metavar="ARTIFACT", help="the last release, for tests of an upgrade"
)
parser.add_argument("--inspect-only", action="store_true", help="do not run the validation tier")
add_json_option(parser)


def main(words: list[str]) -> int:
    given = parser.parse_args(words)
    artifact = given.artifact
    profile = given.profile
    version = given.expect_version
    glibc = given.max_glibc
    if not profile and not find_root():
        raise UsageError("There is no project here.", "Name a profile with --profile NAME.")
    project = from_raw(Path.cwd(), "--profile", {"extends": profile}) if profile else load()
    binary = project.config.binary
    rules = project.config.validate
    if not binary or not (tier := rules.tier):
        fix = 'Declare [binary], and name the tier that tests it: [validate] tier = "NAME".'
        raise UsageError(f"{project.file} does not say how to validate a binary.", fix)
    for path in (artifact, given.previous):
        if path and not path.exists():
            raise UsageError(f"{path} does not exist.", "Name a binary, its folder or an archive.")
    if given.previous and given.inspect_only:
        raise UsageError("--previous is for tests, and --inspect-only runs none.", "Drop one.")
    if glibc and not re.fullmatch(r"\d+\.\d+", glibc):
        raise UsageError(f"--max-glibc: expected a version like 2.35, found {glibc!r}.")

    with handling_interrupts(), Workspace(project.root) as workspace:
        bundle = workspace.root / "artifact"
        try:
            executable = copy_artifact(artifact.resolve(), binary.name, bundle)
            rules = replace(rules, max_glibc=glibc or rules.max_glibc)
            problems = list(_inspect(executable, rules, workspace))
            problems = problems or list(_starts_as(executable, binary, version or _tag(project)))
        except PrerequisiteError as error:  # here it is the artifact's fault, not the machine's
            problems = [str(error)]
        if problems:
            raise TiersError("\n  ".join([f"{artifact} failed validation:", *problems]))
        if given.inspect_only:
            console.say(f"{artifact} passed the inspection. No test was run.")
            return 0
        variants = [_without_the_source(variant) for variant in project.variants[tier]]
        # The copy will be gone, and a tier's --binary takes no archive.
        options = Options(
            binary=str(executable),
            previous=given.previous and str(given.previous),
            json=given.json,
            rerun=["tiers", "validate", *words],
        )
        return run_tier(project._replace(variants={tier: variants}), tier, options)


def _inspect(executable: Path, rules: Validate, workspace: Workspace) -> Iterator[str]:
    here = platforms.current().name
    built_for = platforms_of(executable)
    console.say(f"Platform: {', '.join(built_for or ['any (a script)'])}")
    if built_for and here not in built_for:
        yield f"Wrong OS or architecture: it is for {', '.join(built_for)}, and this is {here}."
        return
    files = executable.parent
    has_rules = rules.max_glibc or rules.deny_libraries or rules.require_files
    if has_rules and is_one_file_build(executable):
        files = shutil.copytree(files, workspace.root / "opened", symlinks=True)
        with Cache() as cache:
            unpack_one_file(executable, files / f"inside {executable.name}", workspace.seed, cache)
    if needs := highest_glibc(files):
        console.say(f"Highest glibc needed: {needs[0]} ({needs[1]})")
        if rules.max_glibc and needs[0] > Version(rules.max_glibc):
            yield (
                f"{needs[1]} needs glibc {needs[0]}, above the ceiling of {rules.max_glibc}. "
                "Build on an older system, or raise validate.max-glibc."
            )
    if bundled := denied_libraries(files, rules.deny_libraries):
        yield f"It bundles denied system libraries: {', '.join(bundled)}. Leave them out."
    if missing := missing_files(files, executable.name, rules.require_files):
        yield f"It lacks required files: {', '.join(missing)}. See `validate.require-files`."


def _starts_as(executable: Path, binary: Binary, version: str | None) -> Iterator[str]:
    printed = " ".join(prove_it_starts(executable, binary).split())
    console.say(f"It starts: {printed[:200]}")
    exactly = rf"(?<![\w.])v?{re.escape((version or '').removeprefix('v'))}(?!\w|[.-]\w)"
    if version and not re.search(exactly, printed):
        yield f"Wrong version: expected {version}, but it printed {printed[:200]!r}."


def _tag(project: Project) -> str | None:
    if (reference := os.environ.get("GITHUB_REF", "")).startswith("refs/tags/v"):
        return reference.removeprefix("refs/tags/")
    tags = git(project.root, "tag", "--points-at", "HEAD", "--sort=-creatordate", "v[0-9]*")
    return next(iter((tags or "").split()), None)


def _without_the_source(variant: Variant) -> Variant:
    python = variant.settings.python or (None if variant.settings.command else Python())
    python = python and replace(python, project=False)
    settings = replace(variant.settings, binary="built", python=python, inputs=[])
    return variant._replace(settings=settings)
