"""The project's own workflows: those that `[ci.job.NAME]` calls, and those whose names clash."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from nox_tiers.ci import steps
from nox_tiers.ci.graph import PACKAGE, RELEASE, Graph, follows_release
from nox_tiers.ci.publish import only_after
from nox_tiers.ci.secrets import call_bindings
from nox_tiers.ci.steps import Node, expression, present
from nox_tiers.config.placeholders import fill
from nox_tiers.config.project import Project
from nox_tiers.config.schema.ci import Job

RELEASE_FACTS = ("tag", "prerelease")
_MATRIX_VALUE = re.compile(r"\$\{\{\s*matrix\.([\w-]+)\s*\}\}")


def job_before_gate(graph: Graph, name: str) -> Node:
    return _call(graph, name, steps.order(graph, name, graph.call_needs(name)), {})


def job_after_release(graph: Graph, name: str) -> Node:
    classifier = RELEASE if "github" in graph.publish else PACKAGE
    needs = list(dict.fromkeys([*graph.call_needs(name), classifier]))
    binding = [need for need in needs if not graph.is_advisory(need)]
    facts = {
        "tag": expression("github.ref_name"),
        "prerelease": expression(f"needs.{classifier}.outputs.prerelease"),
    }
    node = _call(graph, name, only_after(binding) | {"needs": needs}, facts)
    # A job's output is text, which Actions refuses for a boolean input.
    interface = _interface(graph.project, graph.project.config.ci.job[name])
    for key, value in node.get("with", {}).items():
        wants_text = _table_at(interface, "inputs", key).get("type") == "string"
        if value == facts["prerelease"] and not wants_text:
            node["with"][key] = expression(f"needs.{classifier}.outputs.prerelease == 'true'")
    return node


def refused_calls(project: Project) -> Iterator[str]:
    """Actions starts no job of a workflow that has one such call."""
    for name, call in project.config.ci.job.items():
        where = f"ci.job.{name}: {call.uses}"
        interface = _interface(project, call)
        if interface is not None:
            given = _inputs(project, name)
            yield from _mismatches(where, "input", _table_at(interface, "inputs"), given)
            if call.secrets != "inherit":
                given = call_bindings(call)
                yield from _mismatches(where, "secret", _table_at(interface, "secrets"), given)
        elif call.uses.startswith("./"):
            fix = "Write that file, with `on: workflow_call`."
            yield f"{where} is missing, or is not a reusable workflow.\n  {fix}"


def name_clashes(project: Project, generated: dict[str, Node]) -> Iterator[str]:
    """GitHub knows a required check only by its name, so either job could stand for both."""
    ours: set[str] = set()
    for document in generated.values():
        ours.update(name for _, name in _check_names(document))
    for file in sorted(project.root.glob(".github/workflows/*.y*ml")):
        path = file.relative_to(project.root).as_posix()
        if path in generated:
            continue
        document = _read(file)
        # The jobs of a workflow that is only ever called are named "caller / job".
        if _table_at(document, "on").keys() <= {"workflow_call"}:
            continue
        for job, name in _check_names(document):
            if name in ours:
                yield (
                    f"{path}: the job `{job}` is named `{name}`, and so is a generated job. "
                    "A required check cannot tell them apart.\n"
                    "  Remove or rename that job, or give the tier another `ci.name`."
                )


def _call(graph: Graph, name: str, order: Node, facts: dict[str, str]) -> Node:
    call = graph.project.config.ci.job[name]
    inputs = {}
    for key, value in _inputs(graph.project, name).items():
        inputs[key] = fill(value, facts) if isinstance(value, str) else value
    secrets = {key: expression(f"secrets.{secret}") for key, secret in call_bindings(call).items()}
    return present(
        {
            **order,
            "permissions": steps.permissions(call.permissions),
            "uses": call.uses,
            "with": inputs,
            "secrets": "inherit" if call.secrets == "inherit" else secrets,
        }
    )


def _interface(project: Project, call: Job) -> Node | None:
    """Its `on.workflow_call`. None in another repository, and if it cannot be called."""
    if not call.uses.startswith("./"):
        return None
    events = _table_at(_read(project.root / call.uses), "on")
    if "workflow_call" not in events:
        return None
    return _table_at(events, "workflow_call")


def _inputs(project: Project, name: str) -> Node:
    """The job's `with`. After a release, the tag and whether it is a pre-release join it."""
    call = project.config.ci.job[name]
    inputs: Node = {}
    if follows_release(project, name):
        interface = _interface(project, call)
        for fact in RELEASE_FACTS:
            # Actions refuses an input that the called workflow does not declare.
            is_declared = fact in _table_at(interface, "inputs")
            if is_declared or (interface is None and call.inputs is None):
                inputs[fact] = f"{{{fact}}}"
    return inputs | (call.inputs or {})


def _mismatches(where: str, kind: str, declared: Node, given: Node) -> Iterator[str]:
    # To Actions, the case of these names makes no difference.
    known = {str(name).lower() for name in declared}
    passed = {name.lower() for name in given}
    for name in given:
        if name.lower() not in known:
            yield f"{where} has no {kind} `{name}`.\n  Declare it there, or drop it."
    for name in declared:
        if _table_at(declared, name).get("required") is True and str(name).lower() not in passed:
            yield f"{where} requires the {kind} `{name}`.\n  Give it to the job."


def _check_names(document: Any) -> Iterator[tuple[str, str]]:
    """Each job's id, with each name that GitHub shows for it."""
    jobs = _table_at(document, "jobs")
    for key in jobs:
        job = _table_at(jobs, key)
        if "uses" in job:
            continue
        title = str(job.get("name", key))
        for name in dict.fromkeys(_name_of_run(title, row) for row in _rows(job) or [{}]):
            yield key, name


def _name_of_run(title: str, row: Node) -> str:
    if row and "${{" not in title:
        return f"{title} ({', '.join(map(str, row.values()))})"
    return _MATRIX_VALUE.sub(lambda found: str(row.get(found[1], found[0])), title)


def _rows(job: Node) -> list[Node]:
    """The runs of a matrix, as far as it is written out."""
    matrix = _table_at(job, "strategy", "matrix")
    lists = {key: values for key, values in matrix.items() if isinstance(values, list)}
    included = [row for row in lists.pop("include", []) if isinstance(row, dict)]
    lists.pop("exclude", None)
    rows = [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]
    return [row for row in (*rows, *included) if row]


def _read(path: Path) -> Any:
    """None for a file that is missing or is not YAML, which Actions would not run either."""
    try:
        return YAML(typ="safe").load(path.read_text(encoding="utf-8-sig", errors="replace"))
    except (OSError, YAMLError):
        return None


def _table_at(document: Any, *keys: str) -> Node:
    """The table below `keys`, or an empty one. `on` may also be a word or a list of words."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    if isinstance(document, str):
        return {document: None}
    if isinstance(document, list):
        return dict.fromkeys(map(str, document))
    return document if isinstance(document, dict) else {}
