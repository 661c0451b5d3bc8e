"""Each built-in agent, configured by hand. tests/e2e/test_runtimes.py runs this inside a tier."""

import json

import pytest

from nox_tiers.testing import write_tree
from nox_tiers.testing.agent_types import AGENTS

RULE = "Indent with seven tabs."
SKILL = "---\nname: plum-review\ndescription: Reviews plums\n---\nLook closely.\n"


def hooks(hook, event):
    return json.dumps(
        {"hooks": {event: [{"hooks": [{"type": "command", "command": hook.command}]}]}}
    )


def stdio(server, **more):
    entry = {"command": server.command, "args": server.args, "env": server.env, **more}
    return {"mcpServers": {server.name: entry}}


def as_toml(server):
    return (
        f"[mcp_servers.{server.name}]\ncommand = {json.dumps(server.command)}\n"
        f"args = {json.dumps(server.args)}\nenv.PLUM = {json.dumps(server.env['PLUM'])}\n"
    )


def claude(hook, server):
    return {
        "CLAUDE.md": RULE,
        ".claude/skills/plum-review/SKILL.md": SKILL,
        ".claude/settings.json": hooks(hook, "PreToolUse"),
        ".mcp.json": json.dumps(stdio(server)),
    }


def codex(hook, server):
    return {".codex/hooks.json": hooks(hook, "PreToolUse"), ".codex/config.toml": as_toml(server)}


def copilot(hook, server):
    events = {"preToolUse": [{"type": "command", "bash": hook.command}]}
    return {
        ".github/hooks/plum.json": json.dumps({"version": 1, "hooks": events}),
        ".mcp.json": json.dumps(stdio(server)),
    }


def gemini(hook, server):
    settings = json.loads(hooks(hook, "BeforeTool")) | stdio(server)
    return {"GEMINI.md": RULE, ".gemini/settings.json": json.dumps(settings)}


def grok(hook, server):
    return {
        ".grok/hooks/plum.json": hooks(hook, "PreToolUse"),
        ".grok/config.toml": as_toml(server),
    }


def opencode(hook, server):
    entry = {"type": "local", "command": server.argv, "environment": server.env}
    fire = f"async () => {{ Bun.spawnSync({json.dumps(hook.argv)}) }}"
    plugin = f"export const Plum = async () => ({{'tool.execute.before': {fire}}})"
    return {
        "opencode.json": json.dumps({"mcp": {server.name: entry}}),
        ".opencode/plugins/plum.js": plugin,
    }


def pi(hook, server):
    fire = f"async () => {{ await pi.exec('sh', ['-c', {json.dumps(hook.command)}]) }}"
    return {
        ".pi/mcp.json": json.dumps(stdio(server)),
        ".pi/extensions/plum.js": f"export default (pi) => pi.on('tool_call', {fire})",
    }


CONFIGURE = {each.__name__: each for each in (claude, codex, copilot, gemini, grok, opencode, pi)}


@pytest.mark.parametrize("name", AGENTS)
def test_contracts(agents, scenario, name):
    agent = agents(name)
    if name == "llm":
        with pytest.raises(AssertionError, match="llm has no skills"):
            agent.run().assert_skill_offered("plum-review", "Reviews plums")
        return
    hook = agent.hook()
    scenario.run("git", "init", "-q")
    scenario.write({"AGENTS.md": RULE, ".agents/skills/plum-review/SKILL.md": SKILL})
    if name == "hermes":
        write_tree(scenario.home, {".hermes/skills/plum-review/SKILL.md": SKILL})
        with (scenario.home / ".hermes/config.yaml").open("a") as config:
            config.write(f"hooks: {json.dumps({'pre_tool_call': [{'command': hook.command}]})}\n")
    else:
        server = agent.mcp_server(env={"PLUM": "ripe"})
        scenario.write(CONFIGURE[name](hook, server))
    unconfigured = agent.hook()

    run = agent.run("Indent with spaces.")

    run.assert_instruction_sent(RULE)
    run.assert_skill_offered("plum-review", "Reviews plums")
    run.assert_hook_fired(hook)
    if agent.supports("mcp"):
        run.assert_mcp_called(server)
    with pytest.raises(AssertionError, match="did not send"):
        run.assert_instruction_sent("Indent with spaces.")
    with pytest.raises(AssertionError, match="did not send"):
        run.assert_instruction_sent("Look closely.")  # a skill's body is read only on demand
    with pytest.raises(AssertionError, match="did not fire"):
        run.assert_hook_fired(unconfigured)
