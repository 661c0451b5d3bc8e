"""What a run will do: a frozen value, made with no side effects, that holds no secret's value."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers import github
from nox_tiers.config.options import Options
from nox_tiers.config.project import GITHUB, MODEL, MODEL_URL, Project, Variant
from nox_tiers.config.schema.base import seconds
from nox_tiers.config.schema.binary import Binary
from nox_tiers.config.schema.github import Repository
from nox_tiers.config.schema.python import Python
from nox_tiers.config.schema.runtime import Runtime
from nox_tiers.config.schema.tier import Ready, Row, Service
from nox_tiers.system.errors import UsageError, suggest
from nox_tiers.system.files import digest_of
from nox_tiers.system.network import network_settings, passwords_in
from nox_tiers.system.package import BARE_PYTHON, FOLDER
from nox_tiers.system.platforms import (
    WINDOWS_NEEDS,
    Platform,
    current,
    in_ci,
    usable_cores,
    variable_name,
)

LATEST = "latest"
_BUILT_IN = {
    MODEL: Service(
        command=[*BARE_PYTHON, str(FOLDER / "model" / "__main__.py"), "--port", "{port}"],
        ready=Ready(tcp=True),
        exports={MODEL_URL: "http://127.0.0.1:{port}", "TIERS_MODEL_NAME": "mock"},
    ),
    GITHUB: Service(
        command=[
            *BARE_PYTHON,
            str(FOLDER / "github" / "__main__.py"),
            "{port}",
            "{repositories}",
            "{notes}",
        ],
        ready=Ready(tcp=True),
        hosts=list(github.HOSTS),
        exports={"GITHUB_TOKEN": github.TOKEN, github.URL_VARIABLE: "http://127.0.0.1:{port}"},
    ),
}
# These make the sandbox what it is, so only their exact names can pass them, never a glob.
_SANDBOX_OWN = (
    *("HOME", "PATH", "TMPDIR", "TEMP", "TMP", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "XDG_*"),
    *("APPDATA", "LOCALAPPDATA", "VIRTUAL_ENV", "PYTHONPYCACHEPREFIX", *WINDOWS_NEEDS),
)


class Setting(NamedTuple):
    """A variable that the tier declares: a fixed value, or the caller's variable `source`."""

    origin: str
    value: str = ""
    source: str | None = None


class SecretNeed(NamedTuple):
    name: str
    sources: list[str]
    required: bool
    source: str | None


class NamedBinary(NamedTuple):
    """A binary that the caller chose, with --binary or through a variable."""

    variable: str | None
    path: str


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    root: Path
    has_checkout: bool
    variant: Variant
    options: Options
    platform: Platform
    cores: int
    workers: int
    variables: dict[str, Setting]
    secrets: list[SecretNeed]
    secret_names: set[str]
    """The variables that any tier of the project treats as a secret."""
    python: Python | None
    binary: Binary | None
    named_binary: NamedBinary | None
    runtimes: dict[str, Runtime]
    services: dict[str, Service]
    repositories: dict[str, Repository]
    """What the built-in `github` service serves."""
    network_open: bool
    """Whether it may reach every host."""
    allowed_hosts: list[str]
    timeout: float | None
    strict: bool
    in_ci: bool
    retries: int
    other_tiers: list[tuple[str, list[str], str | None]]
    """The name, paths and markers of each, to tell where a test that this one drops belongs."""
    config_hash: str

    @property
    def settings(self) -> Row:
        return self.variant.settings

    @property
    def uses_network(self) -> bool:
        return self.network_open or bool(self.allowed_hosts)

    def passed_values(self, caller: Mapping[str, str]) -> dict[str, str]:
        """The variables and secrets that come from the caller."""
        return {name: caller[each.source] for name, each in self.variables.items() if each.source}

    def secret_values(self, caller: Mapping[str, str]) -> dict[str, str]:
        """All that must be masked: its secrets, and the passwords in the caller's URLs."""
        bound = {secret.name: caller[secret.source] for secret in self.secrets if secret.source}
        return bound | passwords_in(caller)

    @property
    def tools(self) -> list[str]:
        """The host programs that it needs, with the Node.js that its runtimes need."""
        nodes = [f"node{runtime.node}" for runtime in self.runtimes.values() if runtime.node]
        git = ["git"] if self.serves_github and "git" not in self.settings.tools else []
        return [*self.settings.tools, *nodes, *git]

    @property
    def serves_github(self) -> bool:
        """Whether it uses the built-in service, and not one of the project's with that name."""
        service = self.services.get(GITHUB)
        return service is not None and service.command == _BUILT_IN[GITHUB].command

    @property
    def packages(self) -> list[str]:
        """What its runner needs in the Python environment."""
        if self.settings.command:
            return []
        packages = ["pytest", "pytest-xdist"]
        if self.settings.min_coverage is not None:
            packages.append("pytest-cov")
        if self.retries:
            packages.append("pytest-rerunfailures")
        return packages


def plan_for(project: Project, variant: Variant, options: Options) -> Plan:
    """The plan for this machine and this caller."""
    return make_plan(project, variant, options, current(), os.environ, usable_cores())


def make_plan(
    project: Project,
    variant: Variant,
    options: Options,
    platform: Platform,
    caller: Mapping[str, str],
    cores: int,
) -> Plan:
    config = project.config
    settings = variant.settings
    if options.save_durations and not settings.durations:
        raise UsageError(
            f"--save-durations needs a `durations` file, unlike `{variant.tier}`.",
            "Drop it, or put `--` before it to hand it to the runner.",
        )
    rows = project.variants[variant.tier]
    used = {name for row in rows for name in row.settings.runtime_names}
    for name in options.runtime.keys() - used:
        cause = f"--runtime: `{variant.tier}` does not use a runtime `{name}`."
        raise UsageError(cause, suggest(name, used))
    network_open = settings.network == "allow" and not options.offline
    workers = 1 if options.interactive else options.workers or settings.workers
    secrets = [] if options.offline else _secrets(project, settings, caller)
    variables = _variables(project, settings, caller, secrets, network_open)
    binary = config.binary if settings.binary else None
    allowed_hosts = []
    if isinstance(settings.network, list) and not options.offline:
        allowed_hosts = settings.network
    runtimes = chosen_runtimes(project, settings, {})
    repositories = config.github.repo if GITHUB in settings.services else {}
    if settings.repositories is not None:
        repositories = {
            name: repositories[name] for name in repositories if name in settings.repositories
        }
    declared = {name: config.service[name] for name in settings.services if name in config.service}
    has_real_model = bool(network_open or allowed_hosts) and MODEL_URL in variables
    described = [settings, binary, runtimes, declared, repositories]
    return Plan(
        root=project.root,
        has_checkout=project.has_checkout,
        variant=variant,
        options=options,
        platform=platform,
        cores=cores,
        workers=workers if isinstance(workers, int) else cores,
        variables=variables,
        secrets=secrets,
        secret_names=project.secret_names(),
        python=settings.python or (Python() if settings.needs_python else None),
        binary=binary,
        named_binary=_named_binary(binary, options, caller) if binary else None,
        runtimes=chosen_runtimes(project, settings, options.runtime),
        services=_services(settings, declared, has_real_model),
        repositories=repositories,
        network_open=network_open,
        allowed_hosts=allowed_hosts,
        timeout=None if options.interactive else options.timeout or seconds(settings.timeout),
        strict=in_ci(caller) if options.strict is None else options.strict,
        in_ci=in_ci(caller),
        retries=_retries(settings, options),
        other_tiers=[
            (name, [posixpath.normpath(path) for path in tier.paths], tier.markers)
            for name, tier in config.tier.items()
            if tier.paths and name != variant.tier
        ],
        config_hash=digest_of(msgspec.to_builtins(described)),
    )


def chosen_runtimes(
    project: Project, settings: Row, chosen: Mapping[str, str]
) -> dict[str, Runtime]:
    """`--runtime` wins over the tier's `name@version`, and that over `[runtime.NAME]`."""
    runtimes = {name: project.config.runtime[name] for name in settings.runtime_names}
    versions = dict(choice.split("@") for choice in settings.runtimes if "@" in choice)
    for name, version in (versions | dict(chosen)).items():
        if name not in runtimes:  # another row of the matrix uses it
            continue
        if version != runtimes[name].version and not runtimes[name].takes_any_version:
            raise UsageError(
                f"The runtime {name} is one fixed file, so it has no version {version}.",
                "Only an `npm` or `pypi` package with no version, or with `{version}`, can.",
            )
        runtimes[name] = msgspec.structs.replace(runtimes[name], version=version)
    return runtimes


def _services(
    settings: Row, declared: Mapping[str, Service], has_real_model: bool
) -> dict[str, Service]:
    """A table with no `command` adds to the built-in service of its name."""
    services = {}
    for name in settings.services:
        own = declared.get(name, Service())
        if own.command:
            services[name] = own
        elif not (name == MODEL and has_real_model):
            built_in = _BUILT_IN[name]
            services[name] = msgspec.structs.replace(
                own,
                command=built_in.command,
                ready=built_in.ready,
                hosts=[*built_in.hosts, *own.hosts],
                exports=built_in.exports | own.exports,
            )
    return services


def _retries(settings: Row, options: Options) -> int:
    if options.retries is not None:
        return options.retries
    # A retry would blur a failure rate, and pytest-rerunfailures refuses a debugger.
    return 0 if options.repeat or options.interactive else settings.retries


def _named_binary(
    binary: Binary, options: Options, caller: Mapping[str, str]
) -> NamedBinary | None:
    if options.binary is not None:
        return NamedBinary(None, options.binary)
    if binary.path_variable and binary.path_variable in caller:
        return NamedBinary(binary.path_variable, caller[binary.path_variable])
    return None


def _secrets(project: Project, settings: Row, caller: Mapping[str, str]) -> list[SecretNeed]:
    needs = []
    for name in dict.fromkeys([*settings.secrets, *settings.optional_secrets]):
        sources = project.secret_sources(name)
        source = next((source for source in sources if caller.get(source, "").strip()), None)
        needs.append(SecretNeed(name, sources, name in settings.secrets, source))
    return needs


def _variables(
    project: Project,
    settings: Row,
    caller: Mapping[str, str],
    secrets: Sequence[SecretNeed],
    network_open: bool,
) -> dict[str, Setting]:
    """Later groups win: a fixed value is never changed by the caller's shell."""
    withheld = set(map(variable_name, project.secret_names()))
    wanted = list(map(variable_name, settings.pass_env))
    found = {}
    if network_open:
        for name in network_settings(caller):
            found[name] = Setting("the caller's network settings", source=name)
    for name in caller:
        if name in wanted or (_matches(name, wanted) and not _matches(name, _SANDBOX_OWN)):
            found[name] = Setting("pass-env", source=name)
    found = {name: setting for name, setting in found.items() if name not in withheld}
    found |= {name: Setting("env", str(value)) for name, value in settings.env.items()}
    for secret in secrets:
        if secret.source:
            found[secret.name] = Setting(f"secret, from {secret.source}", source=secret.source)
    return {variable_name(name): setting for name, setting in found.items()}


def _matches(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
