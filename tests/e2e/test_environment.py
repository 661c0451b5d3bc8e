"""A tier's environment is built from nothing."""

import json
import os
import sys
from pathlib import Path

from support.project import linux_only, posix_only

pytestmark = posix_only  # test_portable.py covers Windows
DUMP = "import json, os; json.dump(dict(os.environ), open('env.json', 'w'))"


def seen(project):
    return json.loads((project.root / "env.json").read_text())


def test_stray_variables_change_nothing(project):
    project.pytest_tier(f"def test_dump():\n    {DUMP}\n")
    project.write(
        "poison/sitecustomize.py", "import os, sys\nif 'pytest' in sys.orig_argv[1]: os._exit(9)"
    )
    commit = project.commit()
    stray = {
        "GITHUB_TOKEN": "ghp_stray",
        "PYTEST_ADDOPTS": "-k nothing",
        "PYTHONPATH": project.root / "poison",
        "GIT_DIR": project.temp,
        "APM_RUN_INTEGRATION_TESTS": "1",
        "XDG_CONFIG_HOME": project.temp,
    }
    project.tiers("run", "t", env=stray)
    assert all(seen(project).get(name) != str(value) for name, value in stray.items())
    assert (project.report()["counts"]["passed"], project.report()["commit"]) == (1, commit)


def test_the_home_is_private_and_goes_with_a_pass(project):
    real = project.root.parent / "real-home"
    real.mkdir()
    (real / ".gitconfig").write_text("[user]\nname = Real Person\n")
    project.script_tier(
        f"""
        import locale, pathlib, subprocess, sys, tempfile
        {DUMP}
        (pathlib.Path.home() / ".bashrc").write_text("changed")
        assert subprocess.check_output(["git", "config", "user.name"]) == b"Test User\\n"
        assert tempfile.gettempdir() == os.environ["TMPDIR"]
        assert locale.getpreferredencoding().lower() == "utf-8"
        assert sys.stdin.read() == ""
        """
    )
    project.tiers("run", "t", env={"HOME": real}, stdin="typed by the caller")
    assert [path.name for path in real.iterdir()] == [".gitconfig"]
    assert not Path(seen(project)["HOME"]).is_relative_to(project.root)
    assert list(project.temp.iterdir()) == []


def test_only_named_variables_pass_and_a_glob_never_matches_a_secret(project):
    project.script_tier(
        DUMP,
        """
        env = { FIXED = 7, APP_MODE = "fixed", AT = "{project}/x" }
        pass-env = ["APP_*", "HO*"]
        [tier.other]
        command = ["true"]
        secrets = ["APP_TOKEN"]
        """,
    )
    caller = {"APP_FLAG": "{home}", "APP_MODE": "caller", "APP_TOKEN": "hush-hush", "OTHER": "1"}
    project.tiers("run", "t", env=caller)
    found = seen(project)
    assert (found["FIXED"], found["APP_MODE"], found["APP_FLAG"]) == ("7", "fixed", "{home}")
    assert found["AT"] == f"{project.root}/x"
    assert {"APP_TOKEN", "OTHER"}.isdisjoint(found)
    assert found["HOME"] != os.environ["HOME"]


def test_a_declared_tool_brings_no_neighbour(project):
    for name in ("wanted", "neighbour"):
        project.write(f"host/{name}", "#!/bin/sh\necho $0 2.5.1\n")
    path = {"PATH": f"{project.root}/host:{os.environ['PATH']}"}
    script = "import shutil; assert shutil.which('wanted') and not shutil.which('neighbour')"
    project.script_tier(script, 'tools = ["wanted>=2.5"]')
    project.tiers("run", "t", env=path)

    project.script_tier(
        script, 'tools = ["wanted>=3", "absent"]\nhost-paths = ["/no/such", "~nobody-at-all/x"]'
    )
    output = project.tiers("run", "t", env=path, code=3)
    for lack in ("is version 2.5.1", "`absent` is not on PATH", "/no/such does not exist"):
        assert lack in output
    assert project.report()["status"] == "error"


def test_a_missing_optional_secret_is_named_and_a_tool_that_nothing_wanted_is_not(project):
    project.script_tier("exit(1)", 'optional-tools = ["absent"]\noptional-secrets = ["KEY"]')
    output = project.tiers("run", "t", code=1)
    assert "optional tool" not in output
    assert "optional secret KEY is not set" in output


def test_a_missing_secret_stops_the_run_before_any_provisioning(project):
    cache = project.own_cache()
    project.pytest_tier("", 'secrets = ["KEY"]\n[secret.KEY]\nfrom = ["KEY", "SPARE"]')
    assert "Set KEY or SPARE" in project.tiers("run", "t", env={"KEY": ""}, code=3)
    assert not (cache / "environments").exists()


def test_a_command_that_was_not_declared_is_explained(project):
    project.config('[tier.t]\ncommand = ["undeclared"]')
    assert 'tools = ["undeclared"]' in project.tiers("run", "t", code=3)


def test_the_plan_shows_what_the_run_gets_and_changes_nothing(project):
    cache = project.own_cache()
    project.script_tier(DUMP, 'secrets = ["KEY"]\nenv.A = "1"\n[secret.KEY]\nfrom = ["SPARE"]')
    before, env = sorted(project.root.rglob("*")), {"SPARE": "hush-hush"}
    text = project.tiers("run", "t", "--plan", env=env)
    plan = json.loads(project.tiers("run", "t", "--plan", "--json", env=env))
    assert sorted(project.root.rglob("*")) == before
    assert not cache.exists()
    assert "hush-hush" not in text
    assert "secret, from SPARE" in text
    assert plan["variables"]["KEY"]["value"] == "***"

    project.tiers("run", "t", env=env)
    added_by_the_system = {"TIERS_FAMILY", "PYTHONPATH", "__CF_USER_TEXT_ENCODING"}
    got = {name for name in seen(project) if "proxy" not in name.lower()} - added_by_the_system
    assert got == plan["variables"].keys()


@linux_only
def test_auto_workers_respect_cpu_affinity(project):
    project.pytest_tier("", 'workers = "auto"')
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), sys.executable]
    output = project.run(*pinned, "-m", "nox_tiers", "run", "t", "--plan", "--json").stdout
    assert "-n" not in json.loads(output)["command"]


def test_a_tier_can_put_tmp_path_where_it_likes_in_the_temp_folder(project):
    project.pytest_tier(
        """
        import pathlib, tempfile
        def test_place(tmp_path):
            assert tmp_path.parent == pathlib.Path(tempfile.gettempdir(), "short")
        """,
        'args = ["--basetemp={temp}/short"]',
    )
    project.tiers("run", "t")
    assert project.report()["counts"]["passed"] == 1


def test_each_worker_has_a_home_of_its_own(project):
    project.pytest_tier(
        """
        import os, pathlib, pytest
        @pytest.mark.parametrize("n", range(4))
        def test_home(n, worker_id):
            assert (pathlib.Path.home() / "prepared").exists()
            pathlib.Path(f"home-{worker_id}").write_text(os.environ["HOME"])
        """,
        'workers = 2\nbefore = [["touch", "{home}/prepared"]]',
    )
    project.tiers("run", "t")
    assert len({path.read_text() for path in project.root.glob("home-*")}) == 2
