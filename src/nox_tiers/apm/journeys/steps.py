"""Steps that more than one journey takes."""

from nox_tiers.apm.driver import Apm
from nox_tiers.apm.journeys.catalog import SAMPLE_PROMPT, Catalog
from nox_tiers.apm.packages import instruction

SECONDS_FOR_AN_INSTALL = 180
DEPLOYED_PROMPT = f".github/prompts/{SAMPLE_PROMPT}.prompt.md"


def start_project(apm: Apm, *packages: str) -> None:
    """`apm init`, then one `apm install` for each package."""
    apm("init", "--yes", "--target", "copilot")
    for name in packages:
        apm("install", name, timeout=SECONDS_FOR_AN_INSTALL)
        assert apm.lock()[name].deployed_hashes, f"{name} deployed nothing"
    assert apm.lock().drifted() == []


def set_up_guardrails(apm: Apm, catalog: Catalog) -> None:
    """Install a package and a virtual skill, and compile."""
    start_project(apm, catalog.sample, catalog.review_skill)
    assert apm.lock().owners(DEPLOYED_PROMPT) == [catalog.sample]
    assert apm.lock()[catalog.review_skill].raw["is_virtual"]

    apm.scenario.write(instruction("local", "Write short functions."))
    # Copilot reads deployed instructions where they lie, so for it alone there may be no output.
    apm("compile", "--target", "copilot,codex")
    assert "Write short functions." in apm.scenario.read("AGENTS.md")


def sample_prompt_text(apm: Apm) -> str:
    """The first line after the installed prompt's front matter."""
    return apm.scenario.read(DEPLOYED_PROMPT).split("---", 2)[-1].strip().splitlines()[0]
