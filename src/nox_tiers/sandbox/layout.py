"""What a run's namespaces show of the host, and where they let it be written."""

import itertools
import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from nox_tiers.config.placeholders import fill
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.sandbox.jail import Layout, NamespaceJail
from nox_tiers.sandbox.workspace import Folders
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import walk
from nox_tiers.system.git import git
from nox_tiers.system.package import FOLDER

_IN_TMP = re.compile(r"(?:^|(?<=[=:]))/tmp/.+")
_TERMINALS = "/dev/pts"  # tmux and sshd change the mode of the terminals that they open


def layout_of(plan: Plan, prepared: Prepared, folders: Folders, places: dict[str, str]) -> Layout:
    folders.jail.mkdir(exist_ok=True)
    is_read_only = plan.settings.read_only_host is not False
    writable = _real(_own_places(plan, prepared, folders))
    if is_read_only:
        writable += _real([*_git_folders(plan.root), *_junit_folders(plan, places)])
        writable += _real(_declared(entry, plan.root, places) for entry in plan.settings.writable)
    ssh = [Path("/usr/bin/ssh"), *(tool.path for tool in prepared.tools if tool.name == "ssh")]
    return Layout(
        private=str(folders.jail),
        used=[*writable, *_real(_read(plan, prepared))],
        writable=writable if is_read_only else None,
        protected=_real([prepared.tree.cache.root]),
        ssh=_real(ssh),
    )


def _own_places(plan: Plan, prepared: Prepared, folders: Folders) -> list[Path | str]:
    paths: list[Path | str] = [plan.root, folders.root, prepared.scratch, prepared.bytecode]
    return [*paths, _TERMINALS, *(runtime.scratch for runtime in prepared.runtimes.values())]


def _git_folders(root: Path) -> list[Path]:
    """A clone's .git is writable with the project. So is that of a worktree, or of a subfolder."""
    if (root / ".git").is_dir():
        return []
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return []
    answer = git(root, "rev-parse", "--git-dir", "--git-common-dir") or ""
    return [root / line for line in answer.splitlines()]


def _junit_folders(plan: Plan, places: dict[str, str]) -> list[Path]:
    """The runner must be able to write where the tier says that its results are."""
    if not plan.settings.junit:
        return []
    junit = Path(os.path.normpath(plan.root / fill(plan.settings.junit, places)))
    if junit.is_relative_to(plan.root) or junit.is_relative_to(places["evidence"]):
        return []
    folder = junit.parent if junit.suffix and not junit.is_dir() else junit
    while set("*?[") & set(str(folder)):
        folder = folder.parent
    return [_declared(str(folder), plan.root, {})]


def _declared(entry: str, root: Path, places: dict[str, str]) -> Path:
    """Only what exists can be mounted, and a fresh CI machine has few of a laptop's folders."""
    path = root / os.path.expanduser(fill(entry, places))  # noqa: PTH111 - Path's would raise
    try:
        if not path.exists():
            path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PrerequisiteError(
            f"The `writable` path {path} does not exist, and cannot be made: {error.strerror}.",
            "Create it, or remove it from the tier's `writable`.",
        ) from None
    return path


def _read(plan: Plan, prepared: Prepared) -> list[Path | str]:
    """What the run is known to use. Below /tmp, each must stay the host's own."""
    paths: list[Path | str] = [prepared.tree.cache.root, FOLDER, sys.prefix, sys.base_prefix]
    paths += [tool.path for tool in prepared.tools]
    paths += [plan.root / os.path.expanduser(path) for path in plan.settings.host_paths]  # noqa: PTH111
    if prepared.binary:
        paths.append(prepared.binary.path)
    if prepared.environment:
        paths += [prepared.environment.python, *prepared.environment.editables]
    # A variable from the caller may name a socket, as SSH_AUTH_SOCK does.
    passed = plan.passed_values(os.environ).values()
    return [*paths, *(value for value in passed if value.startswith("/tmp/"))]


def _real(paths: Iterable[Path | str]) -> list[str]:
    return sorted({os.path.realpath(path) for path in paths if os.path.exists(path)})  # noqa: PTH110


def copy_out_of_tmp(jail: NamespaceJail, words: Sequence[str]) -> list[str]:
    """Keep what an option such as `--html=/tmp/out.html` asked for. Returns notes on the rest."""
    notes = []
    for previous, word in itertools.pairwise(["", *words]):
        match = _IN_TMP.search(word)
        if not match:
            continue
        path = Path(os.path.normpath(match[0]))
        inside = jail.path_to(path)
        is_option = match.start() > 0 or (previous.startswith("-") and "=" not in previous)
        try:
            names = [name for name, _ in walk(inside)] if inside.is_dir() else [""]
            written = [name for name in names if _was_written(inside / name, path / name)]
            if is_option:
                for name in written:
                    (path / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(inside / name, path / name)
            elif written:
                notes.append(
                    f"{path} keeps nothing that the run writes, since the tier's /tmp is private. "
                    "Name a path in the project, or add its folder to `writable`"
                )
        except OSError as error:
            notes.append(f"{path} could not be copied from the private /tmp: {error.strerror}")
    return notes


def _was_written(inside: Path, outside: Path) -> bool:
    if inside.is_symlink() or not inside.is_file():
        return False
    return not outside.exists() or inside.stat().st_mtime_ns > outside.stat().st_mtime_ns
