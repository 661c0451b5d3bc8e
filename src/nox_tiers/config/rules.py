"""Rules that span several keys. Each yields (key, cause, fix) for what breaks it."""

import graphlib
from collections.abc import Collection, Iterable, Iterator

from nox_tiers.config import placeholders
from nox_tiers.config.project import BUILT_IN_SERVICES, MODEL, MODEL_URL, Project, Variant
from nox_tiers.config.schema.base import PlatformName, Table, keys_of
from nox_tiers.config.schema.binary import Binary
from nox_tiers.config.schema.runtime import Runtime
from nox_tiers.system.errors import ConfigError, suggest
from nox_tiers.system.platforms import PLATFORMS

Breaks = Iterator[tuple[str, str, str]]
_WHY_UNKNOWN = {
    "binary": " (the tier has no `binary`)",
    "python": " (no [python] is set)",
    **dict.fromkeys(
        placeholders.MODEL, ' (it is for the `env` of a tier with the service "model")'
    ),
}


def check_rules(project: Project) -> None:
    first = next(_breaks(project), None)
    if first:
        raise ConfigError(project.file, *first)


def _breaks(project: Project) -> Breaks:
    config = project.config
    if config.binary:
        yield from _binary(config.binary)
    for name, runtime in config.runtime.items():
        yield from _runtime(f"runtime.{name}", runtime)
    for name, service in config.service.items():
        yield from _one_of(f"service.{name}.ready", service.ready, ("tcp", "http", "command"))
        if not service.command and name not in BUILT_IN_SERVICES:
            yield f"service.{name}", "the key `command` is required.", ""
    for variants in project.variants.values():
        for variant in variants:
            yield from _variant(project, variant)
            yield from _placeholders(project, variant)
    yield from _needs(project)
    if config.validate.tier:
        yield from _known("validate.tier", "tier", [config.validate.tier], config.tier)


def _one_of(key: str, table: Table, choices: tuple[str, ...], required: bool = False) -> Breaks:
    fields = dict(zip(keys_of(type(table)), table.__struct_fields__, strict=True))
    chosen = [choice for choice in choices if getattr(table, fields[choice])]
    if len(chosen) > 1:
        yield key, f"has both `{chosen[0]}` and `{chosen[1]}`.", "Keep one of them."
    if required and not chosen:
        yield key, "is incomplete.", f"Give it one of: {', '.join(choices)}."


def _known(key: str, kind: str, names: Iterable[str], declared: Collection[str]) -> Breaks:
    for name in names:
        if name not in declared:
            yield key, f"there is no {kind} `{name}`.", suggest(name, declared)


def _filled(key: str, texts: Iterable[object], allowed: Collection[str]) -> Breaks:
    for text in texts:
        for name in placeholders.names_in(str(text)):
            if name not in allowed:
                literal = f"For the literal text, write {{{{{name}}}}}."
                cause = f"unknown placeholder {{{name}}}{_WHY_UNKNOWN.get(name, '')}."
                yield key, cause, f"{suggest(name, allowed)} {literal}"


def _binary(binary: Binary) -> Breaks:
    yield from _one_of("binary", binary, ("spec", "script", "entry-point", "build"))
    allowed = ("project", "home", "cache", "binary", "python", "commit")
    yield from _filled("binary.build", [*(binary.build or []), *binary.env.values()], allowed)
    yield from _filled("binary.freeze.args", binary.freeze.args, allowed)
    yield from _filled("binary.freeze.files", binary.freeze.files.values(), ("version", "commit"))
    for platform in PLATFORMS:
        signing = binary.sign_command(platform) or []
        yield from _filled("binary.sign", signing, ("binary", "project", "home"))
    if binary.stamp:
        yield from _filled("binary.stamp.replace", [binary.stamp.replace], ("commit",))


def _runtime(key: str, runtime: Runtime) -> Breaks:
    yield from _one_of(key, runtime, ("npm", "pypi", "url"), required=True)
    if runtime.version in (None, "latest") and not runtime.takes_any_version:
        yield (
            f"{key}.version",
            "must be exact, as the source is one fixed file.",
            "Give its version.",
        )
    if runtime.url and not runtime.sha256:
        yield key, "has a `url` but no `sha256`.", "Add the sha256 of the download."
    if runtime.sha256 and not runtime.url:
        yield f"{key}.sha256", "is only for a `url`.", "Remove it: the registry's digest is used."
    for digest in _per_platform(runtime.sha256):
        if len(digest) != 64 or digest.lower().strip("0123456789abcdef"):
            yield f"{key}.sha256", f"`{digest}` is not a sha256.", "Give its 64 hex digits."
    for url in _per_platform(runtime.url):
        if not url.startswith(("https://", "http://")):
            yield f"{key}.url", "is not a web address.", "Start it with https://."
    sources = [*_per_platform(runtime.npm), *_per_platform(runtime.url), *(runtime.pypi or [])]
    sources.append(runtime.executable or "")
    yield from _filled(key, sources, ("version", "platform", "os", "arch", "exe"))
    yield from _filled(key, [*runtime.env.values(), *runtime.files.values()], ("cache",))
    yield from _filled(f"{key}.model.env", runtime.model.env.values(), placeholders.MODEL)
    without_key = set(placeholders.MODEL) - {"model.key"}
    yield from _filled(f"{key}.model.files", runtime.model.files.values(), without_key)


def _per_platform(value: str | dict[PlatformName, str] | None) -> list[str]:
    return [value] if isinstance(value, str) else list((value or {}).values())


def _variant(project: Project, variant: Variant) -> Breaks:
    config = project.config
    settings = variant.settings
    key = f"tier.{variant.tier}"
    yield from _one_of(key, settings, ("paths", "modules", "command"), required=True)
    yield from _known(f"{key}.runtimes", "runtime", settings.runtime_names, config.runtime)
    for name in settings.runtime_names:
        if len({choice for choice in settings.runtimes if choice.startswith(f"{name}@")}) > 1:
            yield f"{key}.runtimes", f"has two versions of {name}.", "Make them rows of a matrix."
    services = {*BUILT_IN_SERVICES, *config.service}
    yield from _known(f"{key}.services", "service", settings.services, services)
    served = settings.repositories or []
    yield from _known(f"{key}.repositories", "[github.repo]", served, config.github.repo)
    if settings.binary and not config.binary:
        yield f"{key}.binary", "there is no [binary] table.", "Add one with the program's `name`."
    if settings.must_start_binary and not settings.binary:
        yield (
            f"{key}.must-start-binary",
            "the tier has no `binary`.",
            "Give it one, or remove this.",
        )
    if settings.junit and not settings.command:
        yield f"{key}.junit", "is only for a `command` tier.", "Remove it: pytest's is read anyway."
    ci = config.tier[variant.tier].ci
    if settings.command:
        pytest_only: dict[str, object] = {
            "markers": settings.markers,
            "min-coverage": settings.min_coverage,
            "durations": settings.durations,
            "ci.shards": ci.shards > 1 or any((on.shards or 1) > 1 for on in ci.triggers.values()),
            "retries": settings.retries,
            "test-timeout": settings.test_timeout,
        }
        for name, value in pytest_only.items():
            if value:
                yield f"{key}.{name}", "is only for a pytest tier.", "Remove it, or use `paths`."
        has_limit = settings.max_skips is not None or settings.max_flaky is not None
        if not settings.junit and (settings.min_tests > 1 or has_limit):
            yield key, "limits its tests but cannot count them.", "Name the runner's `junit` file."
    secrets = [*settings.secrets, *settings.optional_secrets]
    if secrets and "pull_request" in ci.triggers:
        yield (
            f"{key}.{'secrets' if settings.secrets else 'optional-secrets'}",
            f"the secret {secrets[0]} is on a tier that runs on pull requests.",
            "Remove the secret, or remove pull_request from `ci.on`.",
        )
    for name in secrets:
        if name in settings.env or name in settings.canaries.env:
            yield key, f"{name} is both a secret and a fixed value or canary.", "Keep one of them."


def _placeholders(project: Project, variant: Variant) -> Breaks:
    settings = variant.settings
    key = f"tier.{variant.tier}"
    allowed = {*placeholders.TIER, *(f"matrix.{name}" for name in variant.row)}
    if not settings.binary:
        allowed.remove("binary")
    if not (settings.python or settings.needs_python):
        allowed.remove("python")
    for name, commands in {
        "command": [settings.command or []],
        "args": [settings.args],
        "junit": [[settings.junit or ""]],
        "paths": [settings.paths or []],
        "markers": [[settings.markers or ""]],
        "writable": [settings.writable],
        "fetch": settings.fetch,
        "before": settings.before,
        "on-failure": settings.on_failure,
        "after": settings.after,
    }.items():
        for command in commands:
            yield from _filled(f"{key}.{name}", command, allowed)
    has_model = MODEL in settings.services or MODEL_URL in settings.secrets
    model = placeholders.MODEL if has_model else ()
    yield from _filled(f"{key}.env", settings.env.values(), {*allowed, *model})
    for name in settings.services:
        if service := project.config.service.get(name):
            values = list(map(str, [*service.env.values(), *service.exports.values()]))
            for texts in (service.command, *service.before, service.ready.command or [], values):
                yield from _filled(f"service.{name}", texts, {*allowed, "port", "notes"})


def _needs(project: Project) -> Breaks:
    graph = {name: tier.ci.needs for name, tier in project.config.tier.items()}
    for name, needs in graph.items():
        yield from _known(f"tier.{name}.ci.needs", "enabled tier", needs, graph)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        yield f"tier.{cycle[0]}.ci.needs", f"a cycle: {' -> '.join(cycle)}.", "Remove one `needs`."
