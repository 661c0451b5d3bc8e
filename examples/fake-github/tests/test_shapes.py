from pathlib import Path

import fakes
import pytest

from nox_tiers.testing import assert_shape, record_shape

SHAPE = Path(__file__).parent / "shapes" / "claude.json"
# The fake imitates these keys, with all that is below them. The rest are the client's statistics.
IMITATED = {"type", "subtype", "session_id", "message", "is_error", "result", "total_cost_usd"}


def events(scenario):
    printed = scenario.run("claude", "-p", "Hello", "--output-format", "stream-json", "--verbose")
    return {e["type"]: {key: e[key] for key in IMITATED & e.keys()} for e in printed.json_lines()}


def test_the_fake_agent_has_the_recorded_shape(scenario):
    scenario.fake("claude", fakes.claude, {"answer": "Hello"})

    assert_shape(events(scenario), SHAPE)


@pytest.mark.record
def test_the_real_agent_has_the_recorded_shape(scenario):
    record_shape(events(scenario), SHAPE)
