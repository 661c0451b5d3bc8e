"""Unpacking an archive that may be damaged or hostile."""

import contextlib
import errno
import gzip
import os
import shutil
import stat
import sys
import time
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING

from nox_tiers.system.errors import PrerequisiteError

if TYPE_CHECKING or sys.version_info >= (3, 11, 4):
    import tarfile
else:  # such as Debian 12's 3.11.2, whose own has no filters
    from backports import tarfile

SUFFIXES = (".tar.gz", ".tgz", ".zip")
MAX_UNPACKED_BYTES = 4 * 1024**3
MAX_ENTRIES = 200_000
_CHUNK = 1024**2
_MAX_LINK_BYTES = 4096
_DAMAGE = (
    EOFError,
    UnicodeError,
    gzip.BadGzipFile,
    zlib.error,
    zipfile.BadZipFile,
    tarfile.TarError,
)
# An offset before the start, or entries that cannot all exist. A full disk is not among these.
_NONSENSE = (errno.EINVAL, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ELOOP)


class _Refusal(Exception):
    pass


def unpack(archive: Path, target: Path) -> None:
    """Unpack into `target`, keeping modes and inner links. After an error, discard `target`."""
    if not archive.name.lower().endswith(SUFFIXES):
        fix = f"Use one of: {', '.join(SUFFIXES)}."
        raise PrerequisiteError(f"{archive.name} is not an archive that can be unpacked.", fix)
    target.mkdir(parents=True, exist_ok=True)
    guard = _Guard(target.resolve())
    try:
        (_unzip if archive.name.lower().endswith(".zip") else _untar)(archive, guard)
        guard.check_links()
    except (_Refusal, tarfile.FilterError) as error:
        fix = "Do not use it, and tell whoever made it."
        raise PrerequisiteError(f"{archive.name} is refused: {error}.", fix) from None
    except (*_DAMAGE, OSError) as error:
        if not isinstance(error, _DAMAGE) and error.errno not in _NONSENSE:
            raise
        cause = f"{archive.name} is truncated or damaged: {error}."
        raise PrerequisiteError(cause, "Download or build it again.") from None


class _Guard:
    """tarfile's filter for data, and our limits, for the entries of either format."""

    def __init__(self, target: Path) -> None:
        self.target = target
        self._links: set[PurePosixPath] = set()
        self._bytes = self._entries = 0

    def admit(self, member: tarfile.TarInfo, folder: str = "") -> tarfile.TarInfo:
        self.count(member.size)
        self._entries += 1
        if self._entries > MAX_ENTRIES:
            raise _Refusal(f"it has more than {MAX_ENTRIES:,} entries")
        spelled = PureWindowsPath(member.name)  # knows both kinds of slash, and drives
        if spelled.anchor or ".." in spelled.parts:
            raise _Refusal(f"the entry {member.name!r} leaves the folder")
        path = PurePosixPath(member.name)
        # Before Python 3.13.4, a long chain of links could lead the filter astray.
        if self._links.intersection((path, *path.parents)):
            raise _Refusal(f"the entry {member.name!r} would be written through a link")
        if member.islnk() and not (self.target / member.linkname).is_file():
            raise _Refusal(f"the link {member.name!r} points at no file in the archive")
        if member.issym():
            self._links.add(path)
        try:
            return tarfile.data_filter(member, str(self.target))
        except (tarfile.AbsoluteLinkError, tarfile.LinkOutsideDestinationError):
            raise _Refusal(f"the link {member.name!r} leaves the folder") from None

    def count(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_UNPACKED_BYTES:
            raise _Refusal(f"it unpacks to more than {MAX_UNPACKED_BYTES / 1024**3:g} GiB")

    def check_links(self) -> None:
        """A later link can change where an earlier one leads."""
        for link in self._links:
            if not Path(os.path.realpath(self.target / link)).is_relative_to(self.target):
                raise _Refusal(f"the link {str(link)!r} leaves the folder")


def _untar(archive: Path, guard: _Guard) -> None:
    with gzip.open(archive) as stream, tarfile.TarFile(fileobj=stream, copybufsize=_CHUNK) as tar:
        # Entry by entry, so that the archive is inflated only once.
        tar.extractall(guard.target, members=iter(tar), filter=guard.admit)
        # tarfile takes a bad or missing header for the end, and gzip checks its CRC only there.
        if stream.tell() < tar.offset + tarfile.BLOCKSIZE:
            raise EOFError("it has no end marker")
        while padding := stream.read(_CHUNK):
            guard.count(len(padding))
            if padding.strip(b"\0"):
                raise tarfile.ReadError("an entry's header cannot be read")


def _unzip(archive: Path, guard: _Guard) -> None:
    with _readable_zip(archive) as bundle:
        for entry in bundle.infolist():
            member = guard.admit(_as_tar_member(bundle, entry))
            path = guard.target / member.name
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if member.issym():
                path.symlink_to(member.linkname)
            elif member.isfile():
                with bundle.open(entry) as source, path.open("wb") as file:
                    shutil.copyfileobj(source, file, _CHUNK)
                path.chmod(member.mode)
                os.utime(path, (modified := time.mktime((*entry.date_time, 0, 0, -1)), modified))


@contextlib.contextmanager
def _readable_zip(archive: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as bundle:
            yield bundle
    except RuntimeError as error:  # a password, or a compression that zipfile lacks
        raise zipfile.BadZipFile(error) from None


def _as_tar_member(bundle: zipfile.ZipFile, entry: zipfile.ZipInfo) -> tarfile.TarInfo:
    member = tarfile.TarInfo(entry.filename.replace("\\", "/"))  # PowerShell 5 writes backslashes
    mode = entry.external_attr >> 16
    member.size = entry.file_size
    member.mode = stat.S_IMODE(mode) or 0o644
    if member.name.endswith("/"):
        member.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(mode):
        with bundle.open(entry) as link:
            member.type = tarfile.SYMTYPE
            member.linkname = link.read(_MAX_LINK_BYTES).decode()
    return member
