"""What a project's own install commands put into its environment, in the keys of `[python]`."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from nox_tiers.config.merge import Raw
from nox_tiers.provision.python.project import (
    declared_extras,
    declared_groups,
    is_packaged,
    pyproject_of,
    table,
    uv_settings,
)

EDITABLE = "the way the project is installed: a tier installs it editable"
# Tests need none of these: a tier installs and runs them without.
_INSTALLERS = re.compile(r"(pip|wheel|uv|poetry|pdm|pipenv|hatch|tox|nox)(-[\w-]+)?($|[^\w-])")
_LISTS = {
    "requirements": ("-r", "--requirement", "--with-requirements"),
    "constraints": ("-c", "--constraint"),
    "editables": ("-e", "--editable", "--with-editable"),
    "extras": ("--extra", "--extras", "-E"),
    "groups": ("--group", "-G", "--only-group", "--only"),
    "added": ("--with",),
    "dropped": ("--without", "--no-group"),
    "resolution": ("--resolution",),
    "prerelease": ("--prerelease",),
    "unused": ("-p", "--python", "--upgrade-strategy", "--from", "--progress-bar"),
}
_FLAGS = {
    "all_extras": ("--all-extras",),
    "all_groups": ("--all-groups",),
    "no_defaults": ("--no-dev", "--no-default-groups", "--prod"),
    "pre": ("--pre",),
    "harmless": (
        *("-U", "--upgrade", "-q", "--quiet", "-v", "--verbose", "--user", "--system", "-n", "-d"),
        *("--dev", "--locked", "--frozen", "--no-sync", "--sync", "--no-interaction", "--no-root"),
        *("--no-ansi", "--no-cache-dir", "--no-cache", "--isolated", "--active", "--no-progress"),
    ),
}


class Installs:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._extras: list[str] = []
        self._groups: list[str] = []
        self._deps: list[str] = []
        self._variables: dict[str, str] = {}
        self.left_out: list[str] = []
        """What the commands do and `python` does not say, in words."""

    @property
    def python(self) -> Raw:
        lists = {"extras": self._extras, "groups": self._groups, "deps": self._deps}
        keys: Raw = {key: list(dict.fromkeys(names)) for key, names in lists.items() if names}
        if self._variables:
            keys["env"] = dict(self._variables)
        return keys

    def pip(self, words: Sequence[str]) -> None:
        given, requirements = self._parse("pip", words)
        for requirement in requirements:
            self._add(requirement, "")
        self._groups += given.groups

    def sync(self, tool: str, words: Sequence[str]) -> None:
        """`uv sync`, `poetry install` or `pdm install`."""
        self._choose(tool, self._parse(tool, words)[0])

    def uv_run(self, words: Sequence[str], *, syncs: bool) -> list[str]:
        """Returns the command that it runs."""
        given, command = self._parse("uv", words, up_to_command=True)
        if syncs:
            self._choose("uv", given)
        return command[1:] if command[:1] == ["--"] else command

    def _choose(self, tool: str, given: argparse.Namespace) -> None:
        groups = declared_groups(self._root)
        extras = declared_extras(self._root)
        named = _split([*given.groups, *given.extras])
        if tool == "uv":
            self._deps += given.added
        else:
            named += _split(given.added)
        if not given.no_defaults:
            named += self._default_groups(tool)
        if given.all_groups or ":all" in named:
            named += sorted(groups)
        if given.all_extras or ":all" in named:
            self._extras += sorted(extras)
        for name in named:
            if name in extras and (name in _split(given.extras) or name not in groups):
                self._extras.append(name)
            elif name in groups and name not in _split(given.dropped):
                self._groups.append(name)

    def _default_groups(self, tool: str) -> list[str]:
        chosen = "all"
        if tool == "uv":
            chosen = uv_settings(self._root).get("default-groups", ["dev"])
        if chosen != "all":
            return list(chosen)
        of_poetry = table(pyproject_of(self._root), "tool.poetry.group")
        groups = sorted(declared_groups(self._root))
        return [name for name in groups if not of_poetry.get(name, {}).get("optional")]

    def _parse(
        self, tool: str, words: Sequence[str], *, up_to_command: bool = False
    ) -> tuple[argparse.Namespace, list[str]]:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        for name, options in _LISTS.items():
            parser.add_argument(*options, dest=name, action="append", default=[])
        for name, options in _FLAGS.items():
            parser.add_argument(*options, dest=name, action="store_true")
        if up_to_command:
            parser.add_argument("command", nargs=argparse.REMAINDER)
        try:
            given, rest = parser.parse_known_args(words)
        except argparse.ArgumentError:
            given = parser.parse_args([])
            rest = [f"{word} ..." for word in words if word.startswith("-")]
        positional = []
        for before, word in zip(["", *rest], rest, strict=False):
            if word.startswith("-"):
                self.left_out.append(f"{tool}'s option {word.partition('=')[0]}")
            elif not before.startswith(("-i", "-f", "--index", "--extra-index", "--find-links")):
                positional.append(word)
        self._deps += [f"-r {file}" for file in given.requirements if self._exists(file)]
        self._deps += [f"-c {file}" for file in given.constraints if self._exists(file)]
        for folder in given.editables:
            self._add(folder, "-e ")
        if given.resolution:
            self._variables["UV_RESOLUTION"] = given.resolution[-1]
        if given.pre or given.prerelease:
            self._variables["UV_PRERELEASE"] = ["allow", *given.prerelease][-1]
        return given, given.command if up_to_command else positional

    def _exists(self, file: str) -> bool:
        if not (self._root / file).is_file():
            self.left_out.append(f"the requirements in {file}, which is not in the project")
        return (self._root / file).is_file()

    def _add(self, requirement: str, option: str) -> None:
        name, _, extras = requirement.removesuffix("]").partition("[")
        if name.rstrip("/") in (".", str(self._root)) or name.startswith(("dist/", "./dist/")):
            self._extras += _split([extras])
            if not option:
                self.left_out.append(EDITABLE)
            if not is_packaged(self._root):  # or a tier installs it anyway
                self._deps.append("-e .")
        elif requirement and not _INSTALLERS.match(requirement):
            self._deps.append(option + requirement)


def _split(values: Sequence[str]) -> list[str]:
    return " ".join(values).replace(",", " ").split()
