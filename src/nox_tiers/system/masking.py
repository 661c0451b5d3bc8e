"""Masking secrets in text and in streams, however a program cut or escaped them."""

import codecs
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nox_tiers.system.secret_search import Match, Search

MASK = b"***"
# Eight hex digits turn up by chance in a large output, and twelve do not. Twelve is also as much
# as pytest keeps of each end of a long value.
_SEEN_LENGTH = 12
# Bounds the memory that matches take in an output that is full of secrets.
_BLOCK = 1 << 16
_MOST_HELD = 1024  # more than any piece of a secret takes, however it is escaped


def wide_encoding_of(start: bytes) -> str | None:
    """UTF-16 or UTF-32, by the mark that begins a file. Windows PowerShell's `>` writes UTF-16."""
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        if start.startswith("\ufeff".encode(encoding)):
            return encoding
    return None


class Masker:
    """Masks named values, and remembers in `seen` which of them it has met beyond doubt."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self.seen: set[str] = set()
        self._secrets = {name: value for name, value in secrets.items() if value}
        self._search: Search | None = None
        if self._secrets:
            from nox_tiers.system import secret_search  # late: most runs have no secret

            self._search = secret_search.search_for(tuple(self._secrets.items()))

    @property
    def has_secrets(self) -> bool:
        return self._search is not None

    def finds_any(self, data: bytes) -> bool:
        return self._search is not None and self._search.finds_any(data)

    def text(self, text: str) -> str:
        data = text.encode(errors="replace")
        if self.finds_any(data):
            data = b"".join(self.chunks([data]))
        return data.decode(errors="replace")

    def values(self, value: Any) -> Any:
        """A copy of JSON-like data, with each text in it masked. Keys stay as they are."""
        if isinstance(value, dict):
            return {key: self.values(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.values(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def copy(self, source: Path, target: Path, *, append: bool = False) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as reader, target.open("ab" if append else "wb") as writer:
            encoding = wide_encoding_of(reader.peek(4)) if self.has_secrets else None
            blocks = iter(lambda: reader.read(_BLOCK), b"")
            if not encoding:
                writer.writelines(self.chunks(blocks))
                return
            utf8 = (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))
            for text in codecs.iterdecode(self.chunks(utf8), "utf-8", "replace"):
                writer.write(text.encode(encoding))

    def chunks(self, chunks: Iterable[bytes], *, hold_back: bool = True) -> Iterator[bytes]:
        """The masked stream. It is the same however the input was cut.

        A terminal must echo each key at once, so it passes `hold_back=False`. A secret that
        arrives in parts then shows up to seven of its characters.
        """
        if self._search is None:
            yield from chunks
            return
        stream = _Stream(self._search, self._secrets, self.seen)
        for chunk in chunks:
            blocks = (chunk[start : start + _BLOCK] for start in range(0, len(chunk), _BLOCK))
            yield b"".join(stream.feed(block, hold_back=hold_back) for block in blocks)
        yield stream.feed(b"", is_last=True)


class _Stream:
    """One stream's state between two chunks."""

    def __init__(self, search: "Search", secrets: Mapping[str, str], seen: set[str]) -> None:
        self._search = search
        self._secrets = secrets
        self._seen = seen
        self._data = b""
        # How far into `_data` the output has got, and where the last mask ended.
        self._done = self._mask_end = 0

    def feed(self, block: bytes, *, hold_back: bool = True, is_last: bool = False) -> bytes:
        data = self._data + block
        parts = []
        if len(block) > _MOST_HELD and not self._search.finds_any(data):
            # The usual case: only the end of the block needs a closer look.
            parts.append(data[self._done : -_MOST_HELD])
            data = data[-_MOST_HELD:]
            self._done = self._mask_end = 0
        matches, undecided, view = self._search.scan(data, is_last=is_last)
        undecided = max(undecided, len(data) - _MOST_HELD)
        limit = undecided if hold_back else len(data)
        self._note_seen(matches)
        for start, end, _ in matches:
            if start < limit and end > self._done:
                if start >= self._mask_end:
                    parts += (data[self._done : start], MASK)
                self._done = self._mask_end = end
        parts.append(data[self._done : limit])

        kept_from = view.outside_escapes(max(0, undecided - _SEEN_LENGTH))
        self._data = data[kept_from:]
        self._done = max(self._done, limit) - kept_from
        self._mask_end -= kept_from
        return b"".join(parts)

    def _note_seen(self, matches: list["Match"]) -> None:
        runs: dict[str, tuple[int, int]] = {}
        for start, end, name in matches:
            if name in runs and start < runs[name][1]:
                start = runs[name][0]
                end = max(end, runs[name][1])
            runs[name] = start, end
            if end - start >= min(_SEEN_LENGTH, len(self._secrets[name].strip())):
                self._seen.add(name)
