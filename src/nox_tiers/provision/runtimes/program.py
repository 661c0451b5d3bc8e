"""Getting from a download to the program in it, and to notes on how to start that."""

import re
import threading
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import urlsplit

import brotli

from nox_tiers.provision import archive
from nox_tiers.provision.runtimes import download
from nox_tiers.provision.runtimes.recipe import Recipe
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError, UsageError
from nox_tiers.system.files import make_executable, walk
from nox_tiers.system.platforms import EXE

_SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs")
_PIECE_BYTES = 1 << 20
_BAD_GLOB = r"[^/]\*\*|\*\*[^/]"
_OTHER_PACKAGING = (".tar", ".gz", ".xz", ".txz", ".bz2", ".zst", ".7z", ".deb", ".rpm", ".dmg")


def from_url(recipe: Recipe, folder: Path, cancelled: threading.Event) -> dict[str, str]:
    source = download.Source(recipe.url)
    served = PurePosixPath(urlsplit(recipe.url).path.lower())
    packed = next((suffix for suffix in archive.SUFFIXES if served.name.endswith(suffix)), "")
    if not packed and served.suffix in _OTHER_PACKAGING:
        fix = f"Point at the program itself, or at one of: {', '.join(archive.SUFFIXES)}."
        raise UsageError(f"runtime.{recipe.name}.url: {served.name} cannot be unpacked.", fix)
    kept = served.suffix if served.suffix in (*_SCRIPT_SUFFIXES, ".cmd", ".bat") else EXE
    file = folder / f"{recipe.name}{packed or kept}"
    digest = download.Digest("sha256", recipe.sha256, f"runtime.{recipe.name}.sha256")
    download.save(source, file, digest, f"Downloading {recipe.label}", cancelled)
    if not packed:
        return notes_for(folder, file)
    roots = [folder / "files", unpacked(file, folder / "files")]
    return notes_for(
        folder, find_program(recipe, roots, recipe.executable or f"**/{recipe.name}{EXE}")
    )


def unpacked(file: Path, target: Path) -> Path:
    """Replace the archive by its files. Return their one top folder, or else `target`."""
    archive.unpack(file, target)
    file.unlink()
    top = list(target.iterdir())
    return top[0] if len(top) == 1 and top[0].is_dir() else target


def find_program(recipe: Recipe, roots: list[Path], pattern: str) -> Path:
    fix = f"Set runtime.{recipe.name}.executable to its path inside the download"
    spelled = PureWindowsPath(pattern)
    if (
        spelled.anchor
        or ".." in spelled.parts
        or not spelled.parts
        or re.search(_BAD_GLOB, pattern)
    ):
        raise UsageError(f"{recipe.label}: `{pattern}` is no path inside the download.", f"{fix}.")
    found: set[Path] = set()
    for root in roots:
        found.update(filter(Path.is_file, root.glob(spelled.as_posix())))
    if len({path.resolve() for path in found}) == 1:
        return min(found)
    if found:
        names = sorted(path.relative_to(roots[-1]).as_posix() for path in found)
    else:  # programs first
        modes = {name: file.stat(follow_symlinks=False).st_mode for name, file in walk(roots[-1])}
        names = sorted(modes, key=lambda name: (not modes[name] & 0o100, name.count("/"), name))
    cause = f"{recipe.label} has {len(found) or 'no'} files that match `{pattern}`."
    raise PrerequisiteError(cause, f"{fix}, which holds: {', '.join(names[:8]) or 'nothing'}.")


def _decompressed(packed: Path) -> Path:
    """grok's packages hold the program in Brotli, for an install script to decompress."""
    program = packed.with_suffix("")
    decoder = brotli.Decompressor()
    with program.open("wb") as file, ignoring(brotli.error):
        piece = decoder.process(packed.read_bytes(), output_buffer_limit=_PIECE_BYTES)
        while piece and file.tell() <= archive.MAX_UNPACKED_BYTES:
            file.write(piece)
            if decoder.is_finished():
                packed.unlink()
                return program
            piece = decoder.process(b"", output_buffer_limit=_PIECE_BYTES)
    fix = "Check the runtime's `executable`, or tell whoever made the package."
    raise PrerequisiteError(f"{packed.name} is damaged, or too large when unpacked.", fix)


def notes_for(folder: Path, program: Path) -> dict[str, str]:
    if program.suffix == ".br":
        program = _decompressed(program)
    make_executable(program)
    with program.open("rb") as file:
        is_script = program.suffix in _SCRIPT_SUFFIXES or re.match(rb"#!.*\bnode\b", file.read(200))
    return {
        "program": program.relative_to(folder).as_posix(),
        "runs-on": "node" if is_script else "",
    }
