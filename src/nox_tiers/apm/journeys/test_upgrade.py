"""What the last release installed, the new binary must read, keep and update."""

import pytest

from nox_tiers.apm.driver import Apm
from nox_tiers.apm.journeys import steps
from nox_tiers.apm.journeys.catalog import SAMPLE_NAME, Catalog
from nox_tiers.apm.packages import PackageFactory
from nox_tiers.testing import Scenario

pytest_plugins = ["nox_tiers.apm.journeys.fixtures"]
pytestmark = [pytest.mark.requires_apm_binary, pytest.mark.upgrade]


@pytest.fixture
def locked_commit(previous_apm: Apm, packages: PackageFactory, catalog: Catalog) -> str:
    """The last release has installed the sample, which has had a newer commit since."""
    packages.project(catalog.sample)
    previous_apm("install", timeout=steps.SECONDS_FOR_AN_INSTALL)
    commit = catalog.sample_head()
    assert previous_apm.lock()[catalog.sample].commit == commit
    catalog.advance_sample()
    return commit


def test_what_the_last_release_installed_is_read_and_updated(
    apm: Apm, catalog: Catalog, locked_commit: str
) -> None:
    apm("deps", "list").expect(SAMPLE_NAME)
    apm("install", timeout=steps.SECONDS_FOR_AN_INSTALL)
    assert apm.lock()[catalog.sample].commit == locked_commit

    apm("deps", "update", timeout=steps.SECONDS_FOR_AN_INSTALL)

    assert apm.lock()[catalog.sample].commit == catalog.sample_head()
    assert apm.lock().owners(steps.DEPLOYED_PROMPT) == [catalog.sample]
    assert apm.lock().drifted() == []
    checks = apm("audit", "--ci", "--format", "json").json()["checks"]
    assert {"content-integrity", "drift"} <= {check["name"] for check in checks if check["passed"]}


def test_the_last_releases_lock_restores_the_same_commit(
    apm: Apm, scenario: Scenario, catalog: Catalog, locked_commit: str
) -> None:
    prompt = scenario.read(steps.DEPLOYED_PROMPT)
    scenario.write({"apm_modules": None, steps.DEPLOYED_PROMPT: None})

    apm("install", "--frozen", timeout=steps.SECONDS_FOR_AN_INSTALL)

    assert apm.lock()[catalog.sample].commit == locked_commit
    assert scenario.read(steps.DEPLOYED_PROMPT) == prompt


@pytest.mark.usefixtures("locked_commit")
def test_what_the_last_release_deployed_is_uninstalled(
    apm: Apm, scenario: Scenario, catalog: Catalog
) -> None:
    deployed = apm.lock()[catalog.sample].deployed_hashes
    assert steps.DEPLOYED_PROMPT in deployed

    apm("uninstall", catalog.sample)

    assert [name for name in deployed if (scenario.work / name).exists()] == []
