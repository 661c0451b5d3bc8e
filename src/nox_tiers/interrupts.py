"""Ctrl-C, SIGTERM and a lost terminal all end a run in the same orderly way."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


class Interrupts:
    """Raises KeyboardInterrupt until `defer` is set; after that it only counts."""

    def __init__(self) -> None:
        self.count = 0
        self.defer = False

    def _handle(self, number: int, frame: object) -> None:
        self.count += 1
        if not self.defer:
            raise KeyboardInterrupt


@contextlib.contextmanager
def handling_interrupts() -> Iterator[Interrupts]:
    interrupts = Interrupts()
    with contextlib.ExitStack() as restore:
        for name in _NAMES if threading.current_thread() is threading.main_thread() else ():
            number = getattr(signal, name, None)
            if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
                restore.callback(signal.signal, number, signal.signal(number, interrupts._handle))
        yield interrupts
