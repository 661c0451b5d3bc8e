"""The sandbox breaks nothing that works outside it."""

import os
import platform
import sysconfig
from pathlib import Path

import pytest
from support.namespaces import TIERS, after, refusing
from support.project import REPOSITORY, linux_only, posix_only

pytestmark = posix_only
OWN_NAME = """
    import os, socket, urllib.request
    name = socket.gethostname()
    with socket.create_server((name, 0)) as server:
        socket.create_connection(server.getsockname()).close()
        socket.create_connection((name, server.getsockname()[1])).close()
    assert not urllib.request.getproxies() or urllib.request.proxy_bypass(name)
    assert socket.getfqdn("127.0.0.1") == "localhost"
"""


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "settings"),
    [("192.0.2.10 box.test box", ""), ("", ""), ("192.0.2.10 box", "namespaces = false")],
)
def test_the_machines_own_name_leads_to_the_tests_server(project, line, settings):
    hosts = project.write("hosts", f"127.0.0.1 localhost\n{line}")
    machine = "ip link set lo up; ip address add 192.0.2.10/32 dev lo; hostname box"
    project.script_tier(OWN_NAME, settings)
    project.run(*after(f"{machine}; mount --bind {hosts} /etc/hosts"), "run", "t")


def test_the_projects_sitecustomize_runs_beside_the_guard(project):
    project.write("lib/sitecustomize.py", "MINE = 1")
    project.script_tier(
        "import sitecustomize; sitecustomize.MINE",
        'namespaces = false\nenv.PYTHONPATH = "{project}/lib"',
    )
    project.tiers("run", "t")
    assert project.report()["isolation"] == "guard"


@linux_only
@pytest.mark.slow
def test_ssh_reads_roots_config_for_an_ordinary_user(project):
    foreign, tiers = Path("/etc/ssh/ssh_config"), TIERS
    if os.geteuid() == 0:  # another's file looks in the sandbox as root's does to an ordinary user
        foreign = project.write("foreign", "ServerAliveInterval 5")
        os.chown(foreign, 12345, 12345)
        tiers = ("unshare", "--map-user=1", "--map-group=1", *TIERS)
    project.write("config", f"Include {foreign}")
    # -G prints the settings, and connects nowhere.
    project.config('[tier.t]\ncommand = ["/usr/bin/ssh", "-F", "config", "-G", "localhost"]')
    user = project.run(*tiers[: -len(TIERS)], "id", "-un").stdout
    assert f"\nuser {user}" in project.run(*tiers, "run", "t").stdout


@linux_only
@pytest.mark.slow
def test_a_seccomp_filter_is_named_when_it_refuses_namespaces(project):
    unshare = {"x86_64": 272, "aarch64": 97}[platform.machine()]
    project.script_tier("")
    output = project.run(*refusing(unshare, "EPERM"), "run", "t", "--strict", code=3).stdout
    assert "Docker's default profile" in output and "seccomp=unconfined" in output


@linux_only
@pytest.mark.slow
def test_a_launcher_sets_the_loaders_variables_again(project):
    """macOS drops them when it starts the launcher's /bin/sh. Here `env -u` does."""
    project.config(
        """
        [tier.t]
        command = ["env", "-u", "DYLD_FRAMEWORK_PATH", "-u", "DYLD_KEY", "printenv"]
        tools = ["printenv"]
        env.DYLD_FRAMEWORK_PATH = "/frameworks"
        secrets = ["DYLD_KEY"]
        """
    )
    output = project.tiers("run", "t", env={"DYLD_KEY": "never-in-a-file"})
    assert "DYLD_FRAMEWORK_PATH=/frameworks" in output
    assert "DYLD_KEY=" not in output


@pytest.mark.slow
@linux_only
def test_it_runs_on_a_python_that_was_built_for_an_old_glibc(project):
    """Such a Python lacks what newer systems added, such as `setsid` in `posix_spawn`."""
    conda, version = project.root.parent / "conda", sysconfig.get_python_version()
    places = ["--root-prefix", conda, "--prefix", conda / "python"]
    channel = ["--override-channels", "-c", "conda-forge"]
    project.run("micromamba", "create", "--yes", *places, *channel, f"python={version}")
    project.script_tier("import os; assert os.getsid(0) == os.getpid()")
    ours = os.pathsep.join([str(REPOSITORY / "src"), sysconfig.get_path("purelib")])
    project.run(
        conda / "python/bin/python", "-m", "nox_tiers", "run", "t", env={"PYTHONPATH": ours}
    )
    assert project.report()["isolation"] == "namespace"
