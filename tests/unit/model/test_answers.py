"""Default answers, and which request gets which scripted reply."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nox_tiers.model import Reply, ToolCall

CALL = Reply(tool_calls=[ToolCall("echo", {})])
QUESTION = "What was the token?"


@pytest.fixture
def ask(send):
    """Send turns that alternate from the user on, and return the text or the called tool's name."""

    def ask(*turns, tools=()):
        messages = [
            {"role": "assistant" if index % 2 else "user", "content": text}
            for index, text in enumerate(turns)
        ]
        tools = [{"name": name} for name in tools]
        body = {"model": "m", "max_tokens": 9, "messages": messages, "tools": tools}
        [block] = send("/v1/messages", body)[1]["content"]
        return block.get("name") or block["text"]

    return ask


def test_default_answer_depends_on_the_last_prompt_only(ask):
    assert ask("one") == ask("two", "ok", "one") != ask("two")


def test_prompt_with_a_broken_character_is_answered(ask, mock):
    assert ask("cut \ud83d").startswith("Mock answer")
    assert mock.requests()[0].prompt == "cut \ud83d"


@pytest.mark.parametrize(
    "question",
    [QUESTION, "Recall the token.", "Reply with the exact token.", "Token I had you remember?"],
)
def test_token_is_recalled_only_from_the_history_sent(ask, question):
    first = "Remember this exact token: ab-1.2"
    acknowledgement = ask(first)
    assert "ab-1.2" not in acknowledgement
    assert ask(first, acknowledgement, question) == "ab-1.2"
    assert ask(question) == "NO-TOKEN-IN-HISTORY"
    assert ask("Hi", first, question) == "NO-TOKEN-IN-HISTORY"


@pytest.mark.parametrize("written", ["X9", "X9. Say OK.", '"X9".', "`X9`", "\nX9\n"])
def test_latest_token_is_recalled_without_its_punctuation(ask, written):
    turns = ["Remember this exact token: old", "ok", f"Remember this exact token: {written}", "ok"]
    assert ask(*turns, QUESTION) == "X9"
    assert ask(*turns, "Say hello").startswith("Mock answer")


def test_slow_and_delay_add_up(ask, mock):
    mock.script(Reply("Late", delay=0.1))
    start = time.monotonic()
    assert ask("SLOW:0.1") == "Late"
    assert time.monotonic() - start >= 0.19  # A lower bound, which no busy machine can break.


def test_slow_counts_only_in_the_last_prompt(ask):
    assert ask("SLOW:600", "ok", "one") == ask("one")


def test_replies_are_used_once_in_order(ask, mock):
    default = ask("x")
    mock.script(Reply("first"), Reply("second"))
    assert [ask("x"), ask("x"), ask("x")] == ["first", "second", default]


def test_side_requests_take_no_part_of_a_tool_exchange(ask, mock):
    title = ask("Write a title")
    mock.script(CALL, Reply("Done"))
    assert ask("Write a title") == title
    assert ask("Write a title", tools=["other", "techo"]) == title
    assert ask("x", tools=["echo"]) == "echo"
    assert ask("Write a title") == title
    assert ask("x", tools=["echo"]) == "Done"


@pytest.mark.parametrize("name", ["echo", "mcp__demo__echo", "demo-echo", "demo_echo", "demo.echo"])
def test_tool_is_called_by_its_offered_name(ask, mock, name):
    mock.script(CALL)
    assert ask("x", tools=["echo_all", name]) == name


def test_exact_tool_name_beats_a_suffix(ask, mock):
    mock.script(CALL)
    assert ask("x", tools=["demo_echo", "echo"]) == "echo"


def test_parallel_tests_share_a_server(ask, mock):
    def conversation(number):
        key = f"<{number}>"
        mock.script(Reply(f"first {key}", when=key), Reply(f"second {key}", when=key))
        assert [ask(key), ask(key, "ok", "more")] == [f"first {key}", f"second {key}"]
        return [request.prompt for request in mock.requests(key)]

    mock.script(Reply("Never sent", when="absent"))
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(conversation, range(32))) == [[f"<{n}>", "more"] for n in range(32)]


def test_reset_forgets_requests_and_replies(ask, mock):
    default = ask("x")
    mock.script(Reply("Forgotten"))
    mock.reset()
    assert mock.requests() == []
    assert ask("x") == default


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"text": 1}, "strings"),
        ({"delay": -1}, "delay"),
        ({"delay": float("nan")}, "delay"),
        ({"status": 200}, "400 to 599"),
        ({"status": 500, "cut": True}, "cannot have"),
        ({"tool_calls": ToolCall("echo", {})}, "list of ToolCall"),
    ],
)
def test_bad_reply_is_refused_where_it_is_written(options, cause):
    with pytest.raises(ValueError, match=cause):
        Reply(**options)
