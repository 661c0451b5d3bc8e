"""Folders that are linked, long, full, read-only, outside git or another user's."""

import os
import shutil
from pathlib import Path

import pytest
from support.namespaces import AS_ORDINARY_USER, after
from support.project import Project, linux_only, posix_only
from support.tool import make_tool

from nox_tiers.system.git import trusted_folders
from nox_tiers.system.home import make_home

pytestmark = [posix_only, pytest.mark.long]


def test_odd_places_a_link_a_subfolder_no_git_and_no_home(tmp_path):
    project = Project(tmp_path / "mes données" / "l'été")
    project.env["TMPDIR"] = str(project.root.parent)
    project.own_cache()
    project.pytest_tier("def test_é(): pass")
    (tmp_path / "link").symlink_to(project.root)
    env = {"HOME": tmp_path / "absent"}
    project.tiers("run", "t", "test_it.py", cwd=tmp_path / "link" / "tests", env=env)
    assert (project.report()["counts"]["passed"], project.report()["commit"]) == (1, None)
    assert not (tmp_path / "absent").exists()
    project.close()


def test_a_git_worktree_and_a_tree_without_git_both_build(project):
    commit = make_tool(project)
    project.git("worktree", "add", "../second")
    assert f"tool one {commit[:7]}" in project.tiers("run", "t", cwd=project.root.parent / "second")
    shutil.rmtree(project.root / ".git")
    assert "tool one UNSTAMPED" in project.tiers("run", "t", "--rebuild")


def test_git_trusts_another_users_checkout_as_the_callers_git_does(project, monkeypatch):
    commit = project.commit()
    assert trusted_folders(project.root) == []
    # Only root can give a folder away, so git and we are each told that it is another user's.
    monkeypatch.setattr(os, "geteuid", lambda: 12345)
    theirs = project.write("theirs", '[safe]\ndirectory = "/a \\"b\\" \\\\c"')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(theirs))
    project.git("config", "safe.directory", "*")  # which a repository cannot say of itself
    trusted = trusted_folders(project.root)
    assert trusted[-3:] == ['/a "b" \\c', str(project.root), str(project.root / ".git")]

    env = make_home(project.temp / "home", project.temp / "tmp", trusted)
    env |= {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": None}
    assert project.run("git", "rev-parse", "HEAD", env=env).stdout.strip() == commit


@pytest.mark.slow
def test_a_long_temp_folder_leaves_room_for_sockets(project):
    long = project.temp / ("x" * 60)
    long.mkdir()
    project.script_tier(
        """
        import multiprocessing
        if __name__ == "__main__":
            multiprocessing.Manager().shutdown()
            exit(7)
        """
    )
    assert "too long" not in project.tiers("run", "t", env={"TMPDIR": long}, code=1)
    home = Path(project.report()["home"])
    assert home.is_dir()
    project.tiers("clean", env={"TMPDIR": long})
    assert not home.exists()


@linux_only
@pytest.mark.parametrize(
    ("mount", "where", "message"),
    [
        ("size=4k", "../cache", "No space left"),
        ("ro", "../cache", "Read-only file system"),
        ("size=64k", ".tiers", "No space left"),
    ],
)
def test_a_full_or_read_only_disk_is_one_message(project, mount, where, message):
    make_tool(project, 'before = [["seq", "100000"]]')
    setup = f"mkdir {where}; mount -t tmpfs -o {mount} tmpfs {where}"
    output = project.run(*after(setup), "run", "t", code=3).stdout
    assert message in output
    assert "TIERS_CACHE_DIR" in output
    assert "tool one" in project.tiers("run", "t")


@linux_only
def test_the_home_goes_with_its_read_only_files_and_not_with_what_it_links_to(project):
    precious = project.write("precious/file", "mine")
    precious.parent.chmod(0o555)
    project.script_tier(
        """
        import os, pathlib, sys
        home = pathlib.Path.home()
        (home / "locked/deep").mkdir(parents=True)
        (home / "locked/deep/file").touch(0o400)
        for folder in (home / "locked", pathlib.Path(sys.argv[1])):
            (folder / "link").symlink_to(os.path.abspath("precious"))
        (home / "locked/deep").chmod(0)
        (home / "locked").chmod(0o500)
        """,
        'args = ["{evidence}"]',
    )
    project.run(*AS_ORDINARY_USER, "run", "t")
    assert list(project.temp.iterdir()) == []
    assert (precious.read_text(), precious.parent.stat().st_mode & 0o777) == ("mine", 0o555)
