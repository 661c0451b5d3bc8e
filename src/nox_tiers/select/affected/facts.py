"""The things that a test can depend on. A footprint is a set of them, as the bits of a number."""

import enum
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Kind(enum.StrEnum):
    """The words of the recorder's journals."""

    RAN = "ran"
    IMPORTED = "imported"
    CODE = "code"
    """It imported the file in a Python that cannot tell which functions run."""
    READ = "read"
    LOOKED = "looked"
    LISTED = "listed"
    BENEATH = "beneath"
    """It gave the file or folder to a program that cannot be seen into, or linked to it."""
    SOUGHT = "sought"
    UNSEEN = "unseen"
    BINARY = "binary"
    COMMIT = "commit"
    BLIND = "blind"


WHOLE_PROJECT = "project"  # the reach of an unseen program; any other covers all but Python files
ABOUT_A_PATH = {
    *(Kind.RAN, Kind.IMPORTED, Kind.CODE, Kind.READ),
    *(Kind.LOOKED, Kind.LISTED, Kind.BENEATH),
}


class Fact(NamedTuple):
    kind: str
    subject: str = ""
    """A path from the project's root, a module's name, or an unseen program's reach."""
    detail: str = ""
    """A function's name, or an unseen program's."""


def parse(line: str) -> Fact:
    return Fact(*line.split("\t", 2))


class Numbering:
    """Gives each fact its bit. The place of a fact that no footprint holds is used again."""

    def __init__(self, lines: Iterable[str] = ()) -> None:
        self.lines = list(lines)
        self._numbers = {line: number for number, line in enumerate(self.lines) if line}
        self._free = [number for number, line in enumerate(self.lines) if not line][::-1]

    def footprint(self, lines: Iterable[str]) -> int:
        return footprint_of([self._number(line) for line in lines])

    def _number(self, line: str) -> int:
        if (number := self._numbers.get(line)) is None:
            if not self._free:
                self._free.append(len(self.lines))
                self.lines.append("")
            number = self._numbers[line] = self._free.pop()
            self.lines[number] = line
        return number


def footprint_of(numbers: list[int]) -> int:
    bits = bytearray(max(numbers, default=0) // 8 + 1)
    for number in numbers:
        bits[number // 8] |= 1 << number % 8
    return int.from_bytes(bits, "little")


def numbers_in(footprint: int) -> Iterator[int]:
    return (number for number, bit in enumerate(bin(footprint)[:1:-1]) if bit == "1")
