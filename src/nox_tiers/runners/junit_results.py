"""Each test's result and failure text from a JUnit file, which may hold huge logs."""

import math
from pathlib import Path
from xml.etree import ElementTree

from nox_tiers.runners.junit import case_of
from nox_tiers.runners.outcome import Attempt, CaseOutcome, Result
from nox_tiers.system.console import ignoring

# In characters. No page shows more of one text, or of all texts together.
LONGEST_TEXT, ALL_TEXTS, SHORTEST_TEXT = 200_000, 12_000_000, 200
# Surefire's elements for earlier attempts, which cargo-nextest writes too.
_RETRIED = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_GAP = "\n[Shortened: the whole text is in the run's evidence]\n"


def shortened(text: str, limit: int) -> str:
    """The cause of a failure is near one end or the other, so the middle goes."""
    if len(text) <= limit + len(_GAP):
        return text
    return text[: limit // 2] + _GAP + text[-limit // 2 :]


def junit_results(file: Path) -> list[Result]:
    """As much as can be read. The run's report already says if the file is absent or damaged."""
    reader = _Reader()
    parser = ElementTree.XMLParser(target=reader)
    unreadable = (OSError, ElementTree.ParseError, LookupError, ValueError)
    with ignoring(*unreadable), file.open("rb") as source:
        while chunk := source.read(1 << 20):
            parser.feed(chunk)
        parser.close()
    return reader.results


class _Reader:
    """Builds one case at a time, and shortens each text while it arrives."""

    def __init__(self) -> None:
        self.results: list[Result] = []
        self._open: list[ElementTree.Element] = []
        self._pieces: list[str] = []
        self._length = self._kept = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._store_text()
        if self._open:
            self._open.append(ElementTree.SubElement(self._open[-1], tag, attributes))
        elif tag == "testcase" and attributes.get("name"):
            self._open.append(ElementTree.Element(tag, attributes))

    def data(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text)
        if self._length > 4 * LONGEST_TEXT:
            self._pieces = [shortened("".join(self._pieces), LONGEST_TEXT)]
            self._length = LONGEST_TEXT

    def end(self, tag: str) -> None:
        self._store_text()
        if len(self._open) == 1:
            self.results.append(result := _result(self._open[0]))
            self._kept += sum(len(each.failure) + len(each.output) for each in result.attempts)
        del self._open[-1:]

    def _store_text(self) -> None:
        if self._open and not self._open[-1].text:
            limit = LONGEST_TEXT if self._kept < ALL_TEXTS else SHORTEST_TEXT
            self._open[-1].text = shortened("".join(self._pieces), limit)
        self._pieces, self._length = [], 0


def _result(element: ElementTree.Element) -> Result:
    case, seconds = case_of(element), _seconds(element)
    attempts = [_failed_attempt(child, [child]) for child in element if child.tag in _RETRIED]
    message = case.reason
    if case.outcome == CaseOutcome.FAILED:
        failures = [child for child in element if child.tag in ("failure", "error")]
        attempts.insert(0, _failed_attempt(element, failures))
        message = failures[0].get("message") or attempts[0].failure
    else:
        attempts.append(Attempt(case.outcome, seconds))
    first_line = message.strip().partition("\n")[0][:1000]
    return Result(case.name, case.outcome, seconds, message=first_line, attempts=attempts)


def _failed_attempt(holder: ElementTree.Element, failures: list[ElementTree.Element]) -> Attempt:
    texts = [(each.text or "").strip("\n") or each.get("message", "")[:1000] for each in failures]
    output = "".join(holder.findtext(stream, "") for stream in ("system-out", "system-err"))
    return Attempt(CaseOutcome.FAILED, _seconds(holder), "\n".join(texts), output)


def _seconds(element: ElementTree.Element) -> float:
    with ignoring(ValueError):
        if math.isfinite(seconds := float(element.get("time", 0))):
            return seconds
    return 0
