"""The files that `tiers init` copies into a project: ours, and those of a profile."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.load import profiles, read_toml
from nox_tiers.config.noxfile import NOXFILE
from nox_tiers.provision.python.project import pyproject_of, table
from nox_tiers.system.files import walk
from nox_tiers.system.package import FOLDER

_PLAIN_NOXFILE = b"import nox_tiers\n\nnox_tiers.register()\n"


class Profile(NamedTuple):
    name: str
    starter: Path


def starter_files(
    profile: Profile | None, source: str, *, tasks: bool, scripts: bool
) -> dict[str, bytes]:
    """By path. `source` is the requirement from which the scripts install nox-tiers."""
    files = _files_in(FOLDER / "init" / "starter")
    if profile:
        files |= _files_in(profile.starter)
    if not tasks:
        del files["tasks.py"]
    if not scripts:
        files = {name: text for name, text in files.items() if not name.startswith("scripts/")}
        files[NOXFILE] = _PLAIN_NOXFILE  # the usual one hands a plain nox over to scripts/nox
    return {name: _with_source(text, source) for name, text in files.items()}


def _with_source(text: bytes, source: str) -> bytes:
    in_python = f"SOURCE = {json.dumps(source)}".encode()
    in_shell = f"SOURCE={shlex.quote(source)}".encode()
    return text.replace(b'SOURCE = "."', in_python).replace(b'SOURCE="."', in_shell)


def profile_for(root: Path) -> Profile | None:
    """The profile that was written for this project."""
    for name, entry in profiles().items():
        starter = Path(entry.load()).with_name("starter.toml")
        wanted = read_toml(starter).get("project") if starter.is_file() else None
        if wanted and wanted == table(pyproject_of(root), "project").get("name"):
            return Profile(name, starter.with_name("starter"))
    return None


def _files_in(folder: Path) -> dict[str, bytes]:
    found = walk(folder, ["__pycache__"])
    return {name.removesuffix(".in"): Path(entry).read_bytes() for name, entry in found}
