"""The one place that chooses between local stand-ins and the live services."""

import pytest

from nox_tiers.apm.journeys.catalog import Catalog
from nox_tiers.apm.journeys.inference import Inference, MockInference, real_inference
from nox_tiers.apm.preconditions import journeys_are_live
from nox_tiers.testing import Scenario


@pytest.fixture
def catalog(request: pytest.FixtureRequest, scenario: Scenario) -> Catalog:
    return Catalog(scenario, None if journeys_are_live() else request.getfixturevalue("github"))


@pytest.fixture
def inference(request: pytest.FixtureRequest, scenario: Scenario) -> Inference:
    if journeys_are_live() or "TIERS_MODEL_KEY" in scenario.env:
        return real_inference(scenario)
    return MockInference(request.getfixturevalue("tier_model"))
