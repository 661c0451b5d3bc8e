"""`[ci]`, `[check]` and a tier's `ci` table."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, field

from nox_tiers.config.schema.base import (
    Count,
    Name,
    PlatformName,
    Platforms,
    Positive,
    Table,
    TierName,
    Variable,
    matching,
)

Event = Literal["pull_request", "merge_group", "push", "tag", "schedule", "manual"]
EventName = Literal[Event, "promotion"]
EVENTS: tuple[str, ...] = get_args(Event)
PROMOTION = ("tag", "schedule", "manual")
Permissions = dict[Name, Literal["read", "write", "none"]]
JobName = Annotated[
    str, matching("[A-Za-z_][A-Za-z0-9_-]*", "letters, digits, `_` and `-`, from a letter on")
]
WorkflowFile = Annotated[
    str,
    matching(
        r"\./\.github/workflows/[\w.+-]+\.ya?ml|[\w.-]+/[\w.-]+/\.github/workflows/[\w.+-]+\.ya?ml@[\w./+-]+",
        '"./.github/workflows/FILE.yml" or "OWNER/REPOSITORY/.github/workflows/FILE.yml@COMMIT"',
    ),
]


class Trigger(Table, frozen=True):
    paths: list[str] | None = None
    """The tier runs only when a changed file matches these globs."""
    platforms: Platforms | None = None
    """The platforms for this event."""
    shards: Positive | None = None
    """The number of shards on this event, in place of `ci.shards`."""


class TierCi(Table, frozen=True):
    on: list[EventName] | dict[EventName, Trigger] = []
    """The events on which the tier runs. `promotion` means `tag`, `schedule` and `manual`."""
    platforms: Platforms | None = None
    """The platforms for all events. By default, they are all where the tier can run."""
    shards: Positive = 1
    """The number of jobs that share a pytest tier's tests."""
    needs: list[TierName] = []
    """The tiers to wait for on the same platform. One that runs only elsewhere counts if it needs
    no build; otherwise the job waits for that tier's own `needs`."""
    permissions: Permissions = {}
    """What the job may do beyond reading the repository."""
    secrets: dict[Variable, Variable | bool] = {}
    """The repository secret for each variable. `false` keeps an optional secret out of CI."""
    name: str | None = None
    """The job's exact name. With several shards, rows or platforms, one extra job of this name
    passes when all do."""
    advisory: bool = False
    """The gate shows the result, but a failure holds nothing back."""
    concurrency: str | None = None
    """The name of a group whose jobs run one at a time, across tiers and workflow runs."""

    @property
    def triggers(self) -> dict[str, Trigger]:
        """By event. An event that is named itself wins over `promotion`."""
        named = self.on if isinstance(self.on, dict) else dict.fromkeys(self.on, Trigger())
        found: dict[str, Trigger] = {}
        if "promotion" in named:
            found = dict.fromkeys(PROMOTION, named["promotion"])
        for event, trigger in named.items():
            if event != "promotion":
                found[event] = trigger
        return found


class Job(Table, frozen=True):
    """A call of a hand-written reusable workflow."""

    uses: WorkflowFile
    """The reusable workflow: `./.github/workflows/FILE.yml`, or
    `OWNER/REPOSITORY/.github/workflows/FILE.yml@COMMIT`."""
    on: list[EventName] = []
    """Its events. A job that needs the release can leave them out."""
    needs: list[JobName] = []
    """The tiers and jobs to wait for, which may be `build`, `release` or `pypi`. If a tier has such
    a name, put `tiers-` before it to mean the generated job."""
    inputs: dict[Name, str | bool | int | float] | None = field(name="with", default=None)
    """The workflow's inputs, which may use `{tag}` and `{prerelease}`. Write `{{word}}` for a
    literal `{word}`."""
    secrets: dict[JobName, Variable] | list[Variable] | Literal["inherit"] = {}
    """The repository secrets to pass. A job on `pull_request` can have none."""
    permissions: Permissions = {}
    """What the job may do beyond reading the repository."""

    @property
    def events(self) -> set[str]:
        named: set[str] = set(self.on)
        if "promotion" in named:
            return named - {"promotion"} | set(PROMOTION)
        return named


class Checkout(Table, frozen=True):
    depth: Count | None = None
    """How many commits to fetch, where 0 means all, with the tags. By default it is 0 if the
    project's version may come from git, and otherwise 1."""
    submodules: bool | None = None
    """Whether to fetch submodules. By default, they are fetched if there is a `.gitmodules`."""
    lfs: bool | None = None
    """Whether to fetch Git LFS files. By default, they are fetched if `.gitattributes` has any."""


class CoverageFloor(Table, frozen=True):
    tiers: Annotated[list[TierName], Meta(min_length=1, description="a list of tiers")]
    """The tiers whose coverage is added up. Each must set `min-coverage`, which may be 0."""
    min: Annotated[float, Meta(ge=0, le=100, description="0 to 100")]
    """The percentage that they must reach, on each event and platform that runs them all."""


class Ci(Table, frozen=True):
    install: str | None = None
    """Where CI gets nox-tiers: `nox-tiers @ URL`, a wheel's URL, or a committed path."""
    setup_steps: list[dict[str, Any]] = []
    """Your own Actions steps, which run before a job's work."""
    schedule: str = "0 4 * * *"
    """The cron line for `schedule`, in UTC."""
    runners: dict[PlatformName, str] = {}
    """The runner's label for each platform, in place of the default."""
    build_runners: dict[PlatformName, str] = {}
    """The same as `runners`, for the job that builds the binary."""
    branches: list[str] = field(default_factory=lambda: ["main", "master"])
    """The branches that `push` means."""
    paths_ignore: list[str] = []
    """A push that changes only such files starts no workflow. The patterns are Actions' own."""
    publish: list[Literal["github", "pypi"]] = []
    """Where a `v*` tag is published after a green gate."""
    pypi_environment: str = "pypi"
    """The environment of the job that publishes to PyPI."""
    job: dict[JobName, Job] = {}
    """Your own jobs, which each call a reusable workflow."""
    single_job: Platforms = []
    """Platforms on which one job builds the binary and runs every tier, for scarce runners."""
    sign_secrets: list[Variable] | dict[Variable, Variable] = []
    """The variables that only `binary.sign` gets, on a tag or a manual run. A table maps each to
    a repository secret of another name."""
    checkout: Checkout = Checkout()
    """What each job fetches of the repository, where the project's needs were not detected."""
    coverage: dict[Name, CoverageFloor] = {}
    """Coverage floors that the gate holds several tiers to together, each under a name."""


class Check(Table, frozen=True):
    allow_unselected: list[str] = []
    """The folders, files, test ids, globs or markers whose tests CI need not run."""
    covers: dict[TierName, str] = {}
    """For each tier, a marker expression. The tier must select every test that matches it."""
