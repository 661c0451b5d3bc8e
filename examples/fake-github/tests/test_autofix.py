import sys

import fakes
import pytest
from pytest_bdd import given, scenarios, then, when
from pytest_bdd.parsers import parse

scenarios("features")


@pytest.fixture(autouse=True)
def origin(scenario):
    remote = scenario.origin(fakes.REPOSITORY, {"greeting.txt": "Helo"})
    scenario.run("git", "clone", remote.url, ".")
    return remote


@pytest.fixture
def autofix(pytestconfig):
    return sys.executable, pytestconfig.rootpath / "autofix.py"


@given(parse('issue {number} is "{title}"'), target_fixture="gh")
def an_issue(scenario, number, title):
    return scenario.fake("gh", fakes.gh, {"issues": {number: title}, "pulls": []})


@given(parse('the agent writes "{text}" to {file}'), target_fixture="agent")
def an_agent_that_works(scenario, text, file):
    return scenario.fake("claude", fakes.claude, {"answer": "Done", "files": {file: text}})


@given("the agent gives up")
def an_agent_that_gives_up(scenario):
    scenario.fake("claude", fakes.claude, {"answer": "I cannot find it"})


@given(parse('the next "{call}" fails with "{message}"'))
def a_failing_call(gh, call, message):
    gh.fail(*call.split(), stderr=message)


@when(parse('the next "{call}" is stale'))
def a_stale_call(gh, call):
    gh.stale(*call.split())


@when(parse("autofix runs for issue {number}"))
def it_runs(scenario, autofix, number):
    scenario.run(*autofix, number).expect(f"{fakes.REPOSITORY}/pull/1")


@when(parse('autofix fails for issue {number} with "{message}"'))
def it_fails(scenario, autofix, number, message):
    assert scenario.run(*autofix, number, check=False).expect(message).returncode == 1


@then(parse('autofix refuses issue {number} with "{message}"'))
def it_refuses(scenario, autofix, number, message):
    scenario.assert_refused(*autofix, number, message=message)


@then(parse('branch {branch} holds "{text}" in {file}'))
def the_branch(origin, branch, text, file):
    assert origin.git("show", f"{branch}:{file}") == text


@then(parse('the only pull request is "{title}"'))
def one_pull_request(gh, title):
    assert [pull["title"] for pull in gh.world["pulls"]] == [title]


@then("nothing is pushed or proposed")
def no_trace(origin, gh):
    assert origin.git("branch", "--format=%(refname:short)") == "main"
    assert gh.world["pulls"] == []


@then("the agent ran once")
def one_agent_call(agent):
    assert len(agent.calls) == 1
