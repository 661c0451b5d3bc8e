"""From an empty folder to deployed files."""

import pytest

from nox_tiers.apm.lock import read_yaml
from nox_tiers.apm.packages import HOST, instruction, prompt, skill

pytestmark = [
    pytest.mark.lifecycle_smoke,
    pytest.mark.requires_apm_binary,
    pytest.mark.requires_e2e_mode,
]


def test_init_writes_a_manifest_that_install_adds_to(apm, scenario, style):
    apm("init", "demo", "--yes", "--target", "claude")
    assert scenario.snapshot().files == {"demo/apm.yml"}

    apm("install", f"{HOST}/acme/style", cwd="demo")

    manifest = read_yaml(scenario.work / "demo/apm.yml")
    assert (manifest["name"], manifest["targets"]) == ("demo", ["claude"])
    assert manifest["dependencies"]["apm"] == [f"{HOST}/acme/style"]
    assert "Indent with tabs." in scenario.read("demo/.claude/rules/style.md")


def test_install_deploys_each_primitive_and_locks_its_hash(apm, scenario, installed):
    expected = {
        ".agents/skills/lint/SKILL.md": "Run the linter.",
        ".github/instructions/style.instructions.md": "Indent with tabs.",
        ".github/prompts/review.prompt.md": "Review the change.",
    }
    for path, text in expected.items():
        assert text in scenario.read(path)
    assert apm.lock()["acme/style"].deployed_hashes.keys() == expected.keys()
    assert apm.lock().drifted() == []
    assert "apm_modules/" in scenario.read(".gitignore").split()


def test_a_second_install_changes_nothing(apm, scenario, installed):
    before = scenario.snapshot(skip=["apm_modules"])

    apm("install")

    assert scenario.snapshot(skip=["apm_modules"]) == before


def test_a_transitive_dependency_is_deployed_and_attributed(apm, scenario, packages, style):
    packages.project(packages.publish("acme/team", instruction("team", "Be kind."), needs=[style]))

    apm("install")

    locked = apm.lock()["acme/style"]
    assert (locked.commit, locked.raw["depth"]) == (style.origin.head, 2)
    assert locked.raw["resolved_by"].endswith("acme/team")
    assert "Indent with tabs." in scenario.read(".github/instructions/style.instructions.md")


def test_an_unknown_package_is_refused(apm, installed):
    apm.assert_refused("install", f"{HOST}/acme/absent", message="failed validation")


def test_a_virtual_skill_brings_only_its_own_folder(apm, scenario, packages):
    sources = skill("wanted", "Take me.", "skills") | skill("other", "Leave me.", "skills")
    collection = packages.publish("acme/collection", sources, bare=True)
    packages.project(collection.dependency(path="skills/wanted"))

    apm("install")

    assert scenario.snapshot(".agents/skills").files == {"wanted/SKILL.md"}
    locked = apm.lock()["acme/collection/skills/wanted"]
    assert (locked.commit, locked.raw["is_virtual"]) == (collection.origin.head, True)


def test_a_virtual_file_survives_a_frozen_install_and_an_audit(apm, scenario, packages):
    sources = prompt("wanted", "Take me.", "prompts") | prompt("other", "Leave me.", "prompts")
    collection = packages.publish("acme/collection", sources, bare=True)
    # Only from GitLab does apm fetch a single file with git, and not over HTTP.
    scenario.env["GITLAB_HOST"] = HOST
    packages.project(collection.dependency(ref="main", path="prompts/wanted.prompt.md"))
    apm("install")
    locked = apm.lock()["acme/collection/prompts/wanted.prompt.md"]
    scenario.write({"apm_modules": None, ".github": None})

    apm("install", "--frozen")

    assert scenario.snapshot(".github").files == {"prompts/wanted.prompt.md"}
    assert apm.lock()["acme/collection/prompts/wanted.prompt.md"] == locked
    assert apm("audit", "--ci", "--format", "json").json()["passed"]
