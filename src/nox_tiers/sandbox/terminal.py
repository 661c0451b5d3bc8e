"""A terminal of its own for a shell or a debugger, so that its output is still masked."""

import contextlib
import os
import select
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence

from nox_tiers.system.console import ignoring
from nox_tiers.system.package import BARE_PYTHON
from nox_tiers.system.platforms import own_python_variables

# Only the new session's leader can take the terminal. Python's own start ignores SIGPIPE.
_TAKE_TERMINAL = """
import fcntl, os, signal, sys, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
for name in sys.argv[1].split():
    del os.environ[name]
os.execv(sys.argv[2], sys.argv[2:])
"""


def taking_the_terminal(argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """`env` is the tier's. What only our own Python needs does not reach the command."""
    ours = " ".join(own_python_variables().keys() - env.keys())
    return [*BARE_PYTHON, "-c", _TAKE_TERMINAL, ours, *argv]


def on_a_terminal() -> bool:
    return sys.platform != "win32" and os.isatty(0) and os.isatty(1)


@contextlib.contextmanager
def relayed_terminal(show: Callable[[bytes], None]) -> Iterator[int]:
    """A new terminal that gets the user's keys, and whose screen goes to `show`."""
    if sys.platform == "win32":
        raise NotImplementedError
    import termios
    import tty

    outer, inner = os.openpty()
    modes = termios.tcgetattr(0)
    termios.tcsetattr(inner, termios.TCSANOW, modes)
    done = threading.Event()

    def relay() -> None:
        with ignoring(OSError, termios.error):
            while True:
                termios.tcsetwinsize(outer, termios.tcgetwinsize(0))
                readable = select.select([outer] if done.is_set() else [0, outer], [], [], 0.1)[0]
                if outer in readable:
                    show(os.read(outer, 65536))
                elif done.is_set():
                    return
                if 0 in readable:
                    os.write(outer, os.read(0, 1024))

    thread = threading.Thread(target=relay, daemon=True)
    tty.setraw(0, termios.TCSANOW)
    thread.start()
    try:
        yield inner
    finally:
        done.set()
        thread.join(2)
        termios.tcsetattr(0, termios.TCSADRAIN, modes)
        os.close(outer)
        os.close(inner)
