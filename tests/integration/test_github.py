"""apm against the `github` service, under GitHub's own names."""

from uuid import uuid4

import pytest

from nox_tiers.apm.packages import instruction, manifest

SAMPLE = "microsoft/apm-sample-package"


@pytest.fixture
def name():
    return f"acme/style-{uuid4().hex[:6]}"


def test_a_declared_package_is_installed_by_its_bare_name(apm, packages, scenario, github):
    packages.project()

    apm("install", SAMPLE)

    assert apm.lock()[SAMPLE].commit == github.repository(SAMPLE).head
    assert "whole words" in scenario.read(".github/instructions/names.instructions.md")


def test_a_part_of_a_repository_is_checked_through_the_api(apm, packages, github):
    packages.project()

    apm("install", f"{SAMPLE}/skills/tidy")

    assert apm.lock()[f"{SAMPLE}/skills/tidy"].deployed_hashes
    assert github.requests(f"api.github.com/repos/{SAMPLE}/")


def test_a_private_package_needs_the_token(apm, packages, github, name):
    sources = manifest("style") | instruction("style", "Indent with tabs.")
    private = github.add(name, sources, private=True)
    packages.project(name)

    assert apm(
        "install", env={"GITHUB_TOKEN": None, "GITHUB_APM_PAT": None}, check=False
    ).returncode
    assert {request.status for request in github.requests(name)} <= {401, 404}
    apm("install")

    assert apm.lock()[name].commit == private.head
