"""What a runtime's config and the locks come to on one platform. Equal recipes share an entry."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config import placeholders
from nox_tiers.config.schema.base import PlatformName
from nox_tiers.config.schema.runtime import BARE_REQUIREMENT, Runtime
from nox_tiers.provision.lock import FILE, Lock, NpmPin, PypiPin, read_lock_file
from nox_tiers.system.errors import PrerequisiteError, UsageError
from nox_tiers.system.files import digest_of
from nox_tiers.system.platforms import Platform

BUILT_IN_LOCK = Path(__file__).with_name("built-in.lock")


class Recipe(NamedTuple):
    name: str
    version: str
    platform: str
    executable: str
    bundled: bool
    npm: str = ""  # name@version
    pypi: tuple[str, ...] = ()
    python: str = ""
    url: str = ""
    sha256: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def request(self) -> str:
        """What is asked of the registry. A lock keeps the answer under this name."""
        request = self.npm or " ".join(self.pypi)
        if self.bundled:
            request += ", bundled"
        if self.python:
            request += f", on Python {self.python}"
        return request

    def key(self, pin: NpmPin | PypiPin | None) -> str:
        return digest_of("runtime", *self, pin)

    def pin_in(self, lock: Lock | None) -> NpmPin | PypiPin | None:
        if not lock:
            return None
        for pinned in lock.runtime:
            if (pinned.name, pinned.version) == (self.name, self.version):
                return pinned.npm.get(self.request) or pinned.pypi.get(self.request)
        return None


def recipe_for(name: str, runtime: Runtime, version: str, platform: Platform) -> Recipe:
    values = {"version": version, "platform": platform.npm, "os": platform.os}
    values |= {"arch": platform.arch, "exe": ".exe" if platform.os == "windows" else ""}

    def here(key: str, value: str | dict[PlatformName, str] | None) -> str:
        if not isinstance(value, dict):
            return placeholders.fill(value or "", values)
        for each, text in value.items():
            if each == platform.name:
                return placeholders.fill(text, values)
        raise PrerequisiteError(
            f"runtime.{name}.{key} has no entry for {platform.name}.",
            "Add one, or limit the tier's `platforms`.",
        )

    executable = here("executable", runtime.executable)
    recipe = Recipe(name, version, platform.name, executable, runtime.bundled)
    if runtime.pypi:
        first, *others = (here("pypi", requirement) for requirement in runtime.pypi)
        if re.fullmatch(BARE_REQUIREMENT, first):
            first += f"=={version}"
        return recipe._replace(pypi=(first, *others), python=runtime.python or "")
    if runtime.npm:
        spec = here("npm", runtime.npm)
        if "@" not in spec[1:]:
            spec += f"@{version}"
        return recipe._replace(npm=spec)
    sha256 = here("sha256", runtime.sha256).lower()
    return recipe._replace(url=here("url", runtime.url), sha256=sha256)


@functools.cache
def built_in_lock() -> Lock:
    """The built-in runtimes' versions and digests, for a project that has not pinned them."""
    return read_lock_file(BUILT_IN_LOCK)


def default_version(name: str, lock: Lock | None) -> str | None:
    """The version that runs where the config names none."""
    for pinned in (*(lock.runtime if lock else ()), *built_in_lock().runtime):
        if pinned.name == name and pinned.default:
            return pinned.version
    return None


def wanted_version(name: str, runtime: Runtime, lock: Lock | None) -> str:
    """An exact version, or "latest"."""
    if version := runtime.version or default_version(name, lock):
        return version
    raise UsageError(
        f"The runtime {name} has no version.",
        f"Set runtime.{name}.version, or run `tiers lock` to pin the newest in {FILE}.",
    )
