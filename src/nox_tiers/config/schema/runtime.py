"""`[runtime.NAME]`."""

import re
from typing import Annotated

from nox_tiers.config.schema.base import HomePath, Name, PlatformName, Table, Variables, matching

LATEST = "latest"
BARE_REQUIREMENT = r"([\w.-]+)(?:\[.*\])?"
_BOUND = r"([<>=!]=|[<>]) *\d+(\.\d+)*"
_RANGE = rf"{_BOUND}(, *{_BOUND})*"


class HomeSettings(Table, frozen=True):
    env: Variables = {}
    """Variables that point the runtime at the model. They take the `{model.*}` placeholders."""
    files: dict[HomePath, str] = {}
    """Files in the home that point it at the model. They may not hold `{model.key}`."""


class Runtime(Table, frozen=True):
    version: Name | None = None
    """An exact version, or `"latest"`. By default it is the one in `tiers.lock`, or else the
    built-in one."""
    npm: str | dict[PlatformName, str] | None = None
    """The npm package, or one for each platform. `@{version}` is added if it has no version."""
    pypi: list[str] | None = None
    """The requirements of its own environment. The first gets `=={version}` if it has none."""
    url: str | dict[PlatformName, str] | None = None
    """The address of the program or of its archive, or one for each platform."""
    sha256: str | dict[PlatformName, str] | None = None
    """The digest of what `url` serves."""
    executable: str | None = None
    """The program's path or glob in the download, or its command for `pypi`. By default it is
    found by the runtime's name."""
    bundled: bool = False
    """The npm package runs without the dependencies that it declares."""
    node: Annotated[str, matching(_RANGE, 'like ">=22"')] | None = None
    """The versions of Node.js that it runs on. By default it gets no Node.js."""
    python: Annotated[str, matching(_RANGE, 'like ">=3.11"')] | None = None
    """The versions of Python that it runs on. It gets the tier's Python if that is among them."""
    env: Variables = {}
    """Variables that its launcher sets. `{cache}` is a folder that is kept between runs."""
    files: dict[HomePath, str] = {}
    """Files to write into the tier's home, by path."""
    model: HomeSettings = HomeSettings()
    """The settings that are added when the tier has a model."""

    @property
    def takes_any_version(self) -> bool:
        """Whether `version` decides what is downloaded. A `url` has the digest of one version."""
        if self.pypi:
            is_bare = re.fullmatch(BARE_REQUIREMENT, self.pypi[0])
            return bool(is_bare) or "{version}" in " ".join(self.pypi)
        if not self.npm:
            return False
        packages = [self.npm] if isinstance(self.npm, str) else self.npm.values()
        return all("{version}" in package or "@" not in package[1:] for package in packages)
