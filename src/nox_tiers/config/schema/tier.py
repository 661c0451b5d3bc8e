"""`[tier.NAME]`, with the secrets and services that tiers name."""

from typing import Annotated, Literal

from msgspec import Meta, field

from nox_tiers.config.schema.base import (
    Command,
    Count,
    Duration,
    HomePath,
    Host,
    HostPattern,
    Name,
    Platforms,
    Positive,
    RuntimeChoice,
    Table,
    TierName,
    Tool,
    Variable,
    Variables,
    matching,
)
from nox_tiers.config.schema.ci import TierCi
from nox_tiers.config.schema.python import Python


class Secret(Table, frozen=True):
    sources: Annotated[
        list[Variable], Meta(min_length=1, description="a list of variable names")
    ] = field(name="from")


class Ready(Table, frozen=True):
    tcp: bool = False
    http: Annotated[str, matching("/.*", 'a path like "/health"')] | None = None
    command: Command | None = None
    timeout: Duration = "60s"


class Service(Table, frozen=True):
    command: Command = []
    hosts: list[Host] = []
    before: list[Command] = []
    ready: Ready = Ready()
    env: Variables = {}
    exports: Variables = {}
    unprivileged: bool = False


class Canaries(Table, frozen=True):
    env: list[Variable] = []
    files: list[HomePath] = []


class Settings(Table, frozen=True):
    """The keys that `[defaults]`, a tier and a matrix row share."""

    paths: list[str] | None = None
    modules: list[str] | None = None
    command: Command | None = None
    junit: str | None = None
    markers: str | None = None
    args: list[str] = []
    fetch: list[Command] = []
    before: list[Command] = []
    on_failure: list[Command] = []
    after: list[Command] = []
    python: Python | None = None
    env: Variables = {}
    pass_env: list[str] = []
    secrets: list[Variable] = []
    optional_secrets: list[Variable] = []
    canaries: Canaries = Canaries()
    tools: list[Tool] = []
    optional_tools: list[Tool] = []
    host_paths: list[str] = []
    host_checks: dict[str, Command] = {}
    binary: Literal["source", "built"] | None = None
    must_start_binary: bool = False
    runtimes: list[RuntimeChoice] = []
    runtime_folder: HomePath = ".local/bin"
    services: list[Name] = []
    network: Literal["deny", "allow"] | list[HostPattern] = "deny"
    namespaces: bool = True
    read_only_host: bool | None = None
    writable: list[str] = []
    timeout: Duration = "30m"
    test_timeout: Duration | None = None
    retries: Count = 0
    max_flaky: Count | None = None
    min_tests: Count = 1
    max_skips: Count | None = None
    min_coverage: Annotated[float, Meta(ge=0, le=100, description="0 to 100")] | None = None
    workers: Positive | Literal["auto"] = 1
    durations: str | None = None
    inputs: list[str] | None = None
    platforms: Platforms | None = None

    @property
    def runtime_names(self) -> list[str]:
        return [choice.partition("@")[0] for choice in self.runtimes]

    @property
    def uses_network(self) -> bool:
        return self.network not in ("deny", [])

    @property
    def needs_python(self) -> bool:
        return not self.command or self.binary == "source"

    @property
    def counts_tests(self) -> bool:
        return not self.command or bool(self.junit)


class Row(Settings, frozen=True):
    optional: bool = False


class Defaults(Settings, frozen=True):
    matrix: dict[TierName, list[Name] | dict[Name, Row]] = {}
    ci: TierCi = TierCi()


class Tier(Defaults, frozen=True):
    description: str = ""
    base: TierName | None = None
    enabled: bool = True
