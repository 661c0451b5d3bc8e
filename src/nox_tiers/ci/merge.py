"""One JUnit file for a whole event, and one coverage report for each tier that has a floor."""

import shutil
import tempfile
import xml.sax
from collections import Counter
from pathlib import Path
from typing import IO
from xml.sax.handler import ContentHandler
from xml.sax.saxutils import XMLGenerator, quoteattr
from xml.sax.xmlreader import AttributesImpl

import msgspec

from nox_tiers.ci.proof import Proof
from nox_tiers.runners.coverage import Coverage, Point
from nox_tiers.system import console
from nox_tiers.system.files import remove, write_atomically

_TOTALS = {"testcase": "tests", "failure": "failures", "error": "errors", "skipped": "skipped"}


def write_merged(root: Path, event: str, proofs: list[Proof]) -> Path:
    folder = root / ".tiers" / f"gate-{event}"
    remove(folder)
    write_atomically(folder.with_name(".gitignore"), b"*\n")
    folder.mkdir()
    totals: Counter[str] = Counter()
    # An element's totals come before its content, so the content waits in a file.
    with tempfile.TemporaryFile(dir=folder) as suites:
        for proof in proofs:
            for run in proof.runs:
                shard = f", shard {run.shard}" if proof.shards > 1 else ""
                totals += _add_suite(run.folder / "junit.xml", f"{proof.target}{shard}", suites)
            if proof.coverage:
                place = folder / proof.target.variant.folder / proof.target.platform
                write_atomically(place / "coverage.json", _coverage_json(proof.coverage))
        with (folder / "junit.xml").open("wb") as merged:
            _enclose(suites, "testsuites", event, totals, merged)
    return folder


class _Cases(ContentHandler):
    """Copies the named cases of a JUnit file piece by piece, since one may hold a huge log."""

    def __init__(self, target: IO[bytes]) -> None:
        self.writer = XMLGenerator(target, "utf-8", short_empty_elements=True)
        self.totals: Counter[str] = Counter()
        self._depth = 0
        self._counted: set[str] = set()

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        if not self._depth:
            if name != "testcase" or "name" not in attrs:
                return
            self._counted = set()
        if name in _TOTALS and name not in self._counted:
            self._counted.add(name)
            self.totals[_TOTALS[name]] += 1
        self._depth += 1
        self.writer.startElement(name, attrs)

    def endElement(self, name: str) -> None:
        if self._depth:
            self._depth -= 1
            self.writer.endElement(name)

    def characters(self, content: str) -> None:
        if self._depth:
            self.writer.characters(content)


def _add_suite(junit: Path, name: str, target: IO[bytes]) -> Counter[str]:
    """One for each run, named so that a test that ran on several platforms can be told apart."""
    with tempfile.TemporaryFile() as content:
        cases = _Cases(content)
        try:
            if junit.is_file():
                with junit.open("rb") as source:
                    xml.sax.parse(source, cases)
        except (xml.sax.SAXException, LookupError, ValueError) as error:
            console.warn(f"{junit} is left out of the merged JUnit: {error}.")
            return Counter()
        cases.writer.endDocument()
        _enclose(content, "testsuite", name, cases.totals, target)
    return cases.totals


def _enclose(content: IO[bytes], tag: str, name: str, totals: Counter[str], out: IO[bytes]) -> None:
    counts = " ".join(f'{total}="{totals[total]}"' for total in _TOTALS.values())
    out.write(f"<{tag} name={quoteattr(name)} {counts}>".encode())
    content.seek(0)
    shutil.copyfileobj(content, out)
    out.write(f"</{tag}>".encode())


def _coverage_json(coverage: Coverage) -> bytes:
    """In the words of coverage.py's own report."""

    def listed(state: str, points: set[Point]) -> dict[str, object]:
        return {
            f"{state}_lines": sorted(point for point in points if isinstance(point, int)),
            f"{state}_branches": sorted(point for point in points if isinstance(point, tuple)),
        }

    files = {
        name: listed("executed", file.executed) | listed("missing", file.possible - file.executed)
        for name, file in sorted(coverage.files.items())
    }
    return msgspec.json.encode({"files": files, "totals": {"percent_covered": coverage.percent}})
