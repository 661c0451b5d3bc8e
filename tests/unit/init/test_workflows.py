"""What is read from a project's own workflows."""

import pytest

from nox_tiers.init.workflows import UNKNOWN, jobs_in

WORKFLOW = """\
on: \t[push]
env: {A: one}
jobs:
  lint: {uses: ./other.yml}
  computed:
    strategy: {matrix: "${{ fromJSON(needs.list.outputs.rows) }}"}
    runs-on: {group: large}
    steps: [{run: pytest}]
  test:
    strategy:
      matrix:
        python: [3.10, pypy-3.11-v7.x]
        database: [sqlite, mysql]
        include: [{python: 3.15-dev}]
    runs-on: ubuntu-latest
    services: {redis: {image: redis}}
    steps:
      - {uses: actions/setup-python@v6, with: {python-version: "${{ matrix.python }}"}}
      - run: run ${{ matrix.python }} ${{ matrix.database }} ${{ env.A }}
        working-directory: sub
        env: {B: "${{ secrets.B }}"}
"""


def test_the_widest_job_comes_first_with_its_pythons_steps_and_differences(tmp_path):
    folder = tmp_path / ".github" / "workflows"
    folder.mkdir(parents=True)
    (folder / "ci.yaml").write_bytes(WORKFLOW.replace("\n", "\r\n").encode("utf-8-sig"))
    (folder / "broken.yml").write_text("jobs: [")
    (folder / "release.yml").write_text("on: release\njobs: {publish: {}}")
    failures = []
    jobs = jobs_in(tmp_path, failures)
    assert [job.name for job in jobs] == ["test", "computed", "lint"]
    assert [failure.split()[0] for failure in failures] == ["broken.yml"]
    assert jobs[0].pythons == ["3.10", "pypy3.11", "3.15"]
    assert list(jobs[0].steps("3.15")) == [
        ("cd sub\nrun 3.15-dev sqlite one", {"A": "one", "B": UNKNOWN})
    ]
    assert list(jobs[0].differences()) == [
        "matrix.database = mysql. The tier has sqlite",
        "the service redis. Declare it as [service.redis]",
        "pushes to branches other than main and master. List them in `ci.branches`",
    ]


@pytest.mark.parametrize(
    ("events", "is_named"),
    [
        ("[push]", True),
        ("{push: {branches: [main, develop]}}", True),
        ("{push: {branches: [main]}}", False),
        ("{push: {tags: [v1]}}", False),
        ("pull_request", False),
    ],
)
def test_pushes_that_our_workflows_would_not_test_are_named(tmp_path, events, is_named):
    folder = tmp_path / ".github/workflows"
    folder.mkdir(parents=True)
    (folder / "ci.yml").write_text(f"on: {events}\njobs: {{test: {{runs-on: ubuntu-latest}}}}")
    [job] = jobs_in(tmp_path, [])
    assert any("ci.branches" in each for each in job.differences()) is is_named
