import os
import subprocess
import sys

import pytest
from support.github import prepare, serving

from nox_tiers.apm.preconditions import find_binary
from nox_tiers.system import platforms
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.launchers import write_launcher
from nox_tiers.testing import write_tree

pytestmark = pytest.mark.long

SATISFIED_BY = {
    "requires_e2e_mode": "APM_E2E_TESTS",
    "requires_network_integration": "APM_RUN_INTEGRATION_TESTS",
    "requires_inference": "APM_RUN_INFERENCE_TESTS",
    "requires_github_token": "GITHUB_APM_PAT",
    "requires_ado_pat": "ADO_APM_PAT",
    "requires_ado_bearer": "APM_TEST_ADO_BEARER",
}
RUNTIMES = ["codex", "copilot", "llm", "gemini"]
MARKERS = [*SATISFIED_BY, "requires_apm_binary", *(f"requires_runtime_{name}" for name in RUNTIMES)]


def run_pytest(scenario, *args, **env):
    options = ["-p", "nox_tiers.apm.plugin", "--strict-markers", "-q", *args]
    return scenario.run(sys.executable, "-m", "pytest", *options, env=env, check=False)


def write_tests(scenario, markers):
    tests = [f"@pytest.mark.{marker}\ndef test_{marker}(): pass" for marker in markers]
    scenario.write({"test_it.py": "\n".join(["import pytest", *tests])})


def test_every_marker_skips_until_it_is_satisfied(scenario):
    write_tests(scenario, MARKERS)
    scenario.env["PATH"] = str(scenario.root / "bin")
    empty = dict.fromkeys(SATISFIED_BY.values(), "")
    run_pytest(scenario, **empty).expect(f"{len(MARKERS)} skipped")

    for name in ("apm", "az"):
        write_launcher(scenario.root / "bin", name, [sys.executable, "-c", ""])
    for name in RUNTIMES:
        write_launcher(scenario.home / ".apm/runtimes", name, [sys.executable])

    run_pytest(scenario, **dict.fromkeys(empty, "1")).expect(f"{len(MARKERS)} passed")


@pytest.mark.parametrize(
    ("args", "live", "selected"),
    [([], None, "test_offline"), (["-m", "live"], None, "test_live"), ([], "1", "test_live")],
)
def test_live_tests_are_opt_in(scenario, args, live, selected):
    write_tests(scenario, ["live", "offline"])

    result = run_pytest(scenario, "--collect-only", *args, APM_JOURNEY_LIVE=live)

    result.expect(f"test_it.py::{selected}", "1/2 tests collected")


@pytest.mark.parametrize("value", ["", "absent", "."])
def test_a_bad_binary_path_is_never_a_fallback(tmp_path, monkeypatch, value):
    monkeypatch.setenv("PATH", str(write_launcher(tmp_path, "apm", ["true"]).parent))
    monkeypatch.setenv("APM_BINARY_PATH", value)

    with pytest.raises(PrerequisiteError, match="not an executable file"):
        find_binary(tmp_path)


def test_the_variable_beats_the_build_which_beats_path(tmp_path, monkeypatch):
    on_path = write_launcher(tmp_path / "bin", "apm", ["true"])
    monkeypatch.setenv("PATH", str(on_path.parent))
    monkeypatch.delenv("APM_BINARY_PATH", raising=False)
    assert find_binary(tmp_path) == on_path

    built = f"dist/apm-{platforms.current().name}/apm{platforms.EXE}"
    write_tree(tmp_path, {built: ""})
    assert find_binary(tmp_path) == tmp_path / built

    monkeypatch.setenv("APM_BINARY_PATH", str(on_path))
    assert find_binary(tmp_path) == on_path


def test_loading_the_profile_does_not_load_the_kit():
    code = "import sys, nox_tiers.apm; print('pytest' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def run_against(scenario, code, *args):
    stand_in = write_launcher(scenario.root / "bin", "apm", [sys.executable, "-c", code])
    options = ["-o", "addopts=", "-p", "no:cacheprovider", "--tb=line", *args]
    return run_pytest(scenario, *options, APM_BINARY_PATH=str(stand_in), APM_E2E_TESTS="1")


def test_no_lifecycle_test_passes_for_an_apm_that_does_nothing(scenario, pytestconfig):
    suite = os.fspath(pytestconfig.rootpath / "tests/integration")

    summary = run_against(scenario, "", "-m", "lifecycle_smoke", suite).stdout.splitlines()[-1]

    assert "failed" in summary
    assert "passed" not in summary
    assert "skipped" not in summary


def test_release_validation_fails_an_apm_that_only_prints_a_version(scenario, tmp_path, cache):
    journey = ["--pyargs", "nox_tiers.apm.journeys.test_release", "-m", "not requires_inference"]

    with serving(prepare(tmp_path, "", cache), tmp_path / "run") as service:
        scenario.env["TIERS_GITHUB_URL"] = f"http://{service.address}"
        scenario.env["GIT_ALLOW_PROTOCOL"] = "file"  # outside a tier, github.com is the real one
        result = run_against(scenario, "print('APM CLI version 1.2.3')", *journey)

    result.expect("5 failed, 1 passed", "lacks 'Commands:'", "apm did not write")


def test_the_kit_imports_only_what_a_tiers_environment_has(scenario):
    absent = ["invoke", "msgspec", "nox", "platformdirs", "requests", "rich", "werkzeug"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "from nox_tiers.apm import plugin\n"
        "from nox_tiers.apm.journeys import fixtures, test_golden, test_installer, test_release"
    )

    assert scenario.run(sys.executable, "-c", code).stderr == ""


def test_an_upgrade_is_selected_only_with_a_previous_binary(scenario):
    write_tests(scenario, ["upgrade", "hero"])
    run_pytest(scenario).expect("1 passed, 1 deselected")
    run_pytest(scenario, TIERS_PREVIOUS_BINARY="old").expect("2 passed")


def test_the_installer_is_selected_in_apms_checkout_even_if_its_script_is_gone(scenario):
    write_tests(scenario, ["installer", "hero"])
    run_pytest(scenario).expect("1 passed, 1 deselected")
    scenario.write({"src/apm_cli/__init__.py": ""})
    run_pytest(scenario).expect("2 passed")
