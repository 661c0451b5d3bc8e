"""`tiers bisect`: find the first release of a runtime on which a tier fails."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from packaging.version import InvalidVersion, Version

from nox_tiers.cache.store import Cache
from nox_tiers.commands import add_json_option, command_parser
from nox_tiers.config.load import load
from nox_tiers.config.options import Options, parse_options
from nox_tiers.config.project import Project, Variant
from nox_tiers.config.schema.runtime import LATEST
from nox_tiers.history.report import Status
from nox_tiers.plan import Plan, plan_for
from nox_tiers.provision.host import require
from nox_tiers.provision.lock import read_lock
from nox_tiers.provision.runtimes.install import ensure_runtime
from nox_tiers.provision.runtimes.versions import newest, releases_between
from nox_tiers.run import run
from nox_tiers.system import console
from nox_tiers.system.errors import PrerequisiteError, TiersError, UsageError, suggest

parser = command_parser("bisect")
parser.allow_abbrev = False
parser.add_argument("tier", help="the tier to run on each version")
parser.add_argument("runtime_name", metavar="RUNTIME", help="the runtime whose releases are tried")
parser.add_argument("--good", required=True, metavar="V", help="a version on which the tier passes")
parser.add_argument(
    "--bad", required=True, metavar="V", help="a later version on which it fails, or latest"
)
add_json_option(parser)
parser.epilog = "All other arguments, such as --row or pytest's -k, reach each run."

_SHORTCUTS = ("plan", "cached", "failed", "affected", "watch")
Passes = Callable[[str], bool | None]
"""Whether the tier passes on a version. None if that version cannot be installed."""


class Boundary(NamedTuple):
    last_good: str
    not_installable: list[str]
    first_bad: str


def main(words: list[str]) -> int:
    given, rest = parser.parse_known_args(words)
    name = given.runtime_name
    options = parse_options(rest)
    for flag in _SHORTCUTS:
        if getattr(options, flag):
            raise UsageError(f"`tiers bisect` does not take --{flag}.", "Drop it.")
    project = load()
    variants = _variants_using(project, given.tier, name, options)
    with Cache() as cache:
        plan = plan_for(project, variants[0], _choosing(options, {name: given.bad}))
        runtime = plan.runtimes[name]
        bad = newest(name, runtime, plan.python, cache) if given.bad == LATEST else given.bad
        low = _parsed(given.good, "--good")
        high = _parsed(bad, "--bad")
        if low >= high:
            cause = f"--good {given.good} is not older than --bad {bad}."
            raise UsageError(cause, "Give a version that passes, and a later one that fails.")

        def passes(version: str) -> bool | None:
            chosen = _choosing(options, {name: version})
            return _try(project, [plan_for(project, row, chosen) for row in variants], name, cache)

        _check_end(passes, name, given.good, should_pass=True)
        _check_end(passes, name, bad, should_pass=False)
        between = releases_between(name, runtime, low, high, plan.python, cache)
        console.say(f"Between them, {name} has {console.counted(len(between), 'release')}.")
        found = narrow([given.good, *between, bad], passes)
    console.answer({"runtime": name, **found._asdict()})
    if found.not_installable:
        console.say(f"Could not be installed: {', '.join(found.not_installable)}.")
        console.say("The fault may have begun in any of those.")
    console.say(f"The last good version of {name} is {found.last_good}.")
    console.say(f"The first bad version of {name} is {found.first_bad}.")
    return 0


def narrow(versions: Sequence[str], passes: Passes) -> Boundary:
    """The first of `versions` is known to be good, and the last to be bad."""
    left = list(versions)
    while len(left) > 2:
        middle = len(left) // 2
        result = passes(left[middle])
        if result is None:
            del left[middle]
        elif result:
            left = left[middle:]
        else:
            left = left[: middle + 1]
    good, bad = left
    return Boundary(good, list(versions[versions.index(good) + 1 : versions.index(bad)]), bad)


def _variants_using(project: Project, tier: str, name: str, options: Options) -> list[Variant]:
    rows = project.select(tier, options.row)
    if variants := [row for row in rows if name in row.settings.runtime_names]:
        return variants
    known = {each for row in rows for each in row.settings.runtime_names}
    raise UsageError(f"`{tier}` does not use a runtime `{name}`.", suggest(name, known))


def _choosing(options: Options, versions: dict[str, str]) -> Options:
    """`typed` gets them too, for the command that reruns a failure."""
    typed = [f"--runtime={name}={version}" for name, version in versions.items()]
    return msgspec.structs.replace(
        options, runtime=options.runtime | versions, typed=[*typed, *options.typed]
    )


def _parsed(version: str, flag: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        raise UsageError(f"{flag}: `{version}` is not a version.", "Give one like 1.2.0.") from None


def _check_end(passes: Passes, name: str, version: str, *, should_pass: bool) -> None:
    flag = "--good" if should_pass else "--bad"
    result = passes(version)
    if result is None:
        raise PrerequisiteError(f"{name} {version} cannot be installed.", f"Give another {flag}.")
    if result and not should_pass:
        fix = "Give a version on which it fails. If it failed on this one before, it is flaky."
        raise TiersError(f"The tier passes on {name} {version}, the {flag} version.", fix)
    if should_pass and not result:
        fix = f"Give an older version, or look for a cause other than {name}."
        raise TiersError(f"The tier fails on {name} {version}, the {flag} version.", fix)


def _try(project: Project, plans: Sequence[Plan], name: str, cache: Cache) -> bool | None:
    first = plans[0]
    runtime = first.runtimes[name]
    label = f"{name} {runtime.version}"
    tools = require(first, cache.remember).tools
    try:
        ensure_runtime(name, runtime, first.python, tools, cache, read_lock(first.root))
    except (PrerequisiteError, UsageError) as error:
        console.warn(f"{label} cannot be installed: {error}")
        return None
    for plan in plans:
        status = run(project, plan.variant, plan.options).status
        if status == Status.INTERRUPTED:
            raise KeyboardInterrupt
        if status in (Status.FAILED, Status.TIMED_OUT):
            console.say(f"{label}: bad", "red")
            return False
        if status != Status.PASSED:
            cause = f"The tier could not be run on {label}, so it is neither good nor bad."
            raise PrerequisiteError(cause, "Mend the error above, and bisect again.")
    console.say(f"{label}: good", "green")
    return True
