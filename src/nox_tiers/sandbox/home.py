"""Writing a run's home, and the launchers of its tools, its binary and its runtimes."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from nox_tiers.config.placeholders import fill
from nox_tiers.plan import Plan
from nox_tiers.provision.prepare import Prepared
from nox_tiers.provision.tools import expose_tools
from nox_tiers.sandbox.trust import serves_hosts, trust_variables
from nox_tiers.sandbox.variables import model_places, model_settings
from nox_tiers.sandbox.workspace import Folders
from nox_tiers.system.console import ignoring
from nox_tiers.system.files import write_atomically
from nox_tiers.system.git import trusted_folders
from nox_tiers.system.home import make_home
from nox_tiers.system.launchers import write_launcher
from nox_tiers.system.platforms import POWERSHELL_CACHE, WINDOWS


def write_home(
    plan: Plan,
    prepared: Prepared,
    folders: Folders,
    variables: Mapping[str, str],
    canaries: Mapping[str, str],
) -> None:
    files = {name: f"{canaries[name]}\n" for name in plan.settings.canaries.files}
    model = model_places(variables)
    inherited = _launcher_variables(plan, folders, variables)
    for name, runtime in plan.runtimes.items():
        ready = prepared.runtimes[name]
        own = {"cache": str(ready.scratch)}
        env = {key: fill(str(value), own) for key, value in runtime.env.items()}
        env |= model_settings(runtime, variables, with_key=False)
        env = {key: value for key, value in env.items() if key not in plan.variables} | inherited
        write_launcher(folders.seed / plan.settings.runtime_folder, name, ready.command, env)
        write_launcher(folders.bin, name, ready.command, env)
        files |= {path: fill(text, own) for path, text in runtime.files.items()}
        files |= {path: fill(text, model) for path, text in runtime.model.files.items() if model}
    for path, text in files.items():
        (folders.seed / path).parent.mkdir(parents=True, exist_ok=True)
        (folders.seed / path).write_text(text, encoding="utf-8")
    make_home(folders.home, folders.temp, trusted=trusted_folders(plan.root))
    if WINDOWS:
        _seed_powershell_cache(Path(variables[POWERSHELL_CACHE]))
    shutil.copytree(folders.seed, folders.home, dirs_exist_ok=True)
    tools = [tool for tool in prepared.tools if tool.name not in plan.runtimes]
    expose_tools(tools, folders.bin, inherited)
    if serves_hosts(plan) and not WINDOWS and not (folders.bin / "node").exists():
        node = shutil.which("node", path=variables["PATH"])  # the system's, which needs no `tools`
        if node:
            write_launcher(folders.bin, "node", [node], inherited)
    if plan.binary and prepared.binary and not WINDOWS:
        command = [prepared.binary.path]
        write_launcher(folders.bin, plan.binary.name, command, inherited, mark=folders.launched)


def _launcher_variables(
    plan: Plan, folders: Folders, variables: Mapping[str, str]
) -> dict[str, str]:
    """What a program needs even if its parent has dropped it."""
    # macOS drops DYLD_* when it starts /bin/sh.
    names = variables.keys() - {secret.name for secret in plan.secrets}
    kept = {name: variables[name] for name in sorted(names) if name.startswith("DYLD_")}
    if serves_hosts(plan) and not WINDOWS:  # Node reads no bundle of the system's
        kept |= trust_variables(folders.trust)
    return kept


def _seed_powershell_cache(kept: Path) -> None:
    """Start from the caller's, which GitHub's runners come with."""
    local = Path(os.environ.get("LOCALAPPDATA", ""), "Microsoft", "Windows", "PowerShell")
    theirs = Path(os.environ.get(POWERSHELL_CACHE) or local / "ModuleAnalysisCache")
    if not kept.exists():
        with ignoring(OSError):
            write_atomically(kept, theirs.read_bytes())
