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
    """The variables to take the secret from. The first that is not empty wins."""


class Ready(Table, frozen=True):
    tcp: bool = False
    """The service is ready once its port accepts a connection."""
    http: Annotated[str, matching("/.*", 'a path like "/health"')] | None = None
    """The service is ready once this path answers with a status below 400."""
    command: Command | None = None
    """The service is ready once this command succeeds."""
    timeout: Duration = "60s"
    """How long to wait for the service."""


class Service(Table, frozen=True):
    command: Command = []
    """The server, which must stay in the foreground."""
    hosts: list[Host] = []
    """Inside the tier, HTTP and HTTPS for these names go to the service's `{port}`."""
    before: list[Command] = []
    """Commands that set the service up, for at most 10 minutes each."""
    ready: Ready = Ready()
    """How to tell that the server is ready."""
    env: Variables = {}
    """Variables for the service alone."""
    exports: Variables = {}
    """Variables for the whole tier."""
    unprivileged: bool = False
    """When root runs the tier on Linux, the service sees itself as an ordinary user. This needs the
    program `unshare`."""


class Canaries(Table, frozen=True):
    env: list[Variable] = []
    """The variables to fill."""
    files: list[HomePath] = []
    """The files in the home to fill."""


class Settings(Table, frozen=True):
    """The keys that `[defaults]`, a tier and a matrix row share."""

    paths: list[str] | None = None
    """The files and folders that pytest runs."""
    modules: list[str] | None = None
    """The installed modules that pytest runs, in place of `paths`."""
    command: Command | None = None
    """Any other runner, such as `["go", "test", "./..."]`, in place of `paths`."""
    junit: str | None = None
    """The JUnit file, folder or glob that `command` writes. Only files from this run count. Without
    it, the exit code alone decides."""
    markers: str | None = None
    """The expression for pytest's `-m`."""
    args: list[str] = []
    """More arguments for the runner."""
    fetch: list[Command] = []
    """Commands that run first, for at most 30 minutes each. Their network is open, even under
    `--offline`."""
    before: list[Command] = []
    """Commands that run after the services start and before the tests."""
    on_failure: list[Command] = []
    """Commands that run after a failure or a time-out, for at most 5 minutes each."""
    after: list[Command] = []
    """Commands that always run last, while the services are up, for at most 5 minutes each. If one
    fails, the tier fails."""
    python: Python | None = None
    """The keys of `[python]` that differ for this tier."""
    env: Variables = {}
    """Fixed variables, which win over `pass-env`. A `PATH` here comes before the system's
    folders."""
    pass_env: list[str] = []
    """Names or globs of variables to take from your shell. They never match a declared secret, and
    a glob never matches a variable that the sandbox sets, such as `HOME`."""
    secrets: list[Variable] = []
    """The credentials that the tier needs. A tier that runs on `pull_request` can have none."""
    optional_secrets: list[Variable] = []
    """The credentials that the tier gets if they are set."""
    canaries: Canaries = Canaries()
    """Random fake secrets. The run fails if one reaches the output or the evidence, apart from
    `failed-tests/`."""
    tools: list[Tool] = []
    """Programs of the host that the tier needs on its PATH, such as `"node>=22"`."""
    optional_tools: list[Tool] = []
    """Programs that the tier gets if the host has them."""
    host_paths: list[str] = []
    """Paths that must exist on the host, such as `"/dev/kvm"`."""
    host_checks: dict[str, Command] = {}
    """Other needs, each with a command that must succeed outside the sandbox within 30 seconds: `{
    "a container engine" = ["docker", "info"] }`."""
    binary: Literal["source", "built"] | None = None
    """Whether the tests get the project's console script or the frozen binary."""
    must_start_binary: bool = False
    """The tier fails if no test started the binary. Only Linux can be sure of that, so other
    systems give a note."""
    runtimes: list[RuntimeChoice] = []
    """The AI runtimes to install, such as `"codex"`, `"codex@0.118.0"` or `"llm@latest"`."""
    runtime_folder: HomePath = ".local/bin"
    """The folder in the home that holds the runtimes' launchers."""
    services: list[Name] = []
    """The servers to start, in this order. `"model"` and `"github"` are built in."""
    repositories: list[str] | None = None
    """The `[github.repo]` tables that the `github` service serves. By default, it serves all."""
    network: Literal["deny", "allow"] | list[HostPattern] = "deny"
    """A list allows only those hosts, each written as `"HOST"`, `"*.HOST"`, `"HOST:PORT"`,
    `"registry:npm"` or `"registry:pypi"`. `"allow"` opens the whole network, and passes your proxy,
    CA and package index settings."""
    namespaces: bool = True
    """`false` runs the tier outside Linux namespaces, with weaker isolation."""
    read_only_host: bool | None = None
    """By default, writes outside the project are refused where the kernel can do that. `false`
    allows them. `true` also fails a strict run that cannot refuse them."""
    writable: list[str] = []
    """More paths that the tier may write to."""
    timeout: Duration = "30m"
    """One time limit for `before`, collection and the tests."""
    test_timeout: Duration | None = None
    """The time limit of each test, with its set-up and teardown."""
    retries: Count = 0
    """How often to run a failed test again."""
    max_flaky: Count | None = None
    """The most tests that may be flaky."""
    min_tests: Count = 1
    """The fewest tests that must run without being skipped."""
    max_skips: Count | None = None
    """The most tests that may be skipped. An xfail counts as a skip."""
    min_coverage: Annotated[float, Meta(ge=0, le=100, description="0 to 100")] | None = None
    """The lowest coverage in percent, which pytest-cov measures with your project's settings."""
    workers: Positive | Literal["auto"] = 1
    """The number of xdist processes. `"auto"` means one for each available core. A run of some of
    the tests, or a local run with `"auto"`, starts at most one for every 2 seconds that its tests
    last took."""
    durations: str | None = None
    """A committed JSON file of test times, which balances shards. `--save-durations` writes it."""
    inputs: list[str] | None = None
    """The files, folders and globs that `--cached` depends on. By default, that is the whole
    project."""
    platforms: Platforms | None = None
    """Where the tier can run. By default, it runs everywhere."""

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
    """The row is reported as not run when the host lacks one of its tools, paths or secrets."""


class Defaults(Settings, frozen=True):
    matrix: dict[TierName, list[Name] | dict[Name, Row]] = {}
    """For each name, a list of values, or a table of rows with their own settings. The tier runs
    every combination, up to 256."""
    ci: TierCi = TierCi()
    """When and how CI runs the tier."""


class Tier(Defaults, frozen=True):
    description: str = ""
    """The text that `nox -l` and `tiers list` show."""
    base: TierName | None = None
    """A tier to inherit from, except for its `description`, `enabled` and `ci`."""
    enabled: bool = True
    """`false` removes the tier. Other tiers can still use it as their `base`."""
