"""Commands that use one cache at the same time."""

import json

from support.project import eventually, posix_only
from support.tool import builds, make_tool

pytestmark = posix_only


def test_eight_runs_at_once_share_one_build_and_write_eight_reports(project):
    make_tool(project)
    for running in [project.start("tiers", "run", "t") for _ in range(8)]:
        project.finish(running)
    reports = [
        json.loads(path.read_bytes()) for path in project.root.glob(".tiers/t/*/report.json")
    ]
    assert [report["status"] for report in reports] == ["passed"] * 8
    assert builds(project) == 1


def test_pruning_spares_what_a_run_is_using(project):
    make_tool(project, 'before = [["sh", "-c", "touch in; until [ -e go ]; do sleep 0.05; done"]]')
    running = project.start("tiers", "run", "t")
    eventually((project.root / "in").exists)
    assert "in use" in project.tiers("clean", "--cache")
    project.write("go")
    assert "tool one" in project.finish(running).stdout
