"""Finding the pieces of secrets in bytes: as the bytes stand, and with their escapes undone."""

import functools
from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from nox_tiers.system.secret_forms import SHORTEST_PART, encoded, encodings, escapes, pieces
from nox_tiers.system.secret_patterns import Found, Patterns

_SHORTEST_UNESCAPED = 5


class Match(NamedTuple):
    start: int
    end: int
    name: str


class Progress(NamedTuple):
    matches: list[Match]
    undecided: int
    """Where a piece may have begun that more bytes would complete."""
    view: "Unescaped"


class Unescaped:
    """Bytes with their escapes undone, and the way from a place in them back to the original."""

    def __init__(self, data: bytes, found: list[Found], meanings: list[bytes]):
        self._escapes = found
        self._ends: list[int] = []  # where each escape's meaning ends in `plain`
        parts: list[bytes] = []
        taken = length = 0
        for index, start, end in found:
            parts += (data[taken:start], meanings[index])
            length += start - taken + len(meanings[index])
            self._ends.append(length)
            taken = end
        self._meanings = meanings
        self.plain = b"".join([*parts, data[taken:]])

    def origin(self, place: int) -> tuple[int, int]:
        """The start and end of the byte or escape that `plain[place]` comes from."""
        passed = bisect_right(self._ends, place)
        if passed < len(self._ends):
            index, start, end = self._escapes[passed]
            if place >= self._ends[passed] - len(self._meanings[index]):
                return start, end
        if passed:
            place += self._escapes[passed - 1][2] - self._ends[passed - 1]
        return place, place + 1

    def outside_escapes(self, place: int) -> int:
        """`place` in the original, moved back to the start of the escape that it would split."""
        before = bisect_right(self._escapes, place, key=lambda escape: escape[1])
        if before and place < self._escapes[before - 1][2]:
            return self._escapes[before - 1][1]
        return place


class _Escapes(Patterns):
    def __init__(self, meanings: Mapping[bytes, bytes]) -> None:
        super().__init__(meanings, overlapping=False)
        self.meanings = [meanings[escape] for escape in self.sorted]

    def undo(self, data: bytes) -> bytes:
        return Unescaped(data, self.find(data), self.meanings).plain


class Search:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        text = "".join(secrets.values())
        meanings = _meanings_of_escapes(text + text.upper() + text.lower())
        self._escapes = _Escapes(meanings)
        # JSON is full of backslashes, and `bytes.replace` drops them far faster than a search.
        self._escapes_but_backslashes = _Escapes(
            {text: means for text, means in meanings.items() if text.replace(b"\\", b"") != means}
        )
        self._names: dict[bytes, str] = {}
        for name, secret in secrets.items():
            for piece in pieces(secret):
                self._names |= dict.fromkeys(self._forms(piece), name)
        self._names_in_any_case = {form.lower(): name for form, name in self._names.items()}
        self._pieces = Patterns(self._names_in_any_case, overlapping=True)
        self._has_backslash = any("\\" in secret for secret in secrets.values())

    def _forms(self, text: str) -> set[bytes]:
        piece = encoded(text)
        forms = {piece, *encodings(text)}
        # A secret may itself hold what looks like an escape, and the search will undo that too.
        plain = self._escapes.undo(piece)
        if len(plain) >= min(len(piece), _SHORTEST_UNESCAPED):
            forms.add(plain)
        else:
            forms.add(piece.replace(b"\\", b"\\\\"))
        return forms

    def _find(self, data: bytes) -> list[Match]:
        matches = []
        for index, start, end in self._pieces.find(data.lower()):
            name: str | None = self._names_in_any_case[self._pieces.sorted[index]]
            if end - start < SHORTEST_PART:  # in another case, that would be some other word
                name = self._names.get(data[start:end])
            if name is not None:
                matches.append(Match(start, end, name))
        return matches

    def finds_any(self, data: bytes) -> bool:
        undone = self._escapes_but_backslashes.undo(data)
        if self._find(undone.replace(b"\\", b"")):
            return True
        # Undoing may have broken a piece that was there as it stood.
        return (undone != data or self._has_backslash) and bool(self._find(data))

    def scan(self, data: bytes, *, is_last: bool) -> Progress:
        settled = len(data) if is_last else self._escapes.unfinished_from(data)
        found = self._escapes.find(data)
        while found and found[-1][2] > settled:  # more bytes may make it another escape
            settled = min(settled, found.pop()[1])
        view = Unescaped(data[:settled], found, self._escapes.meanings)
        matches = self._find(data)
        if found:
            for start, end, name in self._find(view.plain):
                matches.append(Match(view.origin(start)[0], view.origin(end - 1)[1], name))
        undecided = len(data)
        if not is_last:
            in_view = view.origin(self._pieces.unfinished_from(view.plain.lower()))[0]
            undecided = min(in_view, self._pieces.unfinished_from(data.lower()))
        return Progress(sorted(matches), undecided, view)


@functools.lru_cache(maxsize=2)  # the console and the run each mask the same secrets
def search_for(secrets: tuple[tuple[str, str], ...]) -> Search:
    return Search(dict(secrets))


def _meanings_of_escapes(secrets: str) -> dict[bytes, bytes]:
    """Only escapes of the secrets' own characters matter, and of the two signs in base64."""
    # A backslash means nothing, so that it does not matter which signs a tool quotes, or how often.
    merged = {"\\": ""}
    if " " in secrets:
        merged["+"] = " "  # HTML forms write a space as a plus
    meanings = {character.encode(): meaning.encode() for character, meaning in merged.items()}
    for character in sorted({*secrets, *"\\+/"} - {"\r", "\n"}):
        meanings |= dict.fromkeys(escapes(character), encoded(merged.get(character, character)))
    return meanings
