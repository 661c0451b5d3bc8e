"""The kit's fixtures and hooks. None acts on a test that does not ask for it."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from nox_tiers.testing.github import github as github
from nox_tiers.testing.scenarios import Scenario
from nox_tiers.testing.trees import Snapshot

if TYPE_CHECKING:
    from nox_tiers.model import ModelClient


@pytest.fixture
def scenario(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Scenario]:
    """A home, a temp folder, a work folder and an environment of this test's own."""
    made = Scenario(tmp_path_factory.mktemp("scenario"))
    yield made
    made.verify_fakes()


@pytest.fixture
def model() -> Iterator["ModelClient"]:
    """A mock model server of this test's own."""
    from nox_tiers.model import ModelClient, ModelServer

    with ModelServer() as server:
        yield ModelClient(server.url)


@pytest.fixture
def tier_model() -> "ModelClient":
    """The tier's mock model, which its runtimes use and all its tests share."""
    from nox_tiers.model import ModelClient

    if url := os.environ.get("TIERS_MODEL_URL"):
        return ModelClient(url)
    pytest.fail(
        'TIERS_MODEL_URL is not set. Run this test in a tier with `services = ["model"]`, '
        "or use the `model` fixture.",
        pytrace=False,
    )


def pytest_assertrepr_compare(op: str, left: object, right: object) -> list[str] | None:
    if op == "==" and isinstance(left, Snapshot) and isinstance(right, Snapshot):
        return ["the trees differ, from left to right:", *left.diff(right).splitlines()]
    return None
