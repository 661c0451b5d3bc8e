"""The record that each pytest process keeps: one line of JSON an event, written at once."""

from __future__ import annotations

import os
from json import dumps  # bound now: a test may patch `json` or `os`
from os import write
from pathlib import Path

import pytest


class Events:
    def __init__(self, folder: Path, root: Path) -> None:
        self.folder = folder
        self.root = root
        self.worker = os.environ.get("PYTEST_XDIST_WORKER", "")
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        self._file = os.open(folder / f"events-{os.getpid()}.jsonl", flags)
        self._ids: dict[int, str] = {}  # an item's own hash changes when xdist renames it
        self._files: dict[Path, str] = {}

    def record(self, **event: object) -> None:
        # A lone surrogate, as in a file's name, is no valid JSON text.
        write(self._file, dumps(event, ensure_ascii=False).encode(errors="replace") + b"\n")

    def file_of(self, path: Path) -> str:
        """Relative to the project, or to site-packages: the same on every machine."""
        if path not in self._files:
            parts = path.parts
            if "site-packages" in parts:
                parts = parts[parts.index("site-packages") + 1 :]
            elif self.root in path.parents:
                parts = path.relative_to(self.root).parts
            self._files[path] = Path(*parts).as_posix()
        return self._files[path]

    def id_of(self, item: pytest.Item) -> str:
        if id(item) not in self._ids:
            self._ids[id(item)] = f"{self.file_of(item.path)}::{item.nodeid.partition('::')[2]}"
        return self._ids[id(item)]
