import os
import signal
import subprocess
import sys

import psutil
import pytest
from support.project import eventually, posix_only

from nox_tiers.system import process

pytestmark = posix_only


def start(family, script, stdout=subprocess.DEVNULL):
    env = {"PATH": os.defpath}
    return family.start(["sh", "-c", script], env=env, cwd="/", stdin=0, stdout=stdout)


@pytest.fixture
def stranger():
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    yield child
    child.kill()
    child.wait()


def test_a_process_that_got_the_id_of_an_ended_child_is_left_alone(stranger):
    family = process.Family()
    child = start(family, "true")
    assert family.wait(child, None) == 0
    child.pid = stranger.pid  # to the family, this is what a reuse of the id looks like

    process.signal_group(child, signal.SIGKILL)
    family.end()

    with pytest.raises(subprocess.TimeoutExpired):
        stranger.wait(0.1)


def test_what_an_ended_child_left_in_its_session_ends_even_without_the_marker():
    family = process.Family()
    child = start(family, "env -i A=1 /bin/sleep 600 & echo $!", subprocess.PIPE)
    with child.stdout:
        left = psutil.Process(int(child.stdout.readline()))
    eventually(lambda: left.environ() == {"A": "1"} or sys.platform != "linux")
    family.wait(child, None)

    family.end()

    assert not left.is_running() or left.status() == psutil.STATUS_ZOMBIE


def test_the_debug_log_has_each_command_and_its_failure(monkeypatch, capsys):
    monkeypatch.setenv("TIERS_DEBUG", "1")
    process.run(["sh", "-c", "exit 3"], env={"PATH": os.defpath})
    assert capsys.readouterr().err == "debug: running: sh -c 'exit 3'\ndebug: sh exited with 3\n"
