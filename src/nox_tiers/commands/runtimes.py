"""`tiers runtimes`: list the runtimes, and install the named ones first."""

from collections.abc import Sequence

import msgspec

from nox_tiers.cache.store import Cache
from nox_tiers.commands import add_json_option, command_parser
from nox_tiers.config.load import load
from nox_tiers.config.project import Project
from nox_tiers.config.schema.runtime import LATEST
from nox_tiers.provision.lock import Lock, read_lock
from nox_tiers.provision.runtimes.install import ensure_runtime, is_cached
from nox_tiers.provision.runtimes.pins import Use, uses_in
from nox_tiers.provision.runtimes.recipe import default_version
from nox_tiers.provision.runtimes.versions import newest
from nox_tiers.provision.tools import find_tool
from nox_tiers.system import console
from nox_tiers.system.errors import UsageError, suggest

parser = command_parser("runtimes")
parser.add_argument("names", nargs="*", metavar="NAME", help="install these runtimes first")
parser.add_argument(
    "--fetch", "--prefetch", action="store_true", help="install every runtime that a tier uses"
)
parser.add_argument(
    "--outdated",
    action="store_true",
    help="show the pinned and the newest version of each runtime that a tier uses",
)
add_json_option(parser)


class _Row(msgspec.Struct):
    name: str
    version: str | None
    cached: bool
    tiers: list[str]
    newest: str | None = None


def main(words: list[str]) -> int:
    given = parser.parse_args(words)
    project = load()
    lock = read_lock(project.root)
    for name in given.names:
        if name not in project.config.runtime:
            raise UsageError(
                f"There is no runtime `{name}`.", suggest(name, project.config.runtime)
            )
    rows = []
    with Cache() as cache:
        for use in _all_runtimes(project):
            if use.name in given.names or (given.fetch and use.tiers and not given.names):
                node = use.runtime.node
                tools = [find_tool(f"node{node}", project.root)] if node else []
                ensure_runtime(use.name, use.runtime, use.pythons[0], tools, cache, lock)
            if use.tiers or not given.outdated:
                rows.append(_row(use, lock, cache, ask_registry=given.outdated))
    console.answer({"runtimes": rows})
    if given.outdated:
        _show_outdated(rows)
    else:
        _show(rows)
    return 0


def _all_runtimes(project: Project) -> list[Use]:
    """Each version that a tier uses, and then the runtimes that none uses."""
    uses = uses_in(project)
    used = {use.name for use in uses}
    for name, runtime in project.config.runtime.items():
        if name not in used:
            uses.append(Use(name, runtime, [], [project.config.python]))
    return uses


def _row(use: Use, lock: Lock | None, cache: Cache, *, ask_registry: bool) -> _Row:
    version = use.runtime.version or default_version(use.name, lock)
    row = _Row(use.name, version, False, use.tiers)
    if version and version != LATEST:
        row.cached = is_cached(use.name, use.runtime, version, lock, cache)
    if ask_registry and use.runtime.takes_any_version:
        row.newest = newest(use.name, use.runtime, use.pythons[0], cache)
    return row


def _show(rows: Sequence[_Row]) -> None:
    lines = []
    for row in rows:
        cached = "yes" if row.cached else "no"
        lines.append((row.name, row.version or "none", cached, ", ".join(row.tiers)))
    console.table(("Runtime", "Version", "Cached", "Used by"), lines)


def _show_outdated(rows: Sequence[_Row]) -> None:
    lines = [
        (row.name, row.version or "none", row.newest or "unknown", ", ".join(row.tiers))
        for row in rows
    ]
    console.table(("Runtime", "Pinned", "Newest", "Used by"), lines)
