import pytest
from support.plans import plan_of

from nox_tiers.inputs.audit import Audit
from nox_tiers.judge.verdict import Execution, judge, judge_error
from nox_tiers.runners.base import Choice
from nox_tiers.runners.outcome import Counts, Outcome, Results
from nox_tiers.sandbox.enter import Closing
from nox_tiers.sandbox.supervisor import Ending, Stop
from nox_tiers.select.selection import Selection
from nox_tiers.system.errors import PrerequisiteError


def outcome(**fields):
    return Outcome(**{"ending": Ending(0), "counts": Counts(passed=3)} | fields)


def verdict_on(ran=None, *, plan=None, selection=None, **found):
    return judge(plan or plan_of(), selection or Selection(), Execution(ran or outcome(), **found))


def test_a_clean_run_is_a_whole_pass():
    verdict = verdict_on()
    assert (verdict.status, verdict.partial, verdict.problems) == ("passed", None, [])


@pytest.mark.parametrize(
    ("fields", "status", "problem"),
    [
        ({"ending": Ending(3)}, "failed", "exited with 3"),
        ({"counts": Counts(passed=1, failed=1), "failed": ["a::b"]}, "failed", "a::b"),
        ({"counts": Counts(skipped=4)}, "failed", "all 4 were skipped"),
        ({"unreadable": "The file is cut short."}, "failed", "cut short"),
        ({"results": Results(assigned=["a::b"])}, "failed", "never finished"),
        ({"ending": Ending(stopped=Stop.TIMED_OUT)}, "timed-out", "Timed out"),
        ({"error": "No such program."}, "error", "No such program."),
    ],
)
def test_green_needs_the_exit_code_and_the_runners_report(fields, status, problem):
    verdict = verdict_on(outcome(**fields))
    assert verdict.status == status
    assert problem in verdict.problems[0]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"min_tests": 4}, "min-tests is 4"),
        ({"max_skips": 0}, "max-skips is 0"),
        ({"min_coverage": 50}, "No coverage was recorded"),
    ],
)
def test_limits_bind_a_whole_run_and_not_a_part(keys, problem):
    ran = outcome(counts=Counts(passed=3, skipped=1))
    assert problem in verdict_on(ran, plan=plan_of(**keys)).problems[0]
    part = Selection(partial="it was narrowed")
    assert verdict_on(ran, plan=plan_of(**keys), selection=part).status == "passed"


def test_only_a_shortcut_that_left_tests_out_may_pass_with_none():
    nothing = outcome(counts=Counts())
    narrowed = Selection(partial="narrowed")
    affected = Selection(partial="affected", choice=Choice(left_out_tests=["a::b"]))
    assert verdict_on(nothing, selection=narrowed).problems == ["No tests ran."]
    assert verdict_on(nothing, selection=affected).status == "passed"


def test_what_is_found_after_the_tests_fails_a_passing_run():
    assert verdict_on(leaked_canaries=["KEY"]).status == "failed"
    assert verdict_on(closing=Closing(problems=["`after` failed."])).status == "failed"
    plan = plan_of(binary="built", must_start_binary=True)
    assert verdict_on(plan=plan, closing=Closing(binary_started=False)).status == "failed"


def test_an_edit_during_the_run_makes_it_partial_except_in_ci():
    edited = Audit(changed=["a.py"])
    assert verdict_on(audit=edited).partial == "a.py changed during the run"
    in_ci = verdict_on(plan=plan_of(caller={"CI": "true"}), audit=edited)
    assert (in_ci.partial, in_ci.notes) == (None, ["the run changed a.py"])


def test_an_exception_is_never_a_pass():
    assert judge_error(plan_of(), KeyboardInterrupt()).status == "interrupted"
    verdict = judge_error(plan_of(), PrerequisiteError("No git."))
    assert (verdict.status, verdict.problems) == ("error", ["No git."])
