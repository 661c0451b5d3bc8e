"""What must hold on every system. The `windows` tier runs this file under Wine."""

import contextlib
import json
import os
import sys
from pathlib import Path

import psutil
import pytest
from support.project import eventually

from nox_tiers.system.launchers import write_launcher
from nox_tiers.system.platforms import EXE, WINDOWS

AWKWARD = [
    "two words",
    "",
    'a "quote"',
    "%PATH%",
    "$HOME",
    "a&b|c>d",
    "^!",
    "end\\",
    "ü日本",
    "a\nb",
]
SECRET = "s3cret-välue-0123456789"
# The grandchild leaves its parent's session, or on Windows its console.
DETACHING = """
    import os, subprocess, sys, time
    subprocess.Popen(
        [sys.executable, "-ISc", "import time; open('detached', 'w'); time.sleep(600)"],
        start_new_session=True,
        creationflags=subprocess.DETACHED_PROCESS if os.name == "nt" else 0,
    )
    time.sleep(600)
"""


def seen(project):
    return json.loads((project.root / "seen.json").read_bytes())


def descendants(project, orchestrator):
    """The tier's processes, once the grandchild is there."""
    eventually((project.root / "detached").exists)
    found = psutil.Process(orchestrator.pid).children(recursive=True)
    assert any("-ISc" in process.cmdline() for process in found)
    return found


def running(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def test_the_environment_is_sealed_and_still_works(project):
    project.script_tier(
        """
        import json, os, pathlib, socket, subprocess, tempfile
        socket.create_server(("127.0.0.1", 0)).close()
        shell = subprocess.check_output("echo shell", shell=True, text=True)
        found = dict(env=dict(os.environ), home=str(pathlib.Path.home()), shell=shell.strip())
        json.dump(found | {"temp": tempfile.gettempdir()}, open("seen.json", "w"))
        """,
        """
        env.Fixed_Value = "1"
        pass-env = ["passed_*"]
        """,
    )
    project.tiers("run", "t", env={"STRAY": "1", "PASSED_UPPER": "1", "passed_lower": "1"})
    found = seen(project)
    env, home = found["env"], Path(found["home"])
    assert home.is_relative_to(project.temp) and found["shell"] == "shell"
    assert Path(found["temp"]).parent == home.parent
    names = {name for name in env if name.upper().startswith(("STRAY", "PASSED_", "FIXED_"))}
    if WINDOWS:
        assert names == {"FIXED_VALUE", "PASSED_UPPER", "PASSED_LOWER"}
        for name in ("SYSTEMROOT", "COMSPEC", "PATHEXT"):
            assert env[name] == os.environ[name]
        for name in ("USERPROFILE", "APPDATA", "LOCALAPPDATA"):
            assert Path(env[name]).is_relative_to(home)
    else:
        assert names == {"Fixed_Value", "passed_lower"}
    assert not home.exists()


def test_a_tool_gets_its_arguments_whole_and_its_neighbours_stay_out(project):
    tools = project.root.parent / "tools ü 100%"
    echo = "import json, os, sys; print(json.dumps([os.getenv('SET'), *sys.argv[1:]])); sys.exit(7)"
    for name in ("echo-tool", "neighbour"):
        write_launcher(tools, name, [sys.executable, "-c", echo, *AWKWARD], {"SET": AWKWARD[2]})
    project.script_tier(
        """
        import json, shutil, subprocess, sys
        done = subprocess.run(["echo-tool", *sys.argv[1:]], stdout=subprocess.PIPE)
        found = [done.returncode, json.loads(done.stdout), shutil.which("neighbour")]
        json.dump(found, open("seen.json", "w"))
        """,
        'tools = ["echo-tool"]',
    )
    path = f"{tools}{os.pathsep}{os.environ['PATH']}"
    project.tiers("run", "t", "--", *AWKWARD, env={"PATH": path})
    assert seen(project) == [7, [AWKWARD[2], *AWKWARD, *AWKWARD], None]


def test_a_script_is_found_by_its_bare_name(project):
    """On Windows through PATHEXT, as npm is."""
    project.write("bin/greet.cmd", "@echo hello %1\r\n")
    if not WINDOWS:
        project.write("bin/greet", '#!/bin/sh\necho hello "$1"\n')
    project.config('[tier.t]\ncommand = ["greet", "there"]\ntools = ["greet"]')
    path = f"{project.root / 'bin'}{os.pathsep}{os.environ['PATH']}"
    assert "hello there" in project.tiers("run", "t", env={"PATH": path})


def test_killing_a_launcher_ends_its_command(project):
    wait = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    write_launcher(project.root, "waiter", [sys.executable, "-c", wait])
    launcher = project.start(str(project.root / f"waiter{EXE}"))
    command = psutil.Process(int(launcher.stdout.readline()))
    launcher.kill()
    eventually(lambda: not running([command]))


def test_the_socket_guard_refuses_all_but_loopback(project):
    # Only the events are raised, so that nothing is sent even if the guard is broken.
    project.script_tier(
        """
        import json, socket, sys
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname()).close()
        refusals = []
        for event in (
            ("socket.connect", server, ("example.invalid", 80)),
            ("socket.getaddrinfo", "example.invalid", 80, 0, 0, 0),
        ):
            try:
                sys.audit(*event)
            except OSError as error:
                refusals.append(error.strerror)
        json.dump(refusals, open("seen.json", "w"))
        """,
        "namespaces = false",
    )
    assert "weaker" in project.tiers("run", "t")
    assert seen(project) == ["This tier's network is denied: 'example.invalid'"] * 2
    assert project.report()["isolation"] == "guard"


def test_the_socket_guard_sees_asyncios_connections(project):
    """On Windows they raise no audit event of their own. The guard refuses by these events."""
    project.script_tier(
        """
        import asyncio, json, socket, sys
        server, events = socket.create_server(("127.0.0.1", 0)), []
        async def main():
            sys.addaudithook(lambda name, args: name == "socket.connect" and events.append(args[1]))
            await asyncio.open_connection(*server.getsockname())
        asyncio.run(main())
        json.dump(events == [server.getsockname()], open("seen.json", "w"))
        """,
        "namespaces = false",
    )
    project.tiers("run", "t")
    assert seen(project) is True


def test_a_time_out_ends_a_detached_grandchild(project):
    project.script_tier(DETACHING, 'timeout = "10s"\nnamespaces = false')
    orchestrator = project.start("tiers", "run", "t")
    family = descendants(project, orchestrator)
    project.finish(orchestrator, 124)
    assert project.report()["hosts"]["refused"] == []
    assert not running(family)
    assert project.report()["status"] == "timed-out"


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has nothing that outlives SIGKILL")
def test_a_killed_orchestrator_leaves_nothing(project):
    project.script_tier(DETACHING)
    orchestrator = project.start("tiers", "run", "t")
    family = descendants(project, orchestrator)
    orchestrator.kill()
    eventually(lambda: not running(family))
    assert not (project.root / ".tiers" / "t" / "latest.json").exists()
    assert list(project.temp.glob("tiers-*"))

    project.script_tier("")
    project.tiers("run", "t")
    assert not list(project.temp.glob("tiers-*"))


def test_a_failure_is_counted_from_junit_and_masked_everywhere(project):
    project.script_tier(
        """
        import os, pathlib, sys
        token = os.environ["TOKEN"]
        print("token:", token)
        locked = pathlib.Path.home() / "read-only"
        locked.touch()
        locked.chmod(0o444)
        pathlib.Path("out.xml").write_text(
            f'''<testsuite><testcase name="a"/><testcase name="b"><skipped/></testcase>
            <testcase name="c"><failure message="{token}"/></testcase></testsuite>''',
            encoding="utf-8",
        )
        """,
        'junit = "out.xml"\nsecrets = ["TOKEN"]',
    )
    output = project.tiers("run", "t", env={"TOKEN": SECRET}, code=1)
    report, evidence = project.report(), project.evidence()
    assert report["status"] == "failed"
    assert report["counts"] == {"passed": 1, "failed": 1, "skipped": 1, "flaky": 0, "not_run": 0}
    assert report["platform"].startswith("windows") == WINDOWS
    assert "token: ***" in output and b"token: ***" in (evidence / "output.log").read_bytes()
    assert b'message="***"' in (evidence / "junit.xml").read_bytes()
    assert not [file for file in evidence.iterdir() if b"s3cret" in file.read_bytes()]

    project.tiers("clean")
    assert not Path(report["home"]).exists()


def test_a_cp1252_console_survives_any_text(project):
    project.script_tier('print("日本語 ✓")', 'description = "café 日本語"')
    narrow = {"env": {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    assert "café \\u65e5\\u672c\\u8a9e" in project.tiers("list", **narrow)
    project.tiers("run", "t", **narrow)
    assert "日本語 ✓" in (project.evidence() / "output.log").read_text(encoding="utf-8")


def test_a_service_is_reached_and_then_stopped(project):
    project.script_tier(
        """
        import json, os, urllib.request
        url = os.environ["TIERS_MODEL_URL"] + "/v1/models"
        json.dump(json.load(urllib.request.urlopen(url)), open("seen.json", "w"))
        """,
        'services = ["model"]',
    )
    project.tiers("run", "t")
    assert seen(project)["object"] == "list"
    assert not list(project.temp.glob("tiers-*"))


def test_the_bootstrap_script_runs_nox_and_keeps_its_exit_code(project):
    project.tiers("init")
    project.script_tier("import sys; print('given', sys.argv[1:]); sys.exit(3)")
    script = project.root / "scripts" / ("nox.cmd" if WINDOWS else "nox")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = project.run(str(script), "-s", "t", "--", "two words", env={"PATH": path}, code=1)
    assert "given ['two words']" in done.stdout
    assert project.report()["status"] == "failed"


def test_a_pytest_tier_runs_in_an_environment_made_by_uv(project):
    project.pytest_tier(
        """
        import os, pathlib, sys

        def test_in_its_environment():
            assert os.path.samefile(sys.prefix, os.environ["VIRTUAL_ENV"])

        def test_in_its_workers_home():
            assert pathlib.Path.home().name == f"home-{os.environ['PYTEST_XDIST_WORKER']}"
        """,
        "workers = 2",
    )
    project.tiers("run", "t")
    assert project.report()["counts"] == {
        "passed": 2,
        "failed": 0,
        "skipped": 0,
        "flaky": 0,
        "not_run": 0,
    }
