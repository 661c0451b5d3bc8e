"""After random changes, `--cached` gives what a plain run gives.

The tests read tracked and ignored files through Python, a shell, a C library and SQLite.
"""

import contextlib
import os
import random
import sqlite3

import pytest
from support.project import posix_only
from support.seed import SEED

pytestmark = [posix_only, pytest.mark.slow, pytest.mark.law]
CHANGES = int(os.environ.get("TIERS_TEST_CHANGES", "24"))
PLACES = ("tracked", "ignored", "ignored/deep/er", ".venv")
TESTS = """
    import ctypes, os, sqlite3, subprocess
    from pathlib import Path

    def shell(script):
        return subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout

    def through_c(path):
        libc = ctypes.CDLL(None)
        buffer = ctypes.create_string_buffer(16)
        libc.read(libc.open(path.encode(), 0), buffer, 15)
        return buffer.value

    def test_all():
        for place in PLACES:
            assert Path(place, "python").read_text() == "good"
            assert shell(f"cat {place}/shell") == "good"
            assert through_c(f"{place}/c") == b"good"
            rows = sqlite3.connect(f"{place}/db").execute("select v from t").fetchall()
            assert rows == [("good",)]
            assert shell(f"ls -A {place}/folder") == "only\\n"
            assert shell(f"test -x {place}/program && echo yes") == "yes\\n"
            assert shell(f"readlink {place}/link") == "python\\n"
            assert shell(f"cat {place}/outside/file") == "good"
            assert shell(f"test -d {place}/empty && echo yes") == "yes\\n"
        assert not os.path.exists(".env")
        shell("mkdir -p output; date +%N > output/log")
"""


def write_in_disguise(path, text):
    """The size and the modification time stay."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def set_row(path, value):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("create table if not exists t (v)")
        database.execute("delete from t")
        database.execute("insert into t values (?)", [value])


def relink(path, target):
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def faults(root, place):
    """Each is a change that fails the test, and one that undoes it."""
    found = {
        "a row": (lambda: set_row(place / "db", "evil"), lambda: set_row(place / "db", "good")),
        "a new file": ((place / "folder/new").touch, (place / "folder/new").unlink),
        "a new folder": ((place / "folder/sub").mkdir, (place / "folder/sub").rmdir),
        "a lost file": ((place / "folder/only").unlink, (place / "folder/only").touch),
        "a lost folder": ((place / "empty").rmdir, (place / "empty").mkdir),
        "a file that was absent": ((root / ".env").touch, (root / ".env").unlink),
        "a mode": (
            lambda: (place / "program").chmod(0o644),
            lambda: (place / "program").chmod(0o755),
        ),
        "a link": (lambda: relink(place / "link", "c"), lambda: relink(place / "link", "python")),
    }
    for name in ("python", "shell", "c", "outside/file"):
        found[name] = (
            lambda name=name: write_in_disguise(place / name, "evil"),
            lambda name=name: write_in_disguise(place / name, "good"),
        )
    return found


def lay_out(project):
    project.pytest_tier(TESTS.replace("PLACES", repr(PLACES)))
    project.write(".gitignore", "ignored\n.venv\n.env\noutput\n")
    for number, place in enumerate(PLACES):
        for name in ("python", "shell", "c", "folder/only"):
            project.write(f"{place}/{name}", "good")
        project.write(f"{place}/program", "#!/bin/sh")
        folder = project.root / place
        set_row(folder / "db", "good")
        relink(folder / "link", "python")
        relink(folder / "outside", project.write(f"../outside{number}/file", "good").parent)
        (folder / "empty").mkdir()
    project.commit()


def status(project, *options):
    project.tiers("run", "t", *options, code=None)
    return project.report()["status"]


def assert_reused(project):
    output = project.tiers("run", "t", "--cached")
    assert project.report()["cached"], output


def test_no_change_gives_a_stale_pass(project):
    chance = random.Random(SEED)
    project.env["TIERS_DEBUG"] = "1"  # which says why a pass was not reused
    lay_out(project)
    assert status(project) == "passed"
    assert_reused(project)
    for _ in range(CHANGES // 2):
        place = chance.choice(PLACES)
        name, (do, undo) = chance.choice(list(faults(project.root, project.root / place).items()))
        do()
        assert status(project, "--cached") == "failed", f"{name} in {place}, seed {SEED}"
        undo()
        # A plain run and one with --cached keep their passes in different ways.
        assert status(project, *chance.choice([[], ["--cached"]])) == "passed"
        if chance.random() < 0.3:  # or never keeping a pass would do
            assert_reused(project)
