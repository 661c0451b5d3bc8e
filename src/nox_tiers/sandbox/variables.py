"""A tier's variables and placeholders, built from nothing."""

import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.placeholders import fill, names_in
from nox_tiers.config.project import MODEL_URL
from nox_tiers.config.schema.runtime import Runtime
from nox_tiers.inputs import facts
from nox_tiers.network.registries import expand_registries
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.sandbox.isolation import Isolation
from nox_tiers.sandbox.trust import serves_hosts, trust_variables
from nox_tiers.sandbox.workspace import Folders
from nox_tiers.system.home import home_variables
from nox_tiers.system.network import proxy_variables, trust_settings
from nox_tiers.system.platforms import POWERSHELL_CACHE, WINDOWS, base_path
from nox_tiers.system.process import family_variables

PROXY = "the proxy"  # its key among the ports, which no service can have


class Variable(NamedTuple):
    value: str
    origin: str


def variables_of(
    plan: Plan,
    prepared: Prepared,
    folders: Folders,
    ports: Mapping[str, str],
    canaries: Mapping[str, str],
    isolation: Isolation | None = None,
    plain_jail: bool = False,
) -> dict[str, Variable]:
    """All that a tier's commands get, and so all that `--plan` prints. Later groups win."""
    variables: dict[str, Variable] = {}
    places = places_of(plan, prepared, folders)

    def put(origin: str, values: Mapping[str, str]) -> None:
        variables.update({name: Variable(value, origin) for name, value in values.items()})

    base = home_variables(folders.home, folders.temp)
    if WINDOWS:
        # A frozen program ignores UTF-8 mode, so a test in that mode cannot decode its output.
        del base["PYTHONUTF8"]
        base["TIERS_UTF8_OUTPUT"] = "1"  # for inside/site_hook.py
        base[POWERSHELL_CACHE] = str(prepared.scratch / "ModuleAnalysisCache")
    put("sandbox", base | {"PYTHONPYCACHEPREFIX": str(prepared.bytecode)})
    if prepared.environment:
        put("Python environment", prepared.environment.variables())
    if plan.allowed_hosts:
        put("the caller's network settings", trust_settings(os.environ))
        put("the caller's registries", expand_registries(plan.allowed_hosts, plan.root).variables)
    for name, service in plan.services.items():
        own = places | {"port": ports[name], "notes": str(folders.service_notes(name))}
        put(f"service {name}", {k: fill(str(v), own) for k, v in service.exports.items()})
    for name, declared in plan.variables.items():
        value = os.environ[declared.source] if declared.source else declared.value
        put(declared.origin, {name: value})
    with_model = places | model_places(values_of(variables))
    for name, declared in plan.variables.items():
        if not declared.source:
            put(declared.origin, {name: fill(declared.value, with_model)})
    put("canary", {name: canaries[name] for name in plan.settings.canaries.env})
    if plan.binary and plan.binary.path_variable and prepared.binary:
        put("binary", {plan.binary.path_variable: prepared.binary.path})
    if prepared.previous:
        put("--previous", {"TIERS_PREVIOUS_BINARY": str(prepared.previous.executable)})
    for name, runtime in plan.runtimes.items():
        keys = model_settings(runtime, values_of(variables), with_key=True)
        put(f"runtime {name}", {k: v for k, v in keys.items() if k not in variables})
    if serves_hosts(plan) and isolation is not None:
        put("served hosts", trust_variables(folders.trust))
    if uses_proxy(plan, isolation):
        put("the run's proxy", _proxy_variables(ports.get(PROXY, "<port>")))
    if isolation is Isolation.GUARD or WINDOWS:
        path = filter(None, [str(folders.guard), values_of(variables).get("PYTHONPATH")])
        origin = "socket guard" if isolation is Isolation.GUARD else "sandbox"
        put(origin, {"PYTHONPATH": os.pathsep.join(path)})

    names = variables.keys() - base.keys() - {"PATH", "VIRTUAL_ENV"}
    put("sandbox", {"TIERS_VARIABLES": " ".join(sorted(names))})
    put("sandbox", {"TIERS_HOME_SEED": str(folders.seed)})
    put("sandbox", {facts.VARIABLE: str(folders.facts)})
    put("sandbox", {"PATH": _path(plan, prepared, folders, values_of(variables).get("PATH"))})
    if plain_jail:
        put("sandbox", family_variables(folders.mark))
    return variables


def uses_proxy(plan: Plan, isolation: Isolation | None) -> bool:
    """Outside a network namespace, only variables can lead a program to the gateway."""
    return isolation is Isolation.GUARD or (isolation is Isolation.OPEN and serves_hosts(plan))


def _proxy_variables(port: str) -> dict[str, str]:
    # A test may reach its own server by the machine's name.
    variables = proxy_variables(f"http://127.0.0.1:{port}", socket.gethostname())
    return variables | {"NODE_USE_ENV_PROXY": "1"}


def values_of(variables: Mapping[str, Variable]) -> dict[str, str]:
    return {name: variable.value for name, variable in variables.items()}


def places_of(plan: Plan, prepared: Prepared, folders: Folders) -> dict[str, str]:
    return {
        "project": str(plan.root),
        "home": str(folders.home),
        "temp": str(folders.temp),
        "evidence": str(folders.evidence),
        "cache": str(prepared.scratch),
        "binary": prepared.binary.path if prepared.binary else "",
        "python": str(prepared.environment.python) if prepared.environment else "",
        "repositories": str(prepared.repositories.folder) if prepared.repositories else "",
        **{f"matrix.{name}": value for name, value in plan.variant.row.items()},
    }


def _path(plan: Plan, prepared: Prepared, folders: Folders, declared: str | None) -> str:
    entries = []
    if plan.runtimes:
        entries.append(str(folders.home / plan.settings.runtime_folder))
    if prepared.binary and WINDOWS:  # elsewhere it has a launcher in `bin`
        entries.append(str(Path(prepared.binary.path).parent))
    entries.append(str(folders.bin))
    if prepared.environment:
        entries.append(str(prepared.environment.python.parent))
    if declared:
        entries.append(declared)
    entries += base_path()
    return os.pathsep.join(dict.fromkeys(entries))


def model_places(env: Mapping[str, str]) -> dict[str, str]:
    if not (url := env.get(MODEL_URL, "").rstrip("/").removesuffix("/v1")):
        return {}
    return {
        "model.url": url,
        "model.openai_url": env.get("TIERS_MODEL_OPENAI_URL", f"{url}/v1"),
        "model.name": env.get("TIERS_MODEL_NAME", "mock"),
        "model.key": env.get("TIERS_MODEL_KEY", "not-a-real-key"),
    }


def model_settings(runtime: Runtime, env: Mapping[str, str], *, with_key: bool) -> dict[str, str]:
    """Those that hold the key join the tier's variables. The rest go into launchers, as files."""
    places = model_places(env)
    return {
        name: fill(str(value), places)
        for name, value in runtime.model.env.items()
        if places and ("model.key" in names_in(str(value))) == with_key
    }
