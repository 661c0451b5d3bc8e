"""The Python environment: from the lock file, made once, and apart from the user's own."""

import os
import platform
import sys
from pathlib import Path

import pytest
from support import packages
from support.project import linux_only, posix_only
from uv import find_uv_bin

pytestmark = pytest.mark.long

MADE = "Making a Python"
WHICH = '[tier.t]\ncommand = ["{python}", "-c", "import dep; print(\'dep\', dep.VERSION)"]\n'


def wheel(project, version):
    """A wheel of `dep`, with the console script `tool`."""
    packages.wheel(project.root.parent / "wheels", version)


@pytest.fixture
def app(project):
    project.own_cache()
    wheel(project, "1")
    project.write(
        "pyproject.toml",
        """
        project = { name = "app", version = "0", optional-dependencies.dev = ["dep"] }
        tool.uv = { no-index = true, find-links = ["../wheels"] }
        """,
    )
    project.config('python.extras = ["dev"]\n' + WHICH)
    return project


def test_the_lock_file_decides_and_the_users_venv_is_left_alone(app):
    app.run(find_uv_bin(), "lock", "-p", sys.executable)
    wheel(app, "2")
    mine = app.write(".venv/mine")
    stray = {"VIRTUAL_ENV": mine.parent, "UV_PROJECT_ENVIRONMENT": mine.parent}
    assert "dep 1" in app.tiers("run", "t", env=stray)
    assert list(mine.parent.iterdir()) == [mine]

    app.write("source.py", "changed = True")
    assert MADE not in app.tiers("run", "t")
    app.run(find_uv_bin(), "lock", "-p", sys.executable, "--upgrade")
    assert "dep 2" in app.tiers("run", "t")


@pytest.mark.slow
def test_the_lock_names_pytest_even_where_the_project_is_left_out(project):
    pyproject = 'project = { name = "app", version = "0", dependencies = ["pytest==%s"] }'
    test = "import pytest\ndef test_it(): print('has', pytest.__version__)"
    project.pytest_tier(test, "python = { project = false, dependencies = false }")
    for version in ("8.3.4", "8.3.5"):
        project.write("pyproject.toml", pyproject % version)
        project.run(find_uv_bin(), "lock", "-p", sys.executable)
        assert f"has {version}" in project.tiers("run", "t", "-s")


@pytest.mark.slow
@linux_only
def test_the_library_path_is_planned_and_passed_only_if_python_needs_it(project):
    project.config('[tier.t]\npython = {}\ncommand = ["env"]')
    cache, libraries = project.own_cache(), project.root.parent / "lib"
    libraries.mkdir()
    env = {"LD_LIBRARY_PATH": libraries}
    assert "LD_LIBRARY_PATH" not in project.tiers("run", "t", "--plan", env=env)
    assert not cache.exists()
    assert "LD_LIBRARY_PATH" not in project.tiers("run", "t", env=env)

    # With this folder Python loads another SQLite, which is all that nox-tiers can see of a need.
    source = project.write("../other.c", "int unrelated;")
    other = project.root.parent / "other"
    other.mkdir()
    project.run("cc", "-shared", source, "-o", other / "libsqlite3.so.0")
    env = {"LD_LIBRARY_PATH": other}
    assert str(other) in project.tiers("run", "t", "--plan", env=env)
    assert f"LD_LIBRARY_PATH={other}" in project.tiers("run", "t", env=env)


def test_without_a_lock_file_the_pyproject_decides(app):
    assert "dep 1" in app.tiers("run", "t")
    app.config('python.extras = ["tests"]\n' + WHICH)
    assert "no extra `tests`" in app.tiers("run", "t", code=2)


def test_a_requirements_file_is_an_input(app):
    wheel(app, "2")
    app.config('python.deps = ["-r requirements.txt"]\n' + WHICH)
    for version in "21":
        app.write("requirements.txt", f"dep=={version}")
        assert f"dep {version}" in app.tiers("run", "t")
    app.write("requirements.txt", "dep==9")
    assert "Installing packages failed" in app.tiers("run", "t", code=3)


def test_what_a_test_did_to_its_environment_does_not_reach_the_next_run(app):
    app.write("spoil.py", "import dep; open(dep.__file__, 'w').write('VERSION = 666')")
    spoil = 'command = ["python", "spoil.py"]\nread-only-host = false'
    app.config(f'python.extras = ["dev"]\n{WHICH}[tier.spoil]\n{spoil}')
    app.tiers("run", "spoil")
    assert "dep 1" in app.tiers("run", "t")


@posix_only
def test_source_pins_the_console_script_over_dist_path_and_the_variable(app):
    from nox_tiers.system.platforms import current

    impostor = app.write(f"dist/tool-{current().name}/tool", "#!/bin/sh\necho an impostor")
    app.config("""
        python.extras = ["dev"]
        binary = { name = "tool", path-variable = "TOOL" }
        tier.t = { binary = "source", command = ["sh", "-c", "tool; $TOOL"] }
    """)
    env = {"TOOL": impostor, "PATH": f"{impostor.parent}:{os.environ['PATH']}"}
    output = app.tiers("run", "t", env=env)
    assert output.count("the real tool") == 2
    assert "impostor" not in output


def test_a_python_that_is_not_there_is_an_error_unless_another_is_accepted(project):
    project.config('python.version = "3.99"\ntier.t.command = ["python", "-V"]')
    assert f"Python {platform.python_version()}, not 3.99" in project.tiers(
        "run", "t", "--no-strict"
    )
    assert "Python 3.99 was not found" in project.tiers("run", "t", code=3)


@posix_only
def test_a_version_that_only_pyenv_has_is_found(project, monkeypatch):
    from nox_tiers.provision.python import interpreter

    version, real = platform.python_version(), interpreter.own_interpreter().path
    python = project.root / "pyenv" / "versions" / version / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.symlink_to(real)
    monkeypatch.setenv("PYENV_ROOT", str(project.root / "pyenv"))
    monkeypatch.setenv("PATH", str(project.temp))
    monkeypatch.setattr(interpreter.platform, "python_version", lambda: "3.0.0")
    assert interpreter.installed_interpreter(version)[:2] == (real, version)
    python.parents[1].rename(python.parents[2] / "my-environment")
    assert interpreter.installed_interpreter("my-environment").path == real
    assert interpreter.installed_interpreter("another") is None


@pytest.mark.slow
def test_the_kit_is_there_only_when_asked_for(project):
    test = "def test_it():\n import nox_tiers.testing as kit; print('kit at', kit.__file__)"
    project.pytest_tier(test)
    assert "No module named 'nox_tiers'" in project.tiers("run", "t", code=1)
    project.pytest_tier(test, "python.kit = true")
    found = project.tiers("run", "t", "-s").partition("kit at ")[2].splitlines()[0]
    assert Path(found).is_relative_to(project.env["TIERS_CACHE_DIR"])


def test_an_included_requirements_file_and_a_package_on_disk_are_inputs(app):
    backend = 'build-system = { requires = ["hatchling"], build-backend = "hatchling.build" }'
    app.write("pyproject.toml")
    app.write("lib/pyproject.toml", f'project = {{ name = "dep", version = "1" }}\n{backend}')
    app.write("requirements/dev.txt", "-r base.txt")
    app.write("requirements/base.txt", "./lib  # a copy, not editable")
    app.config('python.deps = ["-r requirements/dev.txt"]\n' + WHICH)
    for version in "12":
        app.write("lib/dep/__init__.py", f"VERSION = {version}")
        assert f"dep {version}" in app.tiers("run", "t")


def test_doctor_notices_a_version_that_requires_python_rules_out(project):
    project.write("pyproject.toml", 'project.requires-python = "<3.11"')
    version = platform.python_version()
    project.config(f'python.version = "{version}"\ntier.t.command = ["python", "-V"]')
    assert f"is {version}, and requires-python is <3.11" in project.tiers("doctor")
