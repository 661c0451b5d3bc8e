"""What apm installs must reach the agent. These check what the agent did, not what apm wrote."""

import itertools
import json
import shutil
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from packaging.version import Version

from nox_tiers.apm.driver import Apm
from nox_tiers.apm.packages import PackageFactory, instruction, manifest, skill
from nox_tiers.testing import Agent, Hook

pytestmark = [pytest.mark.requires_apm_binary, pytest.mark.offline]

AGENTS = ("claude", "codex", "copilot", "gemini", "opencode")
# The folder that shows apm that an agent is in use, in a project and in the home.
FOLDERS = {
    "claude": (".claude", ".claude"),
    "codex": (".codex", ".codex"),
    "copilot": (".github", ".copilot"),
    "gemini": (".gemini", ".gemini"),
    "opencode": (".opencode", ".config/opencode"),
}


@dataclass
class User:
    """Someone who installs a package for one agent, into a project or into the home."""

    apm: Apm
    packages: PackageFactory
    agent: Agent
    scope: str

    def install(self, sources: Mapping[str, str], **keys: Any) -> None:
        package = self.packages.publish("acme/plums", {**manifest("plums", **keys), **sources})
        if self.scope == "user":
            self.apm("install", "--global", package.address, "--target", self.agent.name)
        else:
            self.packages.project(package, target=self.agent.name)
            self.apm("install", "--target", self.agent.name)

    def compile(self) -> None:
        where = ["--global"] if self.scope == "user" else ["--target", self.agent.name]
        self.apm("compile", *where)


@pytest.fixture
def user(
    apm: Apm, packages: PackageFactory, agents: Callable[[str], Agent], name: str, scope: str
) -> User:
    scenario = apm.scenario
    scenario.run("git", "init", "--quiet")
    scenario.write({"docs/index.md": "# Plums\n"})
    in_project, in_home = FOLDERS[name]
    (scenario.work / in_project).mkdir()
    (scenario.home / in_home).mkdir(parents=True, exist_ok=True)
    return User(apm, packages, agents(name), scope)


def for_agents(
    *names: str,
    scopes: tuple[str, ...] = ("project", "user"),
    only_in_newer_apm: tuple[tuple[str, str], ...] = (),
) -> pytest.MarkDecorator:
    cases = list(itertools.product(names, scopes))
    if _is_older_checkout():  # left out, because the tier allows no skip
        cases = [case for case in cases if case not in only_in_newer_apm]
    return pytest.mark.parametrize(("name", "scope"), cases)


def _is_older_checkout() -> bool:
    """APM 0.28 cannot yet set up some MCP servers, and 0.35 can."""
    if not Path("src/apm_cli").is_dir():
        return False
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    return Version(project["version"]) < Version("0.35")


@for_agents(*AGENTS)
def test_an_instruction_is_sent_to_the_model(user: User) -> None:
    user.install(instruction("plums", "Weigh every plum twice.", apply_to=""))
    if user.agent.name in ("codex", "gemini", "opencode"):  # they read only a compiled file
        user.compile()

    user.agent.run().assert_instruction_sent("Weigh every plum twice.")


@for_agents(*AGENTS)
def test_a_skill_is_offered(user: User) -> None:
    user.install(skill("plum-review", "Look at the stone."))

    user.agent.run().assert_skill_offered("plum-review", "The plum-review skill")


def _use_mcp_server(user: User) -> None:
    server = user.agent.mcp_server(env={"PLUM_KIND": "damson", "PLUM_CRATE": "crate 7"})
    user.apm.scenario.env["CRATE_IN_USE"] = "crate 7"
    if user.agent.name == "copilot":  # apm writes no value into its config, only the name
        user.apm.scenario.env["PLUM_KIND"] = "damson"
    entry = {
        "name": server.name,
        "registry": False,
        "transport": "stdio",
        "command": server.command,
        "args": server.args,
        "env": {"PLUM_KIND": "damson", "PLUM_CRATE": "${CRATE_IN_USE}"},
    }
    user.install(skill("plum-review", "Use the server."), dependencies={"mcp": [entry]})

    user.agent.run().assert_mcp_called(server)


@for_agents(*AGENTS, only_in_newer_apm=(("copilot", "project"), ("opencode", "user")))
def test_an_mcp_server_gets_its_variables_and_is_called(user: User) -> None:
    _use_mcp_server(user)


@for_agents(
    "claude", "codex", "copilot", scopes=("user",), only_in_newer_apm=(("copilot", "user"),)
)
def test_an_mcp_server_is_called_when_the_agents_folder_was_moved(user: User) -> None:
    scenario = user.apm.scenario
    variable = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME", "copilot": "COPILOT_HOME"}
    moved = shutil.copytree(scenario.home / FOLDERS[user.agent.name][1], scenario.home / "moved")
    scenario.env[variable[user.agent.name]] = str(moved)
    _use_mcp_server(user)


def _install_hooks(user: User, *events: str, flat: bool = False) -> list[Hook]:
    """Entries are in Claude's nested form, or else in Copilot's flat one."""
    hooks = []
    settings: dict[str, Any] = {}
    sources = {}
    for event in events:
        hooks.append(user.agent.hook())
        sources[f"scripts/{event}.sh"] = hooks[-1].script
        command = f"sh ${{CLAUDE_PLUGIN_ROOT}}/scripts/{event}.sh"
        if flat:
            settings[event] = [{"type": "command", "bash": command}]
        else:
            settings[event] = [{"hooks": [{"type": "command", "command": command}]}]
    user.install({".apm/hooks/plums.json": json.dumps({"hooks": settings}), **sources})
    return hooks


def _assert_each_fires_once(user: User, hooks: list[Hook], cwd: str = ".") -> None:
    run = user.agent.run(cwd=cwd)
    for hook in hooks:
        run.assert_hook_fired(hook, times=1)


# apm installs no hooks for opencode, and translates camelCase events only for the agents below.


@for_agents("claude", "codex", "copilot", "gemini")
def test_tool_hooks_fire(user: User) -> None:
    _assert_each_fires_once(user, _install_hooks(user, "PreToolUse", "PostToolUse"))


@for_agents("claude", "gemini", scopes=("project",))
def test_tool_hooks_in_camel_case_fire(user: User) -> None:
    _assert_each_fires_once(user, _install_hooks(user, "preToolUse", "postToolUse"))


@for_agents("claude", "copilot", "gemini", scopes=("project",))
def test_tool_hooks_in_flat_form_fire(user: User) -> None:
    _assert_each_fires_once(user, _install_hooks(user, "preToolUse", "postToolUse", flat=True))


@for_agents("claude", "codex", "copilot", "gemini", scopes=("project",))
def test_session_hooks_fire(user: User) -> None:
    _assert_each_fires_once(user, _install_hooks(user, "SessionStart", "Stop"))


@for_agents("claude", "copilot", scopes=("project",))
def test_session_hooks_in_camel_case_fire(user: User) -> None:
    _assert_each_fires_once(user, _install_hooks(user, "sessionStart", "agentStop"))


@for_agents("claude", "copilot", scopes=("project",))  # their shells keep a `cd`
def test_a_hook_fires_after_the_agent_changed_its_folder(user: User) -> None:
    [hook] = _install_hooks(user, "PreToolUse")

    user.agent.run(commands=["cd docs", "pwd"]).assert_hook_fired(hook, times=2)


# From a subfolder, claude and gemini read no project hooks, and codex misses apm's relative paths.
@pytest.mark.parametrize(
    ("name", "scope"), [("copilot", "project"), ("claude", "user"), ("codex", "user")]
)
def test_a_hook_fires_when_the_agent_starts_in_a_subfolder(user: User) -> None:
    _assert_each_fires_once(user, _install_hooks(user, "PreToolUse"), cwd="docs")
