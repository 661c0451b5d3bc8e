"""Switching the recorder on for the Python processes of one run."""

import contextlib
import marshal
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nox_tiers.config.placeholders import fill
from nox_tiers.config.project import MODEL
from nox_tiers.inside.probe.footprint.journal import SIGNPOSTS, Places
from nox_tiers.inside.probe.footprint.programs import assumptions, start_key
from nox_tiers.provision.python.environment import Environment
from nox_tiers.sandbox.enter import Sandbox
from nox_tiers.sandbox.variables import places_of
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import write_atomically

_MARSHAL_VERSION = 4  # which every Python since 3.4 reads


class Recording:
    def __init__(self, box: Sandbox, environment: Environment) -> None:
        self._box, self.folder = box, box.folders.probe / "footprint"
        self._signposts = Path(f"{environment.path}{SIGNPOSTS}")
        self._settings = _settings(box, environment, self.folder)

    @contextlib.contextmanager
    def switched_on(self) -> Iterator[None]:
        """A child may have none of the tier's variables, but it knows where its Python lives."""
        for name in ("journals", "runners"):
            (self.folder / name).mkdir(parents=True)
        for old in self._signposts.glob("[!.]*"):  # a killed run leaves its own
            with ignoring(OSError, EOFError, ValueError):
                if not Path(marshal.loads(old.read_bytes())["folder"]).exists():
                    old.unlink()
        signpost = self._signposts / os.urandom(8).hex()
        write_atomically(signpost, marshal.dumps(self._settings, _MARSHAL_VERSION))
        try:
            yield
        finally:
            signpost.unlink(missing_ok=True)

    def own_commands(self) -> dict[str, list[str]]:
        """What to assume of each service and `before` command, should it keep no journal."""
        box, plan, found = self._box, self._box.plan, {}
        commands = [(box.filled(each), True) for each in plan.settings.fetch + plan.settings.before]
        for name, service in plan.services.items():
            places = places_of(plan, box.prepared, box.folders) | {"port": box.ports[name]}
            # A server is started in the project's root, but works on what it is told to.
            for command in [*service.before, service.command] if name != MODEL else []:
                commands.append(([fill(word, places) for word in command], False))
        for (program, *arguments), works_there in commands:
            with ignoring(PrerequisiteError):  # then the run has failed already
                path, root = box.supervisor.resolve(program), str(plan.root)
                key = start_key(self._settings["aliases"].get(path, path), arguments)
                argv, areas = [path, *arguments], Places(self._settings)
                found[key] = list(assumptions(areas, argv, root, {}, works_there=works_there))
        return found


def _settings(box: Sandbox, environment: Environment, folder: Path) -> dict[str, Any]:
    root, binary = box.plan.root, box.prepared.binary
    checkout = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
    outside = [box.prepared.tree.cache.root, box.folders.root, root / ".tiers", environment.path]
    areas = [checkout, *environment.editables]
    aliases = {}
    if binary and box.plan.binary:
        aliases[str(box.folders.bin / box.plan.binary.name)] = binary.path
    bundle = ""
    if binary and box.plan.settings.binary == "built":
        beside = Path(binary.path).parent  # a bundle's other files, unless it is a general folder
        bundle = binary.path if root.is_relative_to(beside) else str(beside)
    return {
        "folder": str(folder),
        "seed": str(box.folders.seed),
        "root": str(root),
        "areas": [f"{area}{os.sep}" for area in areas],
        "outside": [f"{each}{os.sep}" for each in outside if not root.is_relative_to(each)],
        "launchers": str(box.folders.bin),
        "aliases": aliases,
        "binary": bundle,
    }
