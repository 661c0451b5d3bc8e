"""Which of the project's files a process reads, lists and looks for."""

from __future__ import annotations

import os
import sys
from sys import _getframe

from .journal import STANDARD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .journal import Journal

_STANDARD = (STANDARD, "<frozen ")
_IMPORTER = ("importlib._bootstrap", "_frozen_importlib", "importlib.metadata")
_RUNNER = ("_pytest.", "pluggy.", "xdist.", "coverage.", "nox_tiers_probe.")


class Files:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._binary = journal, journal.settings["binary"]
        # Python has no audit event for these, nor for an import that finds nothing.
        for name in ("stat", "lstat", "access"):
            self._wrap(os, name)
        if sys.platform == "win32":  # where these do not go through os.stat
            for name in ("exists", "lexists", "isfile", "isdir"):
                self._wrap(os.path, name)
        sys.meta_path.insert(0, _Seeker(journal))

    def opened(self, frame: FrameType | None, path: Any, mode: Any = None, flags: int = 0) -> None:
        if self._binary and str(path).startswith(self._binary):
            self._journal.note("binary")
        if flags & os.O_WRONLY or not (name := self._journal.name_of(path)):
            return
        if not name.endswith(".py"):
            self._journal.note("read", name)
        elif frame and _is_importing(frame):
            self._journal.note("imported", name)  # also if it turns out not to compile
        elif frame and not _is_for_the_runner(frame):  # with no frame, Python reads its script
            self._journal.note("read", name)

    def listed(self, frame: FrameType | None, path: Any) -> None:
        name = self._journal.name_of("." if path is None else path)
        if name and frame and not _is_importing(frame) and not _is_for_the_runner(frame):
            self._journal.note("listed", name)

    def linked(self, frame: FrameType | None, source: Any, target: Any, *rest: Any) -> None:
        """What is later read through a link or under a new name has a path that tells nothing."""
        beside = os.path.join(os.path.dirname(os.fsdecode(target)), os.fsdecode(source))
        if name := self._journal.name_of(beside):
            self._journal.note("beneath", name)

    def looked(self, frame: FrameType, path: Any, found: bool) -> None:
        if not (name := self._journal.name_of(path)):
            return
        if found and _is_for_the_runner(frame):
            return
        # linecache reads a source once, and from then on only checks that it is the same.
        cached = found and frame.f_globals.get("__name__") == "linecache"
        self._journal.note("read" if cached else "looked", name)

    def _wrap(self, module: Any, name: str) -> None:
        real = getattr(module, name)
        wrapper = _Looking(real, self, module.__name__)
        setattr(module, name, wrapper)
        for group in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
            if real in (supported := getattr(os, f"supports_{group}")):
                supported.add(wrapper)


class _Looking:
    """Stands in for a built-in function. Like one, it does not turn into a method in a class."""

    def __init__(self, real: Callable[..., Any], files: Files, module: str) -> None:
        self.__wrapped__, self._files, self.__module__ = real, files, module
        self.__name__ = self.__qualname__ = real.__name__

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        result = None
        try:
            result = self.__wrapped__(*arguments, **options)
            return result
        finally:
            if options.get("dir_fd") is None:
                try:
                    path = arguments[0] if arguments else options.get("path")
                    self._files.looked(_getframe(1), path, bool(result))
                except (TypeError, ValueError, OSError):
                    pass  # no path at all, as the real function has just said

    def __reduce__(self) -> str:
        return self.__name__


class _Seeker:
    """Finds no module, and notes each name: a new file may answer to it next time."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self._journal.note("sought", name)


def _is_importing(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_IMPORTER)


def _is_for_the_runner(frame: FrameType | None) -> bool:
    """pytest reads and lists the tests all the time. That is not a test depending on them."""
    while frame and frame.f_code.co_filename.startswith(_STANDARD):
        frame = frame.f_back
    return bool(frame and str(frame.f_globals.get("__name__")).startswith(_RUNNER))
