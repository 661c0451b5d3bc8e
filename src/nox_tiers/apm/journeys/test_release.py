"""What must work in a binary before it is shipped. Offline, it needs the `github` service."""

import re
import shutil
import zipfile

import pytest

from nox_tiers.apm.driver import Apm
from nox_tiers.apm.journeys import steps
from nox_tiers.apm.journeys.catalog import SAMPLE_NAME, SAMPLE_PROMPT, Catalog
from nox_tiers.apm.journeys.inference import SECONDS_FOR_AN_ANSWER, Inference
from nox_tiers.apm.lock import LOCK_FILE
from nox_tiers.apm.packages import PackageFactory
from nox_tiers.apm.preconditions import RUNTIMES
from nox_tiers.system import files, platforms
from nox_tiers.testing import Scenario

pytest_plugins = ["nox_tiers.apm.journeys.fixtures"]
pytestmark = pytest.mark.requires_apm_binary

_TOKENS = ("GITHUB_TOKEN", "GITHUB_APM_PAT", "GH_TOKEN", "GITHUB_MODELS_KEY")


def test_it_knows_its_version(apm: Apm) -> None:
    assert re.search(r"version \d+\.\d+\.\d+", apm("--version").stdout)


def test_help_lists_the_commands(apm: Apm) -> None:
    listing = apm("--help").expect("Commands:").stdout.partition("Commands:")[2]
    commands = re.findall(r"^  ([a-z][a-z-]*) ", listing, re.MULTILINE)
    assert set(commands) >= {"compile", "deps", "init", "install", "pack", "run", "runtime"}


def test_install_and_pack_need_no_token(
    apm: Apm, scenario: Scenario, packages: PackageFactory, catalog: Catalog
) -> None:
    for name in _TOKENS:
        scenario.env.pop(name, None)
    packages.project(catalog.sample)

    apm("install", timeout=steps.SECONDS_FOR_AN_INSTALL)
    apm("pack", "--target", "claude", "--archive")

    commit = apm.lock()[catalog.sample].commit
    assert commit == catalog.sample_head()
    with zipfile.ZipFile(scenario.work / "build/consumer-1.0.0.zip") as archive:
        assert commit in archive.read(f"consumer-1.0.0/{LOCK_FILE}").decode()
        assert "consumer-1.0.0/skills/style-checker/SKILL.md" in archive.namelist()


def test_init_two_installs_and_compile(apm: Apm, catalog: Catalog) -> None:
    steps.set_up_guardrails(apm, catalog)

    assert apm.lock()[catalog.sample].commit == catalog.sample_head()


def test_dependencies_are_listed_updated_and_cleaned(
    apm: Apm, scenario: Scenario, packages: PackageFactory, catalog: Catalog
) -> None:
    name = SAMPLE_NAME
    packages.project(catalog.sample)
    apm("deps", "list").expect("No APM dependencies installed")
    apm("install", timeout=steps.SECONDS_FOR_AN_INSTALL)

    apm("deps", "list").expect(name, "Instructions")
    apm("deps", "tree").expect(name)
    apm("deps", "info", name).expect(name, catalog.sample_head()[:8])

    for selection in ([], [name]):
        catalog.advance_sample()
        apm("deps", "update", *selection, timeout=steps.SECONDS_FOR_AN_INSTALL)
        assert apm.lock()[catalog.sample].commit == catalog.sample_head()
        assert apm.lock().drifted() == []

    assert (scenario.work / "apm_modules" / catalog.sample).is_dir()
    apm("deps", "clean", stdin="y\n")
    assert not (scenario.work / "apm_modules").exists()


def test_a_package_is_restored_audited_and_removed(
    apm: Apm, scenario: Scenario, packages: PackageFactory, catalog: Catalog
) -> None:
    """These commands import much of their code late, so a bundle can lack it and still start."""
    packages.project(catalog.sample, scripts={"start": f"codex {steps.DEPLOYED_PROMPT}"})
    apm("install", timeout=steps.SECONDS_FOR_AN_INSTALL)
    locked = apm.lock()[catalog.sample]
    scenario.write({"apm_modules": None, steps.DEPLOYED_PROMPT: None})

    apm("install", "--frozen", timeout=steps.SECONDS_FOR_AN_INSTALL)
    assert apm.lock()[catalog.sample].commit == locked.commit
    assert apm.lock().drifted() == []

    checks = apm("audit", "--ci", "--format", "json").json()["checks"]
    assert {"content-integrity", "drift"} <= {check["name"] for check in checks if check["passed"]}

    apm("preview", "start")
    assert steps.sample_prompt_text(apm) in scenario.read(f".apm/compiled/{SAMPLE_PROMPT}.txt")

    apm("uninstall", catalog.sample)
    assert not (scenario.work / steps.DEPLOYED_PROMPT).exists()


@pytest.mark.live
@pytest.mark.parametrize("runtime", ["copilot", "codex"])
def test_runtime_setup_installs_one_that_starts(apm: Apm, scenario: Scenario, runtime: str) -> None:
    files.remove(scenario.home / RUNTIMES)
    npm = scenario.home / "npm"  # copilot comes from `npm install -g`
    npm_programs = npm if platforms.WINDOWS else npm / "bin"
    scenario.env["NPM_CONFIG_PREFIX"] = str(npm)
    scenario.prepend_path(npm_programs)

    apm("runtime", "setup", runtime, timeout=600)

    folder = npm_programs if runtime == "copilot" else scenario.home / RUNTIMES
    program = shutil.which(runtime, path=folder)
    assert program, f"{runtime} is not in {folder}"
    assert re.search(r"\d+\.\d+", scenario.run(program, "--version").stdout)


@pytest.mark.requires_inference
@pytest.mark.requires_runtime_copilot
def test_an_installed_prompt_runs(apm: Apm, catalog: Catalog, inference: Inference) -> None:
    steps.start_project(apm, catalog.sample)

    run = apm("run", SAMPLE_PROMPT, timeout=SECONDS_FOR_AN_ANSWER)

    inference.assert_answered(run, steps.sample_prompt_text(apm))


@pytest.mark.requires_inference
@pytest.mark.requires_runtime_copilot
def test_run_installs_a_package_that_is_not_there_yet(
    apm: Apm, scenario: Scenario, catalog: Catalog, inference: Inference
) -> None:
    skill = f"apm_modules/{catalog.blueprint_skill}/SKILL.md"

    run = apm("run", catalog.blueprint_skill, timeout=SECONDS_FOR_AN_ANSWER)

    assert "name: architecture-blueprint-generator" in scenario.read(skill)
    inference.assert_answered(run, skill)  # apm gives the runtime a skill's path, not its text
