"""A binary with the files around it: its checksums, and proof that it starts."""

import os
import tempfile
from pathlib import Path

from nox_tiers.cache.store import Cache
from nox_tiers.config.schema.binary import Binary
from nox_tiers.inputs.tree import Tree
from nox_tiers.system import process
from nox_tiers.system.errors import PrerequisiteError
from nox_tiers.system.files import sha256_of, walk
from nox_tiers.system.home import make_home
from nox_tiers.system.network import DEAD_PROXY
from nox_tiers.system.platforms import base_path

_USAGE_ERRORS = (2, 64)  # a program that does not know --version has still started


def checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def verify_checksum(file: Path, recorded: Path) -> bool:
    """Check `file` against a sha256sum line. False where there is none to check against."""
    if not recorded.is_file():
        return False
    words = recorded.read_text(encoding="utf-8-sig", errors="replace").lower().split()
    expected = words[0].lstrip("\\") if words else "nothing"
    actual = sha256_of(file)
    if actual != expected:
        raise PrerequisiteError(
            f"Wrong checksum: {file} has sha256 {actual}, but {recorded.name} says {expected!r}.",
            "Download or build it again.",
        )
    return True


def bundle_digest(folder: Path, cache: Cache) -> str:
    """Of content alone: modes and links do not survive every way in which a build travels."""
    tree = Tree(folder, cache, (name for name, _ in walk(folder)))
    return tree.digest(tree.names, modes=False)


def bundle_of(executable: Path) -> Path | None:
    """The folder of a one-folder PyInstaller build."""
    folder = executable.resolve().parent
    marks = ("_internal", "base_library.zip")
    return folder if any((folder / mark).exists() for mark in marks) else None


def prove_it_starts(executable: Path, binary: Binary) -> str:
    """Start it in an empty home, and return what it printed."""
    arguments = ["--version"] if binary.start_args is None else binary.start_args
    fix = "Build it again. If it only rejects these arguments, set `binary.start-args`."
    what = f"The binary does not start: `{process.quote([str(executable), *arguments])}`"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        env = make_home(Path(scratch, "home"), Path(scratch, "tmp")) | DEAD_PROXY
        env |= {name: str(value) for name, value in binary.env.items() if "{" not in str(value)}
        env["PATH"] = os.pathsep.join([*base_path(), os.environ.get("PATH", "")])
        try:
            done = process.run([executable, *arguments], env=env, cwd=Path(scratch), timeout=120)
        except OSError as error:
            raise PrerequisiteError(f"{what}: {error.strerror}.", fix) from None
    output = done.stdout + done.stderr
    if done.returncode not in (0, *(_USAGE_ERRORS if binary.start_args is None else ())):
        how = "timed out" if done.timed_out else f"exited with {done.returncode}"
        raise PrerequisiteError(f"{what} {how}:\n{process.tail(output)}", fix)
    return output
