"""Reading JUnit, in each runner's spelling. It streams, since a file may hold huge logs."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from nox_tiers.runners.outcome import Attempt, CaseOutcome, Result

# In characters. No page shows more of one text, or of all texts together.
LONGEST_TEXT = 200_000
ALL_TEXTS = 12_000_000
SHORTEST_TEXT = 200
_GAP = "\n[Shortened: the whole text is in the run's evidence]\n"

_FAILURES = ("failure", "error")
# Surefire's elements for other attempts, which Gradle and cargo-nextest write too.
_RETRIES = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
# ctest and GoogleTest tell by the attribute `status` or `result`, with no element.
_DID_NOT_RUN = {"disabled", "notrun", "suppressed", "skipped", "ignored", "pending", "todo"}
_FAILED = {"fail", "failed", "failure", "error"}
_GO_LOG_LINE = re.compile(r"^ +\S+\.go:\d+: (.*)", re.MULTILINE)


class JUnit(NamedTuple):
    results: list[Result]
    """As many as could be read. Tests that share a name are numbered."""
    unreadable: str | None
    """Why a file cannot be trusted."""


def read_junit(files: Iterable[Path], *, runner_passed: bool = True) -> JUnit:
    """`runner_passed` is whether the command that wrote the files exited with 0."""
    reader = _Reader(runner_passed)
    unreadable = None
    for file in files:
        try:
            reader.read(file)
        except OSError:
            unreadable = f"The runner wrote no JUnit file ({file.name})."
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            unreadable = f"The runner's JUnit file is incomplete or damaged: {file.name}: {error}."
    return JUnit(_numbered(reader.results), unreadable)


def shortened(text: str, limit: int) -> str:
    """The cause of a failure is near one end or the other, so the middle goes."""
    if len(text) <= limit + len(_GAP):
        return text
    return text[: limit // 2] + _GAP + text[-limit // 2 :]


class _Suite:
    """The cases of one suite. What some of them mean shows only when all have been read."""

    def __init__(self, attributes: dict[str, str], *, is_root: bool) -> None:
        self._attributes = attributes
        self._is_root = is_root
        self._name = attributes.get("name", "")
        self._results: list[Result] = []
        self._untimed: list[int] = []
        self._is_go = False
        self._is_one_class = True
        self.holds_suites = False

    def add(self, element: Element) -> Result | None:
        if element.tag in _FAILURES:  # of the suite itself, as when it could not be set up
            case = Element("testcase", name=self._name)
            case.append(element)
            element = case
        elif not len(element) and element.keys() in ([], ["time"]):
            return None  # an interrupted pytest writes this
        result = _result(element)
        if result.outcome == CaseOutcome.PASSED and element.get("time") == "0":
            self._untimed.append(len(self._results))
        if element.findtext("failure", "").startswith("=== RUN"):  # as gotestsum writes it
            self._is_go = True
        if element.get("classname") != self._name:
            self._is_one_class = False
        self._results.append(result)
        return result

    def results(self, *, runner_passed: bool) -> list[Result]:
        """Only some runners write a case for each attempt. With the others, such as jest and
        vitest, a name that is repeated is another test, whose pass clears no failure."""
        if not self._results and not self.holds_suites:
            return self._failure_without_a_case()
        if self._name == "pytest":
            return self._pytest_results()
        is_gradle = self._is_root and self._is_one_class and "hostname" in self._attributes
        if self._is_go or (is_gradle and runner_passed):
            return self._retried_results()
        if not self._is_root:
            self._skip_jest_todos()
        return self._results

    def _by_name(self) -> Iterable[list[Result]]:
        named: dict[str, list[Result]] = {}
        for result in self._results:
            named.setdefault(result.test, []).append(result)
        return named.values()

    def _retried_results(self) -> list[Result]:
        results = []
        for cases in self._by_name():
            failures = [case for case in cases if case.outcome == CaseOutcome.FAILED]
            if not failures:
                results += cases[-1:] if self._is_go else cases  # Go reruns a subtest's siblings
            elif cases[-1].outcome == CaseOutcome.PASSED:
                results.append(_joined(cases, cases[-1]))
            else:
                results.append(_joined(cases, failures[0]))
        return results

    def _pytest_results(self) -> list[Result]:
        """A test that fails and then fails its teardown gets two cases. pytest-rerunfailures
        adds an empty case for each failure that it retried, and leaves it out of the total."""
        has_retries = len(self._results) > self._total("tests", len(self._results))
        results = []
        for cases in self._by_name():
            *earlier, last = cases
            failures = [case for case in cases if case.outcome == CaseOutcome.FAILED]
            if failures:
                results.append(_joined(failures, failures[0]))
            elif has_retries and earlier and earlier[0].outcome == CaseOutcome.PASSED:
                retried = [Attempt(CaseOutcome.FAILED, case.seconds) for case in earlier]
                results.append(_after_failures(retried, last))
            else:
                results.append(last)
        return results

    def _skip_jest_todos(self) -> None:
        """jest-junit writes a `todo` as a pass that took no time, and leaves it out of `tests`."""
        failed = sum(result.outcome == CaseOutcome.FAILED for result in self._results)
        uncounted_failures = max(0, failed - self._total("failures", failed))
        todos = len(self._results) - uncounted_failures - self._total("tests", len(self._results))
        reason = "todo"
        if len(self._untimed) > todos:
            reason = "todo (the JUnit file does not say which of the suite's tests)"
        for index in self._untimed[: max(0, todos)]:
            skipped = CaseOutcome.SKIPPED
            test = self._results[index].test
            self._results[index] = Result(
                test, skipped, message=reason, attempts=[Attempt(skipped)]
            )

    def _failure_without_a_case(self) -> list[Result]:
        if not (self._total("failures", 0) or self._total("errors", 0)):
            return []
        message = "The suite counts failures, but names no test."
        attempt = Attempt(CaseOutcome.FAILED, failure=message)
        return [Result(self._name, CaseOutcome.FAILED, message=message, attempts=[attempt])]

    def _total(self, name: str, default: int) -> int:
        total = self._attributes.get(name, "")
        return int(total) if total.isdecimal() else default


class _Reader:
    """Builds one case at a time, and shortens each text while it arrives."""

    def __init__(self, runner_passed: bool) -> None:
        self.results: list[Result] = []
        self._runner_passed = runner_passed
        self._suites: list[_Suite] = []
        self._open: list[Element] = []
        self._pieces: list[str] = []
        self._length = 0
        self._kept = 0

    def read(self, file: Path) -> None:
        parser = ElementTree.XMLParser(target=self)
        self._open = []
        try:
            with file.open("rb") as source:
                while chunk := source.read(1 << 20):
                    parser.feed(chunk)
            parser.close()
        finally:
            while self._suites:
                self._end_suite()

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._store_text()
        tag = tag.rpartition("}")[2]
        if self._open and tag != "testcase":
            self._open.append(ElementTree.SubElement(self._open[-1], tag, attributes))
        elif tag in ("testsuites", "testsuite"):
            if self._suites:
                self._suites[-1].holds_suites = True
            self._suites.append(_Suite(attributes, is_root=not self._suites))
        elif self._suites and tag in ("testcase", *_FAILURES):
            self._open.append(Element(tag, attributes))

    def data(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text)
        if self._length > 4 * LONGEST_TEXT:
            self._pieces = [shortened("".join(self._pieces), LONGEST_TEXT)]
            self._length = LONGEST_TEXT

    def end(self, tag: str) -> None:
        self._store_text()
        if not self._open:
            if tag.rpartition("}")[2] in ("testsuites", "testsuite"):
                self._end_suite()
            return
        element = self._open.pop()
        if element.tag == "testcase" or not self._open:
            result = self._suites[-1].add(element)
            if result:
                for attempt in result.attempts:
                    self._kept += len(attempt.failure) + len(attempt.output)

    def _end_suite(self) -> None:
        self.results += self._suites.pop().results(runner_passed=self._runner_passed)

    def _store_text(self) -> None:
        if self._open and not self._open[-1].text:
            limit = LONGEST_TEXT if self._kept < ALL_TEXTS else SHORTEST_TEXT
            self._open[-1].text = shortened("".join(self._pieces), limit)
        self._pieces = []
        self._length = 0


def _result(case: Element) -> Result:
    parts = dict.fromkeys([case.get("classname"), case.get("name")])  # ctest and jest repeat it
    name = ".".join(filter(None, parts)) or "(no name)"
    seconds = _seconds(case)
    failures = [child for child in case if child.tag in _FAILURES]
    retries = [_failed_attempt(child, [child]) for child in case if child.tag in _RETRIES]
    # Node marks a failing `todo` test as both failed and skipped, and does not fail for it.
    is_todo = any(child.tag == "skipped" and child.get("type") == "todo" for child in case)
    if not is_todo and (failures or case.get("status", "").lower() in _FAILED):
        attempt = _failed_attempt(case, failures)
        told = failures[0].get("message") if failures else None
        message = _first_line(told or attempt.failure or attempt.output)
        attempts = [attempt, *retries]
        return Result(name, CaseOutcome.FAILED, seconds, message=message, attempts=attempts)
    reason = _reason_for_skip(case)
    outcome = CaseOutcome.SKIPPED if reason else CaseOutcome.PASSED
    result = Result(name, outcome, seconds, message=reason, attempts=[Attempt(outcome, seconds)])
    return _after_failures(retries, result) if retries else result


def _after_failures(failures: list[Attempt], last: Result) -> Result:
    """Only a pass clears a failure. A skip does not."""
    attempts = [*failures, *last.attempts]
    message = _first_line(failures[0].failure)
    outcome = CaseOutcome.PASSED if last.outcome == CaseOutcome.PASSED else CaseOutcome.FAILED
    return Result(last.test, outcome, last.seconds, message=message, attempts=attempts)


def _joined(cases: list[Result], deciding: Result) -> Result:
    """One test from the cases of its attempts."""
    attempts = [attempt for case in cases for attempt in case.attempts]
    message = deciding.message or cases[0].message
    return Result(
        deciding.test, deciding.outcome, deciding.seconds, message=message, attempts=attempts
    )


def _numbered(results: list[Result]) -> list[Result]:
    seen: Counter[str] = Counter()
    numbered = []
    for result in results:
        seen[result.test] += 1
        if seen[result.test] == 1:
            numbered.append(result)
        else:
            numbered.append(replace(result, test=f"{result.test} ({seen[result.test]})"))
    return numbered


def _failed_attempt(holder: Element, failures: list[Element]) -> Attempt:
    texts = []
    for failure in failures:
        text = failure.findtext("stackTrace") or failure.text or ""
        texts.append(text.strip("\n") if text.strip() else failure.get("message", "")[:1000])
    output = holder.findtext("system-out", "") + holder.findtext("system-err", "")
    return Attempt(CaseOutcome.FAILED, _seconds(holder), "\n".join(texts), output)


def _reason_for_skip(case: Element) -> str:
    """Empty for a test that ran."""
    skipped = case.find("skipped")
    if skipped is None:
        for attribute in ("status", "result"):
            state = case.get(attribute, "").lower()
            if state in _DID_NOT_RUN:
                return "not run" if state == "notrun" else state
        return "the file ran no tests" if _stands_for_a_file(case) else ""
    message = skipped.get("message") or skipped.text or ""
    if message == "collection skipped":  # pytest's words for a module, whose reason is in the text
        message = (skipped.text or message).rpartition("Skipped: ")[2]
        message = message.removesuffix(")").rstrip("'\"")
    if message.startswith("=== RUN"):  # gotestsum gives the test's whole log; t.Skip writes last
        message = "".join(_GO_LOG_LINE.findall(message)[-1:])
    reason = _first_line(message)
    if reason in ("", "true"):  # Node's word for a bare `skip` or `todo`
        reason = "no reason given"
    for label in ("xfail", "todo"):
        if label in skipped.get("type", ""):
            return f"{label}: {reason}"
    return reason


def _stands_for_a_file(case: Element) -> bool:
    """Node reports a file in which no test ran, as when a filter matched none, as a pass."""
    name = case.get("name", "")
    if case.get("classname") != "test":
        return False
    # Older versions of Node give no `file`, and name the case by its absolute path.
    file = case.get("file", name if Path(name).is_absolute() else "")
    return name.endswith((".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")) and file.endswith(name)


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip()[:1000]


def _seconds(element: Element) -> float:
    try:
        seconds = float(element.get("time", 0))
    except ValueError:
        return 0
    return seconds if math.isfinite(seconds) else 0
