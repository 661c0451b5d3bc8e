"""What a report says of the setting that its run had, so that another machine can repeat it."""

import functools
import os
import re
import tempfile
from pathlib import Path

from nox_tiers.cache.store import Cache
from nox_tiers.history.report import RunOptions
from nox_tiers.plan import Plan
from nox_tiers.provision.tools import Tool
from nox_tiers.system import process
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import sha256_of
from nox_tiers.system.home import make_home
from nox_tiers.system.masking import Masker

_SHORTEST_VALUE = 4  # masking the `1` of a passed DEBUG=1 would only spoil other words
_VERSION_SECONDS = 5


def options_of(plan: Plan) -> RunOptions:
    options = plan.options
    return RunOptions(
        offline=options.offline,
        workers=options.workers,
        timeout=options.timeout,
        retries=options.retries,
        repeat=options.repeat,
        runner_args=[without_passed_values(plan, word) for word in options.runner_args],
    )


def without_passed_values(plan: Plan, text: str) -> str:
    """The caller's shell may have put one on the command line, as in `--url "$SERVER"`."""
    values = {name: os.environ[each.source] for name, each in plan.variables.items() if each.source}
    typed = {n: v for n, v in values.items() if len(v) >= _SHORTEST_VALUE and v in text}
    return Masker(typed).text(text) if typed else text


def passed_names(plan: Plan) -> list[str]:
    """The variables and secrets that came from the caller."""
    return sorted(name for name, setting in plan.variables.items() if setting.source)


def versions_of(tools: list[Tool]) -> dict[str, str]:
    """Asking takes a process for each tool, so only a failed run does, and only once."""
    versions = dict.fromkeys((tool.name for tool in tools), "")
    with ignoring(OSError):  # a full disk must not cost the run its report
        for tool in tools:
            ask = functools.partial(_version_of, tool)
            versions[tool.name] = Cache().remember(("reported version", tool.signature), ask)
    return versions


def _version_of(tool: Tool) -> str:
    """Or else the start of its digest. A bare `version` is not tried: to ssh, that is a host."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        env = make_home(Path(scratch), Path(scratch)) | {"PATH": os.environ.get("PATH", "")}
        for flag in ("--version", "-V"):
            done = process.run(
                [tool.path, flag],
                env=env,
                cwd=Path(scratch),
                timeout=_VERSION_SECONDS,
                spare_daemons=False,
            )
            found = re.search(r"\d+(\.\d+)+", done.stdout + done.stderr)
            if found and not done.returncode:
                return found[0]
    return f"sha256:{sha256_of(tool.path)[:12]}"
