"""The order of a platform's jobs, `ci.single-job`, and what a tag's jobs sign and fetch."""

import pytest
from support.workflows import jobs, run_step

from nox_tiers.system.errors import ConfigError

PROJECT = """
ci.install = "."
ci.publish = ["github"]
ci.sign-secrets = { CERTIFICATE = "WINDOWS_PFX" }
binary = { name = "tool", script = "cli.py", sign.windows = ["sign", "{binary}"] }
validate.tier = "release"
[defaults]
paths = ["tests"]
ci.on = ["push", "promotion"]
ci.platforms = ["linux-x86_64", "windows"]
[tier.release]
binary = "built"
ci.needs = ["linux_only"]
[tier.linux_only]
binary = "built"
ci = { platforms = ["linux-x86_64"], needs = ["lint", "live"] }
[tier.lint]
ci.platforms = ["linux-x86_64"]
[tier.live]
secrets = ["KEY"]
ci = { shards = 2, name = "Live" }
"""
SINGLE = 'ci.single-job = ["windows"]' + PROJECT
WINDOWS = "windows-x86_64"


def test_no_job_waits_for_another_platforms_build(repository):
    graph = jobs(repository.configure(PROJECT), "tag")
    assert graph["release-linux-x86_64"]["needs"] == ["tiers-build-linux-x86_64", "linux_only"]
    assert graph[f"release-{WINDOWS}"]["needs"] == [
        f"tiers-build-{WINDOWS}",
        "lint",
        f"live-{WINDOWS}",
    ]


@pytest.mark.parametrize("event", ["push", "tag", "schedule", "manual"])
def test_only_the_build_step_of_a_tag_or_a_manual_run_gets_the_signing_secrets(repository, event):
    graph = jobs(repository.configure(PROJECT), event)
    build = run_step(graph[f"tiers-build-{WINDOWS}"])
    expected = int(event in ("tag", "manual"))
    assert str(graph).count("secrets.WINDOWS_PFX") == expected
    assert str(build).count("secrets.WINDOWS_PFX") == expected
    assert ("--require-signature" in build["run"]) == (event == "tag")
    assert ("cache" in str(graph[f"tiers-build-{WINDOWS}"])) != bool(expected)


def test_only_a_tags_validation_tier_gets_the_previous_release(repository):
    project = repository.configure(PROJECT)
    given = [name for name, job in jobs(project, "tag").items() if "--previous" in str(job)]
    assert given == ["release-linux-x86_64", f"release-{WINDOWS}"]
    assert "previous" not in str(jobs(project, "manual"))


def test_a_single_job_builds_and_then_runs_each_tier_after_those_that_it_needs(repository):
    graph = jobs(repository.configure(SINGLE), "tag")
    (job,) = [job for job in graph.values() if job["runs-on"] == "windows-latest"]
    assert job["needs"] == ["lint"]
    assert job["timeout-minutes"] == 15 + 60 + 3 * 30
    steps = {step["id"]: step for step in job["steps"] if "id" in step}
    assert list(steps) == ["tiers-build", "tiers-previous", "live-1", "live-2", "release-1"]
    assert steps["live-2"]["if"] == "${{ !cancelled() }}"
    assert steps["release-1"]["if"] == (
        "${{ !cancelled() && steps.tiers-build.outcome == 'success' && "
        "steps.live-1.outcome == 'success' && steps.live-2.outcome == 'success' }}"
    )
    assert [name for name in steps if "secrets." in str(steps[name])] == ["live-1", "live-2"]
    assert f"needs.tiers-{WINDOWS}.outputs.live == 'true'" in str(graph["live-result"])
    assert "steps.live-2.outcome" in job["outputs"]["live"]


def test_a_single_job_is_skipped_only_when_none_of_its_tiers_is_due(repository):
    config = """
    ci = { install = ".", single-job = ["windows"] }
    defaults = { command = ["true"], ci.platforms = ["windows"] }
    tier.a.ci.on = { push.paths = ["a"], pull_request.paths = ["a"] }
    tier.b.ci.on = { push.paths = ["b"], pull_request = {} }
    """
    project = repository.configure(config)
    both = jobs(project, "push")[f"tiers-{WINDOWS}"]
    assert "outputs.a == 'true' || needs.tiers-changes.outputs.b == 'true'" in both["if"]
    one = jobs(project, "pull_request")[f"tiers-{WINDOWS}"]
    assert one["needs"] == ["tiers-changes"]
    assert "outputs" not in one["if"]
    assert "outputs.a == 'true'" in run_step(one)["if"]


def test_a_single_job_cannot_be_in_two_concurrency_groups(repository):
    config = SINGLE.replace('name = "Live"', 'concurrency = "a"')
    config = config.replace("[defaults]", '[defaults]\nci.concurrency = "b"')
    with pytest.raises(ConfigError, match="cannot be in the groups a, b"):
        jobs(repository.configure(config), "tag")
