"""A service answers under real names, for programs that know nothing of it."""

import json
import shutil

import pytest
from support.namespaces import AS_ORDINARY_USER, TIERS, after
from support.project import PYTHON, linux_only

pytestmark = linux_only
SERVICE = """
    import http.server, os, sys
    class Echo(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = sent or f"served {self.headers['Host']}{self.path}".encode()
            print("it was asked", file=open(sys.argv[2], "a"))
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        do_POST = do_GET
    http.server.ThreadingHTTPServer.request_queue_size = 64
    http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Echo).serve_forever()
"""
CLIENTS = """
    import concurrent.futures, os, subprocess, sys, urllib.request
    import requests
    def python(code):
        return [sys.executable, "-c", f"import sys; url = sys.argv[1]; {code}"]
    clients = [
        ["curl", "-sS"],
        python("import urllib.request as u; print(u.urlopen(url).read())"),
        python("import requests; print(requests.get(url).text)"),
    ]
    for client in clients:
        for env in [None, {}] if "scrubbed" in sys.argv else [None]:
            said = subprocess.check_output([*client, "https://api.example.test/a?b"], env=env)
            assert b"served api.example.test/a?b" in said, said
    with requests.Session() as session:
        for host in ("api.example.test", "files.example.test"):
            assert session.get(f"http://{host}/").text == f"served {host}/"
    def echoes(scheme):
        body = os.urandom(300_000)
        return urllib.request.urlopen(f"{scheme}://files.example.test", body).read() == body
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        assert all(pool.map(echoes, ["https", "http"] * 10))
    assert subprocess.run(["curl", "-s", "https://other.example.test"]).returncode
"""


def serve(project, script, settings=""):
    project.write("service.py", SERVICE)
    project.script_tier(
        script,
        f"""
        services = ["echo"]
        {settings}
        [service.echo]
        command = [{PYTHON}, "service.py", "{{port}}", "{{evidence}}/service-echo.notes"]
        hosts = ["api.example.test", "Files.Example.test"]
        """,
    )


@pytest.mark.parametrize("tiers", [pytest.param(TIERS, marks=pytest.mark.slow), AS_ORDINARY_USER])
def test_clients_reach_it_even_with_no_variables(project, tiers):
    serve(project, CLIENTS)
    output = project.run(*tiers, "run", "t", "--strict", "--", "scrubbed").stdout
    assert output.count("it was asked") == 1
    assert project.report()["hosts"] == {
        "reached": ["api.example.test", "files.example.test"],
        "refused": ["other.example.test"],
    }


@pytest.mark.slow
@pytest.mark.parametrize("settings", ["namespaces = false", 'network = "allow"'])
def test_without_a_network_namespace_variables_lead_there(project, settings):
    serve(project, CLIENTS, settings)
    assert "weaker" in project.run(*after("ip link set lo up"), "run", "t").stdout
    assert project.report()["hosts"]["reached"] == ["api.example.test", "files.example.test"]


@pytest.mark.slow
def test_node_git_and_openssls_folder_trust_it_and_the_key_is_nowhere(project):
    cache = project.own_cache()
    fetch = "fetch('https://api.example.test/node').then(r => r.text()).then(console.log)"
    script = f"""
        import shutil, ssl, subprocess, urllib.request
        subprocess.run([shutil.which("node"), "-e", {json.dumps(fetch)}], env={{}}, check=True)
        subprocess.run(["git", "ls-remote", "https://api.example.test/git"], env={{}})
        context = ssl.create_default_context(capath="/etc/ssl/certs")
        print(urllib.request.urlopen("https://api.example.test/folder", context=context).read())
        raise SystemExit(1)  # so that the home is kept
    """
    assert shutil.which("node")
    serve(project, script, 'tools = ["node"]')
    output = project.tiers("run", "t", code=1)
    assert "served api.example.test/node" in output
    assert "served api.example.test/folder" in output
    assert "GET /git/info/refs" in (project.evidence() / "service-echo.log").read_text()
    for folder in (cache, project.root, project.temp):
        for file in folder.rglob("*"):
            assert not (file.is_file() and b"PRIVATE KEY---" in file.read_bytes()), file


@pytest.mark.slow
def test_the_mock_model_answers_as_a_provider(project):
    script = """
        import openai
        chat = openai.OpenAI(api_key="none").chat.completions
        assert chat.create(model="m", messages=[{"role": "user", "content": "hi"}]).choices
    """
    project.script_tier(script, 'services = ["model"]\n[service.model]\nhosts = ["api.openai.com"]')
    project.tiers("run", "t", "--strict")
    assert project.report()["hosts"]["reached"] == ["api.openai.com"]
