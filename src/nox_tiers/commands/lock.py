"""`tiers lock`: pin the runtimes and the mirrored repositories in tiers.lock."""

from collections.abc import Iterator, Mapping

from nox_tiers.cache.store import Cache
from nox_tiers.commands import add_json_option, command_parser
from nox_tiers.config.load import load
from nox_tiers.config.schema.runtime import LATEST
from nox_tiers.provision.lock import FILE, Lock, RepositoryPin, read_lock, write_lock_file
from nox_tiers.provision.mirror import pin_repositories
from nox_tiers.provision.runtimes import pins
from nox_tiers.system import console
from nox_tiers.system.errors import UsageError, suggest

parser = command_parser("lock")
parser.add_argument(
    "--upgrade",
    nargs="*",
    metavar="NAME",
    help="move the pins of these runtimes and repositories to the newest, or with no name all",
)
add_json_option(parser)


def main(words: list[str]) -> int:
    given = parser.parse_args(words)
    project = load()
    found = read_lock(project.root)
    old = found or Lock()
    uses = pins.uses_in(project)
    known = {use.name for use in uses} | set(project.config.github.repo)
    upgrade = known if given.upgrade == [] else set(given.upgrade or ())
    if unknown := sorted(upgrade - known):
        cause = f"No tier uses a runtime or repository `{unknown[0]}`."
        raise UsageError(cause, suggest(unknown[0], known))

    kept = {name: pin for name, pin in old.repository.items() if name not in upgrade}
    with Cache() as cache:
        new = Lock(
            pins.pin_runtimes(uses, old, upgrade, cache), pin_repositories(project, kept, cache)
        )
    if new != found:
        write_lock_file(project.root / FILE, new)

    changes = list(pins.changes(old.runtime, new.runtime))
    changes += _repository_changes(old.repository, new.repository)
    console.answer({"written": new != found, "changes": changes})
    for line in changes:
        console.say(line)
    for use in uses:
        if use.name in upgrade and use.runtime.version not in (None, LATEST):
            console.say(f"{use.name} stays at {use.runtime.version}, which the config names.")
    console.say(f"{FILE} is up to date." if new == found else f"Wrote {FILE}.")
    return 0


def _repository_changes(
    old: Mapping[str, RepositoryPin], new: Mapping[str, RepositoryPin]
) -> Iterator[str]:
    for name in sorted(old.keys() | new.keys()):
        if name not in new:
            yield f"{name}: removed"
        elif name not in old:
            yield f"{name}: added, with {console.counted(len(new[name].refs), 'ref')}"
        elif old[name] != new[name]:
            yield f"{name}: changed"
            for ref in sorted(old[name].refs.keys() | new[name].refs.keys()):
                before = old[name].refs.get(ref, "(none)")
                after = new[name].refs.get(ref, "(none)")
                if before != after:
                    yield f"  {ref} {before[:9]} -> {after[:9]}"
