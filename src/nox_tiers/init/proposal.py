"""A first config, from the tests that pytest finds and the program that the project ships."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import tomlkit

from nox_tiers.cache.store import Cache
from nox_tiers.ci.survey import cause_of
from nox_tiers.config.merge import Raw
from nox_tiers.config.schema.python import Python
from nox_tiers.init.binary import binary_table, built_tier, console_scripts
from nox_tiers.init.discovery import named_like_tests
from nox_tiers.init.layout import looks_like_tests
from nox_tiers.init.programs import Programs, programs_in
from nox_tiers.init.suite import PytestTier, Suite, find_suite
from nox_tiers.init.toolchains import command_tiers
from nox_tiers.inputs.tree import snapshot, unignored
from nox_tiers.provision.python.interpreter import interpreter_for
from nox_tiers.provision.python.project import is_project, pinned_python
from nox_tiers.system import console, platforms

_MOST_TIERS = 3  # and one more for the built binary
_ON_PULL_REQUESTS = ["pull_request", "push"]
_EXAMPLE = """\
# No tests were found. A tier names either pytest's `paths` or a `command`:
#
# [tier.tests]
# command = ["make", "test"]
# ci.on = ["pull_request", "push"]
"""


class Proposal(NamedTuple):
    config: str
    tiers: dict[str, str]
    """What each tier holds, in words."""
    first: list[str]
    """The tiers to run first: those of a pull request."""
    warnings: list[str]


def propose(root: Path) -> Proposal:
    files = unignored(root)
    others = command_tiers(root, files)
    suite = Suite({}, [], [])
    if named_like_tests(files) or (is_project(root) and not others):
        console.say("Asking pytest for the tests, with the network denied. No test runs.")
        suite = find_suite(root, files, _version(root), most=max(1, _MOST_TIERS - len(others)))
    programs = {
        file: programs_in(root / file)
        for file in sorted(files)
        if file.endswith(".py") and _is_test_code(file, suite)
    }
    binary = binary_table(root, programs) if suite.tiers else {}
    from_source = binary.get("name") in console_scripts(root)
    tiers = {tier.part.name: _pytest_tier(tier, programs, from_source) for tier in suite.tiers}
    if len(others) == 1 and not tiers:
        others = {"tests": next(iter(others.values()))}
    tiers = {name: tier | {"ci.on": _ON_PULL_REQUESTS} for name, tier in (tiers | others).items()}
    first = list(tiers)
    if binary and (built := built_tier(binary, [tier.part for tier in suite.tiers], programs)):
        tiers["frozen"] = {
            "description": f"The tests that start `{binary['name']}`, against the built binary",
            **built,
            "binary": "built",
            "must-start-binary": True,
            "ci.on": ["push"],
        }
    warnings = list(dict.fromkeys(_warnings(suite)))
    if not tiers:
        return Proposal(_EXAMPLE, {}, [], warnings)

    left_out = {name for tier in suite.tiers for name in tier.collected.left_out}
    allowed = [*sorted(left_out), *suite.separate]
    tables = {
        "python": suite.python if suite.tiers else {},
        "binary": binary,
        "defaults": {"read-only-host": True, "ci.platforms": [platforms.current().name]},
        **{f"tier.{name}": tier for name, tier in tiers.items()},
        "check": {"allow-unselected": allowed} if allowed else {},
    }
    contents = {name: tier["description"] for name, tier in tiers.items()}
    for tier in (tier for tier in suite.tiers if tier.collected.tests):
        contents[tier.part.name] += f" ({len(tier.collected.tests)})"
    return Proposal(_as_toml(tables), contents, first, warnings)


def _pytest_tier(tier: PytestTier, programs: dict[str, Programs], from_source: bool) -> Raw:
    part = tier.part
    description = f"The tests in {', '.join(part.paths)}"
    if part.paths == ["."]:
        description = "The project's tests"
    if part.ignored:
        description += f", except {', '.join(part.ignored)}"
    # A helper that lies above the tier's folder serves its tests too.
    tops = {path.partition("/")[0] for path in part.paths}
    near = [found for file, found in programs.items() if part.holds(file) or _folder(file) in tops]
    keys = {
        "description": description,
        "paths": part.paths,
        "args": part.args,
        "python.deps.add": list(tier.deps),
        "binary": "source" if from_source else None,
        "optional-tools": sorted({tool for found in near for tool in found.host_tools}),
    }
    return {key: value for key, value in keys.items() if value}


def _is_test_code(file: str, suite: Suite) -> bool:
    """A tier's paths may hold the program's own source too."""
    in_a_tier = any(tier.part.holds(file) for tier in suite.tiers)
    return in_a_tier and ("test" in file or looks_like_tests(file.partition("/")[0]))


def _folder(file: str) -> str:
    return file.rpartition("/")[0]


def _version(root: Path) -> Raw:
    """Pin the Python that a run takes today, so that CI takes it too."""
    if pinned_python(root):
        return {}
    with Cache() as cache:
        tree = snapshot(root, cache, has_checkout=True)
        version = interpreter_for(tree, Python(), strict=False).version
    return {"version": ".".join(version.split(".")[:2])}


def _warnings(suite: Suite) -> Iterator[str]:
    for tier in suite.tiers:
        found = tier.collected
        if found.failure:
            yield f"The tests were found by their files' names alone. {found.failure}"
        if found.errors:
            causes = [f"    {file}: {cause_of(report)}" for file, report in found.errors.items()]
            yield "\n".join(
                [
                    f"Tier {tier.part.name} will fail: pytest cannot collect "
                    f"{console.counted(len(causes), 'file')}.",
                    *causes[:5],
                    "  Add a missing package to `python.deps`, or `--ignore=PATH` to its `args`.",
                ]
            )
    if left_out := sorted({name for tier in suite.tiers for name in tier.collected.left_out}):
        yield (
            f"Your pytest settings deselect some tests ({', '.join(left_out[:5])}). The tiers keep "
            "that, and check.allow-unselected names them."
        )
    if suite.separate:
        yield (
            f"These projects need environments of their own, and are in no tier: "
            f"{', '.join(suite.separate)}.\n  Run `tiers init --force` in each to give it tiers."
        )


def _as_toml(tables: dict[str, Raw]) -> str:
    document = tomlkit.document()
    for header, keys in tables.items():
        given = tomlkit.table()
        for key, value in keys.items():
            given.add(tomlkit.key(key.split(".")), value)
        if tier := header.partition(".")[2]:
            document.setdefault("tier", tomlkit.table(is_super_table=True))[tier] = given
        elif keys:
            document[header] = given
    return tomlkit.dumps(document)
