"""Each runtime starts, and apm finds it. No model is called."""

import re
import shutil

import pytest

pytestmark = [pytest.mark.requires_apm_binary, pytest.mark.requires_e2e_mode]


@pytest.fixture(
    params=[
        pytest.param(name, marks=getattr(pytest.mark, f"requires_runtime_{name}"))
        for name in ("copilot", "codex", "llm")
    ]
)
def runtime(request, apm):
    return request.param


def test_it_answers_version_and_help(scenario, runtime):
    assert re.search(r"\d+\.\d+", scenario.run(runtime, "--version").stdout)
    scenario.run(runtime, "--help").expect(f"Usage: {runtime}")


def test_apm_detects_it(apm, scenario, runtime):
    # Not its version: on a busy machine apm gives up waiting for that, and prints "unknown".
    launcher = shutil.which(runtime, path=scenario.env["PATH"])

    apm("runtime", "list", env={"COLUMNS": "500"}).expect(f"Path: {launcher}")


def test_a_workflow_compiles_without_running(apm, scenario, packages):
    packages.project(scripts={"start": "codex hello.prompt.md"})
    scenario.write({"hello.prompt.md": "---\ndescription: Greets\n---\nHello ${input:name}!\n"})

    apm("preview", "start", "--param", "name=Tester").expect("codex exec")

    assert scenario.read(".apm/compiled/hello.txt") == "Hello Tester!"
