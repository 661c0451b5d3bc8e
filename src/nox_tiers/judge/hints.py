"""What the sandbox withheld from the tests that failed, and the config that would give it."""

import functools
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.config.project import GITHUB
from nox_tiers.inputs.facts import Fact, Kind
from nox_tiers.judge.refusals import Failure, hosts_behind
from nox_tiers.plan import Plan
from nox_tiers.provision.tools import tool_name
from nox_tiers.runners.outcome import Outcome, Span
from nox_tiers.sandbox.enter import Closing, Sandbox
from nox_tiers.system.network import network_settings
from nox_tiers.system.platforms import variable_name

_WRITE = "write"
_LOG_BYTES = 65536
_MOST_NAMED = 8
_GITHUB_HOSTS = ("github.com", "api.github.com", "raw.githubusercontent.com", "codeload.github.com")
# A shell or a compiled program cannot be seen into, so there we go by what it printed.
_COMPLAINTS = {
    Kind.VARIABLE: r"(\w+): (?:unbound variable|parameter (?:null or )?not set)|KeyError: '(\w+)'",
    Kind.STARTED: r"([\w.+-]+): (?:command )?not found|(?:directory|exec): ['\"]([\w.+-]+)['\"]",
    _WRITE: r"only file system: '(/[^']+)'|(/[^\s:'\u2019]+)['\u2019]?: [Rr]ead-only file system",
}


class _Need(NamedTuple):
    kind: str
    name: str


class _Cure(NamedTuple):
    cause: str
    key: str = ""
    """A list in the tier's config, which lacks the items in `adds`."""
    adds: tuple[object, ...] = ()
    advice: str = ""


def explain(box: Sandbox, outcome: Outcome, closing: Closing, log: Path) -> list[str]:
    """Each hint names what was withheld, who wanted it, and the line of config that cures it."""
    wanted_by: dict[_Cure, list[str]] = {}
    cure_for = functools.cache(lambda need: _cure(box, closing, need))
    failures = list(_failures(box.plan, outcome, closing.facts, log))
    hosts = hosts_behind(failures, box, closing.facts)
    for failure in failures:
        needs = [_Need(Kind.HOST, host) for host in hosts[failure.who]]
        cures = {}
        for need in (*needs, *_needs(box, failure)):
            if cure := cure_for(need):
                cures[need.name] = cure
        # If the error itself names a need, the others are most likely beside the point.
        named = [cure for name, cure in cures.items() if _mentions(failure.text, name)]
        for cure in dict.fromkeys(named or cures.values()):
            wanted_by.setdefault(cure, []).append(failure.who)
    hints = []
    for cure, tests in wanted_by.items():
        more = f" and {len(tests) - 1} more" if len(tests) > 1 else ""
        hints.append(f"{tests[0]}{more} {_worded(box.plan, cure, wanted_by)}")
    if len(hints) > _MOST_NAMED:
        hints[_MOST_NAMED:] = [f"There are {len(hints) - _MOST_NAMED} more such needs."]
    for name, requirement in _absent_tools(box).items():
        if any(_mentions(reason, name) for reason in outcome.skips):
            hints.append(f"Tests were skipped, and the optional tool {requirement} is missing.")
    return hints


def outside_environments(plan: Plan, facts: Sequence[Fact]) -> list[str]:
    """The checkout's own virtual environments from which a test started a program."""
    words = set()
    for fact in facts:
        if fact.kind is Kind.STARTED:
            words.update(" ".join(fact.words[:3]).split())
    programs = (Path(word.strip("'\"")) for word in words if "bin/" in word or "Scripts" in word)
    folders = {Path(os.path.normpath(plan.root / program)).parent.parent for program in programs}
    return sorted(
        folder.relative_to(plan.root).as_posix()
        for folder in folders
        if folder.is_relative_to(plan.root)
        and os.path.isfile(folder / "pyvenv.cfg")  # noqa: PTH113 - Path fails on a long word
        and not (folder.parent / "entry.json").exists()  # our cache may lie in the project
    )


def _failures(plan: Plan, outcome: Outcome, facts: Sequence[Fact], log: Path) -> Iterator[Failure]:
    facts = [each for each in facts if each.pids]  # those about files are no needs
    failures = []
    if outcome.results and not plan.settings.command:  # only pytest tells when each test ran
        failures = outcome.results.failures
    for result in failures:
        # The traceback quotes source that may never have run. Only its errors are evidence.
        lines = [line for each in result.attempts for line in each.failure.splitlines()]
        errors = [line for line in lines if line.startswith("E ")] or [result.message]
        text = "\n".join([*errors, *(each.output for each in result.attempts)])
        spans = [span for span in outcome.spans if span.test == result.test]
        yield Failure(
            who=result.test,
            errors="\n".join(errors),
            text=text,
            facts=[fact for fact in facts if _concerns(fact, spans, result.file, text)],
            spans=spans,
            timed_out=any(line.startswith("Timed out") for line in (result.message, *lines)),
        )
    ending = outcome.ending
    if not failures and (ending.returncode or ending.problem) and not ending.stopped:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_BYTES))
            text = file.read().decode(errors="replace")
        text += f"\n{ending.problem or ''}"
        yield Failure(who="A command", errors=text, text=text, facts=facts, is_command=True)


def _concerns(fact: Fact, spans: list[Span], file: str, text: str) -> bool:
    if any(s.pid in fact.pids and s.began <= fact.time <= s.ended for s in spans):
        return True
    # A module or a shared fixture may have asked long before the test that then fails.
    at_import = fact.at_import and Path(fact.caller).as_posix().endswith(f"/{file}")
    return at_import or (fact.kind is not Kind.STARTED and _mentions(text, fact.subject))


def _needs(box: Sandbox, failure: Failure) -> Iterator[_Need]:
    text = failure.text
    absent = _absent_tools(box)
    test_file = f"/{failure.who.partition('::')[0]}"
    for fact in failure.facts:
        if fact.kind is Kind.HOST:
            continue
        kind = fact.kind
        caller = fact.caller
        name = fact.words[0] if fact.words else fact.subject
        if name in absent:  # code that can do without an optional tool looks for it all the same
            matters = Path(caller).as_posix().endswith(test_file)
        elif network_settings({name: "set"}):  # a proxy or a CA is of no use without the network
            matters = False
        else:  # and libraries look for much that they do without
            matters = bool(caller) or kind is Kind.STARTED
        if matters or _mentions(text, name):
            yield _Need(Kind.STARTED if kind is Kind.LOOKUP else kind, name)
    for kind_name, complaint in _COMPLAINTS.items():
        for match in re.finditer(complaint, text):
            yield _Need(kind_name, next(filter(None, match.groups())).rstrip("."))
    for path in re.findall(rf"{re.escape(str(box.folders.home))}[^\s'\":)]+", text):
        yield _Need(Kind.HOME, path)


def _cure(box: Sandbox, closing: Closing, need: _Need) -> _Cure | None:
    if need.kind == Kind.VARIABLE:
        return _for_variable(box, need.name)
    if need.kind == Kind.STARTED:
        return _for_program(box, need.name)
    if need.kind == Kind.HOME:
        return _for_home_file(box, Path(need.name))
    if need.kind == Kind.HOST:
        return _for_host(box.plan, need.name)
    return _for_write(box, Path(need.name)) if closing.read_only_host else None


def _for_write(box: Sandbox, path: Path) -> _Cure:
    if path.is_relative_to(box.prepared.tree.cache.root):
        return _Cure(
            f"could not write {path}, which later runs share.\n"
            "  Have the test work on a copy, or on a virtual environment of its own."
        )
    folder = str(path.parent)
    if path.parent.is_relative_to(Path.home()):  # so that the line suits every user
        folder = Path("~", path.parent.relative_to(Path.home())).as_posix()
    return _Cure(f"could not write {path}, since the host is read-only.", "writable", (folder,))


def _for_variable(box: Sandbox, name: str) -> _Cure | None:
    plan = box.plan
    settings = plan.settings
    if name not in os.environ or variable_name(name) in box.supervisor.env:
        return None
    cause = f"looked for the variable {name}, which your shell has and the tier withholds."
    if name in (*settings.secrets, *settings.optional_secrets):
        return _Cure(f"{cause} Run it without --offline.") if plan.options.offline else None
    if name in plan.secret_names:
        return _Cure(cause, "secrets", (name,))
    return _Cure(cause, "pass-env", (name,), "If it is a credential, name it in `secrets` instead.")


def _for_program(box: Sandbox, name: str) -> _Cure | None:
    if Path(name).name != name:
        return _for_absent_environment(box, Path(os.path.normpath(box.plan.root / name)))
    if not name or shutil.which(name, path=box.supervisor.env["PATH"]):
        return None
    if requirement := _absent_tools(box).get(name):
        cause = f"looked for `{name}`, and the optional tool {requirement} is missing."
        return _Cure(f"{cause} Install it.")
    if not shutil.which(name):
        return None
    cause = f"looked for the program `{name}`, which is on your PATH and not on the tier's."
    return _Cure(cause, "tools", (name,))


def _for_absent_environment(box: Sandbox, program: Path) -> _Cure | None:
    """A test that takes for granted a `.venv` in the checkout."""
    environment = box.prepared.environment
    folder = program.parent.parent
    if not environment or not folder.is_relative_to(box.plan.root) or os.path.lexists(folder):
        return None
    if not os.path.lexists(environment.path / program.relative_to(folder)):
        return None
    return _Cure(
        f"started {program.relative_to(box.plan.root).as_posix()}, which does not exist: the "
        f"tier's environment is not in the checkout.\n  Have the test start `{program.stem}` by "
        "its name, which is on the tier's PATH."
    )


def _for_home_file(box: Sandbox, path: Path) -> _Cure | None:
    inside = Path(*Path(os.path.relpath(path, box.folders.root)).parts[1:])  # a worker has its own
    real = Path.home() / inside
    if not inside.parts or os.path.lexists(path) or not os.path.exists(real):  # noqa: PTH110
        return None
    commands: list[tuple[str, ...]] = []
    if len(inside.parts) > 1:
        commands.append(("mkdir", "-p", f"{{home}}/{inside.parent.as_posix()}"))
    commands.append(("cp", "-RL", str(real), f"{{home}}/{inside.as_posix()}"))
    cause = f"looked for ~/{inside.as_posix()}, which is in your home and not in the tier's."
    advice = "For CI, copy a file of the project's instead."
    return _Cure(cause, "before", tuple(commands), advice)


def _for_host(plan: Plan, host: str) -> _Cure:
    cause = f"tried to reach {host}, which the tier refuses."
    if plan.options.offline and plan.settings.uses_network:
        return _Cure(f"{cause} Run it without --offline.")
    if host in _GITHUB_HOSTS and GITHUB not in plan.services:
        advice = 'It serves each repository that has a table [github.repo."OWNER/NAME"].'
        return _Cure(cause, "services", (GITHUB,), advice)
    cause += (
        " If a mock should have answered, mend the mock, or put the name in a service's `hosts`."
        " The real host needs an entry in `network`."
    )
    return _Cure(cause, "network", (host,))


def _absent_tools(box: Sandbox) -> dict[str, str]:
    found = {tool.name for tool in box.prepared.tools}
    optional = {tool_name(each): each for each in box.plan.settings.optional_tools}
    return {name: requirement for name, requirement in optional.items() if name not in found}


def _mentions(text: str, name: str) -> bool:
    return bool(name and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


def _worded(plan: Plan, cure: _Cure, all_cures: Iterable[_Cure]) -> str:
    """A key can be set only once, so its line cures every need of that kind."""
    if not cure.key:
        return cure.cause
    adds = dict.fromkeys(item for each in all_cures if each.key == cure.key for item in each.adds)
    present = getattr(plan.settings, cure.key.replace("-", "_"))
    line = _line(plan, cure.key, [*(present if isinstance(present, list) else ()), *adds])
    return f"{cure.cause} {line}\n  {cure.advice}".rstrip()


def _line(plan: Plan, key: str, value: object) -> str:
    # A JSON string or list of strings is valid TOML too.
    return (
        f"In [tier.{plan.variant.tier}], set:\n    {key} = {json.dumps(value, ensure_ascii=False)}"
    )
