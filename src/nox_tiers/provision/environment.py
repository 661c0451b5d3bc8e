"""The Python environment that tests or a build run in, made by uv and kept in the cache."""

import contextlib
import re
import shlex
import shutil
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

import nox_tiers
from nox_tiers import console, process
from nox_tiers.config.schema import Python
from nox_tiers.errors import UsageError
from nox_tiers.files import digest_of, sha256_of, walk
from nox_tiers.handoff import Environment
from nox_tiers.platforms import WINDOWS
from nox_tiers.provision.cache import Cache
from nox_tiers.provision.definition import (
    definition,
    local_files,
    locked_copies,
    pyproject_of,
    reads_project,
)
from nox_tiers.provision.interpreter import Interpreter
from nox_tiers.provision.uv import program_in, uv
from nox_tiers.runner import PROBE
from nox_tiers.sandbox.home import make_home

PYTEST = ("pytest", "pytest-xdist")
_KIT_NEEDS = ("psutil", "filelock", "ruamel.yaml", *(["pywin32", "distlib"] * WINDOWS))
_PACKAGE = Path(nox_tiers.__file__).parent
_PROBE_SOURCE = _PACKAGE / "probe" / "plugin.py"
_REBUILD = ["--reinstall"]  # uv keeps its wheel of a folder until pyproject.toml changes
_FIX = "Check [python] in the config, the project's dependencies and the network."


def ensure_environment(
    root: Path, python: Python, interpreter: Interpreter, provide: Sequence[str], cache: Cache
) -> Environment:
    """`provide` names packages to add where the project does not bring them itself."""
    kit = walk(_PACKAGE, ["__pycache__"]) if python.kit else ()
    local = any(local_files(root, python.deps))
    key = digest_of(
        root if local or (reads_project(python) and _is_project(root)) else None,
        definition(root, python),
        interpreter,
        provide,
        sha256_of(_PROBE_SOURCE),
        {name: sha256_of(entry.path) for name, entry in kit},
    )

    def fill(folder: Path) -> dict[str, str]:
        with console.step(f"Making a Python {interpreter.version} environment"):
            uv("Making the environment", ["venv", "--no-project", "-p", interpreter.path, folder])
            _install_project(root, python, folder)
            _install_missing(root, folder, [*provide, *(_KIT_NEEDS if python.kit else ())])
            shutil.copyfile(_PROBE_SOURCE, site_packages(folder) / f"{PROBE}.py")
            if python.kit and "nox-tiers" not in _installed(folder):
                _install_kit(site_packages(folder))
            if "pytest" in provide:
                _compile_pytest(folder, cache.work_folder("bytecode"))
        return {"label": f"Python {interpreter.version} for {root}"}

    entry = cache.ensure("environments", key, fill)
    return Environment(entry.path, program_in(entry.path), interpreter.version, entry.digest)


def site_packages(environment: Path) -> Path:
    return next(environment.glob("Lib/site-packages" if WINDOWS else "lib/*/site-packages"))


def _is_project(root: Path) -> bool:
    tables = pyproject_of(root).keys() & {"project", "build-system", "dependency-groups"}
    return bool(tables) or (root / "setup.py").is_file()


def _install_project(root: Path, python: Python, folder: Path) -> None:
    wanted = [
        word for dep in python.deps for word in (shlex.split(dep) if dep[:1] == "-" else [dep])
    ]
    if reads_project(python) and (root / "uv.lock").is_file():
        sync = ["sync", "--frozen", "--no-default-groups", "-p", str(program_in(folder))]
        sync += [f"--extra={extra}" for extra in python.extras]
        group = "--group" if python.dependencies or python.extras else "--only-group"
        sync += [f"{group}={name}" for name in python.groups]
        sync += [] if python.project else ["--no-install-project"]
        sync += _REBUILD if locked_copies(root) else []
        uv("Syncing from uv.lock", sync, cwd=root, fix=_FIX, UV_PROJECT_ENVIRONMENT=str(folder))
    else:
        wanted += _unlocked(root, python)
    if wanted:
        packages = (file for file in local_files(root, python.deps) if file.suffix != ".txt")
        _install(root, folder, [*wanted, *(_REBUILD if any(packages) else [])])


def _unlocked(root: Path, python: Python) -> list[str]:
    """The arguments that install a project which has no lock file."""
    pyproject = pyproject_of(root)
    project = pyproject.get("project", {})
    wanted = [f"--group={name}" for name in python.groups]
    unknown = set(python.extras) - set(project.get("optional-dependencies", {}))
    if unknown and project and "optional-dependencies" not in project.get("dynamic", []):
        fix = "Declare it there, or remove it from `python.extras`."
        raise UsageError(f"pyproject.toml has no extra `{min(unknown)}`.", fix)
    packaged = "build-system" in pyproject or "scripts" in project or (root / "setup.py").is_file()
    if python.project and packaged:
        return [*wanted, "--editable", f".[{','.join(python.extras)}]" if python.extras else "."]
    if project and (python.dependencies or python.extras):
        return [*wanted, "-r", "pyproject.toml", *(f"--extra={name}" for name in python.extras)]
    return wanted


def _install(root: Path, folder: Path, arguments: Sequence[str]) -> None:
    """Add packages without moving any that are there: those came from the lock file."""
    pins = folder / "constraints.txt"
    pins.write_text("".join(f"{n}=={v}\n" for n, v in _installed(folder).items()), encoding="utf-8")
    install = ["pip", "install", "-p", str(program_in(folder)), "-c", pins.as_uri(), *arguments]
    uv("Installing packages", install, cwd=root, fix=_FIX)
    pins.unlink()


def _install_missing(root: Path, folder: Path, wanted: Sequence[str]) -> None:
    locked = {}
    with contextlib.suppress(FileNotFoundError):
        packages = tomllib.loads((root / "uv.lock").read_text(encoding="utf-8"))["package"]
        locked = {package["name"]: package.get("version") for package in packages}
    installed = _installed(folder)
    missing = [
        f"{name}=={locked[name]}" if locked.get(name) else requirement
        for requirement in wanted
        if (name := _normal(requirement.partition("==")[0])) not in installed
    ]
    if missing:
        _install(root, folder, missing)


def _installed(folder: Path) -> dict[str, str]:
    found = (info.stem.partition("-") for info in site_packages(folder).glob("*.dist-info"))
    return {_normal(name): version for name, _, version in found}


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _compile_pytest(folder: Path, bytecode: Path) -> None:
    """Start pytest once on nothing, or its bytecode would be made on the first tier's clock."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        env = make_home(Path(scratch), Path(scratch)) | {"PYTHONPYCACHEPREFIX": str(bytecode)}
        Path(scratch, "pytest.ini").touch()
        command = [str(program_in(folder, "pytest")), "-p", PROBE, "--junitxml=junit.xml"]
        process.run(command, env=env, cwd=Path(scratch), timeout=120)


def _install_kit(site: Path) -> None:
    """A copy of the running nox-tiers: it is on no index, and its source may be gone."""
    shutil.copytree(_PACKAGE, site / "nox_tiers", ignore=shutil.ignore_patterns("__pycache__"))
    info = site / f"nox_tiers-{nox_tiers.__version__}.dist-info"
    info.mkdir()
    metadata = f"Metadata-Version: 2.1\nName: nox-tiers\nVersion: {nox_tiers.__version__}\n"
    (info / "METADATA").write_text(metadata, encoding="utf-8")
