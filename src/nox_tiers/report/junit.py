"""Reading the JUnit that pytest, gotestsum, cargo-nextest and Node's test runner write."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from nox_tiers.report.record import Counts, Outcome

COLLECTION_SKIP = "collection skipped"


class Case(NamedTuple):
    name: str
    outcome: Outcome
    reason: str = ""
    at_collection: bool = False


def read_cases(path: Path, *, from_pytest: bool) -> list[Case]:
    """Raises ParseError for a file that is cut short, and OSError for one that is absent."""
    cases: dict[object, Case] = {}
    for index, (_, element) in enumerate(ElementTree.iterparse(path)):
        if element.tag != "testcase":
            continue
        # An interrupted pytest writes a nameless case, and a test that fails twice gets two.
        if element.get("name"):
            case = _case(element)
            key = case.name if from_pytest else index
            if key not in cases or case.outcome == "failed":
                cases[key] = case
        element.clear()
    return list(cases.values())


def count(cases: list[Case]) -> Counts:
    return Counts(**Counter[str](case.outcome for case in cases))


def _case(element: ElementTree.Element) -> Case:
    name = ".".join(filter(None, [element.get("classname"), element.get("name")]))
    skipped = element.find("skipped")
    kind = "" if skipped is None else skipped.get("type", "")
    # Node marks a failing `todo` test as both failed and skipped, and does not fail for it.
    if kind != "todo" and any(child.tag in ("failure", "error") for child in element):
        return Case(name, "failed")
    if skipped is None:
        return Case(name, "passed")
    message = skipped.get("message") or skipped.text or ""
    at_collection = message == COLLECTION_SKIP
    if at_collection:
        message = (
            (skipped.text or message).rpartition("Skipped: ")[2].removesuffix(")").rstrip("'\"")
        )
    lines = [line.strip() for line in message.splitlines() if not line.startswith(("===", "---"))]
    reason = next(filter(None, lines), "no reason given")
    return Case(name, "skipped", f"xfail: {reason}" if "xfail" in kind else reason, at_collection)
