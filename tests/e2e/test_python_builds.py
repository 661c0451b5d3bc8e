"""What an edit costs, and what reaches the tier, when a build backend is involved."""

import sys

import pytest
from support import packages
from support.packages import SHOW, SHOW_TIER, seen, wheel
from support.project import eventually, posix_only
from uv import find_uv_bin

MADE, REINSTALLED = "Making a Python", "Reinstalling app: done"
# A whole backend that needs nothing installed, so that these tests are quick.
BACKEND = """
    import pathlib, zipfile
    def build_editable(folder, *_, **__):
        version = pathlib.Path("VERSION").read_text().strip()
        needs = "".join(f"Requires-Dist: {each}\\n" for each in open("NEEDS").read().split())
        pathlib.Path("src/app/_version.py").write_text(f"__version__ = {version!r}")
        name, info = f"app-{version}-py3-none-any.whl", f"app-{version}.dist-info"
        with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
            wheel.writestr("app.pth", str(pathlib.Path("src").resolve()))
            head = f"Metadata-Version: 2.1\\nName: app\\nVersion: {version}\\n"
            wheel.writestr(f"{info}/METADATA", head + needs)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", "")
        return name
"""


@pytest.fixture
def app(project):
    project.own_cache()
    wheel(project.root.parent / "wheels", "1")
    project.write(
        "pyproject.toml",
        """
        build-system = { requires = [], build-backend = "backend", backend-path = ["."] }
        project = { name = "app", dynamic = ["version", "dependencies"] }
        tool.uv = { no-index = true, find-links = ["../wheels"] }
        """,
    )
    files = {"backend.py": BACKEND, "show.py": SHOW, "VERSION": "1", "NEEDS": "dep"}
    for name, text in {**files, "src/app/__init__.py": "", ".gitignore": "_version.py"}.items():
        project.write(name, text)
    project.config(f"[python]\n{SHOW_TIER}")
    project.commit()
    project.tiers("run", "t")
    return project


@pytest.mark.slow
def test_only_what_the_backend_read_or_wrote_costs_a_reinstall(app):
    app.write("src/app/__init__.py", "VALUE = 2")
    output = app.tiers("run", "t")
    assert MADE not in output and REINSTALLED not in output

    app.write("VERSION", "2")
    output = app.tiers("run", "t")
    assert MADE not in output and output.count(REINSTALLED) == 1
    assert seen(output)["app"][0] == "2"

    app.git("clean", "-fdX")
    assert seen(app.tiers("run", "t"))["import app._version"] == [None, "2"]


@pytest.mark.slow
def test_a_new_file_costs_a_reinstall_only_if_the_backend_would_notice_it(app):
    app.write("backend.py", BACKEND + "    pathlib.Path('EXTRA').exists()\n")
    app.tiers("run", "t")
    app.write("notes/new.txt")
    assert REINSTALLED not in app.tiers("run", "t")
    app.write("EXTRA")
    assert REINSTALLED in app.tiers("run", "t")


@pytest.mark.slow
def test_a_dropped_dynamic_dependency_is_gone(app):
    app.write("NEEDS", "")
    assert "dep" not in seen(app.tiers("run", "t"))


@pytest.mark.slow
def test_a_failed_build_keeps_the_environment_and_a_like_one_keeps_the_cached_pass(app):
    app.write("VERSION", "not a version")
    assert "Installing the project failed" in app.tiers("run", "t", code=3)
    app.write("VERSION", "1")
    app.git("clean", "-fdX")
    output = app.tiers("run", "t", "--cached")
    assert MADE not in output and REINSTALLED in output
    assert app.report()["cached"]


@pytest.mark.slow
@posix_only
def test_an_environment_that_another_run_is_using_is_not_changed_under_it(app):
    script = """
        import importlib.metadata, os, time
        open("../waiting", "w").close()
        while not os.path.exists("../go"):
            time.sleep(0.05)
        print("still", importlib.metadata.version("app"))
    """
    app.write("wait.py", script)
    app.config(
        f'[python]\n{SHOW_TIER}[tier.wait]\nwritable = [".."]\ncommand = ["python", "wait.py"]'
    )
    waiting = app.start("tiers", "run", "wait")
    eventually((app.root.parent / "waiting").exists)
    app.write("VERSION", "2")
    assert seen(app.tiers("run", "t"))["app"][0] == "2"
    (app.root.parent / "go").touch()
    assert "still 1" in app.finish(waiting).stdout


@pytest.mark.slow
@posix_only
def test_python_env_reaches_the_compiler_and_a_dropped_library_is_removed(project):
    project.own_cache()
    sample = packages.Extension(project, 'python.env.CFLAGS = "-DVALUE=7"')
    assert seen(project.tiers("run", "t"))["import fast"][0] == 7
    sample.apply("rename", None)
    assert {"import fast", "import quick"} & seen(project.tiers("run", "t")).keys() == {
        "import quick"
    }


@pytest.mark.slow
def test_uv_run_in_a_tier_uses_its_environment_and_leaves_nothing(app):
    app.config(f"[python]\n[tier.t]\ncommand = {[find_uv_bin(), 'run', 'python', 'show.py']}")
    assert "dep" in seen(app.tiers("run", "t"))
    assert not {".venv", "uv.lock"} & {path.name for path in app.root.iterdir()}


@pytest.mark.slow
def test_a_member_uses_the_workspaces_lock_which_only_an_edit_makes_stale(project):
    project.own_cache()
    index, mirror = project.root.parent / "index", project.root.parent / "mirror"
    for folder, version in ((index, "1"), (mirror, "1"), (mirror, "2")):
        wheel(folder / "dep", version)
        links = (f'<a href="{file.name}">.</a>' for file in (folder / "dep").glob("*.whl"))
        (folder / "dep" / "index.html").write_text("".join(links))
    declared = 'project = { name = "%s", version = "1", dependencies = [%s] }\n'
    project.write("pyproject.toml", declared % ("top", "") + 'tool.uv.workspace.members = ["m"]')
    project.write("m/pyproject.toml", declared % ("m", '"dep"'))
    project.write("m/show.py", SHOW)
    project.write("m/tiers.toml", f"[python]\n{SHOW_TIER}")
    project.run(find_uv_bin(), "lock", "-p", sys.executable, "--default-index", index.as_uri())

    def run(*options, **expected):
        env = {"UV_DEFAULT_INDEX": mirror.as_uri()}
        return project.tiers("run", "t", *options, cwd=project.root / "m", env=env, **expected)

    assert seen(run("--strict"))["dep"][0] == "1"
    project.write("m/pyproject.toml", declared % ("m", '"dep>=2"'))
    assert "warning: uv.lock no longer matches" in run()
    assert "Run `uv lock`" in run("--strict", code=3)
    project.write("m/tiers.toml", f'python.lock = "frozen"\n{SHOW_TIER}')
    assert "uv.lock" not in run("--strict")
