"""An allow-list, in a network that the test makes itself and fills with its own servers."""

import json
import sys

import pytest
from support.namespaces import AS_ORDINARY_USER, TIERS, after
from support.project import linux_only

pytestmark = linux_only
HOSTS = {
    "192.0.2.1": "allowed.test",
    "192.0.2.2": "a.b.wild.test",
    "192.0.2.3": "listed-by-address.test",
    "192.0.2.4": "other.test wild.test notwild.test",
    "192.0.2.5": "proxy.test",
}
# It runs `tiers`, and writes down each packet or connection that arrives meanwhile.
WORLD = """
    import json, socket, subprocess, sys, threading
    arrived = []
    def answer(connection, place):
        with connection:
            request = connection.recv(65536)
            arrived.append([place, request.decode("latin-1")])
            if request.startswith(b"CONNECT"):
                connection.sendall(b"HTTP/1.1 200 OK\\r\\n\\r\\nearly ")
                connection.recv(65536)
            connection.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + place.encode())
    def tcp(server, place):
        while True:
            threading.Thread(target=answer, args=(server.accept()[0], place), daemon=True).start()
    def udp(server, place):
        while True:
            arrived.append([f"udp {place}", server.recv(65536).decode("latin-1")])
    for address in ["127.0.0.1", *(f"192.0.2.{number}" for number in range(1, 6))]:
        for port in (53, 80, 443, 8080):
            packets = socket.socket(type=socket.SOCK_DGRAM)
            packets.bind((address, port))
            for job, server in ((tcp, socket.create_server((address, port))), (udp, packets)):
                place = f"{address}:{port}"
                threading.Thread(target=job, args=(server, place), daemon=True).start()
    code = subprocess.run(sys.argv[1:]).returncode
    json.dump(arrived, open("../arrived.json", "w"))
    sys.exit(code)
"""
KNOCK = """
    import contextlib, json, socket, subprocess, sys
    answers = {}
    for target in sys.argv[1:]:
        host, port = target.split(":")
        with contextlib.suppress(OSError), socket.create_connection((host, int(port))) as server:
            server.sendall(b"GET /\\x7e HTTP/1.0\\r\\n\\r\\n")
            answers[target] = server.makefile().read().replace("HTTP/1.0 200 OK\\n\\n", "")
        with contextlib.suppress(OSError):
            socket.socket(type=socket.SOCK_DGRAM).sendto(b"packet", (host, int(port)))
    subprocess.run(["curl", "-s", "http://native.test"], env={})
    json.dump(answers, open("answers.json", "w"))
"""


def run_in_world(project, tiers, *arguments, **options):
    """What arrived at each place."""
    world = project.write("../world.py", WORLD)
    hosts = project.write("../hosts", "\n".join(map(" ".join, HOSTS.items())))
    hosts.write_text(f"127.0.0.1 localhost\n{hosts.read_text()}\n")
    resolver = project.write("../resolv.conf", "nameserver 192.0.2.4\n")
    setup = f"ip link set lo up\nmount --bind {hosts} /etc/hosts"
    setup += f"\nmount --bind {resolver} /etc/resolv.conf"
    setup += "".join(f"\nip address add {address}/32 dev lo" for address in HOSTS)
    command = after(setup, (sys.executable, str(world), *tiers))
    project.run(*command, "run", "t", *arguments, **options)
    return dict(json.loads((project.root.parent / "arrived.json").read_bytes()))


def answers(project):
    return json.loads((project.root / "answers.json").read_bytes())


@pytest.mark.parametrize("tiers", [TIERS, AS_ORDINARY_USER])
def test_listed_hosts_are_reached_and_no_byte_reaches_another(project, tiers):
    listed = '["Allowed.test", "*.wild.test:8080", "192.0.2.3:443", "localhost:8080"]'
    project.script_tier(KNOCK, f"network = {listed}")
    reachable = {
        "allowed.test:80": "192.0.2.1:80",
        "allowed.test:443": "192.0.2.1:443",
        "a.b.wild.test:8080": "192.0.2.2:8080",
        "192.0.2.3:443": "192.0.2.3:443",
        "localhost:8080": "127.0.0.1:8080",
    }
    others = ["allowed.test:8080", "allowed.test:53", "a.b.wild.test:80", "localhost:80"]
    others += ["other.test:443", "wild.test:8080", "notwild.test:8080"]
    others += ["192.0.2.1:80", "192.0.2.3:80", "192.0.2.4:443", "192.0.2.4:53"]
    arrived = run_in_world(project, tiers, "--strict", "--", *reachable, *others)
    assert answers(project) == reachable
    assert arrived == dict.fromkeys(reachable.values(), "GET /~ HTTP/1.0\r\n\r\n")
    hosts = project.report()["hosts"]
    assert hosts["reached"] == ["192.0.2.3", "a.b.wild.test", "allowed.test", "localhost"]
    # Only a Python with our observer tells of a bare address, as when a tier runs this test.
    names = [host for host in hosts["refused"] if host not in ("192.0.2.1", "192.0.2.4")]
    assert names == ["native.test", "notwild.test", "other.test", "wild.test"]


@pytest.mark.slow
def test_offline_nothing_arrives(project):
    project.script_tier(KNOCK, 'network = ["allowed.test"]')
    assert run_in_world(project, TIERS, "--offline", "--", "allowed.test:80") == {}


@pytest.mark.slow
def test_allowed_traffic_goes_through_the_callers_proxy(project):
    project.script_tier(KNOCK, 'network = ["allowed.test", "a.b.wild.test"]')
    env = {
        "http_proxy": "http://proxy.test:80",
        "https_proxy": "http://me:pass%40word@proxy.test:8080",
        "no_proxy": ".wild.test",
    }
    targets = ["allowed.test:80", "allowed.test:443", "a.b.wild.test:443", "other.test:443"]
    arrived = run_in_world(project, TIERS, "--", *targets, env=env)
    assert arrived.keys() == {"192.0.2.5:80", "192.0.2.5:8080", "192.0.2.2:443"}
    assert arrived["192.0.2.5:80"].startswith("GET http://allowed.test/~ HTTP/1.1")
    assert arrived["192.0.2.5:8080"].startswith("CONNECT allowed.test:443 ")
    assert "Proxy-Authorization: Basic bWU6cGFzc0B3b3Jk" in arrived["192.0.2.5:8080"]
    assert answers(project)["allowed.test:443"] == "early 192.0.2.5:8080"
    assert answers(project)["allowed.test:80"].endswith("192.0.2.5:80")


@pytest.mark.slow
def test_without_namespaces_the_proxy_passes_only_listed_hosts(project):
    script = """
        import subprocess
        for url in ("allowed.test", "allowed.test:8080", "other.test", "192.0.2.4"):
            subprocess.run(["curl", "-s", f"http://{url}/path"])
        for url in ("allowed.test:443", "other.test:443"):
            subprocess.run(["curl", "-s", "--proxytunnel", f"http://{url}/tunnel"])
    """
    project.script_tier(script, 'network = ["allowed.test"]\nnamespaces = false')
    arrived = run_in_world(project, TIERS)
    assert {place: request.split()[1] for place, request in arrived.items()} == {
        "192.0.2.1:80": "/path",
        "192.0.2.1:443": "/tunnel",
    }
    assert project.report()["hosts"]["refused"] == ["192.0.2.4", "allowed.test:8080", "other.test"]


@pytest.mark.slow
def test_registries_and_a_real_model_are_the_callers_own(project):
    script = f"""{KNOCK}
    import os
    assert os.environ["NPM_CONFIG_REGISTRY"] == "http://allowed.test/npm/"
    assert os.environ["PIP_INDEX_URL"] == "http://a.b.wild.test:8080/simple"
    """
    settings = 'network = ["registry:npm", "registry:pypi"]\nsecrets = ["TIERS_MODEL_URL"]'
    project.script_tier(script, settings)
    env = {name: None for name in project.env if name.upper().startswith(("UV_", "PIP_", "NPM_"))}
    env["npm_config_registry"] = "http://allowed.test/npm"
    env["UV_DEFAULT_INDEX"] = "mine=http://me:password@a.b.wild.test:8080/simple"
    env["TIERS_MODEL_URL"] = "https://listed-by-address.test/v1"
    targets = ["allowed.test:80", "a.b.wild.test:8080", "listed-by-address.test:443"]
    run_in_world(project, TIERS, "--", *targets, "pypi.org:443", env=env)
    assert list(answers(project)) == targets
