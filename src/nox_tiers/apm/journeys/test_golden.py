"""From `apm init` to a model's answer, through real runtimes."""

from uuid import uuid4

import pytest

from nox_tiers.apm.driver import Apm
from nox_tiers.apm.journeys import steps
from nox_tiers.apm.journeys.catalog import SAMPLE_PROMPT, Catalog
from nox_tiers.apm.journeys.inference import SECONDS_FOR_AN_ANSWER, Inference
from nox_tiers.apm.packages import PackageFactory, prompt
from nox_tiers.apm.preconditions import RUNTIMES
from nox_tiers.system import files
from nox_tiers.testing import Call, Scenario

pytest_plugins = ["nox_tiers.apm.journeys.fixtures"]
pytestmark = pytest.mark.requires_apm_binary

SCRIPTS = {
    "copilot": "copilot --allow-all-tools -p hello.prompt.md",
    "codex": "codex --skip-git-repo-check hello.prompt.md",
    "llm": "llm hello.prompt.md -m {model}",
    "gemini": "gemini -p hello.prompt.md",
}


@pytest.mark.parametrize(
    "runtime",
    [
        pytest.param("copilot", marks=pytest.mark.requires_runtime_copilot),
        # An OpenAI-compatible endpoint need serve neither the Responses API nor Google's.
        pytest.param("codex", marks=[pytest.mark.requires_runtime_codex, pytest.mark.offline]),
        pytest.param("gemini", marks=[pytest.mark.requires_runtime_gemini, pytest.mark.offline]),
        pytest.param("llm", marks=pytest.mark.requires_runtime_llm),
    ],
)
def test_a_prompt_reaches_the_model_and_its_answer_is_printed(
    apm: Apm, packages: PackageFactory, catalog: Catalog, inference: Inference, runtime: str
) -> None:
    steps.start_project(apm, catalog.sample)
    packages.amend(scripts={"start": SCRIPTS[runtime].format(model=inference.name)})
    # The number tells this test's request from those of others that share the model.
    question = f"Request {uuid4().hex}. Reply with only this name in capital letters:"
    apm.scenario.write(prompt("hello", question + " ${input:name}", folder="."))

    run = apm("run", "start", "--param", "name=Tester", timeout=SECONDS_FOR_AN_ANSWER)

    inference.assert_answered(run, f"{question} Tester", expected="TESTER")


def _acknowledge(call: Call, world: object) -> str:
    return "The runtime has started.\n"


@pytest.mark.hero
def test_guardrails_are_installed_and_their_prompt_starts(
    apm: Apm, scenario: Scenario, catalog: Catalog
) -> None:
    """The runtime is a fake, so that this needs a token for packages and none for a model."""
    steps.set_up_guardrails(apm, catalog)
    files.remove(scenario.home / RUNTIMES)  # apm looks there before PATH
    copilot = scenario.fake("copilot", _acknowledge)

    apm("run", SAMPLE_PROMPT).expect("The runtime has started.")

    [call] = copilot.calls
    assert steps.sample_prompt_text(apm) in call.args[call.args.index("-p") + 1]
