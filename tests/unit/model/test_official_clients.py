"""Each wire format, as its maker's own client reads it, with that client's validation on."""

import json
from dataclasses import dataclass

import anthropic
import httpx2
import openai
import pytest
from google import genai

from nox_tiers.model import Message, Reply, ToolCall

STRICT = {"api_key": "dummy", "max_retries": 0, "_strict_response_validation": True}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TEXT = 'Two lines,\n\ndata: "quoted" \u2028 é 日本 🙂'


@dataclass
class Seen:
    text: str
    calls: list
    usage: tuple
    stop: str
    follow_up: list  # The answer as history, then the result "sunny" for each call.


def user(text):
    return {"role": "user", "content": text}


class Chat:
    name = "chat"
    stops = ("stop", "tool_calls")
    error = openai.APIStatusError

    def __init__(self, url):
        self.sdk = openai.OpenAI(base_url=f"{url}/v1", **STRICT)

    def ask(self, prompt, stream, tools=(), history=()):
        options = {
            "model": "m",
            "messages": [{"role": "system", "content": "Be brief"}, user(prompt), *history],
            "tools": [
                {"type": "function", "function": {"name": n, "parameters": SCHEMA, "strict": True}}
                for n in tools
            ],
        }
        completions = self.sdk.chat.completions
        if stream:
            with completions.stream(**options, stream_options={"include_usage": True}) as events:
                result = events.get_final_completion()
        else:
            result = completions.create(**options)
        [choice] = result.choices
        calls = choice.message.tool_calls or []
        results = [{"role": "tool", "tool_call_id": c.id, "content": "sunny"} for c in calls]
        return Seen(
            choice.message.content or "",
            [ToolCall(c.function.name, json.loads(c.function.arguments)) for c in calls],
            (result.usage.prompt_tokens, result.usage.completion_tokens),
            choice.finish_reason,
            [choice.message.to_dict(), *results],
        )


class Responses(Chat):
    name = "responses"
    stops = ("completed", "completed")

    def ask(self, prompt, stream, tools=(), history=()):
        result = self.sdk.responses.create(
            model="m",
            stream=stream,
            instructions="Be brief",
            input=[user(prompt), *history],
            tools=[function_tool(name) for name in tools],
        )
        if stream:
            events = list(result)
            result = events[-1].response
            assert [event.sequence_number for event in events] == list(range(len(events)))
            for index, item in enumerate(result.output):
                deltas = [e.delta for e in events if "delta" in e.type and e.output_index == index]
                whole = result.output_text if item.type == "message" else item.arguments
                assert "".join(deltas) == whole
        calls = [item for item in result.output if item.type == "function_call"]
        results = [
            {"type": "function_call_output", "call_id": c.call_id, "output": "sunny"} for c in calls
        ]
        return Seen(
            result.output_text,
            [ToolCall(c.name, json.loads(c.arguments)) for c in calls],
            (result.usage.input_tokens, result.usage.output_tokens),
            result.status,
            [*(item.to_dict() for item in result.output), *results],
        )


def function_tool(name):
    return {"type": "function", "name": name, "parameters": SCHEMA, "strict": False}


class Anthropic:
    name = "anthropic"
    stops = ("end_turn", "tool_use")
    error = anthropic.APIStatusError

    def __init__(self, url):
        self.sdk = anthropic.Anthropic(base_url=url, **STRICT)

    def ask(self, prompt, stream, tools=(), history=()):
        options = {
            "model": "m",
            "max_tokens": 100,
            "system": "Be brief",
            "messages": [user(prompt), *history],
            "tools": [{"name": name, "input_schema": SCHEMA} for name in tools],
        }
        if stream:
            with self.sdk.messages.stream(**options) as events:
                result = events.get_final_message()
        else:
            result = self.sdk.messages.create(**options)
        calls = [block for block in result.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": "sunny"} for c in calls]
        return Seen(
            "".join(block.text for block in result.content if block.type == "text"),
            [ToolCall(c.name, c.input) for c in calls],
            (result.usage.input_tokens, result.usage.output_tokens),
            result.stop_reason,
            [{"role": "assistant", "content": result.content}, user(results)],
        )


class Gemini:
    name = "gemini"
    stops = ("STOP", "STOP")
    error = genai.errors.APIError

    def __init__(self, url):
        self.sdk = genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": url})

    def ask(self, prompt, stream, tools=(), history=()):
        declared = [{"function_declarations": [{"name": name}]} for name in tools]
        options = {
            "model": "m",
            "contents": [{"role": "user", "parts": [{"text": prompt}]}, *history],
            "config": {"system_instruction": "Be brief", "tools": declared},
        }
        if stream:
            chunks = list(self.sdk.models.generate_content_stream(**options))
        else:
            chunks = [self.sdk.models.generate_content(**options)]
        parts = [part for chunk in chunks for part in chunk.parts]
        calls = [part.function_call for part in parts if part.function_call]
        results = [
            {"function_response": {"name": c.name, "response": {"output": "sunny"}}} for c in calls
        ]
        usage = chunks[-1].usage_metadata
        return Seen(
            "".join(part.text or "" for part in parts),
            [ToolCall(c.name, c.args) for c in calls],
            (usage.prompt_token_count, usage.candidates_token_count),
            chunks[-1].candidates[0].finish_reason,
            [{"role": "model", "parts": parts}, {"role": "user", "parts": results}],
        )


@pytest.fixture(params=[Chat, Responses, Anthropic, Gemini])
def api(request, mock):
    api = request.param(mock.url)
    yield api
    api.sdk.close()


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


def test_default_answer_usage_and_record(api, stream, mock):
    seen = api.ask("hello", stream)
    assert seen.text == "Mock answer 2cf24dba5fb0"  # The SHA-256 of "hello" starts so.
    assert (seen.usage, seen.stop) == ((4, 6), api.stops[0])
    [request] = mock.requests()
    assert (request.protocol, request.model, request.stream) == (api.name, "m", stream)
    assert request.messages == [Message("system", "Be brief"), Message("user", "hello")]
    assert (request.prompt, request.answer, request.disconnected) == ("hello", seen.text, False)


@pytest.mark.parametrize("text", [TEXT, ""])
def test_scripted_text_arrives_as_written(api, stream, mock, text):
    mock.script(Reply(text))
    assert api.ask(TEXT, stream).text == text
    assert mock.requests()[0].prompt == TEXT


@pytest.mark.parametrize("text", [None, "Looking"])
def test_tool_round_trip(api, stream, mock, text):
    tools = ["mcp__geo__weather", "clock"]
    mock.script(Reply(text, [ToolCall("weather", {"city": TEXT}), ToolCall("clock", {})]))
    calls = [ToolCall("mcp__geo__weather", {"city": TEXT}), ToolCall("clock", {})]

    seen = api.ask("Weather?", stream, tools)
    assert (seen.text, seen.calls, seen.stop) == (text or "", calls, api.stops[1])
    assert api.ask("Weather?", stream, tools, seen.follow_up).text == "Tool result: sunny | sunny"

    first, second = mock.requests()
    assert (first.tools, list(first.tool_calls)) == (tools, calls)
    assert [call for message in second.messages for call in message.tool_calls] == calls
    assert (second.prompt, second.tool_results) == ("Weather?", ["sunny", "sunny"])


@pytest.mark.parametrize("status", [429, 500])
def test_scripted_error(api, stream, mock, status):
    mock.script(Reply("Try later", status=status))
    with pytest.raises(api.error, match="Try later") as caught:
        api.ask("hello", stream)
    error = caught.value
    if api.name == "gemini":
        kinds = {429: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}
        assert (error.code, error.status) == (status, kinds[status])
    else:
        kinds = {429: "rate_limit_error", 500: "server_error"}
        kinds |= {500: "api_error"} if api.name == "anthropic" else {}
        assert (error.status_code, error.type) == (status, kinds[status])
    assert api.ask("hello", stream).text.startswith("Mock answer")
    assert [request.status for request in mock.requests()] == [status, 200]


@pytest.mark.parametrize("calls", [[], [ToolCall("clock", {})]], ids=["text", "tool"])
def test_cut_answer_is_an_error(api, stream, mock, calls):
    mock.script(Reply(tool_calls=calls, cut=True))
    broken = (httpx2.RemoteProtocolError, openai.APIConnectionError, anthropic.APIConnectionError)
    with pytest.raises(broken):
        api.ask("hello", stream, ["clock"])
    assert not mock.requests()[0].disconnected


def test_cut_stream_delivers_its_first_half(mock):
    mock.script(Reply("abcdef", cut=True))
    chunks = Chat(mock.url).sdk.chat.completions.create(
        model="m", messages=[user("x")], stream=True
    )
    texts = []
    with pytest.raises((httpx2.RemoteProtocolError, openai.APIConnectionError)):
        texts.extend(chunk.choices[0].delta.content for chunk in chunks)
    assert "".join(texts) == "abc"


def test_slow_answer_is_complete(api, stream):
    assert api.ask("SLOW:0.05", stream).text.startswith("Mock answer ")


def test_leaving_a_slow_stream_is_recorded(mock, eventually):
    sdk = Responses(mock.url).sdk
    with sdk.responses.stream(model="m", input="SLOW:600") as events:
        first = next(event for event in events if event.type == "response.output_text.delta")
        assert (first.delta, mock.requests()[0].disconnected) == ("M", False)
    eventually(lambda: mock.requests()[0].disconnected)


def test_timing_out_on_a_delay_is_recorded(mock, eventually):
    mock.script(Reply(delay=600))
    with pytest.raises(openai.APITimeoutError):
        Responses(mock.url).sdk.responses.create(model="m", input="x", timeout=0.2)
    eventually(lambda: any(request.disconnected for request in mock.requests()))


def test_client_retries_past_a_rate_limit(mock):
    mock.script(Reply(status=429), Reply("Second try"))
    sdk = Responses(mock.url).sdk.with_options(max_retries=1)
    assert sdk.responses.create(model="m", input="x").output_text == "Second try"


def respond(mock, **options):
    events = Responses(mock.url).sdk.responses.create(model="m", stream=True, **options)
    return list(events)[-1].response


def namespace_tool(name):
    return {"type": "namespace", "name": name, "description": "", "tools": [function_tool("echo")]}


@pytest.mark.parametrize("namespace", ["mcp__demo", "mcp__demo__"])
def test_responses_namespace_tool(mock, namespace):
    mock.script(Reply(tool_calls=[ToolCall("echo", {})]))
    tools = [{"type": "web_search"}, namespace_tool(namespace)]
    [call] = respond(mock, input="x", tools=tools).output
    assert (call.namespace, call.name) == (namespace, "echo")
    assert mock.requests()[0].tools == ["mcp__demo__echo"]


def test_responses_tool_found_by_search(mock):
    search = ToolCall("tool_search", {"query": "echo"})
    mock.script(Reply(tool_calls=[search]), Reply(tool_calls=[ToolCall("echo", {})]))
    tools = [{"type": "tool_search", "execution": "client"}]
    [call] = respond(mock, input="x", tools=tools).output
    assert (call.type, call.arguments) == ("tool_search_call", search.arguments)
    found = {"type": "tool_search_output", "call_id": call.call_id, "tools": [namespace_tool("n")]}
    [call] = respond(mock, input=[user("x"), call, found], tools=tools).output
    assert (call.namespace, call.name) == ("n", "echo")


def test_responses_custom_tool(mock):
    mock.script(Reply(tool_calls=[ToolCall("patch", {"input": TEXT})]))
    tools = [{"type": "custom", "name": "patch"}]
    [call] = respond(mock, input="x", tools=tools).output
    assert (call.type, call.input) == ("custom_tool_call", TEXT)
    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "done"}
    assert respond(mock, input=[user("x"), call, result]).output_text == "Tool result: done"


def test_models_and_token_counts(mock):
    sdk = Chat(mock.url).sdk
    assert [(model.id, model.context_window) for model in sdk.models.list()] == [("mock", 128_000)]
    assert sdk.models.retrieve("openai/any").id == "openai/any"
    assert sdk.responses.input_tokens.count(model="m", input="12345678").input_tokens == 2

    sdk = Anthropic(mock.url).sdk
    assert [(m.id, m.max_input_tokens) for m in sdk.models.list()] == [("mock", 128_000)]
    assert sdk.messages.count_tokens(model="m", messages=[user("12345678")]).input_tokens == 2

    sdk = Gemini(mock.url).sdk
    assert [(m.name, m.input_token_limit) for m in sdk.models.list()] == [("models/mock", 128_000)]
    assert sdk.models.get(model="any").name == "models/any"
    assert sdk.models.count_tokens(model="m", contents="12345678").total_tokens == 2
    assert mock.requests() == []
