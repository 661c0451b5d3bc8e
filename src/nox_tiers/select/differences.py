"""How this machine and checkout differ from those of a stored run."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nox_tiers.history.report import Report
from nox_tiers.plan import Plan
from nox_tiers.provision.binary.locate import BinaryUsed
from nox_tiers.provision.prepare import Prepared
from nox_tiers.provision.tools import versions_of
from nox_tiers.system import git

_ABSENT = "none"
_DIGEST = 12


class Comparison(NamedTuple):
    what: str
    there: str
    here: str


class Differences(NamedTuple):
    different: list[Comparison]
    same: list[str]
    unknown: list[str]
    """What the report does not record."""


def differences(report: Report, plan: Plan, prepared: Prepared) -> Differences:
    found = Differences([], [], [])
    for topic, comparisons in _topics(report, plan, prepared):
        if comparisons is None:
            found.unknown.append(topic)
        elif different := [each for each in comparisons if each.there != each.here]:
            found.different.extend(_shortened(each) for each in different)
        elif any(each.here != _ABSENT for each in comparisons):
            found.same.append(topic)
    return found


def _topics(
    report: Report, plan: Plan, prepared: Prepared
) -> Iterator[tuple[str, list[Comparison] | None]]:
    environment = prepared.environment
    for topic, there, here in (
        ("commit", report.commit, git.commit(plan.root)),
        ("uncommitted edits", report.uncommitted, git.uncommitted(plan.root)),
        ("config", report.config_hash, plan.config_hash),
        ("platform", report.platform, plan.platform.name),
        ("Python", report.python, environment.version if environment else None),
        ("binary", _identity(report.binary), _identity(prepared.binary)),
    ):
        yield topic, [Comparison(topic, there or _ABSENT, here or _ABSENT)]
    packages = environment.packages if environment else {}
    yield "packages", _by_name("package", report.packages, packages)
    # Only a run that failed has asked its tools for their versions.
    tools = report.tools if all((report.tools or {}).values()) else None
    yield (
        "tools",
        _by_name("tool", tools, versions_of(prepared.tools, prepared.tree.cache.remember)),
    )
    runtimes = {name: runtime.version for name, runtime in prepared.runtimes.items()}
    yield "runtimes", _by_name("runtime", report.runtimes, runtimes)
    passed = None if report.variables is None else dict.fromkeys(report.variables, "set")
    yield (
        "passed variables",
        _by_name("variable", passed, dict.fromkeys(plan.passed_values(os.environ), "set")),
    )


def _by_name(
    kind: str, there: Mapping[str, str] | None, here: Mapping[str, str]
) -> list[Comparison] | None:
    if there is None:
        return None if here else []
    return [
        Comparison(f"{kind} {name}", there.get(name, _ABSENT), here.get(name, _ABSENT))
        for name in sorted({*there, *here})
    ]


def _identity(binary: BinaryUsed | None) -> str | None:
    """A console script has no content of its own: the commit and the packages stand for it."""
    if not binary:
        return None
    return "the console script" if binary.origin == "source" else binary.digest


def _shortened(comparison: Comparison) -> Comparison:
    def short(value: str) -> str:
        return value[:_DIGEST] if len(value) >= 40 and value.isalnum() else value

    return Comparison(comparison.what, short(comparison.there), short(comparison.here))
