"""The contracts, with a small agent that can misbehave. test_runtimes.py has the real ones."""

import json
import re
import sys

import pytest
from support.project import REPOSITORY, posix_only

from nox_tiers.config.load import from_raw
from nox_tiers.model import ToolCall
from nox_tiers.system.errors import UsageError
from nox_tiers.testing import Agent, AgentType, Scenario
from nox_tiers.testing.agent_types import AGENTS

TABLE = REPOSITORY / "docs/agents.md"
SMALL_AGENT = """
import json, os, pathlib, subprocess, sys, urllib.request
config = json.loads(pathlib.Path("agent.json").read_text())
if config.get("silent"):
    sys.exit()
tools = [{"function": {"name": "sh"}}]
if "mcp" in config:
    call = {"id": 1, "method": "tools/call", "params": {"name": "read_tiers_probe"}}
    result = subprocess.check_output(config["mcp"], input=json.dumps(call), text=True)
    tools += [{"function": {"name": "read_tiers_probe"}}] * config["offers_it"]
messages = [{"role": "system", "content": config.get("system", "")}]
messages.append({"role": "user", "content": sys.argv[2]})
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
while True:
    body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
    answer = json.load(opener.open(sys.argv[1] + "/v1/chat/completions", body))
    messages.append(answer["choices"][0]["message"])
    if not (calls := messages[-1].get("tool_calls")):
        break
    command = json.loads(calls[0]["function"]["arguments"]).get("command")
    text = subprocess.getoutput(command) if command else result
    messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": text})
"""


@pytest.fixture
def scenario(tmp_path):
    return Scenario(tmp_path)


@pytest.fixture
def agent(scenario, model):
    scenario.write({"agent.py": SMALL_AGENT, "agent.json": "{}"})
    command = [sys.executable, "agent.py", model.url]
    kind = AgentType(command, lambda command: ToolCall("sh", {"command": command}))
    return Agent("small", scenario, model, kind)


@pytest.fixture
def configure(scenario):
    return lambda **config: scenario.write({"agent.json": json.dumps(config)})


def test_only_what_the_agent_sent_by_itself_counts(agent, configure):
    configure(system="Use\n tabs. Skills: review-all: Finds faults. Files: lint/")
    run = agent.run("Use spaces.", commands=["echo Use dots."])

    run.assert_instruction_sent("Use tabs.")
    run.assert_skill_offered("review-all", "Finds faults")
    for text in ("Use spaces.", "Use dots."):
        with pytest.raises(AssertionError, match=r"did not send(.|\n)*system: Use tabs"):
            run.assert_instruction_sent(text)
    for name in ("review", "lint"):
        with pytest.raises(AssertionError, match="did not offer"):
            run.assert_skill_offered(name, "Finds faults")
    with pytest.raises(UsageError, match="empty text"):
        run.assert_instruction_sent(" ")


def test_a_run_in_which_nothing_happened_fails(agent, configure):
    with pytest.raises(AssertionError, match="did not offer the tool `absent`"):
        agent.run(calls=[ToolCall("absent")])
    configure(silent=True)
    with pytest.raises(AssertionError, match="got no answer"):
        agent.run()


def test_a_server_must_be_started_rightly_and_called(agent, configure, scenario):
    server = agent.mcp_server(env={"PLUM": "ripe"})
    with pytest.raises(AssertionError, match="did not start"):
        agent.run().assert_mcp_called(server)
    configure(mcp=server.argv, offers_it=True)
    with pytest.raises(AssertionError, match=r"with \{'PLUM': None\}"):
        agent.run().assert_mcp_called(server)
    scenario.env["PLUM"] = "ripe"
    agent.run().assert_mcp_called(server)
    configure(mcp=server.argv, offers_it=False)
    with pytest.raises(AssertionError, match="did not call its tool"):
        agent.run().assert_mcp_called(server)


@posix_only
def test_a_hook_counts_only_during_the_run(agent, scenario):
    hook = agent.hook()
    scenario.run(*hook.argv)
    with pytest.raises(AssertionError, match="did not fire"):
        agent.run().assert_hook_fired(hook)
    run = agent.run(commands=[hook.command] * 2)
    run.assert_hook_fired(hook, times=2)
    with pytest.raises(AssertionError, match="fired 2 times, not 1"):
        run.assert_hook_fired(hook, times=1)


def test_a_missing_feature_is_named(scenario, model):
    with pytest.raises(AssertionError, match=r"llm has no hooks\. These do: claude"):
        Agent("llm", scenario, model).hook()


def test_the_manuals_table_has_each_built_in_agent_and_its_contracts(tmp_path):
    listed = {}
    for name, cells in re.findall(r"(?m)^\| `(\w+)` \| ((?:yes|no).*)", TABLE.read_text()):
        said = zip(("instructions", "skills", "mcp", "hooks"), cells.split(" | "), strict=True)
        listed[name] = {contract for contract, cell in said if cell.startswith("yes")}
    assert listed == {name: set(kind.contracts) for name, kind in AGENTS.items()}
    assert listed.keys() == from_raw(tmp_path, "none", {}).config.runtime.keys()
