import base64
import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib

import pytest

from nox_tiers.system import secret_files
from nox_tiers.system.masking import Masker
from nox_tiers.system.secret_files import copy_if_safe

SECRET = "Zq81LmXv02RtKu73PbN5sW9dHc4Y"
LEAK = f"Authorization: Bearer {SECRET}\n".encode() * 3
CLEAN = b"nothing to hide\n" * 3
PICTURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def zipped(content, compression=zipfile.ZIP_DEFLATED, name="log.txt"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def tarred(content):
    buffer = io.BytesIO()
    member = tarfile.TarInfo("log.txt")
    member.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda content: lzma.compress(content, preset=0),
    "zip": zipped,
    "stored zip": lambda content: zipped(content, zipfile.ZIP_STORED),
    "tar.gz": lambda content: gzip.compress(tarred(content)),
    "gzip in a tar": lambda content: tarred(gzip.compress(content)),
    "second gzip member": lambda content: gzip.compress(CLEAN) + gzip.compress(content),
    "UTF-16 in a zip": lambda content: zipped(content.decode().encode("utf-16")),
}


@pytest.fixture
def masker():
    return Masker({"KEY": SECRET})


@pytest.fixture
def copy(tmp_path, masker):
    def copy_content(content):
        """The copy, or else the reason why there is none."""
        (tmp_path / "source").write_bytes(content)
        reason = copy_if_safe(masker, tmp_path / "source", tmp_path / "target")
        assert (tmp_path / "target").exists() == (reason is None)
        return reason or (tmp_path / "target").read_bytes()

    return copy_content


@pytest.mark.parametrize("name", PACKERS)
def test_an_archive_with_a_secret_is_held_back_and_the_secret_counts_as_seen(copy, masker, name):
    assert copy(PACKERS[name](LEAK)) == "holds a secret"
    assert masker.seen == {"KEY"}


@pytest.mark.parametrize("name", PACKERS)
def test_an_archive_of_clean_text_is_kept_whole(copy, name):
    packed = PACKERS[name](CLEAN)
    assert copy(packed) == packed


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (PICTURE, "is not plain text"),
        (zlib.compress(LEAK), "is not plain text"),
        (b"a log\n" * 20_000 + gzip.compress(LEAK), "is not plain text"),
        (b"\xff\xfe" + zlib.compress(LEAK * 9, 1) + bytes(4), "is not plain text"),
        (LEAK.decode().encode("utf-16-le"), "holds a secret"),
        (b"data:application/zip;base64," + base64.b64encode(zipped(LEAK)), "is not plain text"),
        (zipped(PICTURE), "holds a file that is not plain text"),
        (zipped(CLEAN, name=SECRET), "holds a secret"),
        (gzip.compress(CLEAN)[:-9], "cannot be unpacked"),
        (bz2.compress(CLEAN) + gzip.compress(LEAK), "cannot be unpacked"),
        (zipped(zipped(zipped(zipped(zipped(CLEAN))))), "is packed too many times"),
    ],
    ids=range(11),
)
def test_what_cannot_be_shown_clean_is_held_back(copy, content, reason):
    assert copy(content) == reason


def test_an_archive_that_unpacks_to_too_much_is_held_back(copy, monkeypatch):
    monkeypatch.setattr(secret_files, "_MOST_UNPACKED", 1_000_000)
    assert copy(gzip.compress(b"a" * 1_000_001)) == "unpacks to over 1 MB"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_is_masked_in_its_own_encoding(copy, encoding):
    text = "\x1b[1mcafé\x1b[0m KEY\r\n" * 5000
    masked = copy(text.replace("KEY", SECRET).encode(encoding))
    assert masked.decode(encoding) == text.replace("KEY", "***")
