"""APM's markers and fixtures. Opt in with `-p nox_tiers.apm.plugin`, or in `pytest_plugins`."""

import os
import re
from pathlib import Path

import pytest

from nox_tiers.apm import preconditions
from nox_tiers.apm.driver import Apm
from nox_tiers.apm.packages import PackageFactory
from nox_tiers.system.errors import TiersError
from nox_tiers.testing import Scenario, register_preconditions

pytest_plugins = ["nox_tiers.testing"]

_PREVIOUS = "TIERS_PREVIOUS_BINARY"
_BINARY = pytest.StashKey[Path | None]()
_SELECTION_MARKERS = (
    "live: uses real services; deselected unless -m names it or APM_JOURNEY_LIVE is 1",
    "offline: needs the github service or the mock model; deselected when APM_JOURNEY_LIVE is 1",
    "upgrade: needs the last release; deselected unless TIERS_PREVIOUS_BINARY is set",
    "installer: runs the project's install.sh or install.ps1; deselected outside APM's checkout",
    "hero: the journey from init, through two installs and compile, to a prompt",
    "lifecycle_smoke: a hermetic contract of the package lifecycle",
    "lifecycle_merge_group: a lifecycle contract that only the merge queue runs",
)


def pytest_configure(config: pytest.Config) -> None:
    try:
        config.stash[_BINARY] = preconditions.find_binary(config.rootpath)
        register_preconditions(config, preconditions.declare(config.stash[_BINARY]))
    except TiersError as error:
        raise pytest.UsageError(str(error)) from None
    for line in _SELECTION_MARKERS:
        config.addinivalue_line("markers", line)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    unwanted = set()
    if preconditions.journeys_are_live():
        unwanted.add("offline")
    elif not re.search(r"\blive\b", config.option.markexpr):
        unwanted.add("live")
    if not os.environ.get(_PREVIOUS):  # the tiers of the journeys allow no skip
        unwanted.add("upgrade")
    # Not the script itself: a checkout that has lost its installer must fail.
    if not (config.invocation_params.dir / "src/apm_cli").is_dir():
        unwanted.add("installer")

    def is_unwanted(item: pytest.Item) -> bool:
        return any(marker.name in unwanted for marker in item.iter_markers())

    if dropped := [item for item in items if is_unwanted(item)]:
        items[:] = [item for item in items if not is_unwanted(item)]
        config.hook.pytest_deselected(items=dropped)


@pytest.fixture(scope="session")
def apm_binary_path(pytestconfig: pytest.Config) -> Path:
    """The apm under test."""
    return pytestconfig.stash[_BINARY] or pytest.fail(
        "There is no apm in dist/ or on PATH. Run `tiers build`, or set APM_BINARY_PATH.",
        pytrace=False,
    )


@pytest.fixture
def apm(scenario: Scenario, apm_binary_path: Path) -> Apm:
    """Runs the apm under test in this test's scenario."""
    return Apm(scenario, apm_binary_path)


@pytest.fixture
def previous_apm(scenario: Scenario) -> Apm:
    """Runs the release that `tiers validate --previous` names. Mark its tests `upgrade`."""
    return Apm(scenario, Path(os.environ[_PREVIOUS]))


@pytest.fixture
def packages(scenario: Scenario) -> PackageFactory:
    """Writes the sources of packages and projects."""
    return PackageFactory(scenario)
