"""Asking tox and hatch what one of a project's environments holds, and what it runs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from nox_tiers.config.load import read_toml
from nox_tiers.config.schema.python import Python
from nox_tiers.provision.python.interpreter import minor_version
from nox_tiers.provision.python.packaging_tools import HATCH, TOX, PackagingTools, ensure_tool
from nox_tiers.provision.python.project import pyproject_of, table
from nox_tiers.system.errors import UsageError, suggest

_TOX_KEYS = (
    *("deps", "constraints", "extras", "dependency_groups", "pip_pre", "uv_resolution", "set_env"),
    *("commands_pre", "commands", "commands_post", "change_dir", "install_command", "pass_env"),
)
_SET_BY_TOX = ("TOX_", "VIRTUAL_ENV", "PIP_USER", "PIP_DISABLE_PIP_VERSION", "PYTHONIOENCODING")
_HATCH_UNAPPLIED = ("pre-install-commands", "post-install-commands", "lock-filename", "workspace")


class NamedEnvironment(NamedTuple):
    """An environment of tox or hatch."""

    deps: list[str]
    extras: list[str]
    groups: list[str]
    variables: dict[str, str]
    scripts: dict[str, list[str]]
    """The lines of shell, by the script's name. tox has one, named `commands`."""
    unapplied: list[str]
    """The names of its other settings that may change a test's result."""
    passed: Sequence[str] = ("*",)
    """Globs of the caller's variables that reach its commands."""

    def added_to(self, python: Python) -> Python:
        return msgspec.structs.replace(
            python,
            deps=[*python.deps, *self.deps],
            extras=list(dict.fromkeys([*python.extras, *self.extras])),
            groups=list(dict.fromkeys([*python.groups, *self.groups])),
        )


def tox_names(tools: PackagingTools) -> list[str]:
    """The environments that a plain `tox` runs."""
    return _tox(tools, ["list", "-d", "--no-desc", "-qq"]).split()


def ask_tox(
    tools: PackagingTools, name: str, version: str, posargs: Sequence[str] = ()
) -> NamedEnvironment:
    if name == "py":  # alone it would miss the lines for one version, such as `py312: attrs`
        name += minor_version(version).replace(".", "")
    output = tools.scratch / "tox.json"
    words = ["config", "--hashseed=notset", "--format=json", f"--output-file={output}", "-e", name]
    words += ["-k", *_TOX_KEYS]
    _tox(tools, words, posargs)
    found = json.loads(output.read_bytes())["env"][name]

    deps = list(found["deps"])
    deps += [line if line.startswith("-") else f'-c "{line}"' for line in found["constraints"]]
    if found.get("pip_pre"):
        deps.append("--prerelease=allow")
    if found.get("uv_resolution"):
        deps.append(f"--resolution={found['uv_resolution']}")
    variables = {k: v for k, v in found["set_env"].items() if not k.startswith(_SET_BY_TOX)}
    unapplied = [key for key in ("commands_pre", "commands_post") if found[key]]
    if Path(found["change_dir"]) != tools.root:
        unapplied.append("change_dir")
    if not found.get("install_command", "python -I ").startswith("python -I "):
        unapplied.append("install_command")
    return NamedEnvironment(
        deps=deps,
        extras=found["extras"],
        groups=found["dependency_groups"],
        variables=variables,
        scripts={"commands": found["commands"]},
        unapplied=unapplied,
        passed=found["pass_env"],
    )


def hatch_settings(root: Path) -> dict[str, Any]:
    settings = table(pyproject_of(root), "tool.hatch")
    if (root / "hatch.toml").is_file():
        return settings | read_toml(root / "hatch.toml")
    return settings


def ask_hatch(tools: PackagingTools, name: str, version: str) -> NamedEnvironment:
    # hatch would install the plugins itself, and so change our cached copy of it.
    plugins = table(hatch_settings(tools.root), "env").get("requires", [])
    hatch = ensure_tool(tools.cache, [*HATCH, *plugins], "hatch")
    config = tools.scratch / "hatch.toml"
    config.touch()
    variables = dict.fromkeys(("HATCH_DATA_DIR", "HATCH_CACHE_DIR"), str(tools.scratch))
    variables["HATCH_CONFIG"] = str(config)
    answer = tools.ask("hatch", [hatch, "env", "show", "--json"], variables)
    known = json.loads(answer.strip().splitlines()[-1])
    rows = [known[each] for each in known if each == name or each.startswith(f"{name}.")]
    if not rows:
        raise UsageError(f"python.hatch: hatch has no environment `{name}`.", suggest(name, known))
    for row in rows:  # of a matrix, the first row for this Python
        if row.get("python") == minor_version(version):
            return hatch_environment(row)
    return hatch_environment(rows[0])


def hatch_environment(settings: dict[str, Any]) -> NamedEnvironment:
    scripts = {}
    for name, lines in settings.get("scripts", {}).items():
        scripts[name] = [lines] if isinstance(lines, str) else lines
    unapplied = [key for key in _HATCH_UNAPPLIED if settings.get(key)]
    if settings.get("type", "virtual") != "virtual":
        unapplied.append("type")
    return NamedEnvironment(
        deps=[*settings.get("dependencies", []), *settings.get("extra-dependencies", [])],
        extras=settings.get("features", []),
        groups=settings.get("dependency-groups", []),
        variables=settings.get("env-vars", {}),
        scripts=scripts,
        unapplied=unapplied,
    )


def _tox(tools: PackagingTools, words: Sequence[str], posargs: Sequence[str] = ()) -> str:
    tox = ensure_tool(tools.cache, TOX, "tox")
    command = [str(tox), words[0], f"--workdir={tools.scratch / 'tox'}", *words[1:]]
    return tools.ask("tox", [*command, "--", *posargs] if posargs else command)
