"""Searching bytes for thousands of fixed patterns at once."""

import itertools
import re
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterable

Found = tuple[int, int, int]  # a pattern's index, and its start and end in the data
Finder = Callable[[bytes], list[Found]]

# A DFA is about five times as fast as an NFA, but takes up to 400 bytes for each byte of pattern.
_MOST_BYTES_IN_DFA = 160_000


class Patterns:
    def __init__(self, patterns: Iterable[bytes], *, overlapping: bool) -> None:
        """Unless they may be `overlapping`, the leftmost match wins, and of those the longest."""
        self.sorted = sorted(patterns)
        self._longest = max(map(len, self.sorted))
        self.find = _finder(self.sorted, overlapping=overlapping)

    def unfinished_from(self, data: bytes) -> int:
        """The start of the longest end of `data` that more bytes could make into a pattern."""
        for start in range(max(0, len(data) - self._longest), len(data)):
            tail = data[start:]
            following = bisect_right(self.sorted, tail)
            if following < len(self.sorted) and self.sorted[following].startswith(tail):
                return start
        return len(data)


def plain_finder(patterns: list[bytes], *, overlapping: bool) -> Finder:
    """The same results from the standard library, but slower. `patterns` is sorted."""
    indexes = {pattern: index for index, pattern in enumerate(patterns)}
    lengths = sorted(set(map(len, patterns)), reverse=True)
    beginning = re.compile(_expression([pattern[:8] for pattern in patterns])).search

    def find(data: bytes) -> list[Found]:
        found = []
        place = 0
        while candidate := beginning(data, place):
            start = candidate.start()
            place = start + 1
            for length in lengths:
                index = indexes.get(data[start : start + length])
                if index is not None and start + length <= len(data):
                    found.append((index, start, start + length))
                    if not overlapping:
                        place = start + length
                        break
        return found

    return find


def _expression(patterns: list[bytes]) -> bytes:
    """Patterns that begin alike share a branch, or `re` would try each of them at every byte."""
    if not patterns[0]:
        return b""
    branches = []
    for first, alike in itertools.groupby(patterns, key=lambda pattern: pattern[:1]):
        branches.append(re.escape(first) + _expression([pattern[1:] for pattern in alike]))
    return b"(?:%s)" % b"|".join(branches)


if sys.version_info >= (3, 15):  # ahocorasick-rs has no wheel for it
    _finder = plain_finder
else:

    def _finder(patterns: list[bytes], *, overlapping: bool) -> Finder:
        from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

        kind = MatchKind.Standard if overlapping else MatchKind.LeftmostLongest
        implementation = Implementation.DFA
        if sum(map(len, patterns)) > _MOST_BYTES_IN_DFA:
            implementation = Implementation.ContiguousNFA
        automaton = BytesAhoCorasick(patterns, kind, implementation)
        return lambda data: automaton.find_matches_as_indexes(data, overlapping=overlapping)
