"""Writing a build into `dist/`, with its archive, checksums and receipt, and reading it back."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.config.schema.binary import Binary
from nox_tiers.provision.binary.bundle import checksum_file, verify_checksum
from nox_tiers.provision.binary.cached import ensure_binary
from nox_tiers.provision.binary.receipt import receipt_for
from nox_tiers.provision.binary.target import Target
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import digest_of, remove, sha256_of
from nox_tiers.system.git import commit
from nox_tiers.system.platforms import EXE, Platform


class Dist(NamedTuple):
    """Where a platform's build lies in `dist/`."""

    folder: Path
    executable: Path
    archive: Path
    receipt: Path

    @classmethod
    def of(cls, root: Path, binary: Binary, platform: Platform) -> "Dist":
        folder = root / "dist" / f"{binary.name}-{platform.name}"
        archive = folder.with_name(folder.name + platform.archive_suffix)
        receipt = folder.with_name(f"{folder.name}.receipt.json")
        return cls(folder, folder / f"{binary.name}{EXE}", archive, receipt)


def write_release(target: Target, *, rebuild: bool, any_stamp: bool) -> Dist:
    """All is made beside the old result, which is replaced only once nothing can fail."""
    built = ensure_binary(target, again=rebuild)
    stamp = commit(target.root)
    if (target.embeds_commit or built.reads.asked_git) and built.stamp != stamp:
        if any_stamp:
            stamp = built.stamp
        else:
            built = ensure_binary(target, again=True)
    dist = Dist.of(target.root, target.binary, target.platform)
    with target.cache.holding("work", digest_of(dist.folder)), _drafts(dist) as drafts:
        folder = drafts / dist.folder.name
        shutil.copytree(built.entry.path / "bundle", folder, symlinks=True)
        kind = "zip" if dist.archive.suffix == ".zip" else "gztar"
        archive = Path(shutil.make_archive(str(folder), kind, drafts, folder.name))
        launcher = dist.executable.relative_to(target.root).as_posix()
        _write_checksum(checksum_file(folder), folder / dist.executable.name, launcher)
        _write_checksum(checksum_file(archive), archive, archive.name)
        receipt = msgspec.json.encode(receipt_for(target, built, stamp), order="deterministic")
        (drafts / dist.receipt.name).write_bytes(receipt)

        # In this order, a kill at any point leaves nothing that passes for something else.
        checksums = [checksum_file(dist.folder), checksum_file(dist.archive)]
        for old in (*checksums, dist.archive, dist.folder):
            with ignoring(FileNotFoundError):
                old.rename(drafts / f"old-{old.name}")
        for new in (dist.receipt, dist.folder, dist.archive, *checksums):
            (drafts / new.name).replace(new)
    return dist


def unpack_download(dist: Dist) -> None:
    """Make the folder from an archive that came alone, as it does between CI jobs."""
    from nox_tiers.provision.archive import unpack  # late: tarfile and zipfile are slow to import

    verify_checksum(dist.archive, checksum_file(dist.archive))
    with _drafts(dist) as drafts:
        unpack(dist.archive, drafts)
        if not (drafts / dist.folder.name).is_dir():
            cause = f"{dist.archive} holds no folder {dist.folder.name}."
            raise PrerequisiteError(cause, "Remove it, or run `tiers build`.")
        (drafts / dist.folder.name).rename(dist.folder)


@contextlib.contextmanager
def _drafts(dist: Dist) -> Iterator[Path]:
    drafts = dist.folder.with_name(f".{dist.folder.name}.draft")
    remove(drafts)
    drafts.mkdir(parents=True)
    try:
        yield drafts
    finally:
        remove(drafts)


def _write_checksum(target: Path, file: Path, shown: str) -> None:
    target.write_bytes(f"{sha256_of(file)}  {shown}\n".encode())
