"""Asking git about the project, whatever GIT_DIR and its like say in the caller's shell."""

import os
import subprocess
import sys
from pathlib import Path

from nox_tiers.system.files import digest_of
from nox_tiers.system.process import log_command


def git(root: Path, *arguments: str) -> str | None:
    """git's output, or None where it fails, is not installed, or finds no repository."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(("GIT_CONFIG_", "GIT_EXEC_PATH"))
    }
    log_command(["git", *arguments], root)
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=root, env=env, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout)


def commit(root: Path) -> str | None:
    return (git(root, "rev-parse", "HEAD") or "").strip() or None


def uncommitted(root: Path) -> str | None:
    """A digest of the edits to tracked files since the commit, or None if there are none."""
    patch = git(root, "diff-index", "--patch", "--full-index", "HEAD")
    return digest_of(patch) if patch else None


def trusted_folders(root: Path) -> list[str]:
    """The `safe.directory` values that let git trust this checkout as the caller's git does."""
    if _is_ours(root):  # git needs none, and we start no process
        return []
    # This fails unless git trusts the checkout, through whichever config or under sudo.
    places = git(root, "rev-parse", "--show-toplevel", "--absolute-git-dir")
    if not places:
        return []
    # Those of submodules too. git ignores the values that a repository itself holds.
    answer = git(root, "config", "-z", "--show-scope", "--get-all", "safe.directory") or ""
    words = answer.split("\0")
    scoped = zip(words[::2], words[1::2], strict=False)
    listed = [value for scope, value in scoped if scope in ("system", "global", "command")]
    return [*(os.path.expanduser(value) for value in listed), *places.splitlines()]  # noqa: PTH111


def _is_ours(root: Path) -> bool:
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if not top:
        return True
    if sys.platform == "win32":  # where `stat` gives no owner
        return False
    return top.stat().st_uid == (top / ".git").stat().st_uid == os.geteuid()


def files_in(folder: Path, *options: str) -> list[str]:
    """What `git ls-files` lists. Outside a repository that is nothing."""
    listed = git(folder, "ls-files", "-z", *options) or ""
    return listed.split("\0")[:-1]


def ignored_in(folder: Path) -> list[str]:
    """A wholly ignored folder is one name, which ends in a slash."""
    return files_in(folder, "--others", "--ignored", "--exclude-standard", "--directory")
