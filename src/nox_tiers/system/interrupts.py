"""Ctrl-C, SIGTERM and a lost terminal all end a run in the same orderly way."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


class Interrupts:
    """A signal raises KeyboardInterrupt until `defer` is called. After that it is only counted."""

    def __init__(self) -> None:
        self.count = 0
        self._deferred = False

    def defer(self) -> None:
        self._deferred = True

    def _handle(self, number: int, frame: object) -> None:
        self.count += 1
        if not self._deferred:
            raise KeyboardInterrupt


interrupts = Interrupts()  # signals come to the whole process


@contextlib.contextmanager
def handling_interrupts() -> Iterator[None]:
    """A signal that was only counted is raised when the block ends."""
    interrupts.count = 0
    interrupts._deferred = False
    with contextlib.ExitStack() as restore:
        restore.callback(setattr, interrupts, "_deferred", False)
        if threading.current_thread() is threading.main_thread():  # only it may set handlers
            for number in _signals():
                restore.callback(signal.signal, number, signal.signal(number, interrupts._handle))
        yield
        if interrupts.count and interrupts._deferred:
            raise KeyboardInterrupt


def _signals() -> Iterator[int]:
    for name in _NAMES:
        number = getattr(signal, name, None)
        under_nohup = name == "SIGHUP" and number and signal.getsignal(number) == signal.SIG_IGN
        if number and not under_nohup:
            yield number
