"""The model behind a journey's runtime: the tier's mock, GitHub Models or another provider."""

import os
from typing import Protocol

import pytest

from nox_tiers.model import ModelClient
from nox_tiers.testing import Result, Scenario

SECONDS_FOR_AN_ANSWER = 180


class Inference(Protocol):
    name: str  # the model, as llm knows it

    def assert_answered(self, run: Result, asked: str, expected: str = "") -> None:
        """The model was sent `asked`, and `run` printed its answer. A real model's answer must
        hold `expected`."""


class MockInference:
    def __init__(self, model: ModelClient) -> None:
        self._model = model
        self.name = os.environ["TIERS_MODEL_NAME"]

    def assert_answered(self, run: Result, asked: str, expected: str = "") -> None:
        __tracebackhide__ = True
        requests = self._model.requests(containing=asked)
        answers = [request.answer for request in requests if request.answer]
        if not answers:
            run.fail(f"The model answered no request that held {asked!r}.")
        if not any(run.shows(answer) for answer in answers):
            run.fail(f"The model's answer was not printed. It said: {answers}")


class RealInference:
    def __init__(self, name: str) -> None:
        self.name = name

    def assert_answered(self, run: Result, asked: str, expected: str = "") -> None:
        __tracebackhide__ = True
        run.expect(expected, "completed successfully")  # its requests cannot be read back


def use_github_models(scenario: Scenario) -> RealInference:
    """It serves Chat Completions only, which llm and copilot speak."""
    if not (token := scenario.env.get("GITHUB_MODELS_KEY")):
        pytest.fail(
            "GitHub Models needs a token. Run this in a tier that lists GITHUB_MODELS_KEY "
            "in its `secrets`.",
            pytrace=False,
        )
    # llm's plugin reads GITHUB_MODELS_KEY itself, and knows the address.
    scenario.env |= {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": "https://models.github.ai/inference",
        "COPILOT_PROVIDER_API_KEY": token,
        "COPILOT_MODEL": "openai/gpt-4.1-mini",
    }
    return RealInference("github/gpt-4.1-mini")
