"""Which files can be masked, and which can be shown to hold no secret. No other may be uploaded."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from nox_tiers.system.masking import Masker, wide_encoding_of

_BLOCK = 1 << 16
_MOST_UNPACKED = 100_000_000  # bytes of one file, which a small archive can pass at once
_MOST_LEVELS = 4  # a `.tar.gz` has two
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
# A zip or a gzip in a `data:` URL, as in Playwright's HTML report.
_EMBEDDED_ARCHIVE = re.compile(rb";base64,(?:UEsDB|H4sI)")
_HOLDS_A_SECRET = "holds a secret"
_DAMAGE = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError),
)


class _CannotInspectError(Exception):
    pass


def copy_if_safe(masker: Masker, source: Path, target: Path) -> str | None:
    """Copy text masked, and an archive of clean text as it is. Or else return why not."""
    with source.open("rb") as file:
        doubts = [] if _is_text(file) else list(_Inspection(masker).doubts(file, 0))
    if doubts:
        return _HOLDS_A_SECRET if _HOLDS_A_SECRET in doubts else doubts[0]
    masker.copy(source, target)  # a clean archive has nothing to mask, and comes through whole
    return None


class _Inspection:
    """It reads on after a doubt, so that the masker sees each canary that can be seen."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._room = _MOST_UNPACKED

    def doubts(self, file: IO[bytes], level: int) -> Iterator[str]:
        if self._holds_a_secret(file):  # also in an archive's names and comments
            yield _HOLDS_A_SECRET
        if _is_text(file):
            return
        try:
            for part in self._parts(file, level):
                yield from self.doubts(part, level + 1)
        except _CannotInspectError as reason:
            yield str(reason)
        except _DAMAGE:
            yield "cannot be unpacked"

    def _holds_a_secret(self, file: IO[bytes]) -> bool:
        """Whether masking would change it."""
        plain = hashlib.sha256()
        for block in _blocks_as_utf8(file):
            plain.update(block)
        masked = hashlib.sha256()
        for block in self._masker.chunks(_blocks_as_utf8(file)):
            masked.update(block)
        return plain.digest() != masked.digest()

    def _parts(self, file: IO[bytes], level: int) -> Iterator[IO[bytes]]:
        file.seek(0)
        start = file.read(512)
        file.seek(0)
        if level == _MOST_LEVELS:
            raise _CannotInspectError("is packed too many times")
        if start.startswith(b"\x1f\x8b"):
            yield self._unpacked(gzip.GzipFile(fileobj=file, mode="rb"))
        elif start.startswith(b"BZh"):
            yield self._decompressed(bz2.BZ2Decompressor(), file)
        elif start.startswith(b"\xfd7zXZ"):
            yield self._decompressed(lzma.LZMADecompressor(), file)
        elif start.startswith(b"PK"):
            archive = zipfile.ZipFile(file)
            for entry in archive.infolist():
                yield self._unpacked(archive.open(entry))
        elif start[257:262] == b"ustar":
            with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as tar:
                for member in tar:
                    if member.isfile() and (content := tar.extractfile(member)):
                        yield self._unpacked(content)
        else:
            subject = "holds a file that " if level else ""
            raise _CannotInspectError(f"{subject}is not plain text")

    def _unpacked(self, packed: IO[bytes] | gzip.GzipFile) -> IO[bytes]:
        with packed:
            return self._counted(packed.read(self._room + 1))

    def _decompressed(
        self, decompressor: bz2.BZ2Decompressor | lzma.LZMADecompressor, file: IO[bytes]
    ) -> IO[bytes]:
        """Not with `bz2.open` or `lzma.open`, which pass over whatever follows the stream."""
        content = self._counted(decompressor.decompress(file.read(self._room), self._room + 1))
        if not decompressor.eof or decompressor.unused_data:
            raise EOFError
        return content

    def _counted(self, content: bytes) -> IO[bytes]:
        if len(content) > self._room:
            raise _CannotInspectError(f"unpacks to over {_MOST_UNPACKED // 1_000_000} MB")
        self._room -= len(content)
        return io.BytesIO(content)


def _blocks_as_utf8(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    encoding = wide_encoding_of(file.read(4))
    file.seek(0)
    blocks = iter(lambda: file.read(_BLOCK), b"")
    if not encoding:
        return blocks
    return (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))


def _is_text(file: IO[bytes]) -> bool:
    """UTF-8, UTF-16 or UTF-32, or mostly ASCII in an older encoding. Packed data is not."""
    try:
        return all(map(_is_text_block, _blocks_as_utf8(file)))
    finally:
        file.seek(0)


def _is_text_block(block: bytes) -> bool:
    if b"\0" in block or _EMBEDDED_ARCHIVE.search(block):
        return False
    # A block may begin or end inside a character.
    invalid = block.decode(errors="replace").strip("\ufffd").count("\ufffd")
    return not invalid or (invalid < len(block) / 5 and not _CONTROL_CHARACTER.search(block))
