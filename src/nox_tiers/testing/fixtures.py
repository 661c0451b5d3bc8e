"""The kit's fixtures and hooks. None acts on a test that does not ask for it."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import pytest

from nox_tiers.model import ModelClient, ModelServer
from nox_tiers.testing.agents import Agent
from nox_tiers.testing.github import github as github
from nox_tiers.testing.scenarios import Scenario
from nox_tiers.testing.trees import Snapshot


@pytest.fixture
def scenario(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Scenario]:
    """A home, a temp folder, a work folder and an environment of this test's own."""
    made = Scenario(tmp_path_factory.mktemp("scenario"))
    yield made
    made.verify_fakes()


@pytest.fixture
def model() -> Iterator[ModelClient]:
    """A mock model server of this test's own."""
    with ModelServer() as server:
        yield ModelClient(server.url)


@pytest.fixture
def tier_model() -> ModelClient:
    """The tier's mock model, which its runtimes use and all its tests share."""
    if url := os.environ.get("TIERS_MODEL_URL"):
        return ModelClient(url)
    pytest.fail(
        'TIERS_MODEL_URL is not set. Run this test in a tier with `services = ["model"]`, '
        "or use the `model` fixture.",
        pytrace=False,
    )


@pytest.fixture
def agents(scenario: Scenario, tier_model: ModelClient) -> Callable[..., Agent]:
    """`agents("claude")` is that runtime of the tier, in this test's scenario."""
    return partial(Agent, scenario=scenario, model=tier_model)


def pytest_assertrepr_compare(op: str, left: object, right: object) -> list[str] | None:
    if op == "==" and isinstance(left, Snapshot) and isinstance(right, Snapshot):
        return ["the trees differ, from left to right:", *left.diff(right).splitlines()]
    return None
