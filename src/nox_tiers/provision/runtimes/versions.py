"""Asking a runtime's registry which versions it has, and what exactly one of them consists of."""

import re
import shutil
from collections.abc import Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from nox_tiers.cache.store import Cache
from nox_tiers.config.schema.python import Python
from nox_tiers.config.schema.runtime import BARE_REQUIREMENT, Runtime
from nox_tiers.provision.lock import Lock, NpmPin, PypiPin, RuntimePin
from nox_tiers.provision.runtimes import download, npm, pypi
from nox_tiers.provision.runtimes.install import interpreter_of
from nox_tiers.provision.runtimes.recipe import Recipe, recipe_for
from nox_tiers.system import console, platforms
from nox_tiers.system.errors import PrerequisiteError, UsageError

_ANY = "{version}"


def newest(name: str, runtime: Runtime, python: Python | None, cache: Cache) -> str:
    """The version that the registry's own client would install."""
    recipe = recipe_for(name, runtime, _ANY, platforms.current())
    if recipe.pypi:
        return pypi.newest(_pypi_package(recipe), interpreter_of(name, runtime, python, cache).path)
    listing, versions = _npm_versions(recipe, cache)
    if (tagged := listing.dist_tags.get("latest", "")) in versions:
        return tagged
    if releases := _releases(versions):
        return releases[-1]
    fix = f"Check runtime.{name}.npm, or give an exact version."
    raise PrerequisiteError(f"The registry has no release that matches {recipe.npm}.", fix)


def releases_between(
    name: str, runtime: Runtime, low: Version, high: Version, python: Python | None, cache: Cache
) -> list[str]:
    """Oldest first, without the two ends and without pre-releases."""
    recipe = recipe_for(name, runtime, _ANY, platforms.current())
    if recipe.pypi:
        # uv has no command that lists versions, so it is asked for one after the other.
        interpreter = interpreter_of(name, runtime, python, cache).path
        versions = [str(high)]
        while Version(versions[-1]) > low:
            versions.append(pypi.newest(_pypi_package(recipe), interpreter, below=versions[-1]))
    else:
        _, versions = _npm_versions(recipe, cache)
    return [version for version in _releases(versions) if low < Version(version) < high]


def pin_runtime(
    name: str,
    runtime: Runtime,
    version: str,
    pythons: Sequence[Python | None],
    kept: Lock,
    cache: Cache,
) -> RuntimePin:
    """Pin one version for all platforms. The registry is asked only for what `kept` lacks."""
    recipes: dict[str, Recipe] = {}
    for platform in platforms.PLATFORMS.values():
        with console.ignoring(PrerequisiteError):  # it is not made for this platform
            recipe = recipe_for(name, runtime, version, platform)
            recipes[recipe.request] = recipe
    listings: dict[str, npm.Listing] = {}

    def resolve(recipe: Recipe) -> NpmPin | PypiPin:
        if recipe.pypi:
            return pypi.resolve(recipe, _oldest_python(name, runtime, pythons, cache))
        package = recipe.npm.rpartition("@")[0]
        if package not in listings:
            listings[package] = npm.listing_of(package, cache.cancelled)
        return npm.resolve(recipe, listings[package], shutil.which("node"))

    pins = {}
    absent = {}
    for request, recipe in recipes.items():
        try:
            pins[request] = recipe.pin_in(kept) or resolve(recipe)
        except download.NotFound as error:
            absent[request] = error
    if absent and not pins:
        raise next(iter(absent.values()))
    if absent:
        console.warn(f"Not pinned, because the registry does not have them: {', '.join(absent)}.")
    return RuntimePin(
        name,
        version,
        npm={request: pin for request, pin in pins.items() if isinstance(pin, NpmPin)},
        pypi={request: pin for request, pin in pins.items() if isinstance(pin, PypiPin)},
    )


def _oldest_python(
    name: str, runtime: Runtime, pythons: Sequence[Python | None], cache: Cache
) -> str:
    for bound in SpecifierSet(runtime.python or ""):
        if bound.operator == ">=" and "." in bound.version:
            return bound.version
    oldest = min(Version(interpreter_of(name, runtime, each, cache).version) for each in pythons)
    return f"{oldest.major}.{oldest.minor}"


def _npm_versions(recipe: Recipe, cache: Cache) -> tuple[npm.Listing, list[str]]:
    package, _, form = recipe.npm.rpartition("@")
    if _ANY not in form:
        raise _cannot_list(recipe)
    listing = npm.listing_of(package, cache.cancelled)
    return listing, listing.versions_like(form, _ANY)


def _pypi_package(recipe: Recipe) -> str:
    for requirement in recipe.pypi:
        if match := re.match(rf"{BARE_REQUIREMENT} *== *{re.escape(_ANY)}", requirement):
            return match[1]
    raise _cannot_list(recipe)


def _cannot_list(recipe: Recipe) -> UsageError:
    return UsageError(
        f"The versions of {recipe.name} cannot be listed.",
        "Give it an `npm` or `pypi` package whose version is `{version}`, or is left out.",
    )


def _releases(versions: Sequence[str]) -> list[str]:
    """In order. In npm, whatever follows a hyphen marks a pre-release."""
    found = []
    for version in versions:
        try:
            if "-" not in version and not Version(version).is_prerelease:
                found.append(version)
        except InvalidVersion:
            continue
    return sorted(found, key=Version)
