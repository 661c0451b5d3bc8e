"""Setting the probe up for one pytest command, and using it to warm the bytecode on all cores."""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path

from nox_tiers.config.schema.base import seconds
from nox_tiers.inside.probe.ids import lies_in
from nox_tiers.runners.base import Choice
from nox_tiers.runners.pytest import durations
from nox_tiers.runners.pytest.arguments import CommandLine
from nox_tiers.sandbox.bytecode import bytecode_of
from nox_tiers.sandbox.enter import Sandbox
from nox_tiers.sandbox.supervisor import Ending
from nox_tiers.system.files import digest_of, write_atomically


def probed_command(box: Sandbox, line: CommandLine, folder: Path, **overrides: object) -> list[str]:
    """The whole command. Its probe records into `folder`."""
    plan = box.plan
    choice = line.choice
    own = box.filled(line.own)
    shard = plan.options.shard
    committed = durations.committed(plan)
    passed = plan.variables.get("PYTEST_ADDOPTS")
    settings = {
        "root": str(plan.root),
        "home": str(box.folders.home),
        "evidence": str(box.folders.evidence),
        "stacks": str(box.folders.probe),
        "has_secrets": bool(plan.secret_values(os.environ) or box.secrets.canaries),
        "pytest_cache": str(kept_cache(box)),
        "own": own[1:],
        "given": line.given,
        "passed_addopts": bool(passed and passed.source),
        "defaults": line.defaults,
        "adds_coverage": "--cov" in own,
        "shard": shard and (shard.index, shard.total),
        "durations": committed if shard else {},
        "timings": committed | choice.seconds if line.workers > 1 else {},
        "only": choice.only,
        "choice": _for_affected(choice) if plan.options.affected else None,
        "keep_order": choice.keep_order,
        "other_tiers": plan.other_tiers,
        "test_timeout": test_timeout(box),
        "deadline": None,
        "warm_part": None,
    }
    write_atomically(folder / "settings.json", json.dumps(settings | overrides).encode())
    return [*own, f"--tiers-probe={folder / 'settings.json'}", *line.given]


def _for_affected(choice: Choice) -> dict[str, object]:
    return {
        "left_out_files": choice.left_out_files,
        "left_out_tests": choice.left_out_tests,
        "failed": choice.first,
        "seconds": choice.seconds,
    }


def kept_cache(box: Sandbox) -> Path:
    """The values in pytest's cache after the last run, for a caller's `--lf` and its like."""
    return box.prepared.scratch / "pytest-values"


def test_timeout(box: Sandbox) -> float | None:
    limit = box.plan.settings.test_timeout
    return None if limit is None or box.plan.options.interactive else seconds(limit)


def only_collecting(box: Sandbox) -> Sequence[str]:
    options = ["--collect-only", f"--junitxml={os.devnull}"]
    environment = box.prepared.environment
    has_coverage = environment and "pytest-cov" in environment.packages
    return [*options, "--no-cov"] if has_coverage else options


def warm_bytecode(box: Sandbox, line: CommandLine, deadline: float | None) -> Ending:
    """Once for a tier, share out the rewriting of its files, which each worker would repeat."""
    plan = box.plan
    environment = box.prepared.environment
    parts = min(line.workers, plan.cores)
    if parts < 2 or not plan.settings.paths or not environment:
        return Ending(0)
    key = digest_of(plan.settings.paths, environment.version)[:12]
    done = bytecode_of(plan.root, box.prepared.bytecode) / f"warm-{key}"
    if done.exists():
        return Ending(0)
    if _is_mostly_rewritten(box, plan.settings.paths):  # by another tier, or in another worktree
        write_atomically(done, b"")
        return Ending(0)
    box.supervisor.output.say(f"Making bytecode on {parts} cores")
    pids = []
    with Path(os.devnull).open("wb") as nowhere:
        for part in range(parts):
            folder = box.folders.probe / f"warm-{part}"
            command = probed_command(box, line, folder, warm_part=(part, parts))
            command += only_collecting(box)
            pids.append(box.supervisor.start(command, output=nowhere.fileno()))
    for pid in pids:
        ending = box.supervisor.wait(pid, deadline)
        if ending.stopped or ending.problem:
            return ending
    write_atomically(done, b"")
    return Ending(0)


def _is_mostly_rewritten(box: Sandbox, paths: Sequence[str]) -> bool:
    mirror = bytecode_of(box.plan.root, box.prepared.bytecode)
    rewritten = set()
    for file in mirror.rglob("*-pytest-*.pyc"):
        rewritten.add(file.with_name(f"{file.name.partition('.')[0]}.py"))
    is_rewritten = []
    for name in box.prepared.tree.names:
        if name.endswith(".py") and any(lies_in(name, path) for path in paths):
            is_rewritten.append(mirror / name in rewritten)
    return sum(is_rewritten) > len(is_rewritten) / 2


def wall_clock(deadline: float | None) -> float | None:
    return None if deadline is None else time.time() + deadline - time.monotonic()
