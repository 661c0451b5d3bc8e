"""`[binary]` and `[validate]`."""

from typing import Annotated, Literal

from nox_tiers.config.schema.base import (
    Command,
    HomePath,
    Name,
    PlatformName,
    Table,
    TierName,
    Tool,
    Variable,
    Variables,
    matching,
)
from nox_tiers.config.schema.python import Python

BUILD_SECONDS = 3600  # the time limit of one build
_BundleGlob = Annotated[
    str,
    matching(
        r"(?!/|\.$|(.*/)?\.\.(/|$)|.*[^/]\*\*|.*\*\*[^/])[^\\:]+",
        'a glob inside the bundle, like "templates/**/*.md"',
    ),
]


class Stamp(Table, frozen=True):
    file: HomePath
    """The file to change."""
    find: str
    """The text whose first occurrence is replaced."""
    replace: str
    """The new text, in which `{commit}` is the short commit."""


class Freeze(Table, frozen=True):
    args: list[str] = []
    """More arguments for PyInstaller."""
    one_file: bool = False
    """Build one file, and not a folder."""
    leave_out: list[str] = []
    """Globs of file names to remove from the bundle."""
    files: dict[HomePath, str] = {}
    """Files to add, by their path in the bundle. The text may hold `{version}` and `{commit}`."""


class Binary(Table, frozen=True):
    name: Name
    """The executable's name, without `.exe`."""
    path_variable: Variable | None = None
    """A variable that gives tests the binary's path. The caller may name a binary in it too."""
    spec: HomePath | None = None
    """Build from this PyInstaller spec."""
    script: HomePath | None = None
    """Freeze this script with PyInstaller."""
    entry_point: Name | None = None
    """Freeze this console script with PyInstaller."""
    build: Command | None = None
    """Build with this command, which must write `{binary}`."""
    inputs: list[str] | None = None
    """The files that a `build` command depends on; by default, all that the build can see. For
    PyInstaller, they add to the files that it is seen to read."""
    python: Python | None = None
    """The build's environment, as changes to `[python]`."""
    freeze: Freeze = Freeze()
    """What a spec would say, for a binary that is built from a script or an entry point."""
    stamp: Stamp | None = None
    """Text to replace in the build's copy of a file, so that the binary can name its commit."""
    env: Variables = {}
    """Variables for the build. `{cache}` is a folder that is kept between builds."""
    tools: list[Tool] = []
    """Programs of the host that the build needs. The first word of `build` is added for you."""
    start_args: list[str] | None = None
    """Arguments with which the binary must exit 0. By default it gets `--version`, and a usage
    error also counts as a start."""
    keychain: bool = False
    """Let the build and `sign` use the caller's macOS keychains."""
    sign: Command | dict[Literal[PlatformName, "linux", "darwin", "windows"], Command] | None = None
    """A command with which `tiers build` signs `{binary}` in place, or one for each platform."""

    @property
    def has_source(self) -> bool:
        return bool(self.spec or self.script or self.entry_point or self.build)

    def sign_command(self, platform: str) -> list[str] | None:
        if not isinstance(self.sign, dict):
            return self.sign
        commands = {str(name): command for name, command in self.sign.items()}
        return commands.get(platform) or commands.get(platform.partition("-")[0])


class Validate(Table, frozen=True):
    tier: TierName | None = None
    """The tier that `tiers validate` runs on a shipped binary."""
    max_glibc: Annotated[str, matching(r"\d+\.\d+", 'a quoted version like "2.35"')] | None = None
    """The newest glibc that a file of the bundle may need."""
    deny_libraries: list[str] = []
    """Globs of file names that the bundle must not hold."""
    require_files: list[_BundleGlob] = []
    """Globs that must each match a file in the bundle."""
