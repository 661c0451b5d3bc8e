"""Every config key, with its type and its default."""

import functools
import re
from typing import Annotated, Any, Literal, get_args, get_type_hints

from msgspec import Meta, Struct, field

from nox_tiers.platforms import PLATFORMS


def _matching(pattern: str, description: str) -> Meta:
    return Meta(pattern=rf"^(?:{pattern})$(?!\n)", description=description)


_DURATION = r"(\d+(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?)?"
_BOUND = r"([<>=!]=|[<>]) *\d+(\.\d+)*"
_PLAIN = r"[A-Za-z0-9][A-Za-z0-9_.+-]*"

TierName = Annotated[
    str, _matching("[a-z][a-z0-9_]*", "lower-case letters, digits and `_`, from a letter on")
]
Name = Annotated[str, _matching(_PLAIN, "a name of letters, digits and `_.+-`")]
Variable = Annotated[str, _matching(r"[A-Za-z_][A-Za-z0-9_]*", "the name of a variable")]
HomePath = Annotated[
    str,
    _matching(r"(?![/~]|.*(?<![^/])\.\.(?![^/]))[^\\:]+", "a relative path with `/` and no `..`"),
]
Tool = Annotated[
    str, _matching(rf"{_PLAIN}( *([<>=!~]=|[<>]) *\d[\d.*]* *,?)*", 'a name, or like "node>=22"')
]
Duration = (
    Annotated[float, Meta(gt=0, le=604_800, description="a number of seconds above 0")]
    | Annotated[str, _matching(rf"(?=.*[1-9]){_DURATION}", 'a time such as "90s", "3m" or "1h"')]
)
Count = Annotated[int, Meta(ge=0, description="a whole number, 0 or more")]
Positive = Annotated[int, Meta(ge=1, le=256, description="a whole number from 1 to 256")]
Command = Annotated[list[str], Meta(min_length=1, description='a command like ["make", "test"]')]
Variables = dict[Variable, str | int]
PlatformName = Literal[
    "linux-x86_64", "linux-arm64", "darwin-x86_64", "darwin-arm64", "windows-x86_64"
]
Platforms = list[Literal[PlatformName, "linux", "darwin", "windows"]]
Event = Literal["pull_request", "merge_group", "push", "tag", "schedule", "manual"]
EventName = Literal[Event, "promotion"]
EVENTS: tuple[str, ...] = get_args(Event)
PROMOTION = ("tag", "schedule", "manual")


def seconds(duration: float | str) -> float:
    if not isinstance(duration, str):
        return duration
    match = re.fullmatch(_DURATION, duration)
    if not match:
        raise ValueError(duration)
    return float(match[1]) * {"s": 1, "m": 60, "h": 3600}[(match[2] or "s")[0]]


def platform_names(platforms: Platforms | None) -> list[str]:
    """The platforms meant. A system such as "linux" means all of its own, and None means all."""
    return [
        name
        for name, platform in PLATFORMS.items()
        if platforms is None or name in platforms or platform.os in platforms
    ]


class Table(Struct, rename="kebab", forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


class Python(Table, frozen=True):
    version: Annotated[str, _matching(r"3\.\d+(\.\d+)?", 'a quoted version like "3.12"')] | None = (
        None
    )
    extras: list[Name] = []
    groups: list[Name] = []
    deps: list[str] = []
    kit: bool = False
    project: bool = True
    dependencies: bool = True


class Stamp(Table, frozen=True):
    """Text to replace in the staged copy of `file`; `{commit}` is the short commit."""

    file: HomePath
    find: str
    replace: str


class Freeze(Table, frozen=True):
    """What a spec would say, for a binary that is built from a script or an entry point."""

    args: list[str] = []
    one_file: bool = False
    leave_out: list[str] = []
    files: dict[HomePath, str] = {}


class Binary(Table, frozen=True):
    name: Name
    path_variable: Variable | None = None
    spec: HomePath | None = None
    script: HomePath | None = None
    entry_point: Name | None = None
    build: Command | None = None
    inputs: list[str] | None = None
    python: Python | None = None
    freeze: Freeze = Freeze()
    stamp: Stamp | None = None
    env: Variables = {}
    tools: list[Tool] = []
    start_args: list[str] | None = None

    @property
    def has_source(self) -> bool:
        return bool(self.spec or self.script or self.entry_point or self.build)


class Secret(Table, frozen=True):
    sources: Annotated[
        list[Variable], Meta(min_length=1, description="a list of variable names")
    ] = field(name="from")


class HomeSettings(Table, frozen=True):
    env: Variables = {}
    files: dict[HomePath, str] = {}


class Runtime(Table, frozen=True):
    version: Name
    npm: str | dict[PlatformName, str] | None = None
    pypi: list[str] | None = None
    url: str | dict[PlatformName, str] | None = None
    sha256: str | dict[PlatformName, str] | None = None
    executable: str | None = None
    bundled: bool = False
    node: Annotated[str, _matching(rf"{_BOUND}(, *{_BOUND})*", 'like ">=22"')] | None = None
    env: Variables = {}
    files: dict[HomePath, str] = {}
    model: HomeSettings = HomeSettings()


class Ready(Table, frozen=True):
    tcp: bool = False
    http: Annotated[str, _matching("/.*", 'a path like "/health"')] | None = None
    command: Command | None = None
    timeout: Duration = "60s"


class Service(Table, frozen=True):
    command: Command
    before: list[Command] = []
    ready: Ready = Ready()
    env: Variables = {}
    exports: Variables = {}
    unprivileged: bool = False


class Canaries(Table, frozen=True):
    env: list[Variable] = []
    files: list[HomePath] = []


class Trigger(Table, frozen=True):
    paths: list[str] | None = None
    platforms: Platforms | None = None


class TierCi(Table, frozen=True):
    on: list[EventName] | dict[EventName, Trigger] = []
    platforms: Platforms | None = None
    shards: Positive = 1
    needs: list[TierName] = []
    permissions: dict[Name, Literal["read", "write", "none"]] = {}
    secrets: dict[Variable, Variable] = {}
    name: str | None = None
    advisory: bool = False
    concurrency: str | None = None

    @property
    def triggers(self) -> dict[str, Trigger]:
        """By event. An event that is named itself wins over `promotion`."""
        named = self.on if isinstance(self.on, dict) else dict.fromkeys(self.on, Trigger())
        found: dict[str, Trigger] = {e: t for e, t in named.items() if e != "promotion"}
        if "promotion" in named:
            return dict.fromkeys(PROMOTION, named["promotion"]) | found
        return found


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
    binary: Literal["source", "built"] | None = None
    runtimes: list[Name] = []
    runtime_folder: HomePath = ".local/bin"
    services: list[Name] = []
    network: Literal["deny", "allow"] = "deny"
    namespaces: bool = True
    timeout: Duration = "30m"
    min_tests: Count = 1
    max_skips: Count | None = None
    min_coverage: Annotated[float, Meta(ge=0, le=100, description="0 to 100")] | None = None
    workers: Positive | Literal["auto"] = 1
    durations: str | None = None
    inputs: list[str] | None = None
    platforms: Platforms | None = None

    @property
    def is_pytest(self) -> bool:
        return self.command is None


class Row(Settings, frozen=True):
    optional: bool = False


class Defaults(Settings, frozen=True):
    matrix: dict[TierName, list[Name] | dict[Name, Row]] = {}
    ci: TierCi = TierCi()


class Tier(Defaults, frozen=True):
    description: str = ""
    base: TierName | None = None
    enabled: bool = True


class Validate(Table, frozen=True):
    tier: TierName | None = None
    max_glibc: Annotated[str, _matching(r"\d+\.\d+", 'a quoted version like "2.35"')] | None = None
    deny_libraries: list[str] = []


class Ci(Table, frozen=True):
    install: str | None = None
    setup_steps: list[dict[str, Any]] = []
    schedule: str = "0 4 * * *"
    runners: dict[PlatformName, str] = {}
    branches: list[str] = field(default_factory=lambda: ["main", "master"])
    publish: list[Literal["github", "pypi"]] = []
    pypi_environment: str = "pypi"


class Check(Table, frozen=True):
    allow_unselected: list[str] = []
    covers: dict[TierName, str] = {}


class Document(Table, frozen=True):
    """The whole of `tiers.toml`."""

    extends: str | None = None
    python: Python | None = None
    binary: Binary | None = None
    secret: dict[Variable, Secret] = {}
    runtime: dict[Name, Runtime] = {}
    service: dict[Name, Service] = {}
    defaults: Defaults = Defaults()
    tier: dict[TierName, Tier] = {}
    validate: Validate = Validate()
    ci: Ci = Ci()
    check: Check = Check()


@functools.cache
def keys_of(table: type[Table]) -> dict[str, Any]:
    """Each key of a table, as it is written in TOML, with its type."""
    types = get_type_hints(table, include_extras=True)
    fields = zip(table.__struct_encode_fields__, table.__struct_fields__, strict=True)
    return {key: types[name] for key, name in fields}
