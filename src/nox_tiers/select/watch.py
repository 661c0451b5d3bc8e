"""`--watch`: an `--affected` run after each save. Each is a new process, and reads the config."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import watchfiles

from nox_tiers.config.options import Options
from nox_tiers.config.project import Variant
from nox_tiers.inputs.tree import unignored
from nox_tiers.select.affected.watched import read_watched
from nox_tiers.system import console, process
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import sha256_of
from nox_tiers.system.git import git
from nox_tiers.system.interrupts import handling_interrupts, interrupts

_TICK_MS = 100


def watch(root: Path, variants: Sequence[Variant], what: list[str], options: Options) -> NoReturn:
    """`what` are the words that name the tiers to `tiers run`. Only an interruption ends it."""
    typed = list(options.typed)
    typed[typed.index("--watch")] = "--affected"
    command = [sys.executable, "-P", "-m", "nox_tiers", "run", *what, *typed]
    cwd = options.cwd if options.cwd.is_relative_to(root) else root
    saves, run = _Saves(root, variants), None
    with handling_interrupts():
        interrupts.defer()
        try:
            for tick, paths in enumerate(saves.ticks()):
                if interrupts.count:
                    break
                saved = saves.among(paths, during_a_run=run is not None)
                if saved or not tick:
                    if run:
                        _stop(run)
                        saves.learn()
                    if saved:
                        console.say(f"\nSaved: {_some(saved, root)}")
                    run = _start(command, cwd)
                elif run and run.poll() is not None and not paths:
                    run = None
                    saves.learn()
                    console.say("\nWatching for changes. Press Ctrl-C to stop.")
        finally:
            if run:
                _stop(run)
    raise KeyboardInterrupt


class _Saves:
    def __init__(self, root: Path, variants: Sequence[Variant]) -> None:
        self._root, self._variants = root, variants
        self._folders, self._read, self._written = {root}, set[str](), set[str]()
        self._digests: dict[str, str] = {}
        self.learn()
        self._listed = self._first = self._list()

    def learn(self) -> None:
        for watched in (read_watched(self._root, variant) for variant in self._variants):
            folders = (Path(name) for name in watched.folders)
            self._folders |= {f for f in folders if f.is_dir() and not f.is_relative_to(self._root)}
            self._read.update(map(os.path.normpath, watched.read))
            self._written.update(map(os.path.normpath, watched.written))

    def ticks(self) -> Iterator[set[str]]:
        """The paths that changed, and an empty set for each moment in which none did."""
        counts = watchfiles.DefaultFilter(ignore_paths=[f"{os.sep}.tiers{os.sep}"])
        while folders := set(self._folders):
            for changes in watchfiles.watch(
                *folders,
                watch_filter=None,  # or a busy folder that is filtered out would stop the ticks
                debounce=3 * _TICK_MS,
                rust_timeout=_TICK_MS,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            ):
                yield {path for kind, path in changes if counts(kind, self._inside(path))}
                if folders != self._folders:
                    break

    def among(self, paths: set[str], *, during_a_run: bool) -> list[str]:
        """What a run writes must not restart it, or no run would ever end."""
        if not paths:
            return []
        before, self._listed = self._listed, self._list()
        # Moving a folder reports only the folder, so the two listings are compared too.
        saved = paths & (before | self._listed | self._read) | (before ^ self._listed)
        known, now = self._digests, {path: _digest(path) for path in saved}
        self._digests = known | now
        if during_a_run:
            sources = self._tracked() | {p for p in before | self._listed if p.endswith(".py")}
            # A build that is stopped never tells what it wrote, but it writes the same again.
            saved = {path for path in saved & sources if known.get(path) != now[path]}
            saved -= self._written
        return sorted(saved)

    def _inside(self, path: str) -> str:
        """The filter knows names such as .venv, which may also lie above the project."""
        return path.removeprefix(str(self._root))

    def _list(self) -> set[str]:
        return {str(folder / name) for folder in self._folders for name in unignored(folder)}

    def _tracked(self) -> set[str]:
        """Without git, any file that was there when the watch began."""
        listings = {folder: git(folder, "ls-files", "-z") for folder in self._folders}
        if not listings[self._root]:
            return self._first
        return {str(f / name) for f, text in listings.items() for name in (text or "").split("\0")}


def _digest(path: str) -> str:
    try:
        return sha256_of(path) if Path(path).is_file() else ""
    except OSError:
        return ""


def _start(command: list[str], cwd: Path) -> "subprocess.Popen[bytes]":
    """In a group of its own, so that it hears of a Ctrl-C once, from us."""
    if sys.platform == "win32":
        return subprocess.Popen(command, cwd=cwd, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP)
    return subprocess.Popen(command, cwd=cwd, start_new_session=True)


def _stop(run: "subprocess.Popen[bytes]") -> None:
    """The run ends its own processes and removes its home. A further Ctrl-C hurries it."""
    heard = -1
    while run.poll() is None:
        if heard < interrupts.count:
            heard = interrupts.count
            process.signal_group(run, signal.SIGINT)
        with ignoring(subprocess.TimeoutExpired):
            run.wait(_TICK_MS / 1000)


def _some(paths: list[str], root: Path) -> str:
    first = os.path.relpath(paths[0], root)
    return f"{first} and {len(paths) - 1} more" if paths[1:] else first
