"""The APM profile, with the frozen apm that the `tests_slow` tier provides."""

import os
import shutil
from pathlib import Path

import pytest
from support.project import REPOSITORY

STAND_IN = "#!/bin/sh\necho 'Agent Package Manager (APM) CLI version 0.35.0'\n"


@pytest.fixture
def bundle(project):
    frozen = Path(os.environ["APM_BINARY_PATH"]).parent
    return shutil.copytree(frozen, project.root.parent / "apm-bundle", symlinks=True)


@pytest.mark.parametrize(
    "tier", ["golden", "live_hero", "integration_network", "release_live", "inference_live"]
)
def test_a_live_tier_without_a_token_exits_3_and_names_it(project, tier):
    project.config('extends = "apm"')
    assert "Set GITHUB_APM_PAT or GITHUB_TOKEN" in project.tiers("run", tier, code=3)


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
    stand_in = project.write("../apm", STAND_IN)
    options = ["--profile", "apm", "--expect-version", "0.35.0"]
    output = project.tiers("validate", str(stand_in), *options, code=1)
    assert "test_init_two_installs_and_compile" in output
    assert project.report("release_validation")["counts"]["passed"] == 1  # the version's test
