"""Sharing the cores among tiers that run at the same time."""

import contextlib
import itertools
import time
from collections.abc import Iterator

import filelock

from nox_tiers.cache.store import Cache
from nox_tiers.system import console
from nox_tiers.system.console import ignoring
from nox_tiers.system.platforms import usable_cores


@contextlib.contextmanager
def sharing_cores(cache: Cache, workers: int, beside_others: bool) -> Iterator[None]:
    """Wait until there is a free core for each worker. The wait is not part of the time limit."""
    if not beside_others:
        yield
        return
    locks = cache.root / "locks"
    cores = [filelock.FileLock(locks / f"core-{index}") for index in range(usable_cores())]
    held: list[filelock.BaseFileLock] = []
    needed = min(workers, len(cores))
    with contextlib.ExitStack() as release:
        # One run gathers cores at a time, or two could each hold half and wait for ever.
        with filelock.FileLock(locks / "cores"):
            for attempt in itertools.count():
                for core in (core for core in cores if core not in held and len(held) < needed):
                    with ignoring(filelock.Timeout):
                        release.enter_context(core.acquire(blocking=False))
                        held.append(core)
                if len(held) == needed:
                    break
                if not attempt:
                    console.say("Waiting for other tiers to free the cores")
                time.sleep(0.1)
        yield
