"""Finding host programs, behind their version managers' shims, and checking their versions."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.cache.store import Remember, forgetful
from nox_tiers.system import process
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import sha256_of, signature_of
from nox_tiers.system.home import make_home
from nox_tiers.system.launchers import write_launcher
from nox_tiers.system.platforms import EXE, own_python_variables

# A bare `version`, as go wants it, comes last: to ssh, which answers -V, it is a host.
_VERSION_FLAGS = ("--version", "-V", "-version")
_VERSION_WORD = "version"
_VERSION_SECONDS = 30


class Tool(NamedTuple):
    name: str
    path: Path
    toolchain: Path | None
    """The folder behind a shim. The tool finds its siblings there, as cargo finds rustc."""
    signature: str


def expose_tools(tools: Sequence[Tool], folder: Path, env: Mapping[str, str] | None = None) -> None:
    """Make these tools reachable from `folder`, without the programs that lie beside them."""
    for tool in tools:
        toolchain = str(tool.toolchain) if tool.toolchain else None
        write_launcher(folder, tool.name, [str(tool.path)], env, path=toolchain)


def tool_name(requirement: str) -> str:
    return re.split(r"[ <>=!~]", requirement, maxsplit=1)[0]


def find_tool(requirement: str, root: Path, remember: Remember = forgetful) -> Tool:
    """The program that the caller would get in the project's root, such as `node>=22`."""
    name = tool_name(requirement)
    wanted = requirement.removeprefix(name).strip()
    fix = f"Install {requirement} and put it on PATH."
    found = shutil.which(name)
    if not found:
        raise PrerequisiteError(f"The tool `{name}` is not on PATH.", fix)
    path = Path(found).absolute()
    toolchain = None
    if manager := _shim_manager(path):
        asked = process.run([manager, "which", name], env=os.environ, cwd=root, timeout=60)
        path = Path(asked.stdout.strip())
        if asked.returncode or not path.is_file():
            raise PrerequisiteError(
                f"`{name}` is a shim of {manager}, with nothing behind it.", fix
            )
        toolchain = path.parent
    tool = Tool(name, path, toolchain, _signature(path, remember))
    if wanted:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        version = version_of(tool, remember, required=True)
        try:
            fits = bool(version) and SpecifierSet(wanted).contains(version)
        except InvalidSpecifier:
            raise PrerequisiteError(f"`{requirement}` is not a valid version range.") from None
        if not fits:
            has = f"version {version}" if version else "of a version that it does not tell"
            raise PrerequisiteError(f"{requirement} is needed, but {path} is {has}.", fix)
    return tool


def versions_of(tools: Sequence[Tool], remember: Remember) -> dict[str, str]:
    """For a report. The start of its digest stands for a tool that tells no version."""
    versions = {}
    for tool in tools:
        versions[tool.name] = ""
        with ignoring(OSError):  # a full disk must not cost the run its report
            version = version_of(tool, remember)
            versions[tool.name] = version or f"sha256:{sha256_of(tool.path)[:12]}"
    return versions


def version_of(tool: Tool, remember: Remember = forgetful, *, required: bool = False) -> str:
    """Its version, or "" if it tells none. Only a tool of which the config `required` a version
    gets the word `version`, which another program could take for something to work on."""
    arguments = (*_VERSION_FLAGS, _VERSION_WORD) if required else _VERSION_FLAGS
    return remember(("version", tool.signature), lambda: _ask_for_version(tool, arguments))


def _ask_for_version(tool: Tool, arguments: Sequence[str]) -> str:
    """In a folder and a home of its own, so that asking changes nothing of the user's."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, ignoring(OSError):
        scratch = Path(name)
        env = make_home(scratch, scratch) | own_python_variables()
        env["PATH"] = os.environ.get("PATH", "")
        for argument in arguments:
            command = [str(tool.path), argument]
            done = process.run(
                command, env=env, cwd=scratch, timeout=_VERSION_SECONDS, spare_daemons=False
            )
            if done.timed_out:
                break
            output = done.stdout + done.stderr
            found = re.search(r"\d+(\.\d+)+", output) or re.search(r"\d+", output)
            if found and not done.returncode:
                return found[0]
    return ""


def _signature(path: Path, remember: Remember) -> str:
    """Not by its change time: uv moves that each time it links the file into an environment."""
    program = Path(os.path.realpath(path))
    status = program.stat()
    content = signature_of(status)
    # A program may start and yet not open: one with no read bit, or an alias of Windows' Store.
    with ignoring(OSError):
        content = remember(("content", program, content), lambda: sha256_of(program))
    # The link counts too: the pythons of two virtualenvs are one file, with other packages.
    return f"{path}:{program}:{status.st_mtime_ns}:{content}"


def _shim_manager(path: Path) -> str | None:
    rustup = path.with_name(f"rustup{EXE}")
    if path != rustup and rustup.exists() and rustup.samefile(path):
        return str(rustup)
    if path.parent.name != "shims":
        return None
    if path.resolve().stem == "mise":
        return str(path.resolve())
    named = None
    with ignoring(OSError), path.open("rb") as shim:
        named = re.search(rb"\b(pyenv|asdf|mise|rbenv|nodenv)\b", shim.read(2048))
    if not named:
        return None
    manager = named[1].decode()
    return shutil.which(manager) or shutil.which(manager, path=path.parent.parent / "bin")
