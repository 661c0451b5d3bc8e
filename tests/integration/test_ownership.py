"""apm changes and removes only what it deployed."""

import json

import pytest

from nox_tiers.apm.lock import read_yaml
from nox_tiers.apm.packages import HOST, hook, instruction

pytestmark = [
    pytest.mark.lifecycle_smoke,
    pytest.mark.requires_apm_binary,
    pytest.mark.requires_e2e_mode,
]

RULES = ".github/instructions/style.instructions.md"
SETTINGS = ".claude/settings.json"


def hook_scripts(scenario):
    groups = json.loads(scenario.read(SETTINGS))["hooks"]["PreToolUse"]
    commands = [action["command"] for group in groups for action in group["hooks"]]
    return sorted(command.strip('"').rpartition("/")[2] for command in commands)


def test_a_file_of_the_users_is_replaced_only_by_force(apm, scenario, packages, style):
    scenario.write({RULES: "My own rules.\n"})
    packages.project(style)

    apm("install")
    assert scenario.read(RULES) == "My own rules.\n"
    assert apm.lock().owners(RULES) == []

    apm("install", "--force")
    assert "Indent with tabs." in scenario.read(RULES)
    assert apm.lock().owners(RULES) == ["acme/style"]


def test_uninstall_removes_one_package_and_nothing_else(apm, scenario, packages, style):
    packages.project(style, packages.publish("acme/team", instruction("team", "Be kind.")))
    scenario.write({".github/prompts/mine.prompt.md": "Mine.\n"})
    apm("install")
    assert apm.lock().owners(RULES) == ["acme/style"]

    apm("uninstall", f"{HOST}/acme/style")

    left = {"instructions/team.instructions.md", "prompts/mine.prompt.md"}
    assert scenario.snapshot(".github").files == left
    assert list(apm.lock().dependencies) == ["acme/team"]
    assert len(read_yaml(scenario.work / "apm.yml")["dependencies"]["apm"]) == 1
    assert not (scenario.work / "apm_modules/acme/style").exists()
    assert not (scenario.work / ".agents/skills/lint").exists()


def test_prune_removes_an_orphans_hooks_and_keeps_the_others(apm, scenario, packages):
    mine = {"matcher": "Edit", "hooks": [{"type": "command", "command": "mine.sh"}]}
    scenario.write({SETTINGS: json.dumps({"model": "mine", "hooks": {"PreToolUse": [mine]}})})
    kept = packages.publish("acme/kept", hook("kept"))
    packages.project(kept, packages.publish("acme/orphan", hook("orphan")), target="claude")
    apm("install")
    assert hook_scripts(scenario) == ["kept.sh", "mine.sh", "orphan.sh"]
    assert "orphan" in scenario.read(".claude/apm-hooks.json")
    packages.project(kept, target="claude")

    apm("prune")

    assert hook_scripts(scenario) == ["kept.sh", "mine.sh"]
    assert json.loads(scenario.read(SETTINGS))["model"] == "mine"
    assert "orphan" not in scenario.read(".claude/apm-hooks.json")
    assert scenario.snapshot(".claude/hooks").files == {"kept/kept.sh"}
    assert list(apm.lock().dependencies) == ["acme/kept"]


@pytest.mark.lifecycle_merge_group
def test_prune_previews_then_leaves_a_project_that_passes_audit(apm, scenario, packages, style):
    team = packages.publish("acme/team", instruction("team", "Be kind."))
    packages.project(style, team)
    apm("install")
    packages.project(team)
    before = scenario.snapshot()

    apm("prune", "--dry-run").expect("acme/style")
    assert scenario.snapshot() == before

    apm("prune")
    assert [row["value"] for row in apm.lock().raw["deployments"]] == [
        ".github/instructions/team.instructions.md"
    ]
    assert apm("audit", "--ci", "--format", "json").json()["passed"]


@pytest.mark.lifecycle_merge_group
def test_a_shared_dependency_goes_with_its_last_user(apm, scenario, packages, style):
    users = [
        packages.publish(f"acme/{name}", instruction(name, f"Rules of {name}."), needs=[style])
        for name in ("one", "two")
    ]
    packages.project(*users)
    apm("install")

    apm("uninstall", f"{HOST}/acme/one")
    assert apm.lock().dependencies.keys() == {"acme/two", "acme/style"}
    assert "Indent with tabs." in scenario.read(RULES)

    apm("uninstall", f"{HOST}/acme/two")
    assert not (scenario.work / RULES).exists()
    assert not (scenario.work / "apm_modules/acme/style").exists()
