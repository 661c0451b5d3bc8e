"""`--previous`: a copy of the last release, for tests of an upgrade."""

from pathlib import Path
from typing import NamedTuple

from nox_tiers.cache.store import Cache
from nox_tiers.plan import Plan
from nox_tiers.provision.binary.bundle import prove_it_starts
from nox_tiers.system import console
from nox_tiers.system.errors import PrerequisiteError, TiersError, UsageError
from nox_tiers.system.files import digest_of


class Previous(NamedTuple):
    executable: Path
    digest: str


def previous_release(plan: Plan, cache: Cache) -> Previous | None:
    given = plan.options.previous
    binary = plan.binary
    if given is None:
        return None
    if not binary:
        raise UsageError("--previous needs a tier with a `binary`.", "Drop it.")
    artifact = (plan.options.cwd / given).resolve()
    if not given or not artifact.exists():
        raise UsageError(f"{given} does not exist.", "Name a binary, its folder or an archive.")
    from nox_tiers.provision.binary.artifact import copy_artifact  # late: few runs need it

    def fill(folder: Path) -> dict[str, str]:
        executable = copy_artifact(artifact, binary.name, folder / "previous")
        printed = " ".join(prove_it_starts(executable, binary).split())
        console.say(f"The previous release starts: {printed[:200]}")
        return {"label": "a previous release", "executable": str(executable.relative_to(folder))}

    try:
        entry = cache.ensure("binaries", digest_of("previous", artifact), fill, refill=True)
    except TiersError as error:
        raise PrerequisiteError(f"--previous {given} cannot be used. {error}") from None
    return Previous(entry.path / entry.notes["executable"], entry.digest)
