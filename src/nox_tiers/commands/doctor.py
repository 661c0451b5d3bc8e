"""`tiers doctor`: what each tier lacks here. It installs nothing, and a lack is no failure."""

import functools
import itertools
import sys
from pathlib import Path

from nox_tiers.commands import add_json_option, command_parser
from nox_tiers.config.load import load
from nox_tiers.config.options import Options
from nox_tiers.config.project import Project, Variant
from nox_tiers.config.schema.python import Python
from nox_tiers.history.history import History
from nox_tiers.history.latest import LATEST
from nox_tiers.history.report import Report
from nox_tiers.plan import plan_for
from nox_tiers.provision.host import survey
from nox_tiers.provision.python.interpreter import allows, installed_interpreter, python_request
from nox_tiers.provision.python.project import pinned_python, reads_project, required_python
from nox_tiers.provision.tools import tool_name
from nox_tiers.sandbox.isolation import HOW_TO_ALLOW, WEAKER
from nox_tiers.sandbox.jail import NamespaceJail, NamespacesRefusedError
from nox_tiers.system import console, platforms
from nox_tiers.system.console import ignoring
from nox_tiers.system.errors import UsageError
from nox_tiers.system.records import read_record

parser = command_parser("doctor")
add_json_option(parser)


def main(words: list[str]) -> int:
    parser.parse_args(words)
    project = load()
    rows = []
    tiers = []
    for variant in itertools.chain.from_iterable(project.variants.values()):
        lacks, remarks = _examine(project, variant)
        first, *rest = [" ".join(line.split()) for line in (*lacks, *remarks)] or [""]
        rows.append((variant.session, "no" if lacks else "yes", first))
        rows += [("", "", line) for line in rest]
        tiers.append(
            {"session": variant.session, "can_run": not lacks, "lacks": lacks, "remarks": remarks}
        )
    platform = platforms.current().name
    denial = _denial()
    console.say(f"Platform: {platform}. Network denial: {denial}\n")
    console.table(("Tier", "Can run", "What it lacks, and how to get it"), rows)
    console.answer({"platform": platform, "network_denial": denial, "tiers": tiers})
    return 0


def _examine(project: Project, variant: Variant) -> tuple[list[str], list[str]]:
    plan = plan_for(project, variant, Options())
    host = survey(plan)
    for test in plan.settings.paths or []:
        path = test.partition("::")[0]
        if "{" not in path and not (project.root / path).exists():
            host.lacks.append(f"{path} does not exist. Correct the tier's `paths`.")
    for tool in host.missing_tools:
        if _failed_without(project, variant, tool):
            host.lacks.append(f"{tool} is missing, and the last run failed without it. Install it.")
        else:
            host.absent.append(f"{tool} is missing, so tests that need it will fail or be skipped")
    if plan.python:
        lacks, remarks = _examine_python(project.root, plan.python)
        return [*host.lacks, *lacks], [*host.absent, *remarks]
    return host.lacks, host.absent


def _failed_without(project: Project, variant: Variant, tool: str) -> bool:
    with ignoring(UsageError):
        last = read_record(History(project.root, variant).folder / LATEST, Report)
        return bool(last.exit_code) and any(f"`{tool_name(tool)}`" in hint for hint in last.hints)
    return False


def _examine_python(root: Path, python: Python) -> tuple[list[str], list[str]]:
    lacks = []
    remarks = []
    required = required_python(root) if reads_project(python) else None
    pinned = pinned_python(root)
    if required and python.version and not allows(required, python.version):
        lacks.append(
            f"`python.version` is {python.version}, and requires-python is {required}. "
            "Change one of them."
        )
    elif required and pinned and not python.version and not allows(required, pinned):
        cause = f".python-version names {pinned}, and requires-python is {required}."
        return [f"{cause} Change one of them."], []
    request = python_request(root, python)
    if not _has_python(request):
        remarks.append(f"Python {request} is not installed: a run asks uv to download it")
    return lacks, remarks


@functools.cache
def _has_python(declared: str | None) -> bool:
    return installed_interpreter(declared) is not None


def _denial() -> str:
    if sys.platform != "linux":
        return f"{WEAKER}."
    try:
        NamespaceJail(deny_network=True).close()
    except NamespacesRefusedError as error:
        return f"namespaces are refused ({error}), so {WEAKER}. {HOW_TO_ALLOW}"
    return "by the kernel."
