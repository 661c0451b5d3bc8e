"""With `--json`, standard output holds one JSON document, whatever happens."""

import json
import re
import shlex
import subprocess

import pytest
from support.project import PYTHON

TESTS = """
    def test_good(): print("noise")
    def test_bad():
        print("a clue")
        assert 1 + 1 == 3
"""


def answer(project, *command, code=0):
    child = project.start(*command, stderr=subprocess.PIPE)
    return json.loads(project.finish(child, code).stdout)


def test_a_run_gives_each_failure_with_its_text_and_a_command_that_repeats_it(project):
    project.pytest_tier(TESTS)
    found = answer(project, "tiers", "run", "t", "--json", code=1)
    assert (found["status"], found["exit_code"], found["counts"]["passed"]) == ("failed", 1, 1)
    [failure] = found["failures"]
    assert failure["test"] == "tests/test_it.py::test_bad"
    assert "assert 1 + 1 == 3" in failure["text"] and "a clue" in failure["output"]
    assert answer(project, *shlex.split(found["rerun"]), code=1)["failures"] == [failure]
    stored = answer(project, "tiers", "report", "--json")
    assert (stored["status"], stored["failures"]) == ("failed", [failure])


def test_a_matrix_and_the_other_commands_give_one_document(project):
    project.config(f"""
        [tier.t]
        command = [{PYTHON}, "-c", "exit({{matrix.code}})"]
        matrix.code = ["0", "1"]
        optional-tools = ["no-such-tool"]
    """)
    found = answer(project, "tiers", "run", "t", "--json", code=1)
    assert [run["status"] for run in (found, *found["runs"])] == ["failed", "passed", "failed"]
    listed = answer(project, "tiers", "list", "--json")["tiers"]
    assert [tier["row"] for tier in listed] == [{"code": "0"}, {"code": "1"}]
    examined = answer(project, "tiers", "doctor", "--json")["tiers"][0]
    assert examined["can_run"] and "will fail or be skipped" in examined["remarks"][0]


@pytest.mark.parametrize(
    ("command", "config"),
    [
        ("tiers run t --json", "bogus = 1"),
        ("nox -s t -- --json", "bogus = 1"),
        ("tiers run t --json --workers=bogus", ""),
    ],
)
def test_an_error_is_json_too_and_leaves_no_pass_as_the_last_word(project, command, config):
    project.script_tier("")
    project.tiers("run", "t")
    project.script_tier("", config)
    found = answer(project, *command.split(), code=2)
    assert (found["status"], found["exit_code"]) == ("error", 2) and "bogus" in found["error"]
    assert not (project.root / ".tiers/t/latest.json").exists()


def test_an_option_of_ours_after_a_path_gets_the_right_command(project):
    project.pytest_tier(TESTS)
    output = project.tiers("run", "t", "tests", "--repeat", "2", "-k", "good", code=1)
    rerun = shlex.split(re.search("Rerun: (.*)", output)[1])
    assert rerun[-5:] == ["--repeat", "2", "tests", "-k", "good"]
    assert "1 passed" in project.run(*rerun).stdout
