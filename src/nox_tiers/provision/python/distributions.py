"""Reading what an environment holds."""

import csv
import json
import os
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from nox_tiers.provision.python.project import path_in
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import digest_of
from nox_tiers.system.platforms import WINDOWS

_RESOLVED_BY = ("Name:", "Requires-Dist:", "Requires-Python:", "Provides-Extra:")
# These tell when and how a package was installed, and not what it is.
_OF_THE_INSTALL = ("/uv_cache.json", "/uv_build.json", "/REQUESTED", "/direct_url.json")


class LocalPackage(NamedTuple):
    """A package that was installed from a folder or an archive on this machine."""

    name: str
    source: str
    editable: bool

    @property
    def folder(self) -> Path:
        return Path(self.source)


def site_packages(environment: Path) -> Path:
    return next(environment.glob("Lib/site-packages" if WINDOWS else "lib/*/site-packages"))


def normal(name: str) -> str:
    return "-".join(name.lower().replace("_", " ").replace(".", " ").replace("-", " ").split())


def versions_in(environment: Path) -> dict[str, str]:
    return {name: info.stem.partition("-")[2] for name, info in _infos(environment)}


def local_packages_in(environment: Path) -> list[LocalPackage]:
    """The installer records where each came from, in direct_url.json (PEP 610)."""
    found = []
    for name, info in _infos(environment):
        if (record := info / "direct_url.json").is_file():
            origin = json.loads(record.read_bytes())
            if origin["url"].startswith("file:") and "vcs_info" not in origin:
                editable = origin.get("dir_info", {}).get("editable", False)
                source = Path(path_in(origin["url"])).resolve()
                found.append(LocalPackage(name, str(source), editable))
    return found


def demands_in(environment: Path) -> dict[str, list[str]]:
    """The lines of each package's metadata that a resolver acts on."""
    found = {}
    for name, info in _infos(environment):
        text = (info / "METADATA").read_text(encoding="utf-8", errors="replace")
        headers = text.partition("\n\n")[0].splitlines()
        found[name] = sorted(line for line in headers if line.startswith(_RESOLVED_BY))
    return found


def still_fits(
    environment: Path, demands: Mapping[str, list[str]], versions: Mapping[str, str]
) -> bool:
    """Whether the packages that were chosen for these demands and versions are still right."""
    from packaging.requirements import InvalidRequirement, Requirement  # late: not on a warm run

    if demands_in(environment) != demands:
        return False
    moved = dict(versions_in(environment).items() - versions.items())
    for line in (line for lines in demands.values() for line in lines) if moved else ():
        with ignoring(InvalidRequirement):  # the other headers
            wanted = Requirement(line.removeprefix("Requires-Dist:"))
            name = normal(wanted.name)
            if name in moved and not wanted.specifier.contains(moved[name], prereleases=True):
                return False
    return True


def drop_bytecode(environment: Path, packages: Container[str], prefix: Path) -> None:
    """Python takes a file of the same size, installed in the same second, for the old one."""
    site = site_packages(environment)
    for name, path, _ in _recorded_files(environment):
        if name in packages and path.endswith(".py"):
            twin = prefix / site.relative_to(site.anchor) / path
            for compiled in twin.parent.glob(f"{twin.stem}.*.pyc"):
                compiled.unlink(missing_ok=True)


def _recorded_files(environment: Path) -> Iterator[tuple[str, str, str]]:
    """Each installed file: its package, its path from site-packages, and its hash."""
    for name, info in _infos(environment):
        if (record := info / "RECORD").is_file():
            rows = csv.reader(record.read_text(encoding="utf-8").splitlines())
            yield from ((name, row[0], row[1]) for row in rows if row)


def digest_of_packages(environment: Path) -> str:
    """The same for two environments that hold the same, wherever and whenever they were made."""
    site, files = site_packages(environment), {}
    for _, path, recorded in _recorded_files(environment):
        if path.startswith("..") and (site / path).is_file():  # a script names its environment
            files[path] = digest_of(
                (site / path).read_bytes().replace(os.fsencode(environment), b"")
            )
        elif not path.endswith(_OF_THE_INSTALL):
            files[path] = recorded
    return digest_of(files)


def _infos(environment: Path) -> Iterator[tuple[str, Path]]:
    for info in sorted(site_packages(environment).glob("*.dist-info")):
        yield normal(info.stem.partition("-")[0]), info


def unreleased_packages(environment: Path) -> list[Path]:
    """The .dist-info folders of what came from a folder or a URL, where one version number can
    stand for any content."""
    origins = site_packages(environment).glob("*.dist-info/direct_url.json")
    return sorted(origin.parent for origin in origins)
