"""`tiers runtimes`: list the runtimes, and install the named ones first."""

from nox_tiers.cache.store import Cache
from nox_tiers.commands import command_parser
from nox_tiers.config.load import load
from nox_tiers.provision.runtimes.install import ensure_runtime, is_cached
from nox_tiers.provision.tools import find_tool
from nox_tiers.system import console
from nox_tiers.system.errors import UsageError, suggest
from nox_tiers.system.interrupts import handling_interrupts

parser = command_parser("runtimes")
parser.add_argument("names", nargs="*", metavar="NAME", help="install these")
parser.add_argument(
    "--fetch", "--prefetch", action="store_true", help="install all that the tiers use"
)


def main(words: list[str]) -> int:
    given, project = parser.parse_args(words), load()
    known = project.config.runtime
    users: dict[str, list[str]] = {name: [] for name in known}
    for tier, variants in project.variants.items():
        for name in {name for variant in variants for name in variant.settings.runtime_names}:
            users[name].append(tier)
    for name in (name for name in given.names if name not in known):
        raise UsageError(f"There is no runtime `{name}`.", suggest(name, known))
    python = project.config.python
    with handling_interrupts(), Cache() as cache:
        for name in given.names or [name for name in known if given.fetch and users[name]]:
            node = known[name].node
            tools = [find_tool(f"node{node}", project.root)] if node else []
            ensure_runtime(name, known[name], python, tools, cache)
        rows = [
            (name, runtime.version, "yes" if is_cached(name, runtime, cache) else "no")
            for name, runtime in known.items()
        ]
    header = ("Runtime", "Version", "Cached", "Used by")
    console.table(header, [(*row, ", ".join(users[row[0]])) for row in rows])
    return 0
