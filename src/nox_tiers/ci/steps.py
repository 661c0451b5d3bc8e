"""The parts that every job is made of: its steps, its runner and its place in the order."""

import re
import shlex
from typing import Any

from nox_tiers.ci.graph import CHANGES, DEFAULT_PLATFORM, Graph
from nox_tiers.config.project import Project
from nox_tiers.provision.python.project import pyproject_of, table
from nox_tiers.system.git import git
from nox_tiers.system.platforms import PLATFORMS

Node = dict[str, Any]

SETUP_ACTION = ".github/actions/tiers-setup"
UPLOAD_ACTION = ".github/actions/tiers-upload"
PREVIOUS_ACTION = ".github/actions/tiers-previous"
SETUP_MINUTES = 15
_CACHE_PIN = ("27d5ce7f107fe9357f9df03efb73ab90386fccae", "v5.0.5")
PINS = {
    "actions/attest": ("a1948c3f048ba23858d222213b7c278aabede763", "v4.1.1"),
    "actions/cache": _CACHE_PIN,
    "actions/cache/restore": _CACHE_PIN,
    "actions/checkout": ("3d3c42e5aac5ba805825da76410c181273ba90b1", "v7.0.1"),
    "actions/download-artifact": ("3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c", "v8.0.1"),
    "actions/setup-python": ("5fda3b95a4ea91299a34e894583c3862153e4b97", "v7.0.0"),
    "actions/upload-artifact": ("bbbca2ddaa5d8feaa63e36b76fdaad77386f024f", "v7.0.0"),
    "pypa/gh-action-pypi-publish": ("dc37677b2e1c63e2034f94d8a5b11f265b73ba33", "v1.14.2"),
}


def expression(code: str) -> str:
    return f"${{{{ {code} }}}}"


def present(node: Node) -> Node:
    """Without the keys that have nothing to say."""
    return {key: value for key, value in node.items() if value not in (None, "", [], {})}


def action(name: str, inputs: Node, when: str = "") -> Node:
    return present({"if": when, "uses": f"{name}@{PINS[name][0]}", "with": present(inputs)})


def shell(script: str, **env: str) -> Node:
    """Values reach a script as variables, never as a part of its text."""
    return present({"run": script, "env": present(env)})


def session(words: list[str], **env: str) -> Node:
    """A step that runs nox or `tiers`. A word that starts with `$` is for the shell to expand."""
    quoted = []
    for word in words:
        if word.startswith("${"):  # it may expand to no word at all
            quoted.append(word)
        elif word.startswith("$"):
            quoted.append(f'"{word}"')
        else:
            quoted.append(shlex.quote(word))
    # A cancel signals only the step's own process, so the shell must make way.
    return shell(f"exec {' '.join(quoted)}", **env)


def checkout(project: Project, *, history: bool = False) -> Node:
    chosen = project.config.ci.checkout
    inputs: Node = {"persist-credentials": False, "fetch-depth": chosen.depth}
    if history or (chosen.depth is None and _may_ask_git_for_a_version(project)):
        inputs["fetch-depth"] = 0
    has_submodules = (project.root / ".gitmodules").is_file()
    if chosen.submodules or (chosen.submodules is None and has_submodules):
        inputs["submodules"] = "recursive"
    if chosen.lfs or (chosen.lfs is None and _uses_lfs(project)):
        inputs["lfs"] = True
    return action("actions/checkout", inputs)


def _may_ask_git_for_a_version(project: Project) -> bool:
    """A wrong yes costs only a longer fetch, so whatever computes a version counts."""
    pyproject = pyproject_of(project.root)
    metadata = table(pyproject, "project")
    if "version" in metadata.get("dynamic", ()):
        return True
    if "version" not in metadata and (project.root / "setup.py").is_file():
        return True
    if any("version" in name for name in table(pyproject, "tool")):  # poetry-dynamic-versioning
        return True
    binary = project.config.binary
    if not binary:
        return False
    if binary.build:
        return True
    spec = project.root / (binary.spec or "")
    return spec.is_file() and bool(re.search(rb"\bgit\b|scm", spec.read_bytes()))


def _uses_lfs(project: Project) -> bool:
    search = ["grep", "--untracked", "-E", "^[^#]*filter=lfs", "--", ":(glob)**/.gitattributes"]
    return bool(git(project.root, *search))


def set_up(inputs: Node) -> Node:
    return present({"uses": f"./{SETUP_ACTION}", "with": present(inputs)})


def upload(name: str, path: str) -> Node:
    return {"uses": f"./{UPLOAD_ACTION}", "with": {"name": name, "path": path}}


def upload_evidence(name: str) -> Node:
    return {"if": "always()", "uses": f"./{UPLOAD_ACTION}", "with": {"name": name}}


def download(inputs: Node, when: str = "") -> Node:
    return action("actions/download-artifact", inputs, when)


def artifact(graph: Graph, name: str) -> str:
    # With the event in it, one workflow can call several of ours.
    return f"tiers-{graph.event}-{name}"


def job(graph: Graph, head: Node, body: list[Node], *, minutes: int = 0, label: str = "") -> Node:
    label = label or runner(graph, DEFAULT_PLATFORM)
    place = {"runs-on": label, "timeout-minutes": minutes + SETUP_MINUTES}
    return present({**head, **place, "steps": body})


def runner(graph: Graph, platform: str) -> str:
    chosen = {str(name): label for name, label in graph.project.config.ci.runners.items()}
    return chosen.get(platform, PLATFORMS[platform].runner)


def permissions(more: Node) -> Node:
    """A job that names any permission loses the workflow's, so `contents` is named again."""
    return {"contents": "read", **more} if more else {}


def order(graph: Graph, job_id: str, needs: list[str]) -> Node:
    """The `needs` and `if` of a job before the gate."""
    own_filters = graph.filters_of(job_id)
    if not own_filters and not (needs and (graph.filtered or graph.advisory)):
        return {"needs": needs}
    # By default, a job that is skipped or fails skips every job after it, however far.
    conditions = ["!cancelled()"]
    for need in needs:
        if not graph.is_advisory(need):
            conditions.append(unless_filtered_out(succeeded(need), graph.filters_of(need)))
    if own_filters:
        conditions.append(any_due(own_filters))
    if own_filters or any(graph.filters_of(need) for need in needs):
        needs = list(dict.fromkeys([CHANGES, *needs]))
    return {"needs": needs, "if": all_of(conditions)}


def all_of(conditions: list[str]) -> str:
    return expression(" && ".join(dict.fromkeys(conditions)))


def succeeded(job_id: str) -> str:
    return f"needs.{job_id}.result == 'success'"


def any_due(tiers: list[str]) -> str:
    return "(" + " || ".join(f"needs.{CHANGES}.outputs.{tier} == 'true'" for tier in tiers) + ")"


def none_due(tiers: list[str]) -> str:
    return " && ".join(f"needs.{CHANGES}.outputs.{tier} == 'false'" for tier in tiers)


def unless_filtered_out(condition: str, tiers: list[str]) -> str:
    return f"({condition} || {none_due(tiers)})" if tiers else condition
