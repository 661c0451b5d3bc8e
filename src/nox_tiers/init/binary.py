"""The program that a project ships, and the tests that can reach it once it is built."""

import ast
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from nox_tiers.config.merge import Raw
from nox_tiers.init.discovery import named_like_tests
from nox_tiers.init.layout import Part
from nox_tiers.init.programs import Programs, nodes_of
from nox_tiers.provision.python.project import pyproject_of, table

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.+-]*", re.ASCII)


def console_scripts(root: Path) -> list[str]:
    """The one that is named after the project comes first."""
    pyproject = pyproject_of(root)
    project = table(pyproject, "tool.poetry") | table(pyproject, "project")
    scripts = filter(_PLAIN_NAME.fullmatch, table(project, "scripts"))
    return sorted(scripts, key=lambda name: name != project.get("name"))


def binary_table(root: Path, programs: Mapping[str, Programs]) -> Raw:
    """`[binary]`, from a PyInstaller spec or else a console script. Empty if there is neither."""
    scripts = console_scripts(root)
    found = sorted([*root.glob("*.spec"), *root.glob("*/*.spec")], key=lambda p: (len(p.parts), p))
    specs = [spec for spec in found if spec.is_file() and b"Analysis(" in spec.read_bytes()]
    if specs:  # and no RPM spec
        binary = {"name": _name(specs[0], scripts), "spec": specs[0].relative_to(root).as_posix()}
    elif scripts:
        binary = {"name": scripts[0], "entry-point": scripts[0]}
    else:
        return {}
    start = re.sub(r"\W", "_", binary["name"]).upper() + "_"
    named = {name for each in programs.values() for name in each.variables}
    if len(variables := [name for name in named if name.startswith(start)]) == 1:
        binary["path-variable"] = variables[0]
    return binary


def built_tier(binary: Raw, parts: Sequence[Part], programs: Mapping[str, Programs]) -> Raw:
    """The keys that select the tests which start the binary. Empty if none seems to."""
    starters = [
        file
        for file, found in programs.items()
        if binary["name"] in found.started or binary.get("path-variable") in found.variables
    ]
    if not starters:
        return {}
    # A folder that is set apart is the likelier home of end-to-end tests, and wins a tie.
    best = max(reversed(parts), key=lambda part: sum(map(part.holds, starters)))
    if best.ignored and not any(map(best.holds, named_like_tests(starters))):
        # Only a shared helper starts it, and the tests of any folder may be its callers.
        others = {path for part in parts for path in part.paths}
        still_ignored = best._replace(ignored=[f for f in best.ignored if f not in others])
        return {"base": best.name, "args": still_ignored.args}
    return {"base": best.name}


def _name(spec: Path, scripts: Sequence[str]) -> str:
    """A spec is a program, and may have a name in each branch. The build takes what it makes."""
    names = []
    for node in nodes_of(spec):
        match node:
            case ast.keyword("name", ast.Constant(str(name))) if _PLAIN_NAME.fullmatch(name):
                names.append(name)
    agreed = [name for name in (*scripts, spec.stem) if name in names]
    return next(filter(_PLAIN_NAME.fullmatch, [*agreed, *names[-1:], *scripts, spec.stem, "app"]))
