"""The observer, against what the kernel saw."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support.project import linux_only, posix_only

from nox_tiers.inputs.facts import VARIABLE, Kind, Log, module_of, paths_of
from nox_tiers.provision.python.additions import copy_observer
from nox_tiers.provision.python.interpreter import installed_interpreter

FILES = [
    *("opened", "low", "stat", "lstat", "access", "exists", "copied", "moved", "hard", "by_child"),
    *("by_fork", "by_thread", "updated", "data.db", "uri.db", "listed/a", "walked/deep/b"),
    *("globbed/c.txt", "by_fd/d", "by_fd/e", "module.py", "package/__init__.py", "package/part.py"),
    *("package/resource", "by_path.py", "script.py", "caf\udce9", "new\nline", "removed/f"),
]
PROGRAM = """
    import ctypes, glob, importlib.resources, importlib.util, os, pathlib, shutil, sqlite3
    import subprocess, sys, threading
    import module, package.part

    open("opened").close()
    open("updated", "r+").close()
    open("made", "w").close()
    open("caf\\udce9").close()
    open(b"new\\nline").close()
    os.close(os.open("low", os.O_RDONLY))
    os.stat("stat"), os.lstat("lstat"), os.access("access", os.R_OK), os.readlink("link")
    pathlib.Path("exists").exists(), os.path.isfile("absent"), shutil.which("gone", path="bin")
    os.listdir("listed"), list(os.walk("walked")), glob.glob("globbed/*.txt")
    folder = os.open("by_fd", os.O_RDONLY)
    os.stat("d", dir_fd=folder), os.open("e", os.O_RDONLY, dir_fd=folder), os.listdir(folder)
    shutil.copy2("copied", "copy"), os.rename("moved", "arrived"), os.link("hard", "linked")
    shutil.rmtree("removed")
    sqlite3.connect("data.db").execute("select 1")
    sqlite3.connect("file:uri.db?mode=ro", uri=True).execute("select 1")
    importlib.resources.read_text("package", "resource")
    spec = importlib.util.spec_from_file_location("by_path", "by_path.py")
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
    sys.path.append("no_folder")
    importlib.util.find_spec("no_module")
    subprocess.run([sys.executable, "script.py"])
    subprocess.run([sys.executable, "-c", "open('by_child')"])
    subprocess.run(["./program"])
    thread = threading.Thread(target=open, args=["by_thread"])
    thread.start(), thread.join()
    if not os.fork():
        open("by_fork")
        os._exit(0)
    os.wait()
"""


@pytest.fixture
def observed(tmp_path):
    """Runs a program in an empty project, and returns its facts."""
    root, hooks, log = tmp_path / "project", tmp_path / "hooks", Log(tmp_path / "log")
    root.mkdir()
    copy_observer(hooks)
    (hooks / "sitecustomize.py").write_text("import nox_tiers_observer as o; o.start()")

    def run(program, *, before=(), python=sys.executable):
        log.begin(withheld=["WITHHELD"])
        (root / "main.py").write_text(textwrap.dedent(program))
        env = {VARIABLE: str(log.folder), "PYTHONPATH": str(hooks), "PATH": os.defpath}
        env |= {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
        subprocess.run([*before, python, "-W", "ignore", "main.py"], cwd=root, env=env, check=True)
        return log.facts()

    run.root = root
    return run


def seen_by_the_kernel(trace, root):
    """Each path in the project that a call was given. `-y` shows the folder behind a number."""
    paths = set()
    for folder, name in re.findall(r'(?:<([^>]*)>, |\()"([^"]+)"', trace.read_text()):
        folder, name = (os.fsdecode(bytes.fromhex(t.replace("\\x", ""))) for t in (folder, name))
        path = os.path.normpath(root / folder / name)
        if path.startswith(f"{root}/") and not re.search(r"__pycache__|-journal$|-wal$", path):
            paths.add(path)
    return paths


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("version", ["3.11", None])
def test_it_knows_each_project_file_that_the_kernel_saw(observed, tmp_path, version):
    root, trace = observed.root, tmp_path / "trace"
    python = installed_interpreter(version).path if version else sys.executable
    for attempt in ("cold", "warm"):  # with warm bytecode, Python opens no source
        for name in FILES:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).exists() or (root / name).touch()
        for name in ("link", "linked"):
            (root / name).unlink(missing_ok=True)
        (root / "link").symlink_to("opened")
        shutil.copy(shutil.which("true"), root / "program")
        strace = [shutil.which("strace"), "-f", "-y", "-xx", "-e", "trace=%file", "-o", trace]
        facts = observed(PROGRAM, before=strace, python=python)

        seen = seen_by_the_kernel(trace, root)
        assert len(seen) > len(FILES)
        known = {fact.subject for fact in facts}
        sought = paths_of(facts, Kind.SOUGHT)
        # A listing's entries tell their own status.
        listed = {path for path in seen if str(Path(path).parent) in paths_of(facts, Kind.LISTED)}
        assert {p for p in seen - known - listed if module_of(p) not in sought} == set(), attempt
        assert str(root) not in paths_of(facts, Kind.LISTED)
        imported = {"module.py", "package/part.py", "by_path.py", "script.py"}
        assert {str(root / name) for name in imported} <= paths_of(facts, Kind.IMPORTED)


def test_it_tells_reads_from_writes(observed):
    for name in ("data.db", "source", "old"):
        (observed.root / name).touch()
    program = """
        import sqlite3, sys
        sqlite3.connect("data.db")
        sys.audit("_winapi.CopyFile2", "source", "target", 0)
        open("old", "w").close()
    """
    facts = [(fact.kind, Path(fact.subject).name) for fact in observed(program) if fact.caller]
    assert [fact for fact in facts if fact[0] != Kind.LOOKED] == [
        (Kind.READ, "data.db"),
        (Kind.READ, "source"),
        (Kind.CREATED, "target"),
        (Kind.WROTE, "old"),
    ]


@posix_only
def test_a_program_behaves_as_it_does_unobserved(observed):
    program = """
        import os, pickle, shutil, subprocess
        from unittest import mock

        assert os.stat in os.supports_dir_fd and shutil.rmtree.avoids_symlink_attacks
        assert pickle.loads(pickle.dumps(os.stat)) is os.stat
        assert type(os.environ._data) is dict and os.environ.get("WITHHELD") is None
        assert subprocess.run(["sh", "-c", "exit 3"]).returncode == 3
        for bad in (None, "a\\0b", 1.5):
            try:
                os.stat(bad)
            except (TypeError, ValueError):
                continue
            raise SystemExit(1)
        with mock.patch("os.write") as write, mock.patch("os.getcwd") as getcwd:
            os.path.exists("absent")
        assert not write.called and not getcwd.called
    """
    facts = observed(program)
    assert str(observed.root / "absent") in paths_of(facts, Kind.LOOKED)
    assert paths_of(facts, Kind.VARIABLE, Kind.BLIND) == {"WITHHELD"}
