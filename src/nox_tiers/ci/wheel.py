"""The package job's last step: start a wheel that is installed in a clean environment.

Usage: python -m nox_tiers.ci.wheel ENVIRONMENT WHEEL
"""

import importlib.metadata
import os
import sys
from pathlib import Path

from nox_tiers.config.load import load
from nox_tiers.config.schema.binary import Binary
from nox_tiers.provision.python.uv import program_in
from nox_tiers.system import console, process
from nox_tiers.system.errors import TiersError

_IMPORT = "import importlib, sys; importlib.import_module(sys.argv[1])"


def start_wheel(environment: Path, wheel: Path, binary: Binary | None) -> None:
    """Start each console script. A wheel that has none has its packages imported."""
    (package,) = importlib.metadata.distributions(path=[str(wheel)])
    scripts = package.entry_points.select(group="console_scripts")
    for script in scripts:
        program = str(program_in(environment, script.name))
        is_the_binary = binary and script.name == (binary.entry_point or binary.name)
        if binary and is_the_binary and binary.start_args is not None:
            _start([program, *binary.start_args], environment, may_refuse=False)
        else:
            _start([program, "--help"], environment, may_refuse=True)
    if not scripts:
        python = str(program_in(environment, "python"))
        for module in _top_modules(package):
            _start([python, "-Ic", _IMPORT, module], environment, may_refuse=False)


def _top_modules(package: importlib.metadata.Distribution) -> list[str]:
    modules = set()
    for file in package.files or ():
        name = file.parts[0].removesuffix(".py")
        if file.suffix == ".py" and name.isidentifier():
            modules.add(name)
    if not modules:
        console.warn("The wheel has no console script and no Python module, so nothing is started.")
    return sorted(modules)


def _start(command: list[str], folder: Path, *, may_refuse: bool) -> None:
    """A program may refuse `--help`, but it may not crash."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    done = process.run(command, env=env, cwd=folder, timeout=120)
    crashed = done.timed_out or done.returncode < 0 or "Traceback (most recent" in done.stderr
    if crashed or (done.returncode and not may_refuse):
        output = process.tail(done.stdout + done.stderr)
        cause = f"The installed wheel does not start: `{process.quote(command)}`\n{output}"
        raise TiersError(cause, "Check that the wheel holds its files and names its dependencies.")
    console.say(f"It starts: {process.quote(command)}")


if __name__ == "__main__":
    try:
        start_wheel(Path(sys.argv[1]), Path(sys.argv[2]), load().config.binary)
    except TiersError as error:
        console.error(str(error))
        sys.exit(error.exit_code)
