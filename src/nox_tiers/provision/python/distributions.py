"""Reading what an environment holds."""

import csv
import json
import os
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nox_tiers.provision.python.project import path_in
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import digest_of
from nox_tiers.system.platforms import WINDOWS

if TYPE_CHECKING:
    from importlib.metadata import Distribution

_RESOLVED_BY = ("Requires-Dist", "Requires-Python", "Provides-Extra")
# These tell when and how a package was installed, and not what it is.
_OF_THE_INSTALL = ("/uv_cache.json", "/uv_build.json", "/REQUESTED", "/direct_url.json", "/RECORD")


class LocalPackage(NamedTuple):
    """A package that was installed from a folder or an archive on this machine."""

    name: str
    source: str
    editable: bool

    @property
    def folder(self) -> Path:
        return Path(self.source)


class Declared(NamedTuple):
    """What a resolver reads of one package."""

    version: str
    demands: list[str]


def site_packages(environment: Path) -> Path:
    return next(environment.glob("Lib/site-packages" if WINDOWS else "lib/*/site-packages"))


def normal(name: str) -> str:
    from packaging.utils import canonicalize_name  # late: not on a warm run

    return canonicalize_name(name)


def distributions_in(environment: Path) -> Iterator["Distribution"]:
    from importlib.metadata import Distribution  # late: not on a warm run

    # `distributions(path=...)` keeps its listing, and can miss what was installed a moment ago.
    return map(Distribution.at, sorted(site_packages(environment).glob("*.dist-info")))


def declared_in(environment: Path) -> dict[str, Declared]:
    from email import message_from_string  # late: not on a warm run

    found = {}
    for distribution in distributions_in(environment):
        # `distribution.metadata` also parses the README below the headers, which is slow.
        headers = (distribution.read_text("METADATA") or "").partition("\n\n")[0]
        metadata = message_from_string(headers)
        demands = []
        for header in _RESOLVED_BY:
            demands += [f"{header}: {value}" for value in metadata.get_all(header, [])]
        found[normal(metadata["Name"])] = Declared(metadata["Version"], sorted(demands))
    return found


def versions_in(environment: Path) -> dict[str, str]:
    return {name: each.version for name, each in declared_in(environment).items()}


def unreleased_packages(environment: Path) -> list[Path]:
    """The .dist-info folders of what came from a folder or a URL, where one version number can
    stand for any content."""
    origins = site_packages(environment).glob("*.dist-info/direct_url.json")
    return sorted(origin.parent for origin in origins)


def local_packages_in(environment: Path) -> list[LocalPackage]:
    return list(filter(None, map(local_package, distributions_in(environment))))


def local_package(distribution: "Distribution") -> LocalPackage | None:
    """The installer records where each package came from, in direct_url.json (PEP 610)."""
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not origin.get("url", "").startswith("file:") or "vcs_info" in origin:
        return None
    source = Path(path_in(origin["url"])).resolve()
    editable = origin.get("dir_info", {}).get("editable", False)
    return LocalPackage(normal(distribution.name), str(source), editable)


def still_fits(environment: Path, before: Mapping[str, Declared]) -> bool:
    """Whether the packages that were chosen for these versions and demands are still right."""
    from packaging.requirements import InvalidRequirement, Requirement  # late: not on a warm run

    now = declared_in(environment)
    if now == before:
        return True
    if now.keys() != before.keys():
        return False
    for name, declared in now.items():
        if declared.demands != before[name].demands:
            return False
        for line in declared.demands:
            with ignoring(InvalidRequirement):  # the other headers
                wanted = Requirement(line.removeprefix("Requires-Dist:"))
                other = normal(wanted.name)
                if now.get(other) == before.get(other):
                    continue
                if not wanted.specifier.contains(now[other].version, prereleases=True):
                    return False
    return True


def drop_bytecode(environment: Path, packages: Container[str], prefix: Path) -> None:
    """Python takes a file of the same size, installed in the same second, for the old one."""
    site = site_packages(environment)
    for distribution in distributions_in(environment):
        if normal(distribution.name) not in packages:
            continue
        for file in distribution.files or []:
            if file.suffix == ".py":
                twin = prefix / site.relative_to(site.anchor) / file
                for compiled in twin.parent.glob(f"{twin.stem}.*.pyc"):
                    compiled.unlink(missing_ok=True)


def file_digests(distribution: "Distribution", environment: Path, root: Path) -> dict[str, str]:
    """Of each installed file, by its path from site-packages. They are the same wherever the
    environment and the project lie, so that two worktrees of one commit agree."""
    places = {str(environment): ""}  # a script names its environment
    package = local_package(distribution)
    if package:  # an editable install names its folder
        places[package.source] = _name_from(root, package.folder)
    digests = {}
    record = distribution.read_text("RECORD") or ""
    # `distribution.files` looks at each file on disk, which takes seconds in a large environment.
    for name, recorded, _ in filter(None, csv.reader(record.splitlines())):
        if name.endswith(_OF_THE_INSTALL) and ".dist-info/" in name:
            continue
        digests[name] = recorded
        if name.startswith("..") or (package and package.editable):
            with ignoring(FileNotFoundError):  # another package's install may have removed it
                content = Path(str(distribution.locate_file(name))).read_bytes()
                text = content.decode("utf-8", "surrogateescape")
                for place, short in places.items():
                    text = text.replace(place, short).replace(repr(place)[1:-1], short)
                digests[name] = digest_of(text)
    return digests


def _name_from(root: Path, folder: Path) -> str:
    if folder.anchor != root.anchor:  # another drive
        return str(folder)
    return os.path.relpath(folder, root)
