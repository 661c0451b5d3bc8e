"""The APM profile, with the frozen apm that the `tests_slow` tier provides."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
from support.apm_bundle import completed, whole_copy
from support.project import REPOSITORY

from nox_tiers.ci.render import render
from nox_tiers.config.load import load

STAND_IN = "#!/bin/sh\necho 'Agent Package Manager (APM) CLI version 0.35.0'\n"
STARTER = REPOSITORY / "src/nox_tiers/apm/starter"
CANDIDATE = STAND_IN + "[ $1 != init ] || echo 'name: new' > apm.yml\n"
UPDATING = """#!/bin/sh
[ $1 != self-update ] || curl -fsSL https://github.com/microsoft/apm/raw/main/install.sh | sh
echo 'version 0.34.0, and the latest is v999.0.0'
"""
INSTALLER = """set -e
mkdir -p "$APM_INSTALL_DIR"
archive=apm-linux-$(uname -m | sed s/aarch64/arm64/).tar.gz
curl -fsSL "https://github.com/microsoft/apm/releases/latest/download/$archive" |
    tar -xz -C "$APM_INSTALL_DIR" --strip-components=1
"""


@pytest.fixture
def bundle(project):
    return whole_copy(project.root.parent / "apm-bundle")


@pytest.mark.parametrize(
    "tier", ["golden", "live_hero", "integration_network", "release_live", "inference_live"]
)
def test_a_live_tier_without_a_token_exits_3_and_names_it(project, tier):
    project.config('extends = "apm"')
    assert "Set GITHUB_APM_PAT or GITHUB_TOKEN" in project.tiers("run", tier, code=3)


def test_live_inference_names_all_that_it_lacks(project):
    project.config('extends = "apm"')
    token = {"GITHUB_APM_PAT": "a-made-up-token"}
    output = project.tiers("run", "inference_live", code=3, env=token)
    missing = re.findall(r"The secret (\w+) is missing", output)
    assert missing == ["TIERS_MODEL_URL", "TIERS_MODEL_NAME", "TIERS_MODEL_KEY"]


def test_the_guides_config_keeps_one_apple_silicon_job_and_no_secret_on_a_pull_request(project):
    guide = (REPOSITORY / "docs/migrating-apm.md").read_text(encoding="utf-8")
    project.config(re.findall(r"```toml\n(.*?)```", guide, re.DOTALL)[-1])
    files = {
        str(path).rpartition("tiers-")[2]: text for path, text in render(load(project.root)).items()
    }

    assert files["tag.yml"].count("macos-latest") == 1
    assert "integration_sealed" in files["pull-request.yml"]
    assert "secrets." not in files["pull-request.yml"]


def test_the_migration_changes_nothing_in_a_checkout_that_it_does_not_know(project):
    wiring = "tests/unit/integration/test_integration_wiring_invariants.py"
    first = project.write(
        wiring, "import re\n\n\ndef test_script_uses_directory_invocation(): ...\n"
    )
    before = first.read_bytes()

    done = project.run(sys.executable, STARTER / "scripts/adopt_tiers.py", "1", code=1)

    assert "lacks tests/unit/test_ado_live_workflow_contract.py" in done.stdout
    assert first.read_bytes() == before


@pytest.mark.slow
def test_the_checkouts_installer_must_install_and_update(project):
    project.write("src/apm_cli/__init__.py")
    project.write("install.sh", INSTALLER)
    project.config('extends = "apm"')
    previous = completed(project.write("../previous/apm", UPDATING).parent)
    candidate = completed(project.write("../candidate/apm", CANDIDATE).parent)
    command = ["run", "release_validation", "--binary", str(candidate / "apm")]
    command += ["--previous", str(previous), "-m", "installer"]

    assert "2 passed" in project.tiers(*command)

    project.write("install.sh", INSTALLER.replace("latest/download", "download/v998.0.0"))
    assert "2 failed" in project.tiers(*command, code=1)


def test_validation_fails_a_bundle_without_its_data(project):
    bundle = completed(project.write("../bundle/apm", STAND_IN).parent)
    for name in ("templates", "scripts", "certifi"):
        shutil.rmtree(bundle / "_internal" / name)
    output = project.tiers("validate", str(bundle), "--profile", "apm", "--inspect-only", code=1)
    assert all(name in output for name in ("templates/", "scripts/runtime/", "certifi/cacert.pem"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "copied", "version", "code"),
    [
        (".", "test-release-validation.sh", "0.35.0", 0),
        ("scripts", "test-*", "unknown", 1),
        ("scripts", "*", "0.35.0", 0),
    ],
    ids=["alone", "with its neighbours", "with all of scripts"],
)
def test_the_validation_script_works_outside_the_checkout(project, folder, copied, version, code):
    """These are the layouts of APM's release jobs."""
    binary = project.write("dist/apm-linux/apm", STAND_IN.replace("0.35.0", version))
    binary.chmod(0o755)
    (project.root / "apm").symlink_to(binary)
    (project.root / folder).mkdir(exist_ok=True)
    for script in REPOSITORY.glob(f"scripts/{copied}"):
        if script.is_file():
            shutil.copy(script, project.root / folder)
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        [f"./{folder}/test-release-validation.sh", "-k", "knows_its_version"],
        cwd=project.root,
        env=project.env | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert f"{1 - code} passed, {code} failed" in done.stdout + done.stderr


@pytest.mark.slow
def test_no_lifecycle_test_passes_on_a_stand_in(project):
    project.copy(REPOSITORY / "tests" / "integration")
    stand_in = project.write("apm", "#!/bin/sh\nexit 0\n")
    project.config("""
        extends = "apm"
        python = { extras = [], kit = true }
        tier.lifecycle_smoke = { paths = ["."], binary = "built" }
    """)
    project.tiers("run", "lifecycle_smoke", "--binary", str(stand_in), code=1)
    counts = project.report("lifecycle_smoke")["counts"]
    assert counts["failed"] >= 20
    assert counts["passed"] == counts["skipped"] == 0


@pytest.mark.slow
def test_validation_fails_a_bundle_that_lacks_a_module(project, bundle):
    (extension,) = bundle.glob("_internal/**/_socket.*")
    extension.unlink()
    output = project.tiers(
        "validate", str(bundle), "--profile", "apm", "--max-glibc", "9.9", code=1
    )
    assert "No module named '_socket'" in output


@pytest.mark.slow
def test_validation_fails_a_stand_in_that_only_prints_a_version(project):
    stand_in = completed(project.write("../bundle/apm", STAND_IN).parent)
    options = ["--profile", "apm", "--expect-version", "0.35.0"]
    output = project.tiers("validate", str(stand_in), *options, code=1)
    assert "test_init_two_installs_and_compile" in output
    assert project.report("release_validation")["counts"]["passed"] == 1  # the version's test
