"""Small programs that start another one. Unlike a link, overwriting one harms nothing else."""

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from nox_tiers.handoff import Tool
from nox_tiers.platforms import WINDOWS


def write_launcher(
    folder: Path,
    name: str,
    command: Sequence[str],
    env: Mapping[str, str] | None = None,
    path: str | None = None,
) -> Path:
    """Write `folder/name`, which runs `command` with `env` set and `path` first on PATH."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = (env or {}).items()
    if WINDOWS:
        launcher = folder / f"{name}.cmd"
        lines = [f'set "{key}={value}"' for key, value in settings]
        lines = [line.replace("%", "%%") for line in (*lines, subprocess.list2cmdline(command))]
        lines[-1] += " %*"
        lines = ["@echo off", "setlocal", *([f'set "PATH={path};%PATH%"'] if path else []), *lines]
    else:
        launcher = folder / name
        lines = ["#!/bin/sh", *(f"export {key}={shlex.quote(value)}" for key, value in settings)]
        lines += [f'export PATH={shlex.quote(path)}:"$PATH"'] if path else []
        lines += [f'exec {shlex.join(command)} "$@"']
    launcher.write_text("\n".join(lines) + "\n", encoding="utf-8")
    launcher.chmod(0o755)
    return launcher


def expose_tools(tools: Sequence[Tool], folder: Path) -> None:
    """Make these tools reachable from `folder`, without the programs that lie beside them."""
    for tool in () if WINDOWS else tools:
        toolchain = str(tool.toolchain) if tool.toolchain else None
        write_launcher(folder, tool.name, [str(tool.path)], path=toolchain)


def tool_folders(tools: Sequence[Tool]) -> list[str]:
    """What Windows needs on PATH instead, as a program cannot start a .cmd by its bare name."""
    return [str(tool.path.parent) for tool in tools] if WINDOWS else []
