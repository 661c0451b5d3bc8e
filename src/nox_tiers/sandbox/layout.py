"""A tier's variables, placeholders and home files, built from nothing.

`lay_out` is pure, so `--plan` shows exactly what `furnish` then writes.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.placeholders import fill, names_in
from nox_tiers.config.project import MODEL
from nox_tiers.config.schema import Runtime
from nox_tiers.handoff import Provided
from nox_tiers.plan import MODEL_URL, Plan
from nox_tiers.platforms import WINDOWS, base_path
from nox_tiers.sandbox.home import home_variables, make_home
from nox_tiers.sandbox.launchers import expose_tools, write_launcher
from nox_tiers.sandbox.workspace import Folders


class Variable(NamedTuple):
    value: str
    origin: str


class Layout(NamedTuple):
    variables: dict[str, Variable]
    places: dict[str, str]
    """The value of each placeholder."""

    @property
    def env(self) -> dict[str, str]:
        return {name: variable.value for name, variable in self.variables.items()}


def lay_out(
    plan: Plan,
    provided: Provided,
    folders: Folders,
    caller: Mapping[str, str],
    ports: Mapping[str, str],
    canaries: Mapping[str, str],
) -> Layout:
    layout = Layout({}, _places(plan, provided, folders))

    def put(origin: str, values: Mapping[str, str]) -> None:
        layout.variables.update({name: Variable(value, origin) for name, value in values.items()})

    base = home_variables(folders.home, folders.temp)
    put("sandbox", base | {"PYTHONPYCACHEPREFIX": str(provided.bytecode)})
    if provided.environment:
        put("Python environment", {"VIRTUAL_ENV": str(provided.environment.path)})
    if plan.mock_model:
        put("service model", {MODEL_URL: f"http://127.0.0.1:{ports[MODEL]}"})
        put("service model", {"TIERS_MODEL_NAME": "mock"})
    for name, service in plan.services.items():
        places = layout.places | {"port": ports[name]}
        put(f"service {name}", {k: fill(str(v), places) for k, v in service.exports.items()})
    for name, setting in plan.variables.items():
        value = caller[setting.source] if setting.source else fill(setting.value, layout.places)
        put(setting.origin, {name: value})
    put("canary", {name: canaries[name] for name in plan.settings.canaries.env})
    if plan.binary and plan.binary.path_variable and provided.binary:
        put("binary", {plan.binary.path_variable: provided.binary.path})
    for name, runtime in plan.runtimes.items():
        keys = _model_settings(runtime, layout.env, with_key=True)
        put(f"runtime {name}", {k: v for k, v in keys.items() if k not in layout.variables})

    declared = layout.variables.keys() - base.keys() - {"PATH", "VIRTUAL_ENV"}
    put("sandbox", {"TIERS_VARIABLES": " ".join(sorted(declared))})
    put("sandbox", {"TIERS_HOME_SEED": str(folders.seed)})
    put("sandbox", {"PATH": _path(plan, provided, folders, layout.env.get("PATH"))})
    return layout


def furnish(
    plan: Plan, provided: Provided, folders: Folders, layout: Layout, canaries: Mapping[str, str]
) -> None:
    """Write the home, and the launchers of the tools, the binary and the runtimes."""
    files = {name: f"{canaries[name]}\n" for name in plan.settings.canaries.files}
    model = _model_places(layout.env)
    for name, runtime in plan.runtimes.items():
        ready = provided.runtimes[name]
        own = {"cache": str(ready.scratch)}
        env = {key: fill(str(value), own) for key, value in runtime.env.items()}
        env |= _model_settings(runtime, layout.env, with_key=False)
        env = {key: value for key, value in env.items() if key not in plan.variables}
        write_launcher(folders.seed / plan.settings.runtime_folder, name, ready.command, env)
        write_launcher(folders.bin, name, ready.command, env)
        files |= {path: fill(text, own) for path, text in runtime.files.items()}
        files |= {path: fill(text, model) for path, text in runtime.model.files.items() if model}
    for path, text in files.items():
        (folders.seed / path).parent.mkdir(parents=True, exist_ok=True)
        (folders.seed / path).write_text(text, encoding="utf-8")
    make_home(folders.home, folders.temp)
    shutil.copytree(folders.seed, folders.home, dirs_exist_ok=True)
    expose_tools([tool for tool in provided.tools if tool.name not in plan.runtimes], folders.bin)
    if plan.binary and provided.binary and not WINDOWS:
        write_launcher(folders.bin, plan.binary.name, [provided.binary.path])


def _places(plan: Plan, provided: Provided, folders: Folders) -> dict[str, str]:
    return {
        "project": str(plan.root),
        "home": str(folders.home),
        "evidence": str(folders.evidence),
        "cache": str(provided.scratch),
        "binary": provided.binary.path if provided.binary else "",
        "python": str(provided.environment.python) if provided.environment else "",
        **{f"matrix.{name}": value for name, value in plan.variant.row.items()},
    }


def _path(plan: Plan, provided: Provided, folders: Folders, declared: str | None) -> str:
    entries = [str(folders.home / plan.settings.runtime_folder)] if plan.runtimes else []
    entries += [str(Path(provided.binary.path).parent)] if provided.binary and WINDOWS else []
    entries.append(str(folders.bin))
    entries += [str(provided.environment.python.parent)] if provided.environment else []
    entries += [*([declared] if declared else []), *base_path()]
    return os.pathsep.join(dict.fromkeys(entries))


def _model_places(env: Mapping[str, str]) -> dict[str, str]:
    if not (url := env.get(MODEL_URL, "").rstrip("/").removesuffix("/v1")):
        return {}
    return {
        "model.url": url,
        "model.openai_url": env.get("TIERS_MODEL_OPENAI_URL", f"{url}/v1"),
        "model.name": env.get("TIERS_MODEL_NAME", "mock"),
        "model.key": env.get("TIERS_MODEL_KEY", "not-a-real-key"),
    }


def _model_settings(runtime: Runtime, env: Mapping[str, str], *, with_key: bool) -> dict[str, str]:
    """Those that hold the key join the tier's variables. The rest go into launchers, as files."""
    places = _model_places(env)
    return {
        name: fill(str(value), places)
        for name, value in runtime.model.env.items()
        if places and ("model.key" in names_in(str(value))) == with_key
    }
