"""Reading a project's GitHub workflows: what each job runs, on which Pythons and systems."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from nox_tiers.config.schema.ci import Ci

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
_VERSION = re.compile(r"(pypy)?-?(3\.\d+(?:\.\d+)?t?)(?:\.x|-dev|-v7\S*)?")
_EVENTS = {"pull_request", "push", "merge_group", "workflow_call"}
_PLATFORMS = {  # by a runner's label; the first match counts
    "ubuntu.*arm": "linux-arm64",
    "ubuntu": "linux-x86_64",
    "macos.*(-1[23]|intel|-large)": "darwin-x86_64",
    "macos": "darwin-arm64",
    "windows(?!.*arm)": "windows-x86_64",
}
UNKNOWN = "${UNKNOWN}"
"""Stands for an expression whose value only GitHub knows, such as a secret."""


class Step(NamedTuple):
    script: str
    variables: dict[str, str]


class Job:
    """One job. Every value of the workflow is text, so that 3.10 is not read as 3.1."""

    def __init__(self, name: str, file: str, job: dict[str, Any], workflow: dict[str, Any]) -> None:
        self.name = name
        self.file = file
        self._job = job
        self._workflow = workflow
        self._steps = [step for step in job.get("steps") or [] if isinstance(step, dict)]
        self._axes = _axes(_table(job, "strategy", "matrix"))
        self._python = ""
        for step in self._steps:
            self._python = _table(step, "with").get("python-version") or self._python

    @property
    def pythons(self) -> list[str]:
        """As `python.version` spells them, where it can."""
        return list(dict.fromkeys(map(_python_version, self._values_of(self._python))))

    @property
    def runners(self) -> list[str]:
        return self._values_of(self._job.get("runs-on", ""))

    def steps(self, python: str) -> Iterator[Step]:
        """For this Python, and the first value of each other axis of the matrix."""
        context = {"github.workspace": "${PWD}", "runner.os": "Linux"}
        for axis, values in self._axes.items():
            same = [value for value in values if _python_version(value) == python]
            context[axis] = [*same, *values][0]
        for step in self._steps:
            variables = {}
            folder = ""
            for scope in (self._workflow, self._job, step):
                for name, value in _table(scope, "env").items():
                    variables[name] = context[f"env.{name}"] = _filled(str(value), context)
                defaults = _table(scope, "defaults", "run") or scope
                folder = defaults.get("working-directory", folder)
            if "run" in step:
                script = f"cd {folder}\n{step['run']}" if folder else str(step["run"])
                yield Step(_filled(script, context), variables)

    def differences(self) -> Iterator[str]:
        """What it has that no tier gets."""
        for axis, values in self._axes.items():
            is_carried = any(axis in str(text) for text in (self._python, self._job.get("runs-on")))
            if len(values) > 1 and not is_carried:
                yield f"{axis} = {', '.join(values[1:])}. The tier has {values[0]}"
        for label in self.runners:
            if not platform_of(label):
                yield f"the runner {label}"
        for name in _table(self._job, "services"):
            yield f"the service {name}. Declare it as [service.{name}]"
        yield from self._other_branches()
        if "container" in self._job:
            yield "the job's container"
        for step in self._steps:
            action = str(step.get("uses", "")).partition("@")[0]
            if action and not re.search("checkout|cache|python|-uv|poetry|pdm|upload|cov", action):
                yield f"the action {action}"

    def _other_branches(self) -> Iterator[str]:
        events = self._workflow.get("on", "")
        if "push" not in ([events] if isinstance(events, str) else events):
            return
        push = _table(self._workflow, "on", "push")
        branches = push.get("branches", [] if "tags" in push else ["**"])
        usual = Ci().branches
        if any(
            name not in usual for name in ([branches] if isinstance(branches, str) else branches)
        ):
            yield f"pushes to branches other than {' and '.join(usual)}. List them in `ci.branches`"

    def _values_of(self, setting: object) -> list[str]:
        text = " ".join(map(str, setting)) if isinstance(setting, list) else str(setting)
        for axis, values in self._axes.items():
            if re.search(rf"{re.escape(axis)}(?![\w.-])", text):
                return [_filled(text, {axis: value}) for value in values]
        context: dict[str, str] = {}
        for scope in (self._workflow, self._job):
            context |= {f"env.{name}": str(value) for name, value in _table(scope, "env").items()}
        return [line for line in _filled(text, context).splitlines() if line]


def jobs_in(root: Path, failures: list[str]) -> list[Job]:
    """Those that run for a push or a pull request, the widest first."""
    jobs = []
    for file in sorted((root / ".github" / "workflows").glob("*.y*ml")):
        try:
            # GitHub accepts a tab after a colon, and this parser does not.
            workflow = YAML(typ="base").load(file.read_bytes().replace(b"\t", b" "))
        except (YAMLError, OSError) as error:
            failures.append(f"{file.name} cannot be read: {' '.join(str(error).split())}")
            continue
        if file.name.startswith("tiers-") or not isinstance(workflow, dict):
            continue
        events = workflow.get("on", "")
        if _EVENTS.intersection([events] if isinstance(events, str) else events):
            for name in _table(workflow, "jobs"):
                jobs.append(Job(name, file.name, _table(workflow, "jobs", name), workflow))
    return sorted(jobs, key=lambda job: -max(1, len(job.pythons)) * len(job.runners))


def platform_of(runner: str) -> str | None:
    for label, platform in _PLATFORMS.items():
        if re.match(label, runner, re.IGNORECASE):
            return platform
    return None


def _python_version(text: str) -> str:
    match = _VERSION.fullmatch(text)
    return (match[1] or "") + match[2] if match else text


def _axes(matrix: dict[str, Any]) -> dict[str, list[str]]:
    """The values of each name, such as `matrix.os`, with those that `include` adds."""
    rows = []
    for axis, values in matrix.items():
        if axis not in ("include", "exclude") and isinstance(values, list):
            rows += [{axis: value} for value in values]
    rows += [row for row in matrix.get("include", []) if isinstance(row, dict)]
    axes: dict[str, list[str]] = {}
    for row in rows:
        for axis, value in row.items():
            cells = {f"{axis}.{key}": cell for key, cell in _table(row, axis).items()}
            for name, cell in (cells or {axis: value}).items():
                values = axes.setdefault(f"matrix.{name}", [])
                if str(cell) not in values:
                    values.append(str(cell))
    return axes


def _filled(text: str, context: Mapping[str, str]) -> str:
    def value(expression: re.Match[str]) -> str:
        for choice in map(str.strip, expression[1].split("||")):
            if choice in context:
                return context[choice]
        return UNKNOWN

    return _EXPRESSION.sub(value, text)


def _table(document: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}
