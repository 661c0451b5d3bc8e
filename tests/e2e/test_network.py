"""The network is denied by the kernel, or by a guard that says it is weaker."""

import os
import socket

import pytest
from support.namespaces import AS_ORDINARY_USER, TIERS, WITHOUT_NAMESPACES, after
from support.project import linux_only

pytestmark = linux_only


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def knock(listener):
    """A script in which Python, and then the native git, try to reach the host's listener."""
    port = listener.getsockname()[1]
    return f"""
        import os, socket, subprocess
        print("uid", os.getuid(), "python", socket.socket().connect_ex(("127.0.0.1", {port})))
        git = ["git", "ls-remote", "git://127.0.0.1:{port}/x"]
        subprocess.run(["timeout", "1", *git])
        with socket.create_server(("127.0.0.1", 0)) as own:
            socket.create_connection(("localhost", own.getsockname()[1])).close()
        assert socket.getaddrinfo("localhost", 80, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
    """


@pytest.mark.parametrize(("tiers", "uid"), [(TIERS, None), (AS_ORDINARY_USER, 1000)])
def test_the_hosts_loopback_is_out_of_reach_but_its_own_works(project, listener, tiers, uid):
    project.script_tier(knock(listener))
    output = project.run(*tiers, "run", "t", "--strict").stdout
    assert f"uid {uid or os.getuid()} python 111" in output
    assert "Connection refused" in output
    assert project.report()["isolation"] == "namespace"
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_an_allowed_network_is_open_until_the_run_is_taken_offline(project, listener):
    project.script_tier(knock(listener), 'network = "allow"')
    assert "python 0" in project.tiers("run", "t")
    assert project.report()["isolation"] == "open"
    assert "python 111" in project.tiers("run", "t", "--offline")
    assert (project.report()["isolation"], project.report()["partial"]) == ("namespace", True)


def test_fetch_has_the_network_and_the_tests_do_not(project, listener):
    project.script_tier(knock(listener))
    config = (project.root / "tiers.toml").read_text()
    project.config(f"{config}fetch = [{config.partition('command = ')[2].strip()}]")
    output = project.tiers("run", "t")
    assert output.index("python 0") < output.index("python 111")


# These run in an empty network namespace of the test's own, so a broken guard reaches nobody.
GUARDED = """
    import os, socket
    assert os.environ["https_proxy"].startswith("http://127.0.0.1:")
    try:
        socket.socket().connect(("192.0.2.1", 80))
    except OSError as error:
        print(error)
"""


def test_where_namespaces_are_refused_the_guard_says_that_it_is_weaker(project):
    project.script_tier(GUARDED)
    output = project.run(*WITHOUT_NAMESPACES, "run", "t").stdout
    assert "This tier's network is denied" in output
    assert "weaker" in output
    assert project.report()["isolation"] == "guard"
    assert "refused" in project.run(*WITHOUT_NAMESPACES, "doctor").stdout


def test_a_strict_run_does_not_settle_for_the_guard(project):
    project.script_tier(GUARDED)
    output = project.run(*WITHOUT_NAMESPACES, "run", "t", env={"CI": "true"}, code=3).stdout
    assert "No kernel isolation" in output


def test_a_tier_can_turn_namespaces_off(project):
    project.script_tier(GUARDED, "namespaces = false")
    output = project.run(*after("true"), "run", "t", "--strict").stdout
    assert "This tier's network is denied" in output
