"""A run that gets a signal stops at once, and leaves nothing half made."""

import signal

import pytest
from support.project import eventually, posix_only
from support.tool import builds, make_tool

pytestmark = posix_only
WAIT = '["sh", "-c", "touch waiting; sleep 600"]'


@pytest.mark.parametrize(
    "phase",
    [f"before = [{WAIT}]", f"after = [{WAIT}, ['touch', 'next']]", f"on-failure = [{WAIT}]"],
)
def test_a_signal_in_any_phase_gives_130_and_starts_nothing_new(project, phase):
    project.config(f'[tier.t]\ncommand = ["false"]\nmatrix.row = ["a", "b"]\n{phase}')
    running = project.start("tiers", "run", "t")
    eventually((project.root / "waiting").exists)
    running.send_signal(signal.SIGTERM)
    project.finish(running, code=130)
    assert project.report(row="a")["status"] == "interrupted"
    assert not (project.root / ".tiers/t/b").exists()
    assert not (project.root / "next").exists()


@pytest.mark.parametrize(("end", "code"), [("kill", -9), ("terminate", 130)])
def test_a_run_that_is_ended_in_a_build_leaves_nothing_half_made(project, end, code):
    make_tool(project)
    hold = project.write("../builds.hold")
    running = project.start("tiers", "run", "t")
    eventually(lambda: builds(project))
    getattr(running, end)()
    project.finish(running, code=code)
    hold.unlink()
    assert "tool one" in project.tiers("run", "t")
    assert builds(project) == 2


@pytest.mark.slow
def test_a_run_that_is_killed_while_making_its_environment_is_followed_by_a_good_one(project):
    cache = project.own_cache()
    project.pytest_tier("def test_it(): pass")
    running = project.start("tiers", "run", "t")
    eventually(lambda: list(cache.glob("environments/*/*/pyvenv.cfg")))
    running.kill()
    assert "1 passed" in project.tiers("run", "t")
