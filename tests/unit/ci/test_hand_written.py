"""`[ci.job.NAME]`: the project's own workflows in the generated graph."""

import json
import re

import pytest
from support.workflows import jobs, read_yaml

from nox_tiers.ci.gate import gate
from nox_tiers.ci.hand_written import refused_calls
from nox_tiers.ci.render import WORKFLOW_FILES, render
from nox_tiers.system.errors import ConfigError

BASE = """
ci.install = "."
ci.publish = ["github", "pypi"]
binary = { name = "tool", script = "cli.py" }
[tier.unit]
paths = ["tests"]
ci.platforms = ["linux-x86_64"]
ci.on = { pull_request.paths = ["src/**"], tag = {} }
[ci.job.own]
uses = "./.github/workflows/own.yml"
"""
FILE = ".github/workflows/own.yml"
PRERELEASE = "${{ needs.tiers-release.outputs.prerelease == 'true' }}"


def declare(repository, **interface):
    repository.commit({FILE: json.dumps({"on": {"workflow_call": interface}})})


def test_a_job_waits_for_the_build_and_a_tier_and_the_gate_waits_for_it(repository):
    own = 'on = ["tag"]\nneeds = ["build", "unit"]\nwith = { fast = true, note = "$(id) {{x}}" }\n'
    own += 'secrets = { token = "BOT" }\npermissions.packages = "read"'
    project = repository.configure(BASE + own)
    workflow = read_yaml(render(project)[WORKFLOW_FILES["tag"]])
    assert workflow["jobs"]["own"] == {
        "needs": ["tiers-build", "unit"],
        "permissions": {"contents": "read", "packages": "read"},
        "uses": f"./{FILE}",
        "with": {"fast": True, "note": "$(id) {x}"},
        "secrets": {"token": "${{ secrets.BOT }}"},
    }
    assert "own" in workflow["jobs"]["tiers-gate"]["needs"]
    assert list(workflow["on"]["workflow_call"]["secrets"]) == ["BOT"]
    assert "own" not in jobs(project, "pull_request")


def test_a_tier_that_is_not_due_does_not_skip_the_job(repository):
    graph = jobs(
        repository.configure(BASE + 'on = ["pull_request"]\nneeds = ["build", "unit"]'),
        "pull_request",
    )
    assert "needs.tiers-changes.outputs.unit == 'false'" in graph["own"]["if"]
    assert "if" not in graph["tiers-build"]


@pytest.mark.parametrize(
    ("inputs", "given", "passed"),
    [
        ({}, "", None),
        (
            {"tag": {"type": "string"}, "prerelease": {"type": "boolean"}},
            "",
            {"tag": "${{ github.ref_name }}", "prerelease": PRERELEASE},
        ),
        (
            {"early": {"type": "boolean"}, "text": {"type": "string"}, "title": None},
            'with = { early = "{prerelease}", text = "{prerelease}", title = "Tool {tag}" }',
            {
                "early": PRERELEASE,
                "text": "${{ needs.tiers-release.outputs.prerelease }}",
                "title": "Tool ${{ github.ref_name }}",
            },
        ),
    ],
)
def test_a_job_after_the_release_gets_what_it_declares(repository, inputs, given, passed):
    declare(repository, inputs=inputs)
    project = repository.configure(BASE + 'needs = ["release"]\n' + given)
    graph = jobs(project, "tag")
    assert (graph["own"]["needs"], graph["own"].get("with")) == (["tiers-release"], passed)
    assert "own" not in graph["tiers-gate"]["needs"]
    assert list(refused_calls(project)) == []


def test_a_job_that_follows_such_a_job_is_after_the_release_too(repository):
    later = '[ci.job.later]\nuses = "a/b/.github/workflows/c.yml@v1"\nneeds = ["own"]'
    graph = jobs(repository.configure(BASE + 'needs = ["pypi"]\n' + later), "tag")
    assert graph["later"]["needs"] == ["own", "tiers-release"]
    assert list(graph["later"]["with"]) == ["tag", "prerelease"]
    assert not {"own", "later"} & {*graph["tiers-gate"]["needs"]}


@pytest.mark.parametrize(
    ("results", "code"),
    [({"own": "success"}, 0), ({"own": "failure"}, 1), ({"own": "skipped"}, 1), ({}, 1)],
)
def test_the_gate_judges_a_job_on_an_event_with_no_tier(repository, monkeypatch, results, code):
    project = repository.configure(BASE + 'on = ["push"]')
    assert jobs(project, "push")["tiers-gate"]["needs"] == ["tiers-check", "own"]
    needs = {job: {"result": each} for job, each in {"tiers-check": "success", **results}.items()}
    monkeypatch.setenv("TIERS_JOBS", json.dumps(needs))
    assert gate(project, event="push", reports=repository.root / ".tiers", base=None) == code


def test_a_call_that_actions_would_refuse_is_a_problem(repository):
    project = repository.configure(BASE + 'on = ["tag"]\nwith.fats = 1\nsecrets = ["KEY"]')
    assert "is missing, or is not a reusable workflow" in next(refused_calls(project))
    declare(repository, inputs={"fast": {"required": True}})
    assert [problem.partition(".yml ")[2].split(".")[0] for problem in refused_calls(project)] == [
        "has no input `fats`",
        "requires the input `fast`",
        "has no secret `KEY`",
    ]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (BASE, "ci.job.own.on: is empty"),
        (BASE + 'on = ["tag"]\nneeds = ["unti"]', "Did you mean `unit`"),
        (BASE + 'on = ["tag"]\nneeds = ["own"]', "a cycle: own -> own"),
        (BASE + 'on = ["promotion"]\nneeds = ["release"]', "which only a tag has"),
        (BASE.replace('"github", ', "") + 'needs = ["release"]', 'Add "github" to ci.publish'),
        (BASE.replace(', script = "cli.py"', "") + 'needs = ["build"]', "no binary to build"),
        (BASE + 'on = ["pull_request"]\nsecrets = "inherit"', "runs on pull requests"),
        (BASE + 'on = ["tag"]\nsecrets = ["GITHUB_PAT"]', "cannot be named GITHUB_PAT"),
        (BASE + 'on = ["tag"]\nwith.a = "${{ github.token }}"', "would run as code"),
        (BASE + 'on = ["tag"]\nwith.a = "{tag}"', "unknown placeholder {tag}"),
        (BASE.replace("job.own", "job.Unit") + 'on = ["tag"]', "the name of another job"),
        (BASE.replace("job.own", "job.unit-linux-arm64") + 'on = ["tag"]', "name of another job"),
        (BASE.replace("job.own", "job.tiers-gate") + 'on = ["tag"]', "the name of another job"),
        (BASE.replace("./.github/workflows/", ""), 'expected "./.github/workflows/FILE.yml"'),
    ],
)
def test_a_job_that_cannot_work_is_refused(repository, config, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        render(repository.configure(config))
