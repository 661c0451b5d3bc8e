"""The sources of APM packages and projects. Everything derived from them is left to apm."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from nox_tiers.apm.lock import read_yaml
from nox_tiers.testing import Origin, Scenario

HOST = "git.example.invalid"
Sources = Mapping[str, str]


def to_yaml(value: Mapping[str, Any]) -> str:
    text = io.StringIO()
    YAML().dump(dict(value), text)
    return text.getvalue()


def _markdown(body: str, **front_matter: str) -> str:
    return f"---\n{to_yaml(front_matter)}---\n{body}\n"


def instruction(name: str, body: str, apply_to: str = "**") -> dict[str, str]:
    text = _markdown(body, description=f"The {name} rules", applyTo=apply_to)
    return {f".apm/instructions/{name}.instructions.md": text}


def prompt(name: str, body: str, folder: str = ".apm/prompts") -> dict[str, str]:
    return {f"{folder}/{name}.prompt.md": _markdown(body, description=f"The {name} prompt")}


def skill(name: str, body: str, folder: str = ".apm/skills") -> dict[str, str]:
    text = _markdown(body, name=name, description=f"The {name} skill")
    return {f"{folder}/{name}/SKILL.md": text}


def hook(name: str, event: str = "PreToolUse") -> dict[str, str]:
    """A hook in Claude's format, and the script that it runs."""
    action = {"type": "command", "command": f"./{name}.sh"}
    settings = {"hooks": {event: [{"matcher": "Bash", "hooks": [action]}]}}
    return {
        f".apm/hooks/{name}.json": json.dumps(settings),
        f".apm/hooks/{name}.sh": f"#!/bin/sh\necho {name}\n",
    }


def manifest(name: str, needs: Sequence[object] = (), /, **keys: Any) -> dict[str, str]:
    content = {"name": name, "version": "1.0.0", "dependencies": {"apm": list(needs)}}
    return {"apm.yml": to_yaml(content | keys)}


@dataclass(frozen=True)
class Package:
    name: str
    origin: Origin

    @property
    def address(self) -> str:
        """The name for apm's command line. A bare `owner/repo` would mean github.com there."""
        return f"{HOST}/{self.name}"

    def dependency(self, ref: str | None = None, path: str | None = None) -> dict[str, str]:
        """An entry for apm.yml. `path` makes it a virtual package: one part of the repository."""
        entry = {"git": self.origin.url, "ref": ref, "path": path}
        return {key: value for key, value in entry.items() if value}


Dependency = Package | str | Mapping[str, str]


class PackageFactory:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._published: dict[str, Package] = {}

    def publish(
        self, name: str, sources: Sources, *, needs: Sequence[Dependency] = (), bare: bool = False
    ) -> Package:
        """Serve `owner/repo` from a local origin. A `bare` repository has no apm.yml."""
        files = {} if bare else self._manifest(name.rpartition("/")[2], needs)
        origin = self._scenario.origin(f"https://{HOST}/{name}", {**files, **sources})
        if not self._published:
            self._redirect_in_home(origin.path.parents[name.count("/")])
        self._published[name] = Package(name, origin)
        return self._published[name]

    def project(self, *needs: Dependency, target: str = "copilot", **keys: Any) -> None:
        """Write the work folder's apm.yml, in place of any that is there."""
        self._scenario.write(self._manifest("consumer", needs, targets=[target], **keys))

    def amend(self, **keys: Any) -> None:
        """Set top-level keys in the work folder's apm.yml."""
        content = read_yaml(self._scenario.work / "apm.yml")
        self._scenario.write({"apm.yml": to_yaml(content | keys)})

    def _redirect_in_home(self, served: Path) -> None:
        """apm 0.28 drops GIT_CONFIG_COUNT when it checks a package named on its command line."""
        with (self._scenario.home / ".gitconfig").open("a", encoding="utf-8") as config:
            config.write(f'[url "{served.as_uri()}/"]\n\tinsteadOf = https://{HOST}/\n')

    def _manifest(self, name: str, needs: Sequence[Dependency], **keys: Any) -> dict[str, str]:
        return manifest(name, [self._entry(each) for each in needs], **keys)

    def _entry(self, dependency: Dependency) -> str | Mapping[str, str]:
        if isinstance(dependency, Package):
            return dependency.dependency()
        if isinstance(dependency, str):
            # apm looks for `owner/repo[/path][#ref]` on github.com, even if it is published here.
            location, _, ref = dependency.partition("#")
            parts = location.split("/")
            for length in range(len(parts), 0, -1):
                if package := self._published.get("/".join(parts[:length])):
                    return package.dependency(ref, "/".join(parts[length:]))
        return dependency
