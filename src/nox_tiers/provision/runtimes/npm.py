"""Runtimes from an npm registry. Only one that needs other packages takes Node.js and npm."""

import base64
import difflib
import json
import os
import re
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

import msgspec

from nox_tiers.provision.lock import NpmPin, PypiPin
from nox_tiers.provision.runtimes import download
from nox_tiers.provision.runtimes.download import Digest, Source
from nox_tiers.provision.runtimes.npmrc import PUBLIC_REGISTRY, Npmrc
from nox_tiers.provision.runtimes.program import find_program, notes_for, unpacked
from nox_tiers.provision.runtimes.recipe import Recipe
from nox_tiers.system import console, process
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import remove
from nox_tiers.system.network import network_settings
from nox_tiers.system.platforms import EXE, WINDOWS_NEEDS

_NOT_A_REGISTRY = "Check npm_config_registry and ~/.npmrc."


class _Dist(msgspec.Struct):
    tarball: str = ""
    integrity: str = ""


class _Manifest(msgspec.Struct, rename="camel"):
    """A package.json, or its copy in the registry's listing."""

    bin: str | dict[str, str] | None = None
    dependencies: dict[str, Any] | None = None
    optional_dependencies: dict[str, Any] | None = None
    dist: _Dist = msgspec.field(default_factory=_Dist)

    def needs_npm(self, recipe: Recipe) -> bool:
        return bool(self.dependencies or self.optional_dependencies) and not recipe.bundled

    def program(self, name: str) -> str | None:
        """The command called `name`, or the only one."""
        if not isinstance(self.bin, dict):
            return self.bin
        files = set(self.bin.values())
        if len(files) == 1:
            return files.pop()
        return self.bin.get(name)


class Listing(msgspec.Struct, rename="kebab"):
    """What a registry knows of one package."""

    versions: dict[str, msgspec.Raw] = {}
    dist_tags: dict[str, str] = {}

    def versions_like(self, form: str, version: str) -> list[str]:
        """The runtime's versions. `form` is how npm spells `version`, as in 1.2.0-linux-x64."""
        before, _, after = form.partition(version)
        pattern = re.compile(f"{re.escape(before)}(.+){re.escape(after)}")
        return [match[1] for match in map(pattern.fullmatch, self.versions) if match]


def listing_of(package: str, cancelled: threading.Event) -> Listing:
    """The list of versions, because not every registry serves a document for a single one."""
    source = _listing_source(package)
    accept = "application/vnd.npm.install-v1+json, application/json;q=0.8"
    try:
        return msgspec.json.decode(download.read(source, accept, cancelled), type=Listing)
    except msgspec.DecodeError as error:
        cause = f"{source.shown} did not answer as an npm registry: {error}."
        raise PrerequisiteError(cause, _NOT_A_REGISTRY) from None


def install(
    recipe: Recipe,
    pin: NpmPin | PypiPin | None,
    origin: str,
    folder: Path,
    node: str | None,
    cancelled: threading.Event,
) -> dict[str, str]:
    """`origin` says where the pin is from. With no pin, the registry's digest is checked."""
    name, _, version = recipe.npm.rpartition("@")
    npmrc = Npmrc()
    if isinstance(pin, NpmPin):
        url = f"{npmrc.registry(name)}{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
    else:
        dist = _release(recipe, listing_of(name, cancelled)).dist
        # Mirrors often pass on the public address unchanged, and npm redirects it like this.
        url = dist.tarball.replace(PUBLIC_REGISTRY, npmrc.registry(name), 1)
        pin = NpmPin(dist.integrity)
        origin = "from the registry"
    package_lock = pin.package_lock
    if not package_lock:
        digest = _digest(recipe, pin.integrity, origin)
        tarball = folder / (re.sub(r"[^\w.-]+", "-", recipe.npm).strip("-") + ".tgz")
        download.save(npmrc.source(url), tarball, digest, f"Downloading {recipe.label}", cancelled)
        package = unpacked(tarball, folder / "files")
        if _read_manifest(package, recipe).needs_npm(recipe):
            remove(folder / "files")
            package_lock = _package_lock(recipe, node)
    if package_lock:
        (folder / "package-lock.json").write_text(package_lock, encoding="utf-8")
        _npm(f"Installing {recipe.label} with its dependencies", ["ci"], recipe, folder, node)
        package = folder / "node_modules" / name
    pattern = recipe.executable or _read_manifest(package, recipe).program(recipe.name)
    return notes_for(folder, find_program(recipe, [package], pattern or f"**/{recipe.name}{EXE}"))


def resolve(recipe: Recipe, listing: Listing, node: str | None) -> NpmPin:
    release = _release(recipe, listing)
    digest = _digest(recipe, release.dist.integrity, "")
    integrity = f"{digest.algorithm}-{base64.b64encode(bytes.fromhex(digest.hex)).decode()}"
    if release.needs_npm(recipe):
        return NpmPin(integrity, _package_lock(recipe, node))
    return NpmPin(integrity)


def versions_in(pin: NpmPin) -> dict[str, str]:
    packages = json.loads(pin.package_lock or "{}").get("packages", {})
    return {
        path.removeprefix("node_modules/"): package.get("version", "")
        for path, package in packages.items()
        if path
    }


def _listing_source(package: str) -> Source:
    npmrc = Npmrc()
    return npmrc.source(npmrc.registry(package) + package.replace("/", "%2f"))


def _release(recipe: Recipe, listing: Listing) -> _Manifest:
    package, _, form = recipe.npm.rpartition("@")
    shown = _listing_source(package).shown
    if form not in listing.versions:
        known = listing.versions_like(form, recipe.version)
        near = ", ".join(difflib.get_close_matches(recipe.version, known))
        fix = f"Give an exact version, such as: {near}." if near else "Give an exact version."
        raise download.NotFound(f"{shown} has no version {form}.", fix)
    try:
        return msgspec.json.decode(listing.versions[form], type=_Manifest)
    except msgspec.DecodeError as error:
        cause = f"{shown} did not answer as an npm registry: {error}."
        raise PrerequisiteError(cause, _NOT_A_REGISTRY) from None


def _read_manifest(package: Path, recipe: Recipe) -> _Manifest:
    try:
        text = (package / "package.json").read_text(encoding="utf-8-sig", errors="replace")
        return msgspec.json.decode(text, type=_Manifest)
    except (FileNotFoundError, msgspec.DecodeError):
        fix = "Check the runtime's `npm` and `version`."
        raise PrerequisiteError(f"{recipe.npm} has no readable package.json.", fix) from None


def _package_lock(recipe: Recipe, node: str | None) -> str:
    """npm's own lock, which lists the optional packages of all platforms and names no registry."""
    # --force, because the package may be for another platform than this one.
    command = ["install", "--package-lock-only", "--omit-lockfile-registry-resolved", "--force"]
    with tempfile.TemporaryDirectory() as scratch:
        _npm(f"Resolving the dependencies of {recipe.npm}", command, recipe, Path(scratch), node)
        return Path(scratch, "package-lock.json").read_text(encoding="utf-8")


def _npm(title: str, command: list[str], recipe: Recipe, folder: Path, node: str | None) -> None:
    """Run npm in a project that depends on the runtime alone. No install script is run."""
    path = os.pathsep.join([str(Path(node or "").parent), os.environ.get("PATH", "")])
    npm = shutil.which("npm", path=path) if node else None
    if not npm:
        raise PrerequisiteError(
            f"{recipe.npm} depends on other packages, which takes Node.js and npm.",
            'Give the runtime `node = ">=20"` and put npm on PATH, or `bundled = true` if the '
            "package runs without them.",
        )
    name, _, version = recipe.npm.rpartition("@")
    manifest = {"name": "runtime", "dependencies": {name: version}}
    (folder / "package.json").write_text(json.dumps(manifest), encoding="utf-8")
    # All of the caller's variables would be too much, but .npmrc may name any of them.
    kept = {"HOME", "USERPROFILE", "APPDATA", "TMPDIR", "TEMP", *WINDOWS_NEEDS, *Npmrc().variables}
    env = {k: v for k, v in os.environ.items() if k in kept or k.lower().startswith("npm_config_")}
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    # The user's .npmrc may turn off the lock, or the optional packages.
    options += ["--no-global", "--package-lock", "--save", "--include=optional"]
    with tempfile.TemporaryDirectory() as downloads, console.step(title):
        process.check(
            title,
            [npm, *command, *options, f"--prefix={folder}", f"--cache={downloads}"],
            env=env | network_settings(os.environ) | {"PATH": path},
            cwd=folder,
            timeout=900,
            fix="Check the network and the registry, then run again.",
        )


def _digest(recipe: Recipe, integrity: str, origin: str) -> Digest:
    for each in integrity.split():
        algorithm, _, encoded = each.partition("-")
        if algorithm in ("sha256", "sha384", "sha512"):
            with console.ignoring(ValueError):
                return Digest(algorithm, base64.b64decode(encoded).hex(), origin)
    fix = "Give the runtime its tarball's `url` and `sha256` instead."
    raise PrerequisiteError(f"There is no usable digest for {recipe.npm}.", fix)
