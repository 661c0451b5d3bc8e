"""Services, and the commands around the tests."""

import uuid

import pytest
from support.project import PYTHON, alive, posix_only

pytestmark = pytest.mark.long

GET = "import os, urllib.request as r; print('got', r.urlopen(os.environ['URL']).status)"
SERVER = """
    import http.server, sys, time
    time.sleep(0.3)
    print("listening", flush=True)
    handler = http.server.SimpleHTTPRequestHandler
    http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), handler).serve_forever()
"""


def with_service(project, server, ready, script=GET, more="", mark="web"):
    project.write("server.py", server)
    project.write("get.py", GET)
    project.script_tier(
        script,
        f"""
        services = ["web"]
        {more}
        [service.web]
        command = [{PYTHON}, "server.py", "{{port}}", "{mark}"]
        exports.URL = "http://127.0.0.1:{{port}}/"
        ready = {ready}
        """,
    )


@pytest.mark.parametrize(
    "ready",
    ["{ tcp = true }", '{ http = "/" }', f'{{ command = [{PYTHON}, "get.py"] }}'],
    ids=["tcp", "http", "command"],
)
def test_a_service_is_ready_before_the_tests_and_gone_after(project, ready):
    mark = uuid.uuid4().hex
    with_service(project, SERVER, ready, mark=mark)
    assert "got 200" in project.tiers("run", "t")
    assert "listening" in (project.evidence() / "service-web.log").read_text()
    assert not alive(mark)


@pytest.mark.parametrize(
    ("server", "ready", "message"),
    [
        ("print('last words'); exit(4)", "{ tcp = true }", "died (exit 4)"),
        (
            "print('last words', flush=True); import time; time.sleep(600)",
            "{ tcp = true, timeout = 2 }",
            "was not ready within 2s",
        ),
        (
            SERVER,
            '{ http = "/absent", timeout = 3 }',
            "not ready",
        ),
    ],
    ids=["dies", "never listens", "answers 404"],
)
def test_a_service_that_is_never_ready_fails_the_tier(project, server, ready, message):
    with_service(project, server, ready, script="open('ran', 'w')")
    output = project.tiers("run", "t", code=1)
    assert message in output
    assert ("404" if "http" in ready else "last words") in output
    assert not (project.root / "ran").exists()


def test_a_service_that_dies_during_the_tests_fails_the_tier(project):
    server = "import os, time\nwhile not os.path.exists('ran'): time.sleep(0.02)\nprint('gone')"
    with_service(project, server, "{}", script="open('ran', 'w'); import time; time.sleep(600)")
    assert "`web` died (exit 0). The end of its log:\n      gone" in project.tiers(
        "run", "t", code=1
    )


@posix_only
@pytest.mark.parametrize(
    ("before", "tests", "after", "order"),
    [
        (0, 0, 0, "before tests after"),
        (0, 1, 0, "before tests on-failure after"),
        (1, 0, 0, "before on-failure after"),
        (0, 0, 1, "before tests after"),
    ],
)
def test_commands_run_in_order_while_the_services_are_up(project, before, tests, after, order):
    def step(name, code):
        return f'["sh", "-c", "echo {name} $KEY >> $0/steps; exit {code}", "{{evidence}}"]'

    with_service(project, SERVER, "{ tcp = true }")
    service = (project.root / "tiers.toml").read_text().partition("[service.web]")[2]
    project.config(f"""
        [tier.t]
        services = ["web"]
        secrets = ["KEY"]
        before = [{step("before", before)}]
        command = {step("tests", tests)}
        on-failure = [["false"], {step("on-failure", 0)}]
        after = [{step("after", after)}, [{PYTHON}, "get.py"]]
        [service.web]{service}
    """)
    output = project.tiers("run", "t", env={"KEY": "hush-hush"}, code=before + tests + after)
    assert (project.evidence() / "steps").read_text().split(" ***\n") == [*order.split(), ""]
    assert "got 200" in output


def test_the_mock_model_gives_way_to_a_declared_provider(project):
    script = "import os; print('model at', os.environ['TIERS_MODEL_URL'])"
    project.script_tier(
        script, 'services = ["model"]\nnetwork = "allow"\npass-env = ["TIERS_MODEL_*"]'
    )
    assert "model at http://127.0.0.1:" in project.tiers("run", "t")
    output = project.tiers("run", "t", env={"TIERS_MODEL_URL": "https://provider.invalid"})
    assert "model at https://provider.invalid" in output
    assert not (project.evidence() / "service-model.log").exists()
