"""Finding a Python: through uv and PATH, then pyenv, then by uv's download.

A request is a version such as "3.12", or a range such as ">=3.9,<3.12".
"""

import os
import platform
import sys
from pathlib import Path
from typing import NamedTuple

from nox_tiers.cache.store import Cache, Remember, cache_root, forgetful
from nox_tiers.config.schema.python import Python
from nox_tiers.inputs.tree import Tree
from nox_tiers.provision.python.project import pinned_python, reads_project, required_python
from nox_tiers.provision.python.uv import uv
from nox_tiers.system import console, process
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import PrerequisiteError, UsageError
from nox_tiers.system.files import digest_of, signature_of, write_atomically
from nox_tiers.system.platforms import WINDOWS

_LOAD_LIBRARIES = "import sys; print(sys.version); import ssl, zlib, ctypes, sqlite3, bz2, lzma"


class Interpreter(NamedTuple):
    path: Path
    version: str


def own_interpreter() -> Interpreter:
    """The Python that runs us, outside any virtual environment."""
    path = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    return Interpreter(path, platform.python_version())


def is_version(version: str, declared: str | None) -> bool:
    if declared is None:
        return True
    if declared[0].isdigit():
        return f"{version}.".startswith(f"{declared}.")
    from packaging.specifiers import InvalidSpecifier, SpecifierSet  # late: rarely on a warm run

    try:
        return SpecifierSet(declared).contains(version.rstrip("+"), prereleases=True)
    except InvalidSpecifier:
        fix = 'Give versions such as ">=3.11".'
        raise UsageError(f"requires-python `{declared}` is not valid.", fix) from None


def installed_interpreter(declared: str | None) -> Interpreter | None:
    if declared is None or is_version(platform.python_version(), declared):
        return own_interpreter()
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    ours = cache_root() / "pythons"
    candidates = [*_newest_first(pyenv, declared), *_newest_first(ours, declared)]
    for request in (declared, *candidates):
        with ignoring(PrerequisiteError):
            find = ["python", "find", "--system", "--no-project", "--no-cache", str(request)]
            path = Path(uv("Looking for Python", find).strip())
            # A shim is asked who is behind it: shims stop working under another HOME.
            ask = "import platform, sys; print(platform.python_version(), sys.executable)"
            answer = process.check("Starting Python", [path, "-IXutf8", "-c", ask], env=os.environ)
            version, executable = answer.strip().split(" ", 1)
            if is_version(version, declared):
                return Interpreter(Path(executable).resolve(), version)
    return None


def find_interpreter(declared: str | None, cache: Cache, *, strict: bool) -> Interpreter:
    """The declared Python. Where it cannot be had, our own, unless the run is strict."""
    if is_version(platform.python_version(), declared):
        return own_interpreter()
    with cache.holding("work", key := digest_of("python", declared)[:20]):
        memo = cache.root / "memos" / key
        with ignoring(OSError, ValueError):
            path, version, signature = memo.read_text(encoding="utf-8").splitlines()
            if signature_of(Path(path).stat()) == signature:
                return Interpreter(Path(path), version)
        if found := installed_interpreter(declared) or _downloaded(str(declared)):
            lines = [str(found.path), found.version, signature_of(found.path.stat())]
            write_atomically(memo, "\n".join(lines).encode())
            return found
    if strict:
        install = process.quote(["uv", "python", "install", str(declared)])
        raise PrerequisiteError(
            f"Python {declared} was not found through uv, PATH or pyenv.",
            f"Install it (`{install}`), or pass --no-strict to use another.",
        )
    return own_interpreter()


def interpreter_for(tree: Tree, python: Python, *, strict: bool) -> Interpreter:
    """The Python that the config or the project asks for."""
    request = python_request(tree.root, python, tree.cache.remember)
    found = find_interpreter(request, tree.cache, strict=strict)
    is_exact = request and request[0].isdigit() and request.count(".") == 2
    if request and is_exact and not is_version(found.version, request):
        # Another release of that version is nearer than our own Python.
        return find_interpreter(request.rpartition(".")[0], tree.cache, strict=False)
    return found


def python_request(root: Path, python: Python, remember: Remember = forgetful) -> str | None:
    """`python.version`, .python-version or requires-python. None if our own Python will do."""
    if python.version or not reads_project(python):
        return python.version
    pinned, required = pinned_python(root), required_python(root)
    if not required:
        return pinned

    def choose() -> str:
        if pinned and allows(required, pinned):
            return pinned
        return "own" if is_version(platform.python_version(), required) else required

    chosen = remember(["request", pinned, required, platform.python_version()], choose)
    return None if chosen == "own" else chosen


def allows(required: str, declared: str) -> bool:
    """Whether any release of a version, such as 3.12, lies in the range."""
    if declared.count(".") == 2:
        return is_version(declared, required)
    return any(is_version(f"{declared}.{patch}", required) for patch in range(40))


def needed_libraries(interpreter: Interpreter, remember: Remember = forgetful) -> dict[str, str]:
    """The caller's LD_LIBRARY_PATH, if this Python fails without it or loads another's library."""
    if not (path := os.environ.get("LD_LIBRARY_PATH")):
        return {}
    given = {"LD_LIBRARY_PATH": path}

    def try_both() -> str:
        command: list[str | Path] = [interpreter.path, "-ISc", _LOAD_LIBRARIES]
        same = process.run(command, env={}) == process.run(command, env=given)
        return "spare" if same else "needed"

    return given if remember(["libraries", interpreter, path], try_both) == "needed" else {}


def _downloaded(declared: str) -> Interpreter | None:
    if os.environ.get("UV_PYTHON_DOWNLOADS") == "never":
        return None
    install = ["python", "install", "--no-bin", declared]
    if WINDOWS:
        install.append("--no-registry")
    with ignoring(PrerequisiteError), console.step(f"Downloading Python {declared}"):
        uv("Downloading Python", install, UV_PYTHON_INSTALL_DIR=str(cache_root() / "pythons"))
    return installed_interpreter(declared)


def _newest_first(folder: Path, declared: str) -> list[Path]:
    """pyenv names its folders like 3.12.1, and uv like cpython-3.12.1-linux-x86_64-gnu."""
    from packaging.version import InvalidVersion, Version  # late: a warm run has its answer

    found = []
    with ignoring(OSError):  # missing, or another user's
        for path in folder.iterdir():
            with ignoring(InvalidVersion):
                found.append((Version(path.name.removeprefix("cpython-").partition("-")[0]), path))
    found.sort(reverse=True)
    return [path for version, path in found if is_version(str(version), declared)]
