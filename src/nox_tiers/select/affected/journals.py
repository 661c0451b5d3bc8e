"""From the journals of a run's processes to the footprint of each test and each test file."""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nox_tiers.inside.probe.footprint.programs import ASSUMPTION
from nox_tiers.select.affected.facts import Kind, Numbering

_FACTS = set(Kind)
_Label = tuple[str, str]  # "test", "file" or "fixture", and which one


class Footprints(NamedTuple):
    tests: dict[str, int]
    files: dict[str, int]
    """What collecting each test file depends on."""
    began: int
    """When the first pytest process began, in nanoseconds since 1970."""


@dataclass
class _Span:
    label: _Label = ("", "")
    footprint: int = 0
    needs: set[_Label] = field(default_factory=set)


class Journals:
    def __init__(self, folder: Path, numbering: Numbering) -> None:
        self._numbering = numbering
        self._pages: dict[str, list[Path]] = defaultdict(list)
        for page in sorted((folder / "journals").iterdir()):
            self._pages[page.stem].append(page)
        self._runners: dict[str, int] = {}
        self._children: dict[str, int] = {}
        self._claimed: set[str] = set()
        self._seen: set[str] = set()
        started = {}
        for name in self._pages:
            lines = set(self._lines(name))
            self._seen.update(line[3:] for line in lines if line.startswith("is\t"))
            if began := [int(line[7:]) for line in lines if line.startswith("runner\t")]:
                self._runners[name] = min(began)
            else:
                started[name] = [line for line in lines if line.startswith("started\t")]
                self._children[name] = numbering.footprint(filter(_is_fact, lines))
        for name, starts in started.items():
            for line in starts:
                self._children[name] |= self._assumed(*line.split("\t", 2)[1:])

    def footprints(self, commands: Mapping[str, list[str]]) -> Footprints:
        """`commands` holds what to assume of each of the tier's own, by its start key."""
        replays = [self._replay(name) for name in self._runners]
        shared = [self._assumed(key, ASSUMPTION.join(facts)) for key, facts in commands.items()]
        # A service or a `before` command, and xdist's controller, work for every test.
        shared += [found for name, found in self._children.items() if name not in self._claimed]
        shared += [process for process, spans in replays if not spans]
        everyone = functools.reduce(operator.or_, shared, 0)
        parts: dict[_Label, int] = defaultdict(int)
        for process, spans in replays:
            for span in spans:
                parts[span.label] |= span.footprint
                if span.label[0] != "fixture":
                    parts[span.label] |= process | everyone
        # Last, since a fixture's teardown comes after its tests, and one worker may do its work
        # for another.
        for span in (span for _, spans in replays for span in spans):
            for need in span.needs:
                parts[span.label] |= parts.get(need, 0)
        return Footprints(
            {name: found for (kind, name), found in parts.items() if kind == "test"},
            {name: found for (kind, name), found in parts.items() if kind == "file"},
            min(self._runners.values(), default=0),
        )

    def _replay(self, name: str) -> tuple[int, list[_Span]]:
        """What a pytest process did for all its tests, and each span that it finished."""
        process = _Span()
        spans, finished, facts, importing = [process], list[_Span](), list[str](), False
        left: dict[str, int] = defaultdict(int)
        moments: dict[str, int] = {}

        def add(footprint: int) -> None:
            spans[-1].footprint |= footprint
            if importing:
                process.footprint |= footprint

        for line in self._lines(name):
            if _is_fact(line):
                facts.append(line)
                continue
            if facts:
                add(self._numbering.footprint(facts))
                facts.clear()
            match line.split("\t", 2):
                case ["begin", kind, label]:
                    spans.append(_Span((kind, label)))
                    moments.clear()
                case ["end"] if len(spans) > 1:
                    finished.append(spans.pop())
                    if len(spans) > 1:
                        add(finished[-1].footprint)
                case ["importing", flag]:
                    importing = bool(flag)
                case ["needs", kind, label]:
                    spans[-1].needs.add((kind, label))
                case ["moment", moment]:
                    moments[moment] = spans[-1].footprint
                case ["leaves", moment, state]:
                    left[state] |= moments.get(moment, spans[-1].footprint)
                case ["uses", state]:
                    add(left[state])
                case ["child", child] if child not in self._runners:
                    self._claimed.add(child)
                    add(self._child(child))
                case ["started", key, assumptions]:
                    add(self._assumed(key, assumptions))
        add(self._numbering.footprint(facts))
        return process.footprint, finished

    def _child(self, name: str) -> int:
        if name in self._children:
            return self._children[name]
        return self._numbering.footprint([Kind.BLIND])

    def _assumed(self, key: str, assumptions: str) -> int:
        """Nothing needs assuming of a program that kept a journal of its own."""
        if key in self._seen or not assumptions:
            return 0
        return self._numbering.footprint(assumptions.split(ASSUMPTION))

    def _lines(self, name: str) -> Iterator[str]:
        for page in self._pages[name]:
            text = page.read_bytes().rstrip(b"\0").decode("utf-8", "surrogatepass")
            yield from text.split("\n")[:-1]


def _is_fact(line: str) -> bool:
    return line.partition("\t")[0] in _FACTS
