"""Writing a build into `dist/`, with its archive, checksums and receipt, and reading it back."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from nox_tiers.config.placeholders import fill
from nox_tiers.config.schema.binary import BUILD_SECONDS, Binary
from nox_tiers.provision.binary.bundle import checksum_file, prove_it_starts, verify_checksum
from nox_tiers.provision.binary.cached import ensure_binary
from nox_tiers.provision.binary.receipt import receipt_for
from nox_tiers.provision.binary.target import Target, private_home
from nox_tiers.system import console, process
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import digest_of, make_executable, remove, rename, sha256_of
from nox_tiers.system.git import commit
from nox_tiers.system.masking import Masker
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


class Signing(NamedTuple):
    command: list[str]
    secrets: dict[str, str]


def write_release(
    target: Target, signing: Signing | None, *, rebuild: bool, any_stamp: bool
) -> Dist:
    """All is made beside the old result, which is replaced only once nothing can fail."""
    built = ensure_binary(target, again=rebuild, any_stamp=any_stamp)
    stamp = built.stamp if target.holds_commit(built.reads) else commit(target.root)
    dist = Dist.of(target.root, target.binary, target.platform)
    with target.cache.holding("work", digest_of(dist.folder)), _drafts(dist) as drafts:
        folder = drafts / dist.folder.name
        shutil.copytree(built.entry.path / "bundle", folder, symlinks=True)
        if signing:
            _sign(folder / dist.executable.name, signing, target)
        kind = "zip" if dist.archive.suffix == ".zip" else "gztar"
        archive = Path(shutil.make_archive(str(folder), kind, drafts, folder.name))
        launcher = dist.executable.relative_to(target.root).as_posix()
        _write_checksum(checksum_file(folder), folder / dist.executable.name, launcher)
        _write_checksum(checksum_file(archive), archive, archive.name)
        receipt = receipt_for(target, built.reads, folder, stamp, signed=bool(signing))
        (drafts / dist.receipt.name).write_bytes(
            msgspec.json.encode(receipt, order="deterministic")
        )

        # In this order, a kill at any point leaves nothing that passes for something else.
        checksums = [checksum_file(dist.folder), checksum_file(dist.archive)]
        for old in (*checksums, dist.archive, dist.folder):
            with ignoring(FileNotFoundError):
                rename(old, drafts / f"old-{old.name}")
        for new in (dist.receipt, dist.folder, dist.archive, *checksums):
            rename(drafts / new.name, new)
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
        rename(drafts / dist.folder.name, dist.folder)


def _sign(executable: Path, signing: Signing, target: Target) -> None:
    """In a home that is removed afterwards, since the command may write its key there."""
    fix = "Check `binary.sign` and its secrets. Nothing was written to dist/."
    with console.step(f"Signing {executable.name}"), tempfile.TemporaryDirectory() as scratch:
        env = private_home(target, Path(scratch)) | signing.secrets
        env["PATH"] = os.environ.get("PATH", "")
        places = {"binary": str(executable), "project": str(target.root), "home": env["HOME"]}
        command = [fill(word, places) for word in signing.command]
        command[0] = shutil.which(command[0]) or command[0]
        try:
            done = process.run(command, env=env, cwd=target.root, timeout=BUILD_SECONDS)
        except OSError as error:
            raise PrerequisiteError(
                f"Signing failed: {command[0]}: {error.strerror}", fix
            ) from None
        if done.returncode:
            # Masked before it is cut, or a part of a secret could pass.
            log = process.tail(Masker(signing.secrets).text(done.stdout + done.stderr))
            raise PrerequisiteError(f"Signing failed (exit {done.returncode}):\n{log}", fix)
    if not executable.is_file():
        raise PrerequisiteError("`binary.sign` left no file at {binary}.", fix)
    make_executable(executable)  # a signer may write a new file
    prove_it_starts(executable, target.binary)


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
