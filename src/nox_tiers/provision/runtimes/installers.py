"""Filling a runtime's cache entry. Each installer returns notes on how to start the program."""

import importlib.metadata
import re
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import urlsplit

import brotli

from nox_tiers.provision import archive
from nox_tiers.provision.python.uv import program_in, uv
from nox_tiers.provision.runtimes import download, npm
from nox_tiers.provision.runtimes.recipe import Recipe
from nox_tiers.system import console
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError, UsageError, suggest
from nox_tiers.system.files import make_executable, remove, walk
from nox_tiers.system.platforms import EXE

_SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs")
_PIECE_BYTES = 1 << 20
_BAD_GLOB = r"[^/]\*\*|\*\*[^/]"
_OTHER_PACKAGING = (".tar", ".gz", ".xz", ".txz", ".bz2", ".zst", ".7z", ".deb", ".rpm", ".dmg")


def from_npm(
    recipe: Recipe, folder: Path, node: str | None, cancelled: threading.Event
) -> dict[str, str]:
    source, digest = npm.locate(recipe.npm, recipe.pin, cancelled)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tarball = Path(scratch, re.sub(r"[^\w.-]+", "-", recipe.npm).strip("-") + ".tgz")
        download.save(source, tarball, digest, f"Downloading {recipe.label}", cancelled)
        package = _unpacked(tarball, folder / "files")
        manifest = npm.read_manifest(package, recipe.npm)
        if (manifest.dependencies or manifest.optional_dependencies) and not recipe.bundled:
            npm.install_with_dependencies(tarball, folder, recipe.npm, node)
            remove(folder / "files")
            package = folder / "node_modules" / manifest.name
    pattern = recipe.executable or manifest.program(recipe.name) or f"**/{recipe.name}{EXE}"
    return _notes(folder, _find(recipe, [package], pattern))


def from_url(recipe: Recipe, folder: Path, cancelled: threading.Event) -> dict[str, str]:
    source = download.Source(recipe.url)
    served = PurePosixPath(urlsplit(recipe.url).path.lower())
    packed = next((suffix for suffix in archive.SUFFIXES if served.name.endswith(suffix)), "")
    if not packed and served.suffix in _OTHER_PACKAGING:
        fix = f"Point at the program itself, or at one of: {', '.join(archive.SUFFIXES)}."
        raise UsageError(f"runtime.{recipe.name}.url: {served.name} cannot be unpacked.", fix)
    kept = served.suffix if served.suffix in (*_SCRIPT_SUFFIXES, ".cmd", ".bat") else EXE
    file = folder / f"{recipe.name}{packed or kept}"
    digest = download.Digest("sha256", recipe.pin, f"runtime.{recipe.name}.sha256")
    download.save(source, file, digest, f"Downloading {recipe.label}", cancelled)
    if not packed:
        return _notes(folder, file)
    roots = [folder / "files", _unpacked(file, folder / "files")]
    file.unlink()
    return _notes(folder, _find(recipe, roots, recipe.executable or f"**/{recipe.name}{EXE}"))


def from_pypi(recipe: Recipe, folder: Path, python: Path) -> dict[str, str]:
    lock = folder / "requirements.txt"
    inside: list[str | Path] = ["--python", program_in(folder)]
    with console.step(title := f"Installing {recipe.label}"):
        uv(title, ["venv", "--no-project", "--python", python, folder], cwd=folder)
        lock.write_text(recipe.pin or hashed_lock(recipe.pypi, inside), encoding="utf-8")
        options = ["--require-hashes", "--compile-bytecode", "--requirements", lock.name]
        uv(title, ["pip", "install", *inside, *options], cwd=folder)
    command = recipe.executable or recipe.name
    if not (program := program_in(folder, command)).is_file():
        raise UsageError(
            f"{recipe.pypi[0]} installs no command `{command}`.",
            f"Set runtime.{recipe.name}.executable. {suggest(command, _console_scripts(folder))}",
        )
    notes = _notes(folder, program) | {"python": str(python.resolve()), "made-in": str(folder)}
    return notes | ({"runs-on": "python"} if command in _console_scripts(folder) else {})


def hashed_lock(requirements: Sequence[str], options: Sequence[str | Path]) -> str:
    """Exact versions with the index's digests, and with no word of which index that was."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "wanted.in").write_text("\n".join(requirements), encoding="utf-8")
        plain = ["--generate-hashes", "--no-header", "--no-annotate"]
        return uv(
            f"Resolving {' '.join(requirements)}",
            ["pip", "compile", *plain, *options, "wanted.in"],
            cwd=Path(scratch),
            fix="Check the runtime's `pypi` and `version`, the network and the package index.",
        )


def _console_scripts(environment: Path) -> set[str]:
    sites = [*environment.glob("lib/*/site-packages"), environment / "Lib" / "site-packages"]
    installed = importlib.metadata.distributions(path=list(map(str, sites)))
    return {
        point.name
        for distribution in installed
        for point in distribution.entry_points.select(group="console_scripts")
    }


def _unpacked(file: Path, target: Path) -> Path:
    """Unpack, and return the archive's one top folder, or else `target`."""
    archive.unpack(file, target)
    top = list(target.iterdir())
    return top[0] if len(top) == 1 and top[0].is_dir() else target


def _find(recipe: Recipe, roots: list[Path], pattern: str) -> Path:
    fix = f"Set runtime.{recipe.name}.executable to its path inside the download"
    spelled = PureWindowsPath(pattern)
    if (
        spelled.anchor
        or ".." in spelled.parts
        or not spelled.parts
        or re.search(_BAD_GLOB, pattern)
    ):
        raise UsageError(f"{recipe.label}: `{pattern}` is no path inside the download.", f"{fix}.")
    found = {path for root in roots for path in root.glob(spelled.as_posix()) if path.is_file()}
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
    program, decoder = packed.with_suffix(""), brotli.Decompressor()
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


def _notes(folder: Path, program: Path) -> dict[str, str]:
    if program.suffix == ".br":
        program = _decompressed(program)
    make_executable(program)
    with program.open("rb") as file:
        is_script = program.suffix in _SCRIPT_SUFFIXES or re.match(rb"#!.*\bnode\b", file.read(200))
    return {
        "program": program.relative_to(folder).as_posix(),
        "runs-on": "node" if is_script else "",
    }
