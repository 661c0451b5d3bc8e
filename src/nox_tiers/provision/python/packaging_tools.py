"""The project's own packaging tools, each installed into the cache when it is first needed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.cache.store import Cache
from nox_tiers.config.schema.python import Python
from nox_tiers.provision.python.interpreter import own_interpreter
from nox_tiers.provision.python.project import Lock, declared_groups, uv_settings
from nox_tiers.provision.python.uv import Uv, own_uv, program_in, uv
from nox_tiers.system import console, process
from nox_tiers.system.errors import UsageError
from nox_tiers.system.files import digest_of
from nox_tiers.system.package import INSIDE

POETRY = ("poetry==2.5.3", "poetry-plugin-export==1.10.1")
POETRY_CORE = ("poetry-core==2.5.0",)
PDM = ("pdm==2.29.4", "hishel<2")  # it sets no upper bound, and hishel 2 breaks it
TOX = ("tox==4.71.1",)
HATCH = ("hatch==1.18.2",)


def ensure_tool(cache: Cache, requirements: Sequence[str], program: str) -> Path:
    interpreter = own_interpreter()

    def fill(folder: Path) -> dict[str, str]:
        title = f"Installing {requirements[0]}"
        with console.step(title):
            uv(title, ["venv", "--no-project", "-p", interpreter.path, folder])
            uv(title, ["pip", "install", "-p", program_in(folder), *requirements])
        return {"label": requirements[0]}

    entry = cache.ensure("environments", digest_of("tool", requirements, interpreter), fill)
    return program_in(entry.path, program)


def project_uv(root: Path, workspace: Path, python: Python, cache: Cache) -> Uv:
    """A uv that the project accepts, with the variables of `python.env`."""
    settings = uv_settings(workspace)
    found = own_uv(root, settings, {name: str(value) for name, value in python.env.items()})
    if python.env:  # uv would reuse a wheel that it compiled under other variables
        apart = str(Path(found.variables["UV_CACHE_DIR"], digest_of(python.env)[:20]))
        found = found.having({"UV_CACHE_DIR": apart})
    if required := _unmet_requirement(settings):
        return found._replace(program=ensure_tool(cache, [required], "uv"))
    return found


def _unmet_requirement(settings: Mapping[str, object]) -> str | None:
    from importlib.metadata import version  # late, like the next: a warm run starts no uv

    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    required = str(settings.get("required-version", "")).strip()
    if required[:1].isdigit():
        required = f"=={required}"
    try:
        return None if version("uv") in SpecifierSet(required) else f"uv{required}"
    except InvalidSpecifier:
        fix = 'Give versions such as ">=0.9,<0.10".'
        raise UsageError(f"uv's required-version `{required}` is not valid.", fix) from None


class Export(NamedTuple):
    requirements: Path
    is_stale: bool


class PackagingTools(NamedTuple):
    """Asks them about the project. They write only to `scratch`."""

    root: Path
    scratch: Path
    variables: Mapping[str, str]
    cache: Cache

    def poetry(self, groups: Sequence[str], extras: Sequence[str], *, locked: bool) -> Export:
        python = ensure_tool(self.cache, POETRY if locked else POETRY_CORE, "python")
        output = self.scratch / "poetry.txt"
        script: list[str | Path] = [python, "-I", INSIDE / "poetry_export.py", output]
        answer = self.ask("Poetry", [*script, " ".join(groups), " ".join(extras)])
        return Export(output, is_stale="stale" in answer.split())

    def pdm(self, python: Python, interpreter: Path, lock: Lock) -> Export:
        pdm = ensure_tool(self.cache, PDM, "pdm")
        output = self.scratch / "pdm.txt"
        variables = {
            "PDM_PYTHON": str(interpreter),
            "PDM_CHECK_UPDATE": "false",
            "PDM_CACHE_DIR": str(self.scratch),
            "PDM_LOG_DIR": str(self.scratch),
        }
        chosen = [f"--group={name}" for name in (*python.groups, *python.extras)]
        if not declared_groups(self.root) & set(python.groups):
            chosen.append("--prod")  # or it takes every group
        if not (python.dependencies or python.project or python.extras):
            chosen.append("--no-default")
        if not all(package.get("files") for package in lock.packages()):
            chosen.append("--no-hashes")  # PDM refuses to give any if a folder or a commit has none
        self.ask(
            "PDM",
            [pdm, "export", "--expandvars", "--no-extras", "--output", output, *chosen],
            variables,
        )
        check = process.run(
            [pdm, "lock", "--check"], env={**self.variables, **variables}, cwd=self.root
        )
        return Export(output, is_stale=check.returncode != 0)

    def ask(self, tool: str, argv: Sequence[str | Path], variables: Mapping[str, str] = {}) -> str:
        env = {**self.variables, **variables, "PYTHONUTF8": "1"}
        env["PYTHONPYCACHEPREFIX"] = str(self.cache.work_folder("tools' bytecode"))
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        fix = f"Check [python] in the config, and that {tool} itself accepts the project."
        return process.check(f"Asking {tool}", argv, env=env, cwd=self.root, fix=fix)
