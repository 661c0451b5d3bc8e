"""A hint names a host only for a failure that followed from its refusal."""

import pytest
from support.project import linux_only

pytestmark = linux_only
TESTS = """
    import contextlib, socket, subprocess, sys, time, urllib.request
    def shrug(host):
        with contextlib.suppress(OSError):
            socket.getaddrinfo(host, 443)
    def test_library():
        urllib.request.urlopen("https://paid.example.test")
    def test_quiet_native_child():
        assert subprocess.run(["curl", "-s", "http://quiet.example.test"], env={}).returncode == 0
    def test_other_port():
        subprocess.run(["curl", "-s", "http://db.example.test:5432"], check=True)
    def test_github():
        subprocess.run(["git", "ls-remote", "https://github.com/a/b"], check=True)
    def test_address():
        socket.socket().connect(("192.0.2.1", 80))
    def test_wrong_sum():
        shrug("telemetry.example.test")
        print("could not reach telemetry.example.test")
        assert 1 + 1 == 3
    def test_slow_child():
        shrug("slow.example.test")
        subprocess.run(["sleep", "9"], timeout=0.01)
    def test_passes_without():
        shrug("updates.example.test")
    def test_fails_for_its_own_reason():
        shrug("updates.example.test")
        assert subprocess.run(["false"]).returncode == 0
"""


def test_only_the_hosts_behind_failures_are_named(project):
    project.pytest_tier(TESTS, 'network = ["kept.example.test"]\nworkers = 1')
    project.tiers("run", "t", code=1)
    report = project.report()
    named = {hint.split()[0].partition("::")[2]: hint.split()[4] for hint in report["hints"]}
    assert named == {
        "test_library": "paid.example.test,",
        "test_quiet_native_child": "quiet.example.test,",
        "test_other_port": "db.example.test:5432,",
        "test_github": "github.com,",
        "test_address": "192.0.2.1,",
    }
    hints = "\n".join(report["hints"])
    assert 'network = ["kept.example.test", "paid.example.test", ' in hints
    assert 'services = ["github"]' in hints
    assert '"allow"' not in hints
    assert {"telemetry.example.test", "192.0.2.1"} < set(report["hosts"]["refused"])


@pytest.mark.slow
def test_a_test_that_hangs_gets_no_host(project):
    tests = TESTS.partition("    def test_library")[0]
    tests += "    def test_it(): shrug('a.example.test'); time.sleep(60)"
    project.pytest_tier(tests, 'test-timeout = "1s"')
    project.tiers("run", "t", code=1)
    assert project.report()["hints"] == []


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-sS", "-s"])
def test_a_command_gets_the_line_that_would_allow_its_host(project, flag):
    project.config(f'[tier.t]\ncommand = ["curl", "{flag}", "https://a.example.test"]')
    assert 'network = ["a.example.test"]' in project.tiers("run", "t", code=1)
