"""The binary that is to be built, and what it is made with apart from the project's files."""

import os
import shutil
import sys
from functools import cached_property
from pathlib import Path
from platform import libc_ver

import msgspec

from nox_tiers.config.placeholders import names_in
from nox_tiers.config.schema.binary import Binary
from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.audit import is_our_stream
from nox_tiers.inputs.scan import is_in_a_tool_cache, is_never_an_input, scan
from nox_tiers.inputs.tree import Tree, is_worktree
from nox_tiers.provision.binary import pyinstaller
from nox_tiers.provision.binary.reads import Reads
from nox_tiers.provision.binary.sources import Sources
from nox_tiers.provision.python.distributions import distributions_in, file_digests
from nox_tiers.provision.python.environment import Environment, ensure_environment
from nox_tiers.provision.python.interpreter import Interpreter, interpreter_for
from nox_tiers.provision.tools import Tool, expose_tools, find_tool
from nox_tiers.system.files import digest_of, sha256_of, signature_of
from nox_tiers.system.git import ignored_in, trusted_folders
from nox_tiers.system.home import make_home
from nox_tiers.system.network import network_settings
from nox_tiers.system.platforms import Platform, base_path

_FORMAT = 2  # of the builds in the cache; those of an earlier format are never looked at
# macOS finds the keychains, and the list of those to search, through HOME.
_KEYCHAIN = ("Library/Keychains", "Library/Preferences/com.apple.security.plist")


class Packages(msgspec.Struct, frozen=True):
    """What the build's environment holds, as far as it can reach the bundle. The environment's
    own digest will not do: it follows the project's README, which most bundles do not hold."""

    code: str = ""
    metadata: str = ""
    """Of the unreleased packages alone."""


class Target:
    """Each part is found only when it is asked for: a job that is handed a finished build need
    not have the tools that made it."""

    def __init__(
        self, tree: Tree, binary: Binary, platform: Platform, *, strict: bool, any_python: bool
    ) -> None:
        self.tree = tree
        self.root = tree.root
        self.cache = tree.cache
        self.binary = binary
        self.platform = platform
        self.python = binary.python or Python()
        self._strict = strict
        self._any_python = any_python
        texts = [*(binary.build or []), *binary.freeze.args, *binary.freeze.files.values()]
        texts += map(str, binary.env.values())
        placeholders = names_in("\n".join(texts))
        self.uses_python = not binary.build or "python" in placeholders
        # A command with no stamp edits nothing of ours, and may need ignored files.
        self.builds_in_place = bool(binary.build and not binary.stamp)
        self._embeds_commit = bool(binary.stamp) or "commit" in placeholders

    def holds_commit(self, reads: Reads) -> bool:
        """Whether a build may name its commit, so that a test can tell it from another's."""
        return self._embeds_commit or reads.asked_git

    @cached_property
    def settings(self) -> str:
        """What the config says. It is the same on every machine of a platform."""
        binary = msgspec.structs.replace(
            self.binary, path_variable=None, python=self.python if self.uses_python else None
        )
        requirement = None if binary.build else pyinstaller.REQUIREMENT
        keys = msgspec.to_builtins(binary)
        del keys["sign"]  # only the copy in dist/ is signed
        return digest_of(keys, requirement, self.platform.name)

    @cached_property
    def toolchain(self) -> str:
        """What this machine adds."""
        python = None
        if self.uses_python:  # a bundle holds its library, and those of the system that it loads
            program = self.interpreter.path
            key = ["sha256", program, signature_of(program.stat())]
            content = self.cache.remember(key, lambda: sha256_of(program))
            python = [self.interpreter, content, libc_ver() if sys.platform == "linux" else None]
        return digest_of(python, [tool.signature for tool in self.tools])

    @cached_property
    def packages(self) -> Packages:
        if not self._described:
            return Packages()

        def find_out() -> str:
            assert self.environment
            return msgspec.json.encode(_packages_in(self.environment, self.root)).decode()

        answer = self.cache.remember(["bundled packages", self._described.digest], find_out)
        return msgspec.json.decode(answer, type=Packages)

    @cached_property
    def key(self) -> str:
        return digest_of(_FORMAT, self.settings, self.toolchain, self.packages.code)

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.tree, self.binary, self._described, self.packages.metadata)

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

    def ignored_inputs(self) -> list[str]:
        """The files that git ignores, and that a build in the checkout could read unseen."""
        if not self.builds_in_place or self.binary.inputs is not None:
            return []
        names = []
        for name in ignored_in(self.root):
            path = self.root / name
            if name.startswith("dist/") or ".egg-info/" in name or path == self.cache.root:
                continue
            if is_never_an_input(name) or is_in_a_tool_cache(name):
                continue
            if path.is_file() and not is_our_stream(path.stat()):
                names.append(name)
            elif path.is_dir() and not (path / "pyvenv.cfg").exists():
                if is_worktree(path, of=self.root):
                    continue
                items = scan(path, self.cache.root, sys.maxsize)
                names += [f"{name.rstrip('/')}/{each}" for each in items if items[each].signature]
        return names

    def ignored_state(self) -> str:
        """A digest of those files as they are now. It is empty if there are none."""
        names = self.ignored_inputs()
        return Tree(self.root, self.cache, names).digest(names) if names else ""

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
        return interpreter_for(self.tree, self.python, strict=not self._any_python)


def _packages_in(environment: Environment, root: Path) -> Packages:
    files = {}
    metadata = {}
    for distribution in distributions_in(environment.path):
        if not distribution.read_text("direct_url.json"):
            continue  # it came from an index, so its version stands for its content
        for name, digest in file_digests(distribution, environment.path, root).items():
            if ".dist-info/" in name and not name.endswith("/entry_points.txt"):
                metadata[name] = digest
            elif not name.startswith("../"):
                files[name] = digest
    return Packages(digest_of(dict(environment.packages), files), digest_of(metadata))


def build_variables(target: Target, work: Path) -> dict[str, str]:
    expose_tools(target.tools, work / "bin")
    if shutil.which("git") and not shutil.which("git", path=os.pathsep.join(base_path())):
        expose_tools([find_tool("git", target.root, target.cache.remember)], work / "bin")
    path = [str(work / "bin")]
    variables = private_home(target, work)
    if target.environment:
        path.append(str(target.environment.python.parent))
        variables |= target.environment.libraries
        # conda keeps the DLLs of Python's own modules here, and PyInstaller looks along PATH.
        if (dlls := Path(target.interpreter.path).parent / "Library" / "bin").is_dir():
            path.append(str(dlls))
    return variables | {"PATH": os.pathsep.join([*path, *base_path()])}


def private_home(target: Target, work: Path) -> dict[str, str]:
    """Make it in `work`, and return its variables with the caller's proxy and index settings."""
    home = make_home(work / "home", work / "tmp", trusted=trusted_folders(target.root))
    if target.binary.keychain:
        _lend_keychain(work / "home")
    return home | network_settings(os.environ)


def _lend_keychain(home: Path) -> None:
    for name in _KEYCHAIN:
        if (Path.home() / name).exists():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(Path.home() / name)
