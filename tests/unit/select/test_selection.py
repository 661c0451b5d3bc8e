import pytest
from support.plans import plan_of

from nox_tiers.runners.base import Choice
from nox_tiers.select.selection import Selection, why_partial


@pytest.mark.parametrize(
    ("arguments", "keys", "reason"),
    [
        ("--keep --cached --shard 1/2 --workers 3", {}, None),
        ("--offline", {}, None),
        ("--offline", {"network": ["example.com"]}, "it was taken offline"),
        ("--retries 2", {"retries": 2}, None),
        ("--retries 3", {"retries": 2}, "it had more retries than the tier allows"),
        ("--repeat 2", {}, "it was repeated"),
        ("--runtime llm=0.1", {"runtimes": ["llm"]}, "it had another version of a runtime"),
        ("--failed", {}, "its selection was changed"),
    ],
)
def test_options_that_make_a_run_partial(arguments, keys, reason):
    assert why_partial(plan_of(*arguments.split(), **keys), Selection()) == reason


def test_affected_is_proof_only_if_it_left_nothing_out_and_patched_nothing():
    plan = plan_of("--affected")
    assert why_partial(plan, Selection()) is None
    assert why_partial(plan, Selection(), is_patched=True)
    assert why_partial(plan, Selection(is_empty=True))
    assert why_partial(plan, Selection(choice=Choice(left_out_files=["a.py"])))
    assert why_partial(plan, Selection(choice=Choice(left_out_tests=["a.py::b"])))
