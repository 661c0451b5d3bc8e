"""Calling uv with the caller's proxy, CA and index settings, and with nothing else of theirs."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from nox_tiers.cache.store import cache_root
from nox_tiers.system import process
from nox_tiers.system.network import network_settings
from nox_tiers.system.platforms import EXE, SCRIPTS, WINDOWS_NEEDS

# What uv, git and a compiler need to find the user's own config, credentials and toolchain.
_KEPT = (
    *("PATH", "HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "XDG_CONFIG_*", "XDG_DATA_HOME"),
    *("TMPDIR", "TEMP", "TMP", "SSH_AUTH_SOCK", "NETRC", "UV_KEYRING_PROVIDER", "UV_CONFIG_FILE"),
    *("UV_CACHE_DIR", "UV_OFFLINE", "UV_HTTP_*", "UV_PYTHON_DOWNLOADS", "UV_PYTHON_INSTALL_*"),
    *("UV_INDEX_*_USERNAME", "UV_INDEX_*_PASSWORD", "UV_INDEX_STRATEGY", "LD_LIBRARY_PATH"),
    *("CARGO_HOME", "RUSTUP_HOME", *WINDOWS_NEEDS),
)
_FIX = "Check the network and the package index, then run again."


class Uv(NamedTuple):
    """One uv, with the folder that it runs in and all of its variables."""

    program: Path
    cwd: Path
    variables: Mapping[str, str]

    def __call__(self, what: str, arguments: Sequence[str | Path], *, fix: str = _FIX) -> str:
        """Run uv and return its output. `what` begins the message if it fails."""
        return process.check(what, self._argv(arguments), env=self.variables, cwd=self.cwd, fix=fix)

    def attempt(self, arguments: Sequence[str | Path]) -> process.Completed:
        argv = self._argv(arguments)
        return process.run(argv, env=self.variables, cwd=self.cwd, spare_daemons=False)

    def having(self, variables: Mapping[str, str]) -> "Uv":
        return self._replace(variables={**self.variables, **variables})

    def _argv(self, arguments: Sequence[str | Path]) -> list[str | Path]:
        argv = [self.program, *arguments]
        is_install = arguments[:2] == ["pip", "install"]
        if is_install and "UV_NO_INDEX" in self.variables and "--no-index" not in argv:
            argv.append("--no-index")  # uv reads no variable for it
        return argv


def own_uv(cwd: Path, settings: Mapping[str, Any] = {}, variables: Mapping[str, str] = {}) -> Uv:
    """The uv that we depend on. `settings` are those that it finds in `cwd`."""
    from uv import find_uv_bin  # late, like the next: a warm run starts no uv

    from nox_tiers.provision.python.pip_settings import translated

    env = {
        "UV_CACHE_DIR": str(cache_root() / "uv-downloads"),
        "UV_NO_PROGRESS": "1",
        "NO_COLOR": "1",
    }
    # A hard link would let a test that edits an installed file spoil uv's cache.
    env |= {"UV_LINK_MODE": "copy", "PYTHONDONTWRITEBYTECODE": "1"}
    for name, value in os.environ.items():
        if any(fnmatchcase(name, glob) for glob in _KEPT):
            env[name] = value
    env |= {**network_settings(os.environ), **variables}
    return Uv(Path(find_uv_bin()), cwd, env | translated(env, settings))


def uv(
    what: str,
    arguments: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    fix: str = _FIX,
    **variables: str,
) -> str:
    """Run our own uv. With no `cwd` it runs outside the project, whose settings may refuse it."""
    folder = cwd or Path(tempfile.gettempdir())
    return own_uv(folder, variables=variables)(what, arguments, fix=fix)


def program_in(environment: Path, name: str = "python") -> Path:
    return environment / SCRIPTS / f"{name}{EXE}"
