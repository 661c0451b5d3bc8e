"""Small programs that start another one. Unlike a link, overwriting one harms nothing else."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from nox_tiers.system.network import CA_VARIABLES
from nox_tiers.system.platforms import EXE, WINDOWS

# Windows has no exec. So this waits, leaves Ctrl-C to the command, and takes the command (but not
# its daemons) along if it is killed. It runs on a bare Python, which has no pywin32.
_RELAY = """\
import ctypes, os, signal, struct, subprocess, sys
command, env, path = {settings!r}
os.environ.update(env)
if path:
    os.environ["PATH"] = path + os.pathsep + os.environ.get("PATH", "")
for number in (signal.SIGINT, signal.SIGBREAK):
    signal.signal(number, lambda *_: None)
KILL_ON_CLOSE, SILENT_BREAKAWAY, EXTENDED_LIMITS = 0x2000, 0x1000, 9
kernel = ctypes.windll.kernel32
job = kernel.CreateJobObjectW(None, None)
limits = struct.pack("16xI124x", KILL_ON_CLOSE | SILENT_BREAKAWAY)
kernel.SetInformationJobObject(job, EXTENDED_LIMITS, limits, len(limits))
child = subprocess.Popen(command + sys.argv[1:], close_fds=False)
kernel.AssignProcessToJobObject(job, int(child._handle))
kernel.ExitProcess(child.wait())
"""


def write_launcher(
    folder: Path,
    name: str,
    command: Sequence[str],
    env: Mapping[str, str] | None = None,
    path: str | None = None,
    mark: Path | None = None,
) -> Path:
    """Write `folder/name`, which runs `command` with `env` set and `path` first on PATH.

    Except on Windows, it first creates the file `mark`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    launcher = folder / f"{name.removesuffix(EXE)}{EXE}"
    if WINDOWS:
        _write_program(launcher, command, env or {}, path)
    else:
        _write_shell_script(launcher, command, env or {}, path, mark)
    return launcher


def _write_shell_script(
    launcher: Path,
    command: Sequence[str],
    env: Mapping[str, str],
    path: str | None,
    mark: Path | None,
) -> None:
    lines = ["#!/bin/sh"]
    for key, value in env.items():
        line = f"export {key}={shlex.quote(value)}"
        if key in CA_VARIABLES:  # a test may bring a certificate authority of its own
            line = f'[ -n "${key}" ] || {line}'
        lines.append(line)
    if path:
        lines.append(f'export PATH={shlex.quote(path)}:"$PATH"')
    if mark:  # `:` would end the shell if the file cannot be written
        lines.append(f"true 2>/dev/null >>{shlex.quote(str(mark))}")
    lines += [f'exec {shlex.join(command)} "$@"']
    launcher.write_text("\n".join(lines) + "\n", encoding="utf-8")
    launcher.chmod(0o755)


def _write_program(
    launcher: Path, command: Sequence[str], env: Mapping[str, str], path: str | None
) -> None:
    """An .exe, as pip makes them: a .cmd mangles arguments, and cannot be started by bare name."""
    from distlib.scripts import ScriptMaker  # type: ignore[import-untyped]

    maker = ScriptMaker(None, str(launcher.parent))
    maker.variants = {""}
    maker.executable = f'"{getattr(sys, "_base_executable", sys.executable)}" -I -S -B'
    # distlib fills its template with `%`.
    maker.script_template = _RELAY.format(settings=([*command], {**env}, path)).replace("%", "%%")
    maker.make(f"{launcher.stem}.py = unused:unused")
