"""The runtimes' part of a lock: which versions a project uses, and what a new lock changes."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import msgspec

from nox_tiers.cache.store import Cache
from nox_tiers.config.project import Project
from nox_tiers.config.schema.python import Python
from nox_tiers.config.schema.runtime import LATEST, Runtime
from nox_tiers.plan import chosen_runtimes
from nox_tiers.provision.lock import Lock, RuntimePin
from nox_tiers.provision.runtimes import npm, pypi
from nox_tiers.provision.runtimes.recipe import built_in_lock, default_version
from nox_tiers.provision.runtimes.versions import newest, pin_runtime


class Use(NamedTuple):
    """A runtime, with the version that some tiers ask for."""

    name: str
    runtime: Runtime
    tiers: list[str]
    pythons: list[Python | None]


def uses_in(project: Project) -> list[Use]:
    uses: dict[tuple[str, str], Use] = {}
    for tier, variants in project.variants.items():
        for variant in variants:
            for name, runtime in chosen_runtimes(project, variant.settings, {}).items():
                use = uses.setdefault((name, runtime.version or ""), Use(name, runtime, [], []))
                if tier not in use.tiers:
                    use.tiers.append(tier)
                use.pythons.append(variant.settings.python)
    return [uses[key] for key in sorted(uses)]


def pin_runtimes(
    uses: Sequence[Use], old: Lock, upgrade: Container[str], cache: Cache
) -> list[RuntimePin]:
    """`latest` is never pinned, and a `url` is pinned by its `sha256` in the config."""
    kept = [pin for pin in (*old.runtime, *built_in_lock().runtime) if pin.name not in upgrade]
    pins: dict[tuple[str, str], RuntimePin] = {}
    for name, runtime, _, pythons in uses:
        if runtime.url or runtime.version == LATEST:
            continue
        version = runtime.version
        if not version and name not in upgrade:
            version = default_version(name, old)
        version = version or newest(name, runtime, pythons[0], cache)
        if (name, version) not in pins:
            all_pythons = [each for use in uses if use.name == name for each in use.pythons]
            pins[name, version] = pin_runtime(
                name, runtime, version, all_pythons, Lock(kept), cache
            )
        if not runtime.version:
            pins[name, version] = msgspec.structs.replace(pins[name, version], default=True)
    return [pins[key] for key in sorted(pins)]


def changes(old: Sequence[RuntimePin], new: Sequence[RuntimePin]) -> Iterator[str]:
    """One line for each version, and below it one for each dependency that moved."""
    left = list(old)
    for pin in new:
        before = _predecessor(pin, old)
        if before is None:
            yield f"{pin.name} {pin.version}: added"
            continue
        if before in left:
            left.remove(before)
        moved = list(_moved(_dependencies(before), _dependencies(pin)))
        if before.version != pin.version:
            yield f"{pin.name} {before.version} -> {pin.version}"
        elif moved:
            yield f"{pin.name} {pin.version}: other dependencies"
        elif (before.npm, before.pypi) != (pin.npm, pin.pypi):
            yield f"{pin.name} {pin.version}: other files or digests"
        yield from moved
    still_pinned = {(pin.name, pin.version) for pin in new}
    for pin in left:
        if (pin.name, pin.version) not in still_pinned:
            yield f"{pin.name} {pin.version}: removed"


def _predecessor(pin: RuntimePin, old: Sequence[RuntimePin]) -> RuntimePin | None:
    namesakes = [each for each in old if each.name == pin.name]
    for each in namesakes:
        if each.default and pin.default:
            return each
    return next((each for each in namesakes if each.version == pin.version), None)


def _dependencies(pin: RuntimePin) -> dict[str, str]:
    versions: dict[str, str] = {}
    for npm_pin in pin.npm.values():
        versions |= npm.versions_in(npm_pin)
    for pypi_pin in pin.pypi.values():
        versions |= pypi.versions_in(pypi_pin)
    return versions


def _moved(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            yield f"  {name} {old.get(name, '(none)')} -> {new.get(name, '(none)')}"
