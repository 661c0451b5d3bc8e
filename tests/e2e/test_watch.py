"""`--watch`: a run for each save, and nothing left behind."""

import os
import random
import signal
import sys

import pytest
from support.project import alive, eventually, posix_only
from support.seed import SEED

pytestmark = [pytest.mark.slow, posix_only]
TESTS = """
    import subprocess, sys, time
    from pathlib import Path
    import pace

    def test_it():
        Path("output.txt").write_text(str(time.time()))  # which must not count as a save
        code = f"import time; time.sleep({{pace.seconds()}})"
        subprocess.run([sys.executable, "-c", code, {mark!r}])
"""


def test_each_save_starts_a_run_and_stops_the_one_before(project):
    mark, log = f"sleeper-{project.temp.name}", project.root.parent / "log"
    project.pytest_tier(TESTS.format(mark=mark))
    project.write("tests/test_other.py", "def test_other(): pass")

    def save(seconds):
        # By a rename, or a busy machine could show the emptied file as a save of its own.
        draft = project.write("../pace.py", f"def seconds():\n    return {seconds}\n")
        draft.replace(project.root / "tests/pace.py")

    def idle(times):
        eventually(lambda: log.read_text().count("Watching for changes") == times, 300)

    save(0)
    project.commit()
    with log.open("w") as output:
        watch = project.start("nox", "-s", "t", "--", "--watch", stdout=output)
    idle(1)
    assert "Saved" not in log.read_text()

    save(600)
    (sleeper,) = eventually(lambda: alive(mark), 300)
    save(0.1)
    idle(2)
    assert not sleeper.is_running()
    assert log.read_text().count("Saved: tests/pace.py") == 2
    assert project.report()["counts"]["passed"] == 2
    assert not project.report()["partial"]
    assert "No test of this tier reaches" not in log.read_text()

    save(601)
    eventually(lambda: alive(mark), 300)
    watch.send_signal(signal.SIGINT)
    assert watch.wait(300) != 0
    assert not alive(mark)
    assert not list(project.temp.glob("tiers-*"))
    assert "Traceback" not in log.read_text()


@pytest.mark.parametrize("ignored", ["_version.py", "nothing"])
def test_a_file_that_the_projects_build_writes_does_not_restart_the_run(project, ignored):
    pyproject = """
        project = { name = "app", dynamic = ["version"] }
        tool.setuptools_scm.version_file = "src/app/_version.py"
        [build-system]
        requires = ["setuptools", "setuptools-scm"]
        build-backend = "setuptools.build_meta"
    """
    project.write("pyproject.toml", pyproject)
    project.write(".gitignore", f"*.egg-info\n{ignored}\n")
    project.write("src/app/__init__.py", "from . import _version\ndef value(): return 1")
    project.pytest_tier("import app\ndef test_it(): assert app.value() == 1")
    project.commit()
    log = project.root.parent / "log"
    with log.open("w") as output:
        project.start("tiers", "run", "t", "--watch", stdout=output)

    def idle(times):
        eventually(lambda: log.read_text().count("Watching for changes") == times, 300)

    idle(1)
    before = log.read_text()
    project.write("src/app/__init__.py", "from . import _version\ndef value(): return 2")
    idle(2)
    assert log.read_text().removeprefix(before).count("Saved: ") == 1
    assert project.report()["counts"]["failed"] == 1


class Watcher:
    def __init__(self, project):
        self._log = project.root.parent / "log"
        with self._log.open("w") as output:
            self.process = project.start("tiers", "run", "t", "--watch", stdout=output)

    def output(self):
        return self._log.read_text(errors="replace")

    def after(self, save):
        """What it prints from a save to the end of the round."""
        eventually(lambda: self.output().endswith("to stop.\n"), 300)
        before = self.output()
        save()
        eventually(lambda: self.output() != before and self.output().endswith("to stop.\n"), 300)
        return self.output().removeprefix(before)


def test_no_file_name_ends_the_watch_and_the_run_dies_with_its_watcher(project):
    mark = f"sleeper-{project.temp.name}"
    project.script_tier("print('first')")
    project.commit()
    watcher = Watcher(project)
    if sys.platform == "linux":  # macOS refuses such a name
        assert "t: passed" in watcher.after(lambda: project.write("caf\udce9.txt"))
    assert "second" in watcher.after(lambda: project.write("main.py", "print('second')"))

    sleep = [sys.executable, "-c", "import time; time.sleep(600)", mark]
    project.write("main.py", f"import subprocess; subprocess.run({sleep})")
    eventually(lambda: alive(mark), 300)
    watcher.process.kill()
    eventually(lambda: not alive(mark))


# Each file has versions that pass and versions that fail. `--affected` misses some of the latter.
VERSIONS = {
    "lib.py": [
        "import os\nRATE = 1\ndef rate(): return RATE\ndef mode(): os.environ['MODE'] = 'a'\n",
        "import os\nRATE = 1\ndef rate(): return +RATE\ndef mode(): os.environ['MODE'] = 'a'\n",
        "import os\nRATE = 2\ndef rate(): return RATE\ndef mode(): os.environ['MODE'] = 'a'\n",
        "import os\nRATE = 1\ndef rate(): return RATE\ndef mode(): os.environ['MODE'] = 'b'\n",
    ],
    "data.txt": ["good", "good too", "good as well", "bad"],
    "native": ["g", "go", "goo", "b"],
    "child.py": ["", "# A comment.", "def unused(): pass", "raise SystemExit(1)"],
}
SUITE = """
    import ctypes, os, subprocess, sys
    import lib

    def test_rate():
        assert lib.rate() == 1

    def test_sets_the_mode():
        lib.mode()

    def test_follows_the_last_test():
        assert os.environ.get("MODE", "a") == "a"

    def test_child():
        subprocess.run([sys.executable, "child.py"], check=True)

    def test_read_by_c():
        libc, found = ctypes.CDLL(None), ctypes.create_string_buffer(2)
        libc.read(libc.open(b"nat" + bytes([105, 118, 101]), 0), found, 1)
        assert found.value == b"g"

    def test_data():
        assert open("data.txt").read().startswith("good")
"""


@pytest.mark.law
def test_the_last_verdict_equals_a_plain_runs_over_random_edits(project):
    """TIERS_TEST_EDITS=200 makes the long series."""
    project.pytest_tier(SUITE)
    project.write("conftest.py")
    for name, versions in VERSIONS.items():
        project.write(name, versions[0])
    project.commit()
    watcher, chance = Watcher(project), random.Random(SEED)
    env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    plain = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "tests"]
    edits = []
    for _ in range(int(os.environ.get("TIERS_TEST_EDITS", "6"))):
        is_red = edits and project.report()["status"] == "failed"
        name = edits[-1][0] if is_red else chance.choice(sorted(VERSIONS))
        now = (project.root / name).read_text()
        edits.append((name, chance.choice([text for text in VERSIONS[name] if text != now])))
        watcher.after(lambda: project.write(*edits[-1]))
        passes = project.run(*plain, env=env, code=None).returncode == 0
        report = project.report()
        assert (report["status"] == "passed") == passes, edits
        assert not (passes and report["partial"]), edits
