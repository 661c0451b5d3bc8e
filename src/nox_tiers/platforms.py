"""The five platforms, and what differs between their systems."""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

from nox_tiers.errors import PrerequisiteError

WINDOWS = sys.platform == "win32"
EXE = ".exe" if WINDOWS else ""
SCRIPTS = "Scripts" if WINDOWS else "bin"
# Windows programs fail in odd ways without these: sockets and random numbers need SYSTEMROOT.
WINDOWS_NEEDS = (
    "COMSPEC",
    "NUMBER_OF_PROCESSORS",
    "OS",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "USERNAME",
    "WINDIR",
)


class Platform(NamedTuple):
    os: str
    arch: str
    npm: str
    runner: str

    @property
    def name(self) -> str:
        return f"{self.os}-{self.arch}"

    @property
    def archive_suffix(self) -> str:
        return ".zip" if self.os == "windows" else ".tar.gz"


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("linux", "x86_64", "linux-x64", "ubuntu-24.04"),
        Platform("linux", "arm64", "linux-arm64", "ubuntu-24.04-arm"),
        Platform("darwin", "x86_64", "darwin-x64", "macos-15-intel"),
        Platform("darwin", "arm64", "darwin-arm64", "macos-latest"),
        Platform("windows", "x86_64", "win32-x64", "windows-latest"),
    )
}


def identify(system: str, machine: str) -> Platform:
    arch = {"amd64": "x86_64", "aarch64": "arm64"}.get(machine.lower(), machine.lower())
    if found := PLATFORMS.get(f"{system.lower()}-{arch}"):
        return found
    raise PrerequisiteError(
        f"{system} on {machine} is not a supported platform.",
        f"Run on one of: {', '.join(PLATFORMS)}.",
    )


def current() -> Platform:
    import platform

    return identify(platform.system(), platform.machine())


def in_ci(variables: Mapping[str, str]) -> bool:
    return variables.get("CI", "").lower() not in ("", "0", "false")


def variable_name(name: str) -> str:
    """The one spelling of a variable's name: Windows ignores case."""
    return name.upper() if WINDOWS else name


def base_path() -> list[str]:
    """The system's own folders, without those where users install things."""
    if not WINDOWS:
        return ["/usr/bin", "/bin", "/usr/sbin", "/sbin"]
    root = os.environ["SYSTEMROOT"]
    return [rf"{root}\System32", root, rf"{root}\System32\WindowsPowerShell\v1.0"]
