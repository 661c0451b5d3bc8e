"""What a run will do: a frozen value, made with no side effects, that holds no secret's value."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.config.project import MODEL, Project, Variant
from nox_tiers.config.schema import Binary, Python, Row, Runtime, Service, seconds
from nox_tiers.errors import UsageError
from nox_tiers.files import digest_of
from nox_tiers.network import network_settings, passwords_in
from nox_tiers.options import Options
from nox_tiers.platforms import WINDOWS_NEEDS, Platform, in_ci, usable_cores, variable_name
from nox_tiers.runner import Runner, runner_for

MODEL_URL = "TIERS_MODEL_URL"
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


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    root: Path
    variant: Variant
    options: Options
    platform: Platform
    runner: Runner
    variables: dict[str, Setting]
    secrets: list[SecretNeed]
    python: Python | None
    binary: Binary | None
    runtimes: dict[str, Runtime]
    services: dict[str, Service]
    mock_model: bool
    network_open: bool
    timeout: float | None
    strict: bool
    in_ci: bool
    partial: str | None
    """Why the run is no proof of the tier."""
    only_tests: list[str] | None
    config_hash: str

    @property
    def settings(self) -> Row:
        return self.variant.settings

    def secret_values(self, caller: Mapping[str, str]) -> dict[str, str]:
        """All that must be masked: its secrets, and the passwords in the caller's URLs."""
        bound = {secret.name: caller[secret.source] for secret in self.secrets if secret.source}
        return bound | passwords_in(caller)

    @property
    def tools(self) -> list[str]:
        """The host programs that it needs, with the Node.js that its runtimes need."""
        nodes = [f"node{runtime.node}" for runtime in self.runtimes.values() if runtime.node]
        return [*self.settings.tools, *nodes]


def make_plan(
    project: Project,
    variant: Variant,
    options: Options,
    platform: Platform,
    caller: Mapping[str, str],
    failures: Mapping[str, str] | None = None,
) -> Plan:
    """`failures` maps each test that --failed reruns to its file."""
    config, settings = project.config, variant.settings
    _check_options(variant, options)
    network_open = settings.network == "allow" and not options.offline
    workers = 1 if options.interactive else options.workers or settings.workers
    runner = runner_for(
        project.root,
        settings,
        options,
        workers if isinstance(workers, int) else usable_cores(),
        sorted(set(failures.values())) if failures and settings.paths else (),
    )
    secrets = [] if options.offline else _secrets(project, settings, caller)
    variables = _variables(project, settings, caller, secrets, network_open)
    needs_python = settings.is_pytest or settings.binary == "source"
    binary = config.binary if settings.binary else None
    runtimes = {name: config.runtime[name] for name in settings.runtimes}
    services = {name: config.service[name] for name in settings.services if name in config.service}
    wants_mock = MODEL in settings.services and MODEL not in services
    partial = {
        "its selection was changed": runner.changes_selection or options.failed,
        "it was interactive": options.interactive,
        "it was taken offline": options.offline
        and (settings.network == "allow" or bool(settings.secrets)),
    }
    return Plan(
        root=project.root,
        variant=variant,
        options=options,
        platform=platform,
        runner=runner,
        variables=variables,
        secrets=secrets,
        python=settings.python or (Python() if needs_python else None),
        binary=binary,
        runtimes=runtimes,
        services=services,
        mock_model=wants_mock and not (network_open and MODEL_URL in variables),
        network_open=network_open,
        timeout=None if options.interactive else options.timeout or seconds(settings.timeout),
        strict=in_ci(caller) if options.strict is None else options.strict,
        in_ci=in_ci(caller),
        partial=next((reason for reason, applies in partial.items() if applies), None),
        only_tests=list(failures) if failures else None,
        config_hash=digest_of(msgspec.to_builtins([settings, binary, runtimes, services])),
    )


def _check_options(variant: Variant, options: Options) -> None:
    settings = variant.settings
    for flag, used, possible, need in (
        ("--shard", options.shard, settings.is_pytest, "a pytest tier"),
        ("--failed", options.failed, settings.is_pytest, "a pytest tier"),
        ("--workers", options.workers, settings.is_pytest, "a pytest tier"),
        ("--save-durations", options.save_durations, settings.durations, "a `durations` file"),
    ):
        if used and not possible:
            raise UsageError(
                f"{flag} needs {need}, unlike `{variant.tier}`.",
                "Drop it, or put `--` before it to hand it to the runner.",
            )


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
    for name in network_settings(caller) if network_open else ():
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
