"""The real runtimes, installed by `tiers run`, answer through the mock model with no network."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import REPOSITORY

from nox_tiers.provision.runtimes.recipe import default_version
from nox_tiers.testing.agent_types import AGENTS

pytestmark = pytest.mark.slow

PROMPT = "Greet Test User"
# Runs inside the tier: asks the runtime, and keeps what it printed and what the model received.
ASK = f"""
import json, os, pathlib, subprocess, sys
from nox_tiers.model import ModelClient

def run(*argv):
    return subprocess.check_output(argv, stdin=subprocess.DEVNULL, text=True, timeout=120)

seen = dict(version=run(sys.argv[1], "--version"), printed=run(*sys.argv[1:]))
requests = ModelClient(os.environ["TIERS_MODEL_URL"]).requests({PROMPT!r})
seen["requests"] = [[each.protocol, each.model, each.answer] for each in requests]
pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


@pytest.mark.parametrize(
    ("call", "protocol", "moved_to"),
    [
        ("codex exec --skip-git-repo-check", "responses", None),
        ("codex exec --skip-git-repo-check", "responses", "0.118.0"),
        ("copilot -p", "chat", None),
        ("llm", "chat", None),
        ("gemini -p", "gemini", None),
        ("claude -p", "anthropic", None),
        ("opencode run", "chat", None),
        ("pi -p", "chat", None),
        ("grok -p", "chat", None),
        ("hermes -z", "chat", None),
    ],
)
def test_it_answers_through_the_mock_model(tmp_path, call, protocol, moved_to):
    name = call.split()[0]
    pin = f'runtime.{name}.version = "{moved_to}"' if moved_to else ""
    (tmp_path / "ask.py").write_text(ASK)
    (tmp_path / "tiers.toml").write_text(f"""
        {pin}
        [tier.ask]
        command = {json.dumps([sys.executable, "ask.py", *call.split(), PROMPT])}
        runtimes = ["{name}"]
        services = ["model"]
        network = "deny"
    """)

    subprocess.run(
        [Path(sys.executable).with_name("tiers"), "run", "ask"], cwd=tmp_path, check=True
    )

    seen = json.loads((tmp_path / "seen.json").read_text())
    assert (moved_to or default_version(name, None)) in seen["version"]
    assert {(each[0], each[1]) for each in seen["requests"]} == {(protocol, "mock")}
    assert seen["printed"].strip() in [answer for _, _, answer in seen["requests"]]


def test_each_agent_keeps_the_contracts_that_the_manual_lists(project):
    project.write("test_it.py", (REPOSITORY / "tests/support/agent_contracts.py").read_text())
    command = [sys.executable, "-m", "pytest", "-p", "nox_tiers.testing", "--junitxml=junit.xml"]
    project.config(f"""
        [tier.t]
        command = {json.dumps(command)}
        junit = "junit.xml"
        runtimes = {json.dumps(list(AGENTS))}
        services = ["model"]
        tools = ["git"]
        network = "deny"
    """)
    project.tiers("run", "t")
    assert project.report()["counts"]["passed"] == len(AGENTS)
