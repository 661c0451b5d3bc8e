"""The packages that the journeys install: on github.com, or local ones of the same names."""

from abc import ABC, abstractmethod

from nox_tiers.apm.packages import HOST, PackageFactory, instruction, prompt, skill
from nox_tiers.testing import Scenario

SAMPLE = "microsoft/apm-sample-package"
SAMPLE_PROMPT = "design-review"
COLLECTION = "github/awesome-copilot"
REVIEW_SKILL = f"{COLLECTION}/skills/review-and-refactor"
BLUEPRINT_SKILL = f"{COLLECTION}/skills/architecture-blueprint-generator"


class Catalog(ABC):
    host: str

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario

    @abstractmethod
    def reference(self, name: str) -> str:
        """What a user types after `apm install`."""

    def runnable(self, name: str) -> str:
        """What a user types after `apm run`, which finds what it installed only by a bare name."""
        return name

    @abstractmethod
    def advance_sample(self) -> None:
        """Give an update something to find, where the sample is ours to change."""

    def head(self, repository: str) -> str:
        """The newest commit, according to git and not to apm."""
        url = f"https://{self.host}/{repository}"
        return self._scenario.run("git", "ls-remote", url, "HEAD").stdout.split()[0]


class GitHubCatalog(Catalog):
    host = "github.com"

    def reference(self, name: str) -> str:
        return name

    def advance_sample(self) -> None:
        return


class LocalCatalog(Catalog):
    host = HOST

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        # On GitLab, apm checks a virtual package with git. On GitHub it needs the REST API.
        scenario.env["GITLAB_HOST"] = HOST
        factory = PackageFactory(scenario)
        sources = instruction("design-standards", "Give every button a label.")
        sources |= prompt(SAMPLE_PROMPT, "Review the design of this project.")
        self._sample = factory.publish(SAMPLE, sources | skill("style-checker", "Check the style."))
        skills: dict[str, str] = {}
        for path in (REVIEW_SKILL, BLUEPRINT_SKILL):
            name = path.rpartition("/")[2]
            skills |= skill(name, f"Follow the steps of {name}.", folder="skills")
        factory.publish(COLLECTION, skills, bare=True)

    def reference(self, name: str) -> str:
        return f"{HOST}/{name}"

    def runnable(self, name: str) -> str:
        del self._scenario.env["GITLAB_HOST"]
        self._scenario.env["GITHUB_HOST"] = HOST
        return name

    def advance_sample(self) -> None:
        origin = self._sample.origin
        origin.commit(instruction("design-standards", f"These rules replace {origin.head}."))
