"""What the sandbox withheld from the tests that failed, and the config that would give it."""

import functools
import ipaddress
import json
import os
import re
import shutil
import socket
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nox_tiers.inputs.facts import Fact, Kind
from nox_tiers.plan import Plan
from nox_tiers.provision.tools import tool_name
from nox_tiers.runners.outcome import Outcome, Span
from nox_tiers.sandbox.enter import Closing, Sandbox
from nox_tiers.system.network import network_settings
from nox_tiers.system.platforms import variable_name

_WRITE = "write"
_LOG_BYTES = 65536
_MOST_NAMED = 8
# A shell or a compiled program cannot be seen into, so there we go by what it printed.
_COMPLAINTS = {
    Kind.VARIABLE: r"(\w+): (?:unbound variable|parameter (?:null or )?not set)|KeyError: '(\w+)'",
    Kind.STARTED: r"([\w.+-]+): (?:command )?not found|(?:directory|exec): ['\"]([\w.+-]+)['\"]",
    Kind.HOST: r"(?i:resolve (?:host(?:name)?:? )?'?|tcp: lookup |EAI_AGAIN )([\w-]+\.[\w.-]+)",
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
    for who, text, facts in _failures(outcome, closing.facts, log):
        cures = {
            need.name: cure for need in _needs(box, who, text, facts) if (cure := cure_for(need))
        }
        # If the error itself names a need, the others are most likely beside the point.
        named = [cure for name, cure in cures.items() if _mentions(text, name)]
        for cure in dict.fromkeys(named or cures.values()):
            wanted_by.setdefault(cure, []).append(who)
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


def _failures(
    outcome: Outcome, facts: Sequence[Fact], log: Path
) -> Iterator[tuple[str, str, list[Fact]]]:
    """Who failed, what it printed, and what it was seen to do."""
    facts = [each for each in facts if each.pids]  # those about files are no needs
    failures = outcome.results.failures if outcome.results else []
    for result in failures:
        # The traceback quotes source that may never have run. Only its errors are evidence.
        lines = [line for each in result.attempts for line in each.failure.splitlines()]
        errors = [line for line in lines if line.startswith("E ")] or [result.message]
        text = "\n".join([*errors, *(each.output for each in result.attempts)])
        spans = [span for span in outcome.spans if span.test == result.test]
        yield result.test, text, [s for s in facts if _concerns(s, spans, result.file, text)]
    ending = outcome.ending
    if not failures and (ending.returncode or ending.problem) and not ending.stopped:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_BYTES))
            text = file.read().decode(errors="replace")
        yield "A command", f"{text}\n{ending.problem or ''}", facts


def _concerns(fact: Fact, spans: list[Span], file: str, text: str) -> bool:
    if any(s.pid in fact.pids and s.began <= fact.time <= s.ended for s in spans):
        return True
    # A module or a shared fixture may have asked long before the test that then fails.
    at_import = fact.at_import and Path(fact.caller).as_posix().endswith(f"/{file}")
    return at_import or (fact.kind is not Kind.STARTED and _mentions(text, fact.subject))


def _needs(box: Sandbox, who: str, text: str, facts: list[Fact]) -> Iterator[_Need]:
    absent, test_file = _absent_tools(box), f"/{who.partition('::')[0]}"
    for fact in facts:
        kind = fact.kind
        caller = fact.caller
        name = fact.words[0] if fact.words else fact.subject
        if name in absent:  # code that can do without an optional tool looks for it all the same
            matters = Path(caller).as_posix().endswith(test_file)
        elif network_settings({name: "set"}):  # a proxy or a CA is of no use without the network
            matters = False
        else:  # and libraries look for much that they do without
            matters = bool(caller) or kind in (Kind.STARTED, Kind.HOST)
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
    if not closing.read_only_host:
        return None
    cause = f"could not write {need.name}, since the host is read-only."
    return _Cure(cause, "writable", (str(Path(need.name).parent),))


def _for_variable(box: Sandbox, name: str) -> _Cure | None:
    plan, settings = box.plan, box.plan.settings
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
    environment, folder = box.prepared.environment, program.parent.parent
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


def _for_host(plan: Plan, host: str) -> _Cure | None:
    if plan.network_open or _is_this_machine(host):
        return None
    cause = f"tried to reach {host}, and the tier's network is denied."
    if plan.settings.network == "allow":
        return _Cure(f"{cause} Run it without --offline.")
    return _Cure(f"{cause} {_line(plan, 'network', 'allow')}")


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in ("", "localhost", socket.gethostname()) or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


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
    line = _line(plan, cure.key, [*getattr(plan.settings, cure.key.replace("-", "_")), *adds])
    return f"{cure.cause} {line}\n  {cure.advice}".rstrip()


def _line(plan: Plan, key: str, value: object) -> str:
    # A JSON string or list of strings is valid TOML too.
    return (
        f"In [tier.{plan.variant.tier}], set:\n    {key} = {json.dumps(value, ensure_ascii=False)}"
    )
