"""Whether the runner's processes or a service executed the binary.

In Linux namespaces the kernel tells. Elsewhere a start can be proved, by the binary's launcher or
by the command itself, but never ruled out.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from nox_tiers.sandbox.jail import Jail
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import signature_of


class BinaryWatch:
    def __init__(self, binary: str | None, jail: Jail, launched: Path) -> None:
        """The binary's launcher creates the file `launched`."""
        self._binary = binary
        self._jail = jail
        self._launched = launched
        self._proved = False
        self._signature: str | None = None

    def before_start(self, program: str) -> str | None:
        """The file that the jail must watch for a command that counts."""
        if not self._binary or self._jail.saw_execution():
            return None
        self._proved |= program == self._binary
        self._signature = self._current_signature()
        return self._binary

    @contextlib.contextmanager
    def ignoring_launches(self) -> Iterator[None]:
        self._proved |= self._launched.exists()
        try:
            yield
        finally:
            self._launched.unlink(missing_ok=True)

    def started(self) -> bool | None:
        if not self._binary:
            return None
        if seen := self._jail.saw_execution():
            return True
        # Replacing the file from outside takes the watched copy away.
        if seen is False and self._signature in (None, self._current_signature()):
            return False
        return True if self._proved or self._launched.exists() else None

    def _current_signature(self) -> str:
        with ignoring(OSError):
            return signature_of(Path(str(self._binary)).stat())
        return "missing"
