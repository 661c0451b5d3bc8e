"""The packages that the journeys install: those on github.com, or ours on the `github` service."""

from uuid import uuid4

from nox_tiers.apm.packages import instruction, manifest, prompt, skill
from nox_tiers.testing import Origin, Scenario
from nox_tiers.testing.github import GitHub

SAMPLE_NAME = "apm-sample-package"
SAMPLE_PROMPT = "design-review"
_REVIEW = "review-and-refactor"
_BLUEPRINT = "architecture-blueprint-generator"


class Catalog:
    """The names are what a user types after `apm install`."""

    def __init__(self, scenario: Scenario, github: GitHub | None) -> None:
        """With no `github`, they are the real packages."""
        # Tests share the service and change their sample, so each has an owner of its own.
        suffix = f"-{uuid4().hex[:6]}" if github else ""
        collection = f"github{suffix}/awesome-copilot"
        self.sample = f"microsoft{suffix}/{SAMPLE_NAME}"
        self.review_skill = f"{collection}/skills/{_REVIEW}"
        self.blueprint_skill = f"{collection}/skills/{_BLUEPRINT}"
        self._scenario = scenario
        self._ours: Origin | None = None
        if github:
            self._ours = github.add(self.sample, _sample())
            github.add(collection, _skill(_REVIEW) | _skill(_BLUEPRINT))

    def advance_sample(self) -> None:
        """Give an update something to find, where the sample is ours to change."""
        if self._ours:
            self._ours.commit(instruction("design-standards", f"These replace {self._ours.head}."))

    def sample_head(self) -> str:
        """The newest commit, according to git and not to apm."""
        url = f"https://github.com/{self.sample}"
        return self._scenario.run("git", "ls-remote", url, "HEAD").stdout.split()[0]


def _sample() -> dict[str, str]:
    return (
        manifest(SAMPLE_NAME)
        | instruction("design-standards", "Give every button a label.")
        | prompt(SAMPLE_PROMPT, "Review the design of this project.")
        | skill("style-checker", "Check the style.")
    )


def _skill(name: str) -> dict[str, str]:
    return skill(name, f"Follow the steps of {name}.", folder="skills")
