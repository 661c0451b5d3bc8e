"""Runtimes reach a tier through launchers, from one download, and spare the real home."""

import pytest
from support.project import eventually, posix_only
from support.registry import Registry

pytestmark = [posix_only, pytest.mark.slow]
CONFIG = """
    [runtime.agent]
    version = "1.0.0"
    npm = "agent"
    env.AGENT_AUTO_UPDATE = "off"
    [tier.t]
    runtimes = ["agent"]
    runtime-folder = ".subject/runtimes"
    command = ["sh", "-e", "test.sh"]
"""


@pytest.fixture
def registry(project):
    with Registry() as serving:
        for version in ("1.0.0", "2.0.0"):
            script = f"#!/bin/sh\necho agent {version} update=$AGENT_AUTO_UPDATE\n"
            serving.add_npm("agent", version, {"cli": script}, bin="cli")
        project.own_cache()
        project.env |= serving.env
        project.config(CONFIG)
        project.write("test.sh", "agent")
        yield serving


def downloads(registry):
    return sum(path.endswith(".tgz") for path in registry.paths)


def test_a_test_that_wrecks_its_runtime_harms_neither_the_cache_nor_the_real_home(
    project, registry
):
    project.write(
        "test.sh",
        """
        test ! -L ~/.subject/runtimes/agent
        HOME=/nowhere agent
        echo 'echo wrecked' > ~/.subject/runtimes/agent
        rm -r ~/.subject
        echo 'export PATH=wrecked' >> ~/.bashrc
        """,
    )
    real_home = project.root.parent / "home"
    real_home.mkdir()
    assert "agent 1.0.0 update=off" in project.tiers("run", "t", env={"HOME": real_home})
    requests = len(registry.seen)
    assert "agent 1.0.0 update=off" in project.tiers("run", "t", env={"HOME": real_home})
    assert len(registry.seen) == requests
    assert list(real_home.iterdir()) == []


def test_runtimes_can_be_prefetched_and_a_moved_pin_is_never_a_cached_pass(project, registry):
    assert ["agent", "1.0.0", "yes", "t"] in map(
        str.split, project.tiers("runtimes", "--fetch").splitlines()
    )
    project.tiers("run", "t")
    assert downloads(registry) == 1
    project.config(CONFIG.replace("1.0.0", "2.0.0") + "inputs = []")
    assert "agent 2.0.0" in project.tiers("run", "t", "--cached")
    assert project.report()["runtimes"] == {"agent": "2.0.0"}


def test_a_failure_on_latest_gives_the_bisect_command_that_finds_its_release(project, registry):
    for version in ("2.1.0", "2.2.0", "2.3.0", "2.4.0", "3.0.0"):
        script = f"#!/bin/sh\nexit {int(version >= '2.4.0')}\n"
        path = registry.add_npm("agent", version, {"cli": script}, bin="cli")
        if version == "2.2.0":
            del registry.files[path]
    project.config(CONFIG.replace('["agent"]', '["agent@latest"]'))
    command = "tiers bisect t agent --good 1.0.0 --bad 3.0.0"
    assert command in project.tiers("run", "t", code=1)
    assert project.report()["runtimes"] == {"agent": "3.0.0"}

    output = project.run(*command.split()).stdout
    assert "agent 2.2.0 cannot be installed" in output
    assert output.endswith("The first bad version of agent is 2.4.0.\n")
    wrong_end = project.run(*command.replace("1.0.0", "2.4.0").split(), code=1).stdout
    assert "fails on agent 2.4.0, the --good version" in wrong_end


def test_a_download_under_nox_shows_no_debug_log(project, registry):
    assert registry.url not in project.nox("-s", "t")
    assert downloads(registry) == 1


def test_eight_runs_share_one_download(project, registry):
    for running in [project.start("tiers", "run", "t") for _ in range(8)]:
        assert "agent 1.0.0" in project.finish(running).stdout
    assert downloads(registry) == 1


def test_a_run_that_is_killed_in_a_download_is_followed_by_a_good_one(project, registry):
    registry.fail(None, "stall")
    running = project.start("tiers", "run", "t")
    eventually(registry.stalled.is_set)
    running.kill()
    assert "agent 1.0.0" in project.tiers("run", "t")


def test_a_node_that_is_too_old_is_named_before_any_download(project, registry):
    project.config(CONFIG.replace('npm = "agent"', 'npm = "agent"\nnode = ">=999"'))
    assert "agent needs Node.js >=999" in project.tiers("run", "t", code=3)
    assert registry.seen == []


def test_a_runtimes_background_download_cannot_outrun_the_clean_up(project, registry):
    download = "(while :; do mkdir -p ~/.agent/$n; n=$((n + 1)); done) &"
    project.write("test.sh", f"{download}\nuntil [ -d ~/.agent/9 ]; do sleep 0.01; done")
    project.tiers("run", "t")
    assert list(project.temp.iterdir()) == []


@pytest.mark.slow
def test_a_global_npm_install_stays_in_the_private_home(project):
    project.write("package.json", '{"name": "tiers-probe-package", "version": "1.0.0"}')
    # The first check keeps a broken sandbox from installing anything.
    script = 'npm root -g | grep -F "$HOME" && npm install -g . && ls ~/.local/lib/node_modules'
    project.write("test.sh", script)
    project.config('[tier.t]\ntools = ["node", "npm"]\ncommand = ["sh", "test.sh"]')
    assert "\ntiers-probe-package\n" in project.tiers("run", "t")
