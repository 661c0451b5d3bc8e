"""The one pipe that a run's output goes through: masked, then to the console and the log."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path

from nox_tiers.system import console
from nox_tiers.system.console import ignoring
from nox_tiers.system.masking import Masker

_CHUNK = 1 << 20


class Output:
    def __init__(self, log: Path, masker: Masker, *, echo: bool, typed: bool) -> None:
        """`typed` says that a user's keys come back through it, and must show at once."""
        self._typed = typed
        self._source, self.sink = os.pipe()
        self._log = log.open("ab", buffering=0)
        self._masker = masker
        self._echo = echo
        self.log_error: OSError | None = None
        self._waiting = False
        self._pump = threading.Thread(target=self._copy, daemon=True)
        self._pump.start()

    def say(self, line: str) -> None:
        """A line of ours, in its place among the children's."""
        self.write(f"{line}\n".encode(errors="replace"))

    def write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self.sink, data) :]

    def close(self) -> None:
        os.close(self.sink)
        # Only a process that escaped a jail without namespaces can still hold the pipe open.
        while self._pump.is_alive():
            self._pump.join(2)
            if self._waiting:
                break

    def _chunks(self) -> Iterator[bytes]:
        while True:
            self._waiting = True
            chunk = os.read(self._source, _CHUNK)
            self._waiting = False
            if not chunk:
                return
            yield chunk

    def _copy(self) -> None:
        with self._log:
            for masked in self._masker.chunks(self._chunks(), hold_back=not self._typed):
                try:
                    self._log.write(masked)
                except OSError as error:  # keep reading, or the tests would block
                    self.log_error = error
                if self._echo:
                    console.relay(masked)
        with ignoring(OSError):
            os.close(self._source)
