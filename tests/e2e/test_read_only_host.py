"""By default, the kernel refuses writes outside the run's own places."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support.namespaces import AS_ORDINARY_USER, TIERS, WITHOUT_NAMESPACES, after, refusing
from support.project import linux_only

pytestmark = linux_only
REFUSED = "Read-only file system"
WRITE_EACH = """
    import json, os, sys
    def write(path):
        try:
            open(os.path.expandvars(path), "a").write("changed")
        except OSError as error:
            return error.strerror
    json.dump({path: write(path) for path in sys.argv[1:]}, open("seen.json", "w"))
"""


def writes(project, paths, settings="", tiers=TIERS, options=(), **more):
    """What became of a write to each path: None, or the error."""
    project.script_tier(WRITE_EACH, settings)
    done = project.run(*tiers, "run", "t", *options, "--", *map(str, paths), **more)
    return list(json.loads((project.root / "seen.json").read_bytes()).values()), done.stdout


@pytest.fixture
def in_tmp():
    """A folder directly in the hard-coded /tmp."""
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("tiers", [TIERS, AS_ORDINARY_USER])
def test_only_the_runs_own_places_can_be_written(project, tiers):
    outside, cache = project.root.parent, project.own_cache()
    precious = outside / "precious"
    precious.write_text("mine")
    own = ["file", "$HOME/x", "$TMPDIR/x", "$KEPT/x", "$PROOF/x", "$PYTHONPYCACHEPREFIX/x"]
    own += [
        "/dev/null",
        "/dev/shm/x",
        outside / "real-home" / "new" / "x",
        outside / "shared" / "x",
    ]
    found, _ = writes(
        project,
        [precious, outside / "new", cache / "x", outside / "real-home" / "x", *own],
        """
        writable = ["~/new", "{project}/../shared"]
        env = { KEPT = "{cache}", PROOF = "{evidence}" }
        """,
        tiers,
        ["--strict"],
        env={"HOME": outside / "real-home"},
    )
    assert found == [REFUSED] * 4 + [None] * len(own)
    assert precious.read_text() == "mine"
    assert (outside / "real-home" / "new" / "x").read_text() == "changed"


@pytest.mark.slow
def test_the_cache_is_protected_inside_a_writable_folder(project):
    cache = project.own_cache()
    found, _ = writes(project, [cache / "x", cache.parent / "x"], 'writable = [".."]')
    assert found == [REFUSED, None]


@pytest.mark.slow
@pytest.mark.parametrize("overlay", [True, False])
def test_a_hard_coded_tmp_works_and_neither_hides_nor_changes_the_hosts(project, in_tmp, overlay):
    tool, new = in_tmp / "tool", Path(f"{in_tmp}-new")
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    tiers = AS_ORDINARY_USER
    if not overlay:  # which an ordinary user is refused where a mount lies below /tmp
        (in_tmp / "mount").mkdir()
        tiers = after(f"mount -t tmpfs tmpfs {in_tmp}/mount", AS_ORDINARY_USER)
    with tempfile.NamedTemporaryFile("w", dir="/tmp") as unrelated:
        found, output = writes(
            project,
            [new, tool, unrelated.name],
            f'tools = ["tool"]\nbefore = [["tool"], ["cat", "{unrelated.name}"]]',
            tiers,
            env={"PATH": f"{in_tmp}:{os.environ['PATH']}"},
        )
        assert found[:2] == [None, REFUSED]
        assert Path(unrelated.name).read_text() == ""
    assert not new.exists()
    assert f"{new} keeps nothing that the run writes" in output


@pytest.mark.slow
@pytest.mark.parametrize("tiers", [WITHOUT_NAMESPACES, refusing(442, "ENOSYS")])  # mount_setattr
def test_where_the_kernel_cannot_the_run_says_so_and_only_true_fails_a_strict_one(project, tiers):
    found, output = writes(project, [project.root.parent / "x"], 'network = "allow"', tiers)
    assert found == [None]
    assert "the host is not read-only" in output
    project.run(*tiers, "run", "t", "--strict")
    project.script_tier("", 'network = "allow"\nread-only-host = true')
    assert "--no-strict" in project.run(*tiers, "run", "t", "--strict", code=3).stdout


@pytest.mark.slow
def test_a_writable_path_that_cannot_be_made_is_explained(project):
    project.script_tier("", 'writable = ["main.py/below"]')
    assert "main.py/below does not exist" in project.tiers("run", "t", code=3)


@pytest.mark.slow
def test_a_tier_can_opt_out(project):
    assert writes(project, [project.root.parent / "x"], "read-only-host = false")[0] == [None]


@pytest.mark.slow
def test_a_worktree_can_write_its_git_folders_but_not_its_sibling(project):
    script = f"git commit -q --allow-empty -m Inside && ! touch {project.root}/file"
    project.config(f'[tier.t]\ncommand = ["sh", "-c", "{script}"]')
    project.commit()
    project.git("worktree", "add", "-q", "../second")
    project.tiers("run", "t", cwd=project.root.parent / "second")
    assert project.git("log", "-1", "--format=%s", "second") == "Inside"


@pytest.mark.slow
def test_an_output_that_an_option_puts_in_tmp_is_kept(project, in_tmp):
    script = """
        import os, sys
        os.mkdir(sys.argv[3])
        for path in (sys.argv[1].partition("=")[2], f"{sys.argv[3]}/page"):
            open(path, "w").write("new")
    """
    project.script_tier(script)
    (in_tmp / "out").write_text("old")
    project.tiers("run", "t", "--", f"--out={in_tmp}/out", "--html", f"{in_tmp}/pages")
    assert (in_tmp / "out").read_text() == (in_tmp / "pages" / "page").read_text() == "new"
