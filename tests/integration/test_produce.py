"""Compiling context and packing it for others."""

import zipfile

import pytest

from nox_tiers.apm.packages import instruction

pytestmark = [
    pytest.mark.lifecycle_smoke,
    pytest.mark.requires_apm_binary,
    pytest.mark.requires_e2e_mode,
]


def test_compile_joins_local_and_installed_instructions(apm, scenario, packages, style):
    packages.project(style, target="codex")
    scenario.write(instruction("local", "Write short functions.") | {"main.py": ""})
    apm("install")

    apm("compile")

    assert "Write short functions." in scenario.read("AGENTS.md")
    assert "Indent with tabs." in scenario.read("AGENTS.md")


def test_pack_archives_the_deployed_bytes_with_the_lock(apm, scenario, installed):
    apm("pack", "--archive")

    with zipfile.ZipFile(scenario.work / "build/consumer-1.0.0.zip") as archive:
        packed = archive.read("consumer-1.0.0/skills/lint/SKILL.md")
        lock = archive.read("consumer-1.0.0/apm.lock.yaml").decode()
    assert packed == (scenario.work / ".agents/skills/lint/SKILL.md").read_bytes()
    assert installed.origin.head in lock


@pytest.mark.lifecycle_merge_group
def test_an_archive_installs_elsewhere_without_its_origin(apm, scenario, installed):
    apm("pack", "--archive")
    installed.origin.path.rename(scenario.temp / "gone")
    elsewhere = scenario.root / "elsewhere"
    apm("init", "elsewhere", "--yes", "--target", "copilot", cwd=scenario.root)

    apm("install", scenario.work / "build/consumer-1.0.0.zip", cwd=elsewhere)

    assert "Run the linter." in scenario.read(elsewhere / ".agents/skills/lint/SKILL.md")
