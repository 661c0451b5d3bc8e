"""`run_for_watcher.py PID WORD...` is `tiers WORD...`, but it ends when that process does.

A watcher that gets SIGKILL cannot stop its run, and only Linux could tell the run of it.
"""

import contextlib
import os
import runpy
import signal
import sys
import threading
import time

import psutil


def _end_after(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        watcher = psutil.Process(pid)
        while watcher.is_running() and watcher.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_after, args=[int(sys.argv.pop(1))], daemon=True).start()
    runpy.run_module("nox_tiers", run_name="__main__")
