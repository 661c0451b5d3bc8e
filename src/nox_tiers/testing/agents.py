"""Running a real agent against the mock model, and asserting on what the agent did."""

import json
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn
from uuid import uuid4

from nox_tiers.model import ModelClient, Reply, Request, ToolCall
from nox_tiers.system.console import counted
from nox_tiers.system.errors import UsageError, suggest
from nox_tiers.testing import agent_probe
from nox_tiers.testing.agent_types import AGENTS, HOOKS, INSTRUCTIONS, MCP, SKILLS, AgentType
from nox_tiers.testing.commands import Result
from nox_tiers.testing.scenarios import Scenario

_SHOWN_CHARACTERS = 1500


class _Probe:
    def __init__(self, scenario: Scenario, kind: str) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix=f"{kind}-", dir=scenario.root))
        self.argv = [sys.executable, "-IS", agent_probe.__file__, kind, str(self._folder)]

    def take_log(self) -> list[Any]:
        """What it logged since this was last called."""
        entries = []
        for file in self._folder.glob("*.entry"):
            entries.append(json.loads(file.read_bytes()))
            file.unlink()
        return entries


class Hook(_Probe):
    """A hook for the product to configure: its `command` for a shell, or a file with `script`."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario, "hook")
        self.command = shlex.join(self.argv)
        self.script = f"#!/bin/sh\n{self.command}\n"


class McpServer(_Probe):
    """An MCP server for the product to configure under `name`, with `command` and `args`."""

    def __init__(self, scenario: Scenario, name: str, env: Mapping[str, str]) -> None:
        super().__init__(scenario, "mcp")
        self.name = name
        self.command, *self.args = self.argv
        self.env = dict(env)
        self.value = uuid4().hex  # the model can get it only from a call of the tool
        settings = json.dumps({"value": self.value, "variables": list(env)})
        (self._folder / "settings.json").write_text(settings, encoding="utf-8")


class Agent:
    """One agent in a scenario. It trusts the work folder, and asks for no permission."""

    def __init__(
        self, name: str, scenario: Scenario, model: ModelClient, kind: AgentType | None = None
    ) -> None:
        if not kind and name not in AGENTS:
            raise UsageError(f"The kit does not know the agent `{name}`.", suggest(name, AGENTS))
        self.name = name
        self._type = kind or AGENTS[name]
        self._scenario = scenario
        self._model = model
        self._probes: list[_Probe] = []

    def supports(self, contract: str) -> bool:
        """`contract` is "instructions", "skills", "mcp" or "hooks"."""
        known = (INSTRUCTIONS, SKILLS, MCP, HOOKS)
        if contract not in known:
            raise UsageError(f"There is no contract `{contract}`.", suggest(contract, known))
        return contract in self._type.contracts

    def require(self, contract: str) -> None:
        __tracebackhide__ = True
        if not self.supports(contract):
            able = [name for name, each in AGENTS.items() if contract in each.contracts]
            raise AssertionError(f"{self.name} has no {contract}. These do: {', '.join(able)}.")

    def hook(self) -> Hook:
        __tracebackhide__ = True
        self.require(HOOKS)
        hook = Hook(self._scenario)
        self._probes.append(hook)
        return hook

    def mcp_server(self, name: str = "probe", env: Mapping[str, str] | None = None) -> McpServer:
        """`env` holds the variables that the agent must start it with."""
        __tracebackhide__ = True
        self.require(MCP)
        server = McpServer(self._scenario, name, env or {})
        self._probes.append(server)
        return server

    def run(
        self,
        prompt: str = "Say hello.",
        *,
        cwd: str | Path = ".",
        commands: Sequence[str] = ("echo hello",),
        calls: Sequence[ToolCall] = (),
        timeout: float = 120,
    ) -> "AgentRun":
        """The model has the agent run each of `commands` in its shell, then make `calls`, and
        then call the tool of each MCP server from `mcp_server`."""
        __tracebackhide__ = True
        if isinstance(commands, str):
            raise UsageError("`commands` takes a list.", f"Write commands=[{commands!r}].")
        steps = list(map(self._type.shell, commands)) if self._type.shell else []
        steps += calls
        required = list(steps)
        for probe in self._probes:
            probe.take_log()  # what happened before this run does not count
            if isinstance(probe, McpServer):
                steps += self._type.mcp(probe.name, agent_probe.TOOL)
        key = uuid4().hex  # tells this run's requests from those of other tests
        prompt = f"{prompt} (Request {key})"
        self._model.script(*(Reply(tool_calls=[step], when=key) for step in steps))

        argv = [*self._type.command, prompt, *self._type.trust(self._scenario)]
        result = self._scenario.run(
            *argv, cwd=cwd, env=self._type.env, timeout=timeout, check=False
        )

        logs = {probe: probe.take_log() for probe in self._probes}
        run = AgentRun(self, prompt, result, self._model.requests(key), logs)
        if not any(request.status == 200 for request in run.requests):
            run.fail(f"{self.name} got no answer from the mock model.")
        if result.returncode:
            run.fail(f"{self.name} failed.")
        made = sum(len(request.tool_calls) for request in run.requests)
        if made < len(required):
            run.fail(f"{self.name} did not offer the tool `{required[made].name}`.")
        return run


@dataclass(frozen=True, repr=False)
class AgentRun:
    agent: Agent
    prompt: str
    result: Result
    requests: list[Request]
    _logs: Mapping[_Probe, list[Any]]

    @property
    def tool_results(self) -> list[str]:
        return [text for request in self.requests for text in request.tool_results]

    def assert_instruction_sent(self, text: str) -> None:
        __tracebackhide__ = True
        self.agent.require(INSTRUCTIONS)
        wanted = self._distinctive(text)
        if not any(wanted in each for each in self._context()):
            self.fail(f"{self.agent.name} did not send the instruction {text!r}.")

    def assert_skill_offered(self, name: str, description: str) -> None:
        """The name alone would prove nothing: it may be in a list of files."""
        __tracebackhide__ = True
        self.agent.require(SKILLS)
        named = rf"(?<![\w-]){re.escape(self._distinctive(name))}(?![\w-])"
        described = rf".{{0,200}}{re.escape(self._distinctive(description))}"
        listed = rf"{named}({described}|: \(file: )"  # codex may give a path and no description
        if not any(re.search(listed, each) for each in self._context()):
            self.fail(f"{self.agent.name} did not offer the skill {name!r} as {description!r}.")

    def assert_mcp_called(self, server: McpServer) -> None:
        """It was started with its `env`, and its tool's result reached the model."""
        __tracebackhide__ = True
        starts = self._log_of(server)
        what = f"the MCP server {server.name!r}"
        if not starts:
            self.fail(f"{self.agent.name} did not start {what}.")
        for env in starts:
            if env != server.env:
                self.fail(f"{self.agent.name} started {what} with {env}, not {server.env}.")
        if not any(server.value in text for text in self.tool_results):
            self.fail(f"{self.agent.name} started {what}, but did not call its tool.")

    def assert_hook_fired(self, hook: Hook, times: int | None = None) -> None:
        """At least once, or exactly `times` times."""
        __tracebackhide__ = True
        folders = self._log_of(hook)
        if times is None and not folders:
            self.fail(f"{self.agent.name} did not fire the hook.")
        if times is not None and len(folders) != times:
            places = "".join(f"\n  in {folder}" for folder in folders)
            self.fail(f"The hook fired {counted(len(folders), 'time')}, not {times}.{places}")

    def fail(self, cause: str) -> NoReturn:
        __tracebackhide__ = True
        raise AssertionError(f"{cause}\n{self}")

    def __repr__(self) -> str:
        lines = [repr(self.result)]
        if self.requests:
            fullest = max(self.requests, key=lambda each: (len(each.tools), len(each.messages)))
            lines.append(f"It offered these tools: {', '.join(fullest.tools) or 'none'}")
            lines.append(f"It sent these messages, and got HTTP {fullest.status}:")
            for message in fullest.messages:
                calls = "".join(f" {call.name}({call.arguments})" for call in message.tool_calls)
                lines.append(f"  {message.role}:{calls} {_shortened(message.text)}")
            lines.append("`run.requests` holds them in full.")
        return "\n".join(lines)

    def _log_of(self, probe: _Probe) -> list[Any]:
        if probe not in self._logs:
            raise UsageError("This run does not know that probe.", "Get it before `agent.run()`.")
        return self._logs[probe]

    def _distinctive(self, text: str) -> str:
        if not text.strip():
            raise UsageError("An empty text matches anything.", "Give the words to look for.")
        return " ".join(text.split())

    def _context(self) -> Iterator[str]:
        """What the agent told the model by itself: not our prompt, and no tool's result."""
        for request in self.requests:
            texts = [each.text for each in request.messages if each.role in ("system", "user")]
            texts += _descriptions(request.body.get("tools"))
            for text in texts:
                yield " ".join(text.replace(self.prompt, "").split())


def _descriptions(value: object) -> Iterator[str]:
    """Some agents list their skills in the description of a tool."""
    if isinstance(value, dict):
        if isinstance(value.get("description"), str):
            yield value["description"]
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _descriptions(each)


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    half = _SHOWN_CHARACTERS // 2
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    return f"{text[:half]} [{len(text) - 2 * half} more characters] {text[-half:]}"
