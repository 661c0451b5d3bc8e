"""Changing JUnit: joining a runner's files, and adding to pytest's what only we know."""

import re
import xml.sax
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

from nox_tiers.runners.outcome import Attempt, CaseOutcome, Result
from nox_tiers.system.console import ignoring

_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def join_junit(files: list[Path], target: Path) -> None:
    """Write all their suites into one file. One that is damaged is left out."""
    with target.open("wb") as joined:
        joined.write(b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites>')
        for file in files:
            start = joined.tell()
            try:
                with file.open("rb") as source:
                    xml.sax.parse(source, _SuiteCopier(joined, "utf-8", short_empty_elements=True))
            except (xml.sax.SAXException, LookupError, ValueError):  # the judge is told of that
                joined.seek(start)
                joined.truncate()
        joined.write(b"</testsuites>")


class _SuiteCopier(XMLGenerator):
    """Copies piece by piece, since a file may hold a huge log."""

    def startDocument(self) -> None:
        pass

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        if name != "testsuites":
            super().startElement(name, attrs)

    def endElement(self, name: str) -> None:
        if name != "testsuites":
            super().endElement(name)


def amend_junit(path: Path, results: list[Result]) -> None:
    """Give each of these results one case, with Surefire's elements for the failed attempts."""
    with ignoring(OSError, ElementTree.ParseError):  # the judge is told of that
        document = ElementTree.parse(path)
        suite = next(document.iter("testsuite"))
        named: dict[str, list[Element]] = {}
        for case in suite.findall("testcase"):
            named.setdefault(_without_group(case.get("name", "")), []).append(case)
        for result in results:
            _amend(suite, named, result)
        totals = {"tests": "", "failures": "[failure]", "errors": "[error]", "skipped": "[skipped]"}
        for total, has in totals.items():
            suite.set(total, str(len(suite.findall(f"testcase{has}"))))
        document.write(path, encoding="utf-8", xml_declaration=True)


def _amend(suite: Element, named: dict[str, list[Element]], result: Result) -> None:
    function, bracket, parameters = result.test.partition("[")
    file, *classes, name = function.split("::") if "::" in function else (function, function)
    name += bracket + parameters
    place = ".".join([file.removesuffix(".py").replace("/", "."), *classes])
    # pytest names a case from its rootdir, which may lie above or below the project's root.
    cases = [case for case in named.get(name, []) if _same_end(case.get("classname", ""), place)]
    for repeated in cases[:-1]:
        suite.remove(repeated)
    if cases:
        case = cases[-1]
    else:
        case = SubElement(suite, "testcase", classname=place, name=name, time=str(result.seconds))
        if result.outcome == CaseOutcome.SKIPPED:
            SubElement(case, "skipped")
    failures = [each for each in result.attempts if each.outcome == CaseOutcome.FAILED]
    if result.outcome == CaseOutcome.FAILED:
        last = failures.pop()
        for skipped in case.findall("skipped"):  # a retry that skipped itself
            case.remove(skipped)
        if case.find("failure") is None and case.find("error") is None:
            SubElement(case, "failure", message=_xml(result.message)).text = _xml(last.failure)
    for attempt in failures:
        _add_attempt(case, "flakyFailure" if result.flaky else "rerunFailure", attempt, result)


def _add_attempt(case: Element, tag: str, attempt: Attempt, result: Result) -> None:
    element = SubElement(case, tag, message=_xml(result.message), time=str(attempt.seconds))
    SubElement(element, "stackTrace").text = _xml(attempt.failure)
    SubElement(element, "system-out").text = _xml(attempt.output)


def _without_group(name: str) -> str:
    """xdist appends `@GROUP` to a name, after any parameters."""
    return name[: name.rfind("@")] if name.rfind("@") > name.rfind("]") else name


def _same_end(one: str, other: str) -> bool:
    return f".{one}".endswith(f".{other}") or f".{other}".endswith(f".{one}")


def _xml(text: str) -> str:
    return _NOT_XML.sub("?", text)
