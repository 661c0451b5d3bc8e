"""What an event must run. The workflows and the gate both read it here, so they agree."""

import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.config.project import Project, Variant
from nox_tiers.config.schema.base import platform_names
from nox_tiers.config.schema.ci import EVENTS, PROMOTION, TierCi
from nox_tiers.system import console
from nox_tiers.system.errors import ConfigError, UsageError, suggest
from nox_tiers.system.git import git


class Target(NamedTuple):
    """One variant on one platform. Its shards, together, must prove it."""

    variant: Variant
    platform: str

    def __str__(self) -> str:
        return f"{self.variant.session} on {self.platform}"


class EventTier(NamedTuple):
    """A tier, as one event runs it."""

    tier: str
    ci: TierCi
    targets: list[Target]
    paths: list[str]
    """The path filter. With none, the tier is always due."""

    def variants_on(self, platform: str) -> list[Variant]:
        return [target.variant for target in self.targets if target.platform == platform]

    def uses_binary_on(self, platform: str) -> bool:
        return any(variant.settings.binary == "built" for variant in self.variants_on(platform))


def tiers_on(project: Project, event: str) -> list[EventTier]:
    found = []
    for name, tier in project.config.tier.items():
        if event in tier.ci.triggers:
            found.append(_event_tier(project, name, event))
    return found


def required_by(project: Project, event: str) -> list[EventTier]:
    """The tiers of an event that a user named, which may be `promotion`."""
    names = (*EVENTS, "promotion")
    if event not in names:
        raise UsageError(f"There is no event `{event}`.", suggest(event, names))
    events = PROMOTION if event == "promotion" else (event,)
    if set(events).isdisjoint(events_in_use(project)):
        fix = f'Add "{event}" to the `ci.on` of a tier, or name another event.'
        raise UsageError(f"No tier runs on {event}.", fix)
    found = []
    for each in events:
        found += tiers_on(project, each)
    return found


def events_in_use(project: Project) -> list[str]:
    used: set[str] = set()
    for tier in project.config.tier.values():
        used.update(tier.ci.triggers)
    for job in project.config.ci.job.values():
        used.update(job.events)
    return [event for event in EVENTS if event in used]


def filtered_out(root: Path, event: str, tiers: list[EventTier], base: str | None) -> set[str]:
    """The tiers whose path filter matches nothing that changed since `base`. In doubt, none."""
    filtered = [each for each in tiers if each.paths]
    if not filtered or not base:
        return set()
    known = git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{base}^{{commit}}")
    # A push may rewind its branch, and a pull request's base may have moved on.
    dots = ".." if event == "push" else "..."
    compare = ["diff", "--name-only", "--no-renames", "-z", f"{(known or '').strip()}{dots}HEAD"]
    if not known or git(root, *compare) is None:
        console.warn(f"{base} cannot be compared with HEAD, so every tier is due.")
        return set()
    return {each.tier for each in filtered if matching_files(root, compare, each.paths) == set()}


def matching_files(root: Path, listing: list[str], patterns: list[str]) -> set[str] | None:
    """The files of a git listing that a filter keeps, or None if git cannot tell."""
    if patterns[0].startswith("!"):
        patterns = ["**", *patterns]
    kept: set[str] = set()
    for pattern in patterns:
        # To Actions `**.md` crosses folders. To git, only `**/*.md` does.
        glob = re.sub(r"(^|/)\*\*(?=[^/])", r"\1**/*", pattern.removeprefix("!"))
        names = git(root, *listing, "--", f":(glob){glob}")
        if names is None:
            return None
        files = set(names.split("\0")) - {""}
        if pattern.startswith("!"):
            kept -= files
        else:
            kept |= files
    return kept


def _event_tier(project: Project, tier: str, event: str) -> EventTier:
    ci = project.tier(tier).ci
    trigger = ci.triggers[event]
    if trigger.shards:
        ci = msgspec.structs.replace(ci, shards=trigger.shards)
    asked = platform_names(ci.platforms if trigger.platforms is None else trigger.platforms)
    targets = []
    for variant in project.variants[tier]:
        for platform in platform_names(variant.settings.platforms):
            if platform in asked:
                targets.append(Target(variant, platform))
    if not targets:
        raise ConfigError(
            project.file,
            f"tier.{tier}.ci.platforms",
            f"on {event}, it names no platform that the tier can run on.",
            "Name one of the tier's own `platforms`, or remove the event from `ci.on`.",
        )
    if event in ("pull_request", "merge_group", "push"):  # the others have no base to compare with
        return EventTier(tier, ci, targets, trigger.paths or [])
    return EventTier(tier, ci, targets, [])
