"""The folder outside the checkout that holds one run's home, and the sweeping of old ones."""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import filelock

from nox_tiers.system.console import ignoring
from nox_tiers.system.files import remove
from nox_tiers.system.platforms import WINDOWS

KEPT_DAYS = 3
_OWNER = "nox-tiers-project"  # marks a folder as ours, and names its project
_PREFIX = "tiers-"
# The path of a Unix socket holds 103 bytes on macOS. We add 19, and multiprocessing adds 32.
_LONGEST_PARENT = 50


class Folders:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.home = root / "home"
        self.temp = root / "tmp"
        self.bin = root / "bin"
        self.seed = root / "seed"
        self.probe = root / "probe"
        self.facts = self.probe / "facts"
        # Unmasked: only a masked copy ever reaches the checkout, however the run ends.
        self.evidence = root / "evidence"
        self.junit = self.evidence / "junit.xml"
        self.log = self.evidence / "output.log"
        self.guard = root / "guard"
        self.trust = root / "trust"
        self.jail = root / "jail"
        self.launched = root / "launched"  # the binary's launcher creates it
        self.mark = root.name  # by which a run with no namespaces finds its processes

    def service_log(self, name: str) -> Path:
        return self.evidence / f"service-{name}.log"

    def service_notes(self, name: str) -> Path:
        return self.evidence / f"service-{name}.notes"


class Workspace(Folders):
    """Locked while its run lives. An unlocked one that was not kept is abandoned."""

    def __init__(self, project: Path) -> None:
        sweep()
        super().__init__(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_parent())).resolve())
        self.keep = False
        self._lock = filelock.FileLock(self.root / "lock")
        self._lock.acquire()
        (self.root / _OWNER).write_bytes(os.fsencode(project))

    def __enter__(self) -> Self:
        for folder in (self.bin, self.seed, self.probe, self.evidence):
            folder.mkdir()
        return self

    def __exit__(self, *exception: object) -> None:
        with ignoring(OSError):  # what cannot go now is swept by a later run
            if self.keep:
                (self.root / "kept").touch()
                remove(self.evidence)
                remove(self.probe)
            else:
                _empty(self.root)
                self._lock.release()
                remove(self.root)
        self._lock.release()


def sweep(kept_for: Path | None = None) -> list[Path]:
    """Remove abandoned workspaces, old kept ones, and all that were kept for one project."""
    removed = []
    for root in _ours():
        with ignoring(OSError):  # filelock's Timeout is one: the run is alive
            kept = root / "kept"
            project = Path(os.fsdecode((root / _OWNER).read_bytes()))
            recent = kept.exists() and time.time() - kept.stat().st_mtime < KEPT_DAYS * 86400
            if recent and project != kept_for:
                continue
            with filelock.FileLock(root / "lock").acquire(blocking=False):
                pass
            _empty(root)
            remove(root)
            removed.append(root)
    return removed


def _empty(root: Path) -> None:
    """Remove all that can go, but for the marks by which a later sweep finds what is left.

    Windows refuses to remove a file that is open, as in an editor or a virus scanner.
    """
    refusals = []
    for path in set(root.iterdir()) - {root / "lock", root / _OWNER}:
        try:
            remove(path)
        except OSError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]


def _parent() -> Path:
    """The system's temp folder, unless its path leaves no room for a socket's, as on macOS."""
    temp = Path(tempfile.gettempdir()).resolve()
    if not WINDOWS and len(os.fsencode(temp)) > _LONGEST_PARENT and os.access("/tmp", os.W_OK):
        return Path("/tmp")
    return temp


def _ours() -> Iterator[Path]:
    uid = os.getuid() if hasattr(os, "getuid") else 0
    parents = {_parent(), Path(tempfile.gettempdir()).resolve()}
    for parent in parents:
        for root in parent.glob(f"{_PREFIX}*"):
            with ignoring(OSError):
                mine = not root.is_symlink() and root.stat().st_uid == uid
                if mine and (root / _OWNER).is_file():
                    yield root
