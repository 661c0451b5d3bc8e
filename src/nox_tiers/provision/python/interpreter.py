"""Finding a Python: on PATH or in pyenv's folders, and then by uv's download.

A request is one of these:
- a version, such as "3.12", "3.14t" (free-threaded) or "pypy3.11"
- a range, such as ">=3.9,<3.12"
- any other name that pyenv or uv knows, such as "pypy3.10-7.3.17"
"""

import json
import os
import platform
import re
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
from nox_tiers.system.files import signature_of
from nox_tiers.system.platforms import WINDOWS

_VERSION = re.compile(
    r"(?:cpython|python|(?P<kind>pypy))?[@-]?(?P<number>3(?:\.\d+){0,2})"
    r"(?P<prerelease>(?:a|b|rc)\d+\+?|\+)?(?P<free>t|\+freethreaded)?"
)
_LOAD_LIBRARIES = "import sys; print(sys.version); import ssl, zlib, ctypes, sqlite3, bz2, lzma"
_DESCRIBE = """
import json, platform, sys, sysconfig
free = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
about = [sys.implementation.name, platform.python_version(), free, sys.version]
print(json.dumps([sys.executable, *about]))
"""


class Interpreter(NamedTuple):
    path: Path
    version: str
    """Such as "3.12.1", "3.14.0t" or "pypy3.11.13"."""
    build: str
    """Its `sys.version`, which tells two builds of one version apart."""


def own_interpreter() -> Interpreter:
    """The Python that runs us, outside any virtual environment."""
    path = getattr(sys, "_base_executable", sys.executable)
    free = "free-threading" in sys.version
    return _interpreter(path, sys.implementation.name, platform.python_version(), free, sys.version)


def minor_version(version: str) -> str:
    """Such as "3.14" for "3.14.0t"."""
    return ".".join(re.findall(r"\d+", version)[:2])


def is_version(version: str, request: str | None) -> bool:
    """Whether a Python of this version meets the request. A name says nothing of the version."""
    if request is None or _is_name(request):
        return True
    found = _VERSION.fullmatch(version)
    wanted = _VERSION.fullmatch(request)
    if not wanted:
        return _in_range(found["number"] if found else minor_version(version), request)
    if not found or found["kind"] != wanted["kind"] or bool(found["free"]) != bool(wanted["free"]):
        return False
    if wanted["prerelease"] not in (None, found["prerelease"]):
        return False
    return f"{found['number']}.".startswith(f"{wanted['number']}.")


def allows(required: str, request: str) -> bool:
    """Whether any release of a version, such as 3.12, lies in the range."""
    wanted = _VERSION.fullmatch(request)
    if not wanted or wanted["number"] == "3":
        return True  # the installer refuses a Python that turns out to be wrong
    if wanted["number"].count(".") == 2:
        return _in_range(wanted["number"], required)
    return any(_in_range(f"{wanted['number']}.{patch}", required) for patch in range(40))


def python_request(root: Path, python: Python, remember: Remember = forgetful) -> str | None:
    """`python.version`, .python-version or requires-python. None if our own Python will do."""
    if python.version or not reads_project(python):
        return python.version
    pinned = pinned_python(root)
    required = required_python(root)
    if not required:
        return pinned
    own = own_interpreter().version

    def choose() -> str:
        if pinned and not allows(required, pinned):
            raise PrerequisiteError(
                f".python-version names {pinned}, and requires-python is {required}.",
                "Change one of them, or set `python.version`.",
            )
        return pinned or ("own" if is_version(own, required) else required)

    chosen = remember(["python request", pinned, required, own], choose)
    return None if chosen == "own" else chosen


def interpreter_for(tree: Tree, python: Python, *, strict: bool) -> Interpreter:
    """The Python that the config or the project asks for."""
    request = python_request(tree.root, python, tree.cache.remember)
    return find_interpreter(request, tree.cache, strict=strict)


def find_interpreter(request: str | None, cache: Cache, *, strict: bool) -> Interpreter:
    """The requested Python. Unless `strict`, the nearest will do where it cannot be had."""
    if request is None or _is_own(request):
        return own_interpreter()
    if found := _remembered(request, cache):
        return found
    if _is_name(request):
        raise PrerequisiteError(
            f".python-version names `{request}`, which neither uv nor pyenv has.",
            "Install it, or set `python.version`.",
        )
    if strict:
        install = process.quote(["uv", "python", "install", request])
        raise PrerequisiteError(
            f"Python {request} was not found through uv, PATH or pyenv.",
            f"Install it (`{install}`), or pass --no-strict to use another.",
        )
    if _VERSION.fullmatch(request) and minor_version(request) != request:
        return find_interpreter(minor_version(request), cache, strict=False)
    return own_interpreter()


def installed_interpreter(request: str | None) -> Interpreter | None:
    if request is None or _is_own(request):
        return own_interpreter()
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    folders = [os.environ.get("PATH", "")]
    with ignoring(OSError):  # missing, or another user's
        for folder in sorted(pyenv.iterdir(), key=_numbers_in, reverse=True):
            folders.append(str(folder if WINDOWS else folder / "bin"))
    on_path = {"PATH": os.pathsep.join(folders)}
    for wanted, variables in (
        (str(pyenv / request), {}),
        (request, on_path),
        (request, _downloads_folder()),
    ):
        with ignoring(PrerequisiteError):
            find = ["python", "find", "--system", "--no-project", "--no-cache", "--", wanted]
            path = uv("Looking for Python", find, cwd=None, **variables).strip()
            # A shim is asked who is behind it: shims stop working under another HOME.
            answer = process.check("Starting Python", [path, "-Ic", _DESCRIBE], env=os.environ)
            found = _interpreter(*json.loads(answer))
            if is_version(found.version, request):
                return found
    return None


def needed_libraries(interpreter: Interpreter, remember: Remember = forgetful) -> dict[str, str]:
    """The caller's LD_LIBRARY_PATH, if this Python fails without it or loads another's library."""
    path = os.environ.get("LD_LIBRARY_PATH")
    if not path:
        return {}
    given = {"LD_LIBRARY_PATH": path}

    def try_both() -> str:
        command: list[str | Path] = [interpreter.path, "-ISc", _LOAD_LIBRARIES]
        same = process.run(command, env={}) == process.run(command, env=given)
        return "not needed" if same else "needed"

    return given if remember(["libraries", interpreter, path], try_both) == "needed" else {}


def _remembered(request: str, cache: Cache) -> Interpreter | None:
    def find() -> str:
        found = installed_interpreter(request) or _downloaded(request)
        if not found:
            return ""
        return json.dumps([str(found.path), found.version, found.build, _signature(found.path)])

    key = ["interpreter", request]
    while answer := cache.remember(key, find):
        path, version, build, signature = json.loads(answer)
        if _signature(Path(path)) == signature:
            return Interpreter(Path(path), version, build)
        key.append(answer)  # it was replaced or removed since, which makes a new question
    return None


def _downloaded(request: str) -> Interpreter | None:
    if os.environ.get("UV_PYTHON_DOWNLOADS") == "never":
        return None
    install = ["python", "install", "--no-bin"]
    if WINDOWS:
        install.append("--no-registry")
    with ignoring(PrerequisiteError), console.step(f"Downloading Python {request}"):
        uv("Downloading Python", [*install, "--", request], cwd=None, **_downloads_folder())
    return installed_interpreter(request)


def _interpreter(path: str, kind: str, number: str, free: bool, build: str) -> Interpreter:
    version = number if kind == "cpython" else kind + number
    return Interpreter(Path(path).resolve(), f"{version}t" if free else version, build)


def _is_own(request: str) -> bool:
    return not _is_name(request) and is_version(own_interpreter().version, request)


def _is_name(request: str) -> bool:
    return not _VERSION.fullmatch(request) and not request.startswith(tuple("<>=!~^"))


def _in_range(number: str, required: str) -> bool:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet  # late: rarely on a warm run

    try:
        return SpecifierSet(required).contains(number)
    except InvalidSpecifier:
        fix = 'Give versions such as ">=3.11".'
        raise UsageError(f"requires-python `{required}` is not valid.", fix) from None


def _downloads_folder() -> dict[str, str]:
    return {"UV_PYTHON_INSTALL_DIR": str(cache_root() / "pythons")}


def _signature(path: Path) -> str:
    return signature_of(path.stat()) if path.exists() else "missing"


def _numbers_in(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", folder.name)]
