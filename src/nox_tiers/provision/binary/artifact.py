"""A shipped binary: taking a copy, and what its files say of its platform, glibc and libraries."""

import shutil
import struct
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from packaging.version import Version

from nox_tiers.provision.archive import SUFFIXES, unpack
from nox_tiers.provision.binary.bundle import bundle_of, checksum_file, verify_checksum
from nox_tiers.system import console
from nox_tiers.system.errors import PrerequisiteError, TiersError
from nox_tiers.system.files import make_executable, walk

_ELF = b"\x7fELF"
_PYINSTALLER = b"MEI\x0c\x0b\x0a\x0b\x0e"
_ELF_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "arm64"}
_MACH_O_CPUS = {0x01000007: "x86_64", 0x0100000C: "arm64"}
_PE_MACHINES = {0x8664: "x86_64", 0xAA64: "arm64"}


def copy_artifact(artifact: Path, name: str, bundle: Path) -> Path:
    """Check the checksum, make a copy in `bundle`, and return the copy's executable."""
    if artifact.name.lower().endswith(SUFFIXES):
        checked = verify_checksum(artifact, checksum_file(artifact))
        bundle.mkdir()
        unpack(artifact, bundle)
        executable = _executable_in(bundle, name, artifact)
    else:
        original = _executable_in(artifact, name, artifact) if artifact.is_dir() else artifact
        recorded = (checksum_file(original), checksum_file(original.parent))
        checked = any(verify_checksum(original, file) for file in recorded)
        if artifact.is_dir() or bundle_of(original):
            shutil.copytree(original.parent, bundle, symlinks=True)
        else:
            bundle.mkdir()
            shutil.copy2(original, bundle)
        executable = bundle / original.name
        make_executable(executable)  # an archive keeps modes; a loose download does not
    if not checked:
        console.warn(f"There is no {checksum_file(artifact).name}, so no checksum was checked.")
    else:
        console.say("Checksum: matches")
    return executable


def _executable_in(folder: Path, name: str, artifact: Path) -> Path:
    for pattern in (name, f"{name}.exe", f"*/{name}", f"*/{name}.exe"):
        if found := [path for path in folder.glob(pattern) if path.is_file()]:
            return found[0]
    raise PrerequisiteError(f"{artifact.name} holds no `{name}`, at its top or one folder down.")


def platforms_of(executable: Path) -> list[str] | None:
    """The platforms that it was compiled for, or None for a script."""
    with executable.open("rb") as file:
        head = file.read(4096)
        try:
            if head.startswith(b"#!"):
                return None
            if head.startswith(_ELF):
                machine = ELFFile(file)["e_machine"]
                return [f"linux-{_ELF_MACHINES.get(machine, machine)}"]
            if head.startswith(b"MZ"):
                (header,) = struct.unpack_from("<I", head, 60)
                (number,) = struct.unpack_from("<H", head, header + 4)
                return [f"windows-{_PE_MACHINES.get(number, hex(number))}"]
            if head.startswith(b"\xcf\xfa\xed\xfe"):
                cpus = list(struct.unpack_from("<I", head, 4))
            elif head.startswith(b"\xca\xfe\xba\xbe"):  # universal: a table of architectures
                (count,) = struct.unpack_from(">I", head, 4)
                cpus = [struct.unpack_from(">I", head, 8 + 20 * i)[0] for i in range(count)]
            else:
                raise struct.error("it is not ELF, Mach-O, PE or a script")
        except (struct.error, ELFError) as error:
            raise TiersError(f"{executable.name} is not an executable: {error}.") from None
    return [f"darwin-{_MACH_O_CPUS.get(cpu, hex(cpu))}" for cpu in cpus]


def is_one_file_build(executable: Path) -> bool:
    return not bundle_of(executable) and _PYINSTALLER in executable.read_bytes()


def highest_glibc(bundle: Path) -> tuple[Version, str] | None:
    """The newest glibc that any file in the bundle needs, and that file."""
    needs = []
    for name, entry in walk(bundle):
        if entry.is_file(follow_symlinks=False):
            needs += [(version, name) for version in _glibc_needs(Path(entry))]
    return max(needs, default=None)


def denied_libraries(bundle: Path, globs: Sequence[str]) -> list[str]:
    return sorted(
        name for name, entry in walk(bundle) if any(fnmatchcase(entry.name, glob) for glob in globs)
    )


def missing_files(bundle: Path, executable: str, globs: Sequence[str]) -> list[str]:
    """The globs that match no file. Each may start at the bundle's folder or where PyInstaller
    puts data, so that the same globs serve a one-folder and a one-file build."""
    starts = [bundle, bundle / "_internal", bundle / f"inside {executable}"]
    return [glob for glob in globs if not any(_has_file(start, glob) for start in starts)]


def _has_file(folder: Path, glob: str) -> bool:
    """A folder that matches counts only if it holds a file."""
    paths = (path for match in folder.glob(glob) for path in (match, *match.rglob("*")))
    return any(path.is_file() for path in paths)


def _glibc_needs(path: Path) -> Iterator[Version]:
    with path.open("rb") as file:
        if file.read(4) != _ELF:
            return
        try:
            section = ELFFile(file).get_section_by_name(".gnu.version_r")
            libraries = section.iter_versions() if isinstance(section, GNUVerNeedSection) else ()
            names = [need.name for _, needs in libraries for need in needs]
        except ELFError as error:
            raise TiersError(f"{path.name} is a damaged ELF file: {error}.") from None
    for name in names:
        # The one need that is not a number came with glibc 2.36.
        number = {"GLIBC_ABI_DT_RELR": "2.36"}.get(name, name.removeprefix("GLIBC_"))
        if number[:1].isdigit():
            yield Version(number)
