"""How each built-in agent is asked, and how a model asks it to use a shell or an MCP server."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nox_tiers.model import ToolCall
from nox_tiers.testing.commands import run_bounded
from nox_tiers.testing.scenarios import Scenario

INSTRUCTIONS = "instructions"
SKILLS = "skills"
MCP = "mcp"
HOOKS = "hooks"


def _directly(server: str, tool: str) -> list[ToolCall]:
    return [ToolCall(tool)]  # the mock model finds the name under which it is offered


@dataclass(frozen=True)
class AgentType:
    command: Sequence[str]
    """The prompt is added at its end."""
    shell: Callable[[str], ToolCall] | None = None
    """The call that runs a command."""
    mcp: Callable[[str, str], list[ToolCall]] = _directly
    """The calls that reach a tool, from the names of the server and of the tool."""
    contracts: Collection[str] = (INSTRUCTIONS, SKILLS, MCP, HOOKS)
    env: Mapping[str, str] = field(default_factory=dict)
    trust: Callable[[Scenario], list[str]] = lambda scenario: []
    """Makes it trust the work folder, and returns the options that this takes."""


def _trust_in_codex(scenario: Scenario) -> list[str]:
    config = Path(scenario.env.get("CODEX_HOME") or scenario.home / ".codex", "config.toml")
    project = json.dumps(str(scenario.work), ensure_ascii=False)
    if f"[projects.{project}]" not in config.read_text(encoding="utf-8"):
        with config.open("a", encoding="utf-8") as file:
            file.write(f'\n[projects.{project}]\ntrust_level = "trusted"\n')
    option = "--dangerously-bypass-hook-trust"  # older releases lack it
    usage = run_bounded(["codex", "exec", "--help"], scenario.env, scenario.work, timeout=60)
    return [option] if option in usage.output else []


def _through_grok(server: str, tool: str) -> list[ToolCall]:
    use = ToolCall("use_tool", {"tool_name": f"{server}__{tool}", "tool_input": {}})
    return [ToolCall("search_tool", {"query": tool}), use]


def _through_pi(server: str, tool: str) -> list[ToolCall]:
    return [ToolCall("codemode", {"code": f"return await tools.mcp__{server}__{tool}({{}})"})]


def _shell(tool: str, key: str = "command", **more: str) -> Callable[[str], ToolCall]:
    return lambda command: ToolCall(tool, {key: command, **more})


AGENTS = {
    "claude": AgentType(
        ["claude", "--dangerously-skip-permissions", "-p"],
        _shell("Bash"),
        # Root may skip the permissions only in a sandbox. A search would hide the MCP tools.
        env={"IS_SANDBOX": "1", "ENABLE_TOOL_SEARCH": "false"},
    ),
    "codex": AgentType(
        ["codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"],
        _shell("exec_command", "cmd"),
        trust=_trust_in_codex,
    ),
    "copilot": AgentType(
        ["copilot", "--allow-all-paths", "-p"],
        _shell("bash", description="Run it"),
        env={"COPILOT_ALLOW_ALL": "true"},  # this also trusts the folder
    ),
    "gemini": AgentType(["gemini", "--yolo", "-p"], _shell("run_shell_command")),
    "grok": AgentType(
        ["grok", "--trust", "--always-approve", "-p"],
        _shell("run_terminal_command", description="Run it"),
        _through_grok,
    ),
    "hermes": AgentType(
        ["hermes", "--yolo", "-z"],
        _shell("terminal"),
        contracts=(INSTRUCTIONS, SKILLS, HOOKS),  # its MCP client is an extra
        env={"HERMES_ACCEPT_HOOKS": "1"},
    ),
    "llm": AgentType(["llm"], contracts=()),
    "opencode": AgentType(
        ["opencode", "run", "--title", "Test"],
        _shell("bash"),
        env={"npm_config_fetch_retries": "0"},  # or it waits a minute for its plugin library
    ),
    "pi": AgentType(["pi", "--approve", "--tools", "+codemode", "-p"], _shell("bash"), _through_pi),
}
