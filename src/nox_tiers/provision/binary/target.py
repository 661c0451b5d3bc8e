"""The binary that is to be built, and what it is made with apart from the project's files."""

import os
from functools import cached_property
from pathlib import Path

import msgspec

from nox_tiers.config.placeholders import names_in
from nox_tiers.config.schema.binary import Binary
from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.binary import pyinstaller
from nox_tiers.provision.binary.sources import Sources
from nox_tiers.provision.python.distributions import unreleased_packages
from nox_tiers.provision.python.environment import Environment, ensure_environment
from nox_tiers.provision.python.interpreter import Interpreter, interpreter_for
from nox_tiers.provision.tools import Tool, expose_tools, find_tool
from nox_tiers.system.files import digest_of
from nox_tiers.system.git import trusted_folders
from nox_tiers.system.home import make_home
from nox_tiers.system.network import network_settings
from nox_tiers.system.platforms import Platform, base_path

# macOS finds the keychains, and the list of those to search, through HOME.
_KEYCHAIN = ("Library/Keychains", "Library/Preferences/com.apple.security.plist")


class Installed(msgspec.Struct, frozen=True):
    packages: str = ""
    metadata: str = ""
    """Of the unreleased packages alone."""


class Target:
    """Each part is found only when it is asked for: a job that is handed a finished build need
    not have the tools that made it."""

    def __init__(self, tree: Tree, binary: Binary, platform: Platform, *, strict: bool) -> None:
        self.tree, self.binary, self.platform = tree, binary, platform
        self.root, self.cache = tree.root, tree.cache
        self.python = binary.python or Python()
        self._strict = strict
        texts = [*(binary.build or []), *binary.freeze.args, *binary.freeze.files.values()]
        texts += map(str, binary.env.values())
        placeholders = {name for text in texts for name in names_in(text)}
        self.uses_python = not binary.build or "python" in placeholders
        self.embeds_commit = bool(binary.stamp) or "commit" in placeholders

    @cached_property
    def settings(self) -> str:
        """What the config says. It is the same on every machine of a platform."""
        binary = msgspec.structs.replace(
            self.binary, path_variable=None, python=self.python if self.uses_python else None
        )
        requirement = None if binary.build else pyinstaller.REQUIREMENT
        return digest_of(msgspec.to_builtins(binary), requirement, self.platform.name)

    @cached_property
    def toolchain(self) -> str:
        """What this machine adds."""
        python = self.interpreter.version if self.uses_python else None
        return digest_of(python, [tool.signature for tool in self.tools])

    @cached_property
    def installed(self) -> Installed:
        if not self._described:
            return Installed()

        def find_out() -> str:
            assert self.environment
            return msgspec.json.encode(installed_in(self.environment)).decode()

        answer = self.cache.remember(["installed", self._described.digest], find_out)
        return msgspec.json.decode(answer, type=Installed)

    @cached_property
    def key(self) -> str:
        return digest_of(self.settings, self.toolchain, self.installed.packages)

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.tree, self.binary, self._described, self.installed.metadata)

    @cached_property
    def environment(self) -> Environment | None:
        return self._ensure_environment(to_run=True)

    @cached_property
    def tools(self) -> list[Tool]:
        needed = list(self.binary.tools)
        program = (self.binary.build or [""])[0]
        if program and Path(program).name == program and not names_in(program):
            needed.append(program)
        # Off Windows, PyInstaller leaves UPX unused unless this variable forces it.
        if str(self.binary.env.get("PYINSTALLER_FORCE_UPX", 0)) != "0":
            needed.append("upx")
        return [find_tool(need, self.root, self.cache.remember) for need in needed]

    @cached_property
    def _described(self) -> Environment | None:
        """Enough to find a build. Checking each file of a second environment slows a warm run."""
        return self._ensure_environment(to_run=False)

    def _ensure_environment(self, *, to_run: bool) -> Environment | None:
        if not self.uses_python:
            return None
        provide = [] if self.binary.build else [pyinstaller.REQUIREMENT]
        return ensure_environment(
            self.tree, self.python, self.interpreter, provide, strict=self._strict, to_run=to_run
        )

    @cached_property
    def interpreter(self) -> Interpreter:
        return interpreter_for(self.tree, self.python, strict=self._strict)


def installed_in(environment: Environment) -> Installed:
    unreleased = unreleased_packages(environment.path)
    files = [
        line  # a name, with the hash of its content
        for package in unreleased
        for line in (package / "RECORD").read_text(encoding="utf-8").splitlines()
        # Launchers hold the environment's own path, and uv's notes hold the time.
        if not line.startswith(("../", f"{package.name}/")) or "/entry_points.txt," in line
    ]
    metadata = [(package / "METADATA").read_bytes() for package in unreleased]
    return Installed(digest_of(dict(environment.packages), sorted(files)), digest_of(metadata))


def build_variables(target: Target, work: Path) -> dict[str, str]:
    expose_tools(target.tools, work / "bin")
    path = [str(work / "bin")]
    home = make_home(work / "home", work / "tmp", trusted=trusted_folders(target.root))
    variables = home | network_settings(os.environ)
    if target.environment:
        path.append(str(target.environment.python.parent))
        variables |= target.environment.libraries
        # conda keeps the DLLs of Python's own modules here, and PyInstaller looks along PATH.
        if (dlls := Path(target.interpreter.path).parent / "Library" / "bin").is_dir():
            path.append(str(dlls))
    if target.binary.keychain:
        _lend_keychain(work / "home")
    return variables | {"PATH": os.pathsep.join([*path, *base_path()])}


def _lend_keychain(home: Path) -> None:
    for name in _KEYCHAIN:
        if (Path.home() / name).exists():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(Path.home() / name)
