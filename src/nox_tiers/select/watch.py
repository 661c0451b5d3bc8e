"""`--watch`: after each save, the affected tests and then the whole tier.

Each run is a new process, and reads the config."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import watchfiles

from nox_tiers.config.options import Options
from nox_tiers.config.project import Variant
from nox_tiers.history.history import History
from nox_tiers.history.latest import LATEST
from nox_tiers.history.report import Report
from nox_tiers.inputs.scan import item_of
from nox_tiers.inputs.tree import unignored
from nox_tiers.select.affected.watched import read_watched
from nox_tiers.system import console, process
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import sha256_of
from nox_tiers.system.git import files_in
from nox_tiers.system.interrupts import handling_interrupts, interrupts
from nox_tiers.system.package import INSIDE
from nox_tiers.system.records import read_record

_TICK_MS = 100


def watch(root: Path, variants: Sequence[Variant], what: list[str], options: Options) -> NoReturn:
    """`what` are the words that name the tiers to `tiers run`. Only an interruption ends it."""
    cwd = options.cwd if options.cwd.is_relative_to(root) else root
    saves = _Saves(root, variants)
    with handling_interrupts():
        interrupts.defer()
        current: _Round | None = None
        try:
            for tick, is_stirred in enumerate(saves.ticks()):
                if interrupts.count:
                    break
                saved = saves.since_last_time(during_a_run=bool(current)) if is_stirred else []
                if current and not is_stirred and current.has_ended():
                    current = None
                    saved = saves.after_a_round()
                    if not saved:
                        console.say("\nWatching for changes. Press Ctrl-C to stop.")
                if saved or not tick:
                    if current:
                        current.stop()
                        saves.learn()
                    if saved:
                        console.say(f"\nSaved: {_some(saved, root)}")
                    current = _Round(root, variants, [*what, *options.typed], cwd)
        finally:
            if current:
                current.stop()
    raise KeyboardInterrupt


class _Round:
    """The guess gives the quick answer. If that is green, a plain run gives the verdict."""

    def __init__(
        self, root: Path, variants: Sequence[Variant], words: list[str], cwd: Path
    ) -> None:
        self._reports = [History(root, variant).folder / LATEST for variant in variants]
        self._cwd = cwd
        self._quick = ["--affected" if word == "--watch" else word for word in words]
        self._whole = [word for word in words if word not in ("--watch", "--affected")]
        self._is_whole = False
        self._run = self._start(self._quick)

    def has_ended(self) -> bool:
        if self._run.poll() is None:
            return False
        if self._run.returncode or self._is_whole or not self._was_partial():
            return True
        console.say("\nRunning the whole tier. A save stops it.")
        self._is_whole = True
        self._run = self._start(self._whole)
        return False

    def stop(self) -> None:
        """The run ends its own processes and removes its home. A further Ctrl-C hurries it."""
        heard = -1
        while self._run.poll() is None:
            if heard < interrupts.count:
                heard = interrupts.count
                process.signal_group(self._run, signal.SIGINT)
            with ignoring(subprocess.TimeoutExpired):
                self._run.wait(_TICK_MS / 1000)

    def _was_partial(self) -> bool:
        try:
            return any(read_record(f, Report).partial for f in self._reports if f.exists())
        except UsageError:
            return True

    def _start(self, words: list[str]) -> "subprocess.Popen[bytes]":
        """In a group of its own, so that it hears of a Ctrl-C once, from us."""
        command = [sys.executable, "-P", str(INSIDE / "run_for_watcher.py"), str(os.getpid())]
        command += ["run", *words]
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP
            return subprocess.Popen(command, cwd=self._cwd, creationflags=flags)
        return subprocess.Popen(command, cwd=self._cwd, start_new_session=True)


class _Saves:
    """An event only says when to look. The files themselves say what was saved."""

    def __init__(self, root: Path, variants: Sequence[Variant]) -> None:
        self._root = root
        self._variants = variants
        self._folders = {root}
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._digests: dict[str, str] = {}
        self._put_off: set[str] = set()
        self._retried: set[str] = set()
        self._signatures: dict[str, str] = {}
        self.learn()
        self._first = self._list()
        self._signatures = _signatures(self._first | self._read)

    def learn(self) -> None:
        for variant in self._variants:
            watched = read_watched(self._root, variant)
            for folder in map(Path, watched.folders):
                if folder.is_dir() and not folder.is_relative_to(self._root):
                    self._folders.add(folder)
            self._read.update(map(os.path.normpath, watched.read))
            self._written.update(map(os.path.normpath, watched.written))
        self._signatures = _signatures(self._list() | self._read) | self._signatures

    def ticks(self) -> Iterator[bool]:
        """For each moment, whether something may have changed."""
        counts = watchfiles.DefaultFilter(ignore_paths=[f"{os.sep}.tiers{os.sep}"])
        while True:
            folders = set(self._folders)
            is_new = True  # what happened before this watcher began raises no event
            try:
                for changes in watchfiles.watch(
                    *folders,
                    watch_filter=None,  # or a busy folder that is filtered out would stop the ticks
                    debounce=3 * _TICK_MS,
                    rust_timeout=_TICK_MS,
                    yield_on_timeout=True,
                    ignore_permission_denied=True,
                ):
                    # The filter knows names such as .venv, which may also lie above the project.
                    paths = [(kind, path.removeprefix(str(self._root))) for kind, path in changes]
                    yield is_new or any(counts(kind, path) for kind, path in paths)
                    is_new = False
                    if folders != self._folders:
                        break
            except RuntimeError as error:  # as watchfiles raises for a name that is not UTF-8
                console.debug(f"--watch: starting again after: {error!a}")
                time.sleep(_TICK_MS / 1000)
                yield True
                yield False

    def since_last_time(self, *, during_a_run: bool) -> list[str]:
        before = self._signatures
        self._signatures = _signatures(self._list() | self._read)
        touched = {path for path, _ in before.items() ^ self._signatures.items()}
        known = self._digests
        self._digests = known | {path: _digest(path) for path in touched}
        if not during_a_run:
            self._retried.clear()
            return sorted(touched)
        # What a run writes must not restart it, or no run would ever end. A build that is stopped
        # never tells what it wrote, but it writes the same again.
        changed = {path for path in touched if known.get(path) != self._digests[path]}
        changed -= self._written
        tracked = self._tracked() if changed else set()
        saved = {path for path in changed if path in tracked or path.endswith(".py")}
        self._put_off |= (changed - saved) & before.keys()
        self._written |= changed - saved - before.keys()
        return sorted(saved)

    def after_a_round(self) -> list[str]:
        """The other files that changed meanwhile. One that does so again is the run's output."""
        self.learn()
        self._written |= self._put_off & self._retried
        self._retried = self._put_off - self._written
        self._put_off = set()
        return sorted(self._retried)

    def _list(self) -> set[str]:
        return {str(folder / name) for folder in self._folders for name in unignored(folder)}

    def _tracked(self) -> set[str]:
        """Without git, any file that was there when the watch began."""
        tracked = set()
        for folder in self._folders:
            for name in files_in(folder):
                tracked.add(str(folder / name))
        return tracked or self._first


def _signatures(paths: set[str]) -> dict[str, str]:
    return {path: item_of(path).signature for path in paths}


def _digest(path: str) -> str:
    try:
        return sha256_of(path) if Path(path).is_file() else ""
    except OSError:
        return ""


def _some(paths: list[str], root: Path) -> str:
    first = os.path.relpath(paths[0], root)
    return f"{first} and {len(paths) - 1} more" if paths[1:] else first
