"""Asking nox which sessions the project's noxfile offers. This runs the noxfile."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from nox_tiers.config.noxfile import NOXFILE, TAG_VARIABLE, registration
from nox_tiers.config.project import Project
from nox_tiers.system import console, process
from nox_tiers.system.errors import TiersError

_TAG = "nox-tiers"
_EVERY_SESSION = "not no_session_has_this_name"  # or nox lists only those that run by default


class Session(msgspec.Struct, frozen=True):
    name: str
    tags: list[str]


def offered_sessions(root: Path, *options: str) -> list[Session]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("NOX")}
    env |= {TAG_VARIABLE: _TAG, "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "nox", "--list", "--json", "-k", _EVERY_SESSION, *options]
    done = process.run(command, env=env, cwd=root, timeout=300)
    if "No sessions found" in done.stderr:
        return []
    listing = done.stdout[max(0, done.stdout.rfind('[{"session"')) :]  # a noxfile may print too
    try:
        return msgspec.json.decode(listing.partition("\n")[0], type=list[Session])
    except msgspec.DecodeError:
        end = process.tail(done.stdout + done.stderr, 4)
        raise TiersError(f"nox cannot load {NOXFILE}:\n{end}") from None


def noxfile_problems(project: Project) -> Iterator[str]:
    """A project needs no noxfile. One that it has must offer every tier."""
    if not (project.root / NOXFILE).is_file():
        return
    registered = registration(project.root)
    try:
        sessions = offered_sessions(project.root)
    except TiersError as error:
        if registered:
            yield str(error)
        else:  # it may need packages that the project's own nox has
            console.warn(f"{error}\n  Workflows and hints use `tiers run`, which needs no noxfile.")
        return
    ours = {session.name for session in sessions if _TAG in session.tags}
    if registered:
        missing = [tier for tier in project.variants if registered.prefix + tier not in ours]
    else:  # only running it tells the prefix, so any session of ours will do
        missing = [] if ours else list(project.variants)
    if missing:
        clashes = {session.name for session in sessions} & {*missing, "build", "check"}
        call = 'nox_tiers.register(prefix="tier_")' if clashes else "nox_tiers.register()"
        yield (
            f"{NOXFILE} does not offer these tiers as sessions: {', '.join(missing)}.\n"
            f"  Add `import nox_tiers` and `{call}` to it. `tiers init` does that for you."
        )
