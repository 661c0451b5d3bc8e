"""The program that a project ships."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from nox_tiers.config.merge import Raw
from nox_tiers.init.packages import holding_pyinstaller
from nox_tiers.provision.python.project import pyproject_of, table

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.+-]*", re.ASCII)


def console_scripts(root: Path) -> list[str]:
    """The one that is named after the project comes first."""
    pyproject = pyproject_of(root)
    project = table(pyproject, "tool.poetry") | table(pyproject, "project")
    scripts = filter(_PLAIN_NAME.fullmatch, table(project, "scripts"))
    return sorted(scripts, key=lambda name: name != project.get("name"))


def specs_in(root: Path) -> list[str]:
    """PyInstaller's, and no RPM spec."""
    specs = []
    for spec in (*sorted(root.glob("*.spec")), *sorted(root.glob("*/*.spec"))):
        if spec.is_file() and b"Analysis(" in spec.read_bytes():
            specs.append(spec.relative_to(root).as_posix())
    return specs


def binary_table(root: Path, files: Collection[str], python: Raw) -> Raw:
    """`[binary]`, from a PyInstaller spec or else a console script. Empty if there is neither."""
    scripts = console_scripts(root)
    specs = specs_in(root)
    if not specs:
        return {"name": scripts[0], "entry-point": scripts[0]} if scripts else {}
    binary: Raw = {"name": _name(root / specs[0], scripts), "spec": specs[0]}
    for key, names in holding_pyinstaller(root, files).items():
        if names[0] not in python.get(key, []):
            binary[f"python.{key}.add"] = names
    return binary


def _name(spec: Path, scripts: Sequence[str]) -> str:
    """A spec is a program, and may have a name in each branch. The build takes what it makes."""
    text = spec.read_text(encoding="utf-8", errors="replace")
    names = re.findall(rf"""\bname *= *['"]({_PLAIN_NAME.pattern})['"]""", text)
    agreed = [name for name in (*scripts, spec.stem) if name in names]
    return next(filter(_PLAIN_NAME.fullmatch, [*agreed, *names[-1:], *scripts, spec.stem, "app"]))
