"""Setting up the pytest probe, and using it to warm the bytecode on all cores."""

import json
import os
import time
from pathlib import Path

from nox_tiers.execution import durations
from nox_tiers.execution.context import bytecode_of
from nox_tiers.files import digest_of, write_atomically
from nox_tiers.handoff import Ending, Provided
from nox_tiers.platforms import usable_cores
from nox_tiers.sandbox.sealed import Sandbox
from nox_tiers.sandbox.workspace import Folders


def runner_command(
    box: Sandbox, provided: Provided, folders: Folders, part: tuple[int, int] | None = None
) -> list[str]:
    """The runner's whole command. With `part`, pytest collects only that share of the files."""
    plan = box.plan
    own = box.filled(plan.runner.own)
    if not plan.settings.is_pytest:
        return [*own, *plan.runner.given]
    shard, committed = plan.options.shard, durations.committed(plan)
    settings = {
        "root": str(plan.root),
        "home": str(folders.home),
        "pytest_cache": str(provided.scratch / "pytest"),
        "shard": shard and (shard.index, shard.total),
        "durations": committed if shard else {},
        "timings": committed | durations.local(provided.scratch) if plan.runner.workers > 1 else {},
        "only": plan.only_tests,
        "warm_part": part,
    }
    file = folders.probe / (f"warm-{part[0]}" if part else "") / "settings.json"
    write_atomically(file, json.dumps(settings).encode())
    return [*own, f"--tiers-probe={file}", *plan.runner.given]


def warm_bytecode(box: Sandbox, provided: Provided, folders: Folders) -> Ending:
    """Once for a tier, share out the rewriting of its files, which each worker would repeat."""
    plan, parts = box.plan, min(box.plan.runner.workers, usable_cores())
    if parts < 2 or not plan.settings.paths or plan.partial or not provided.environment:
        return Ending(0)
    key = digest_of(plan.settings.paths, provided.environment.version)[:12]
    done = bytecode_of(plan.root, provided.bytecode) / f"warm-{key}"
    if done.exists():
        return Ending(0)
    box.supervisor.output.say(f"Making bytecode on {parts} cores")
    only_collect = ["--collect-only", "-n", "0", f"--junitxml={os.devnull}"]
    only_collect += [] if plan.settings.min_coverage is None else ["--no-cov"]
    with Path(os.devnull).open("wb") as nowhere:
        pids = [
            box.supervisor.start(
                [*runner_command(box, provided, folders, (part, parts)), *only_collect],
                output=nowhere.fileno(),
            )
            for part in range(parts)
        ]
    deadline = time.monotonic() + (plan.timeout or 0)
    for pid in pids:
        ending = box.supervisor.wait(pid, deadline)
        if ending.stopped == "interrupted" or ending.problem:
            return ending
    write_atomically(done, b"")
    return Ending(0)
