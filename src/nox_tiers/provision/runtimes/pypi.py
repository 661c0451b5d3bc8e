"""Runtimes from a Python package index. uv is asked, so that the user's index settings hold."""

import importlib.metadata
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nox_tiers.provision.lock import NpmPin, PypiPin
from nox_tiers.provision.python.uv import program_in, uv
from nox_tiers.provision.runtimes.program import notes_for
from nox_tiers.provision.runtimes.recipe import Recipe
from nox_tiers.system import console
from nox_tiers.system.errors import UsageError, suggest


def install(
    recipe: Recipe, pin: NpmPin | PypiPin | None, folder: Path, python: Path
) -> dict[str, str]:
    inside: list[str | Path] = ["--python", program_in(folder)]
    title = f"Installing {recipe.label}"
    with console.step(title):
        uv(title, ["venv", "--no-project", "--python", python, folder], cwd=folder)
        if not isinstance(pin, PypiPin):
            pin = PypiPin(_compile(recipe.pypi, ["--generate-hashes", *inside]))
        (folder / "requirements.txt").write_text(pin.requirements, encoding="utf-8")
        options = ["--require-hashes", "--compile-bytecode", "--requirements", "requirements.txt"]
        uv(title, ["pip", "install", *inside, *options], cwd=folder)
    command = recipe.executable or recipe.name
    program = program_in(folder, command)
    scripts = _console_scripts(folder)
    if not program.is_file():
        raise UsageError(
            f"{recipe.pypi[0]} installs no command `{command}`.",
            f"Set runtime.{recipe.name}.executable. {suggest(command, scripts)}",
        )
    notes = notes_for(folder, program) | {"python": str(python.resolve()), "made-in": str(folder)}
    if command in scripts:
        notes["runs-on"] = "python"
    return notes


def resolve(recipe: Recipe, oldest_python: str) -> PypiPin:
    """Exact versions and digests for every platform, and for every Python from the given one on."""
    options = ["--generate-hashes", "--refresh", "--universal", "--python-version", oldest_python]
    return PypiPin(_compile(recipe.pypi, options))


def newest(package: str, python: Path, below: str = "") -> str:
    """The newest release that runs on this Python."""
    if below:
        printed = _compile([f"{package}<{below}"], ["--no-deps", "--python", python])
    else:
        printed = _compile([package], ["--no-deps", "--refresh", "--python", python])
    return versions_in(PypiPin(printed)).popitem()[1]


def versions_in(pin: PypiPin) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for name, version in re.findall(r"^([\w.-]+)==(\S+)", pin.requirements, re.MULTILINE):
        found.setdefault(name, []).append(version)
    return {name: " and ".join(versions) for name, versions in found.items()}


def _compile(requirements: Sequence[str], options: Sequence[str | Path]) -> str:
    """The output has no word of which index was asked."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "wanted.in").write_text("\n".join(requirements), encoding="utf-8")
        return uv(
            f"Resolving {' '.join(requirements)}",
            ["pip", "compile", "--no-header", "--no-annotate", *options, "wanted.in"],
            cwd=Path(scratch),
            fix="Check the runtime's `pypi` and `version`, the network and the package index.",
        )


def _console_scripts(environment: Path) -> set[str]:
    sites = [*environment.glob("lib/*/site-packages"), environment / "Lib" / "site-packages"]
    installed = importlib.metadata.distributions(path=list(map(str, sites)))
    return {
        point.name
        for distribution in installed
        for point in distribution.entry_points.select(group="console_scripts")
    }
