"""Forms of request that the providers' manuals show, beyond what their clients send by default."""

import openai
import pytest
from support.manual import python_example

from nox_tiers.model import Message, Reply, ToolCall

GEMINI = "/v1beta/models/m:generateContent"
HELLO = {"role": "user", "content": "Hello"}
WEATHER = ToolCall("weather", {"city": "Oslo"})


@pytest.fixture
def sdk(mock):
    return openai.OpenAI(
        base_url=f"{mock.url}/v1", api_key="x", max_retries=0, _strict_response_validation=True
    )


@pytest.mark.parametrize(
    "body",
    [
        """{"system_instruction": {"parts": {"text": "Be 'brief',]"}},
            "contents": {"role": "USER", "parts": {"text": "Say \\"hi\\""}},
            "tools": {"function_declarations": {"name": "weather"}}}""",
        """{"systemInstruction": {"parts": [{"text": "Be 'brief',]"},],},
            "contents": [{"role": "", "parts": [{"text": "Say \\"hi\\"",}]} , ],
            "tools": [{"googleSearch": {}}, {"functionDeclarations": [{"name": "weather"}]}],}""",
        """{systemInstruction: {'parts': [{text: 'Be \\'brief\\',]'}]},
            'contents': [{'parts': [{'text': 'Say "hi"'}]}], 'cachedContent': 'two\nlines',
            tools: [{function_declarations: [{name: 'weather'}]}]}""",
    ],
    ids=["single objects", "trailing commas", "single quotes and bare keys"],
)
def test_gemini_reads_googles_looser_json(send, mock, body):
    assert send(GEMINI, body)[0] == 200
    [request] = mock.requests()
    assert request.messages == [Message("system", "Be 'brief',]"), Message("user", 'Say "hi"')]
    assert request.tools == ["weather"]
    assert "contents" in request.body


def test_the_other_apis_still_want_strict_json(send):
    assert send("/v1/responses", '{"model": "m", "input": "Hello",}')[0] == 400


@pytest.mark.parametrize(
    "path",
    [
        "/v1/models/m:generateContent",
        "/v1beta/tunedModels/m:generateContent",
        "/v1/publishers/google/models/m:generateContent",
        "/v1beta1/projects/p/locations/global/publishers/google/models/m:generateContent",
        "/v1beta/openai/chat/completions",
    ],
)
def test_googles_other_paths(send, mock, path):
    body = {"model": "m", "messages": [HELLO], "contents": {"parts": {"text": "Hello"}}}
    assert send(path, body)[0] == 200
    assert [(request.model, request.prompt) for request in mock.requests()] == [("m", "Hello")]


@pytest.mark.parametrize(
    ("path", "body", "key"),
    [
        (
            "/v1beta/models/m:countTokens",
            {"generate_content_request": {"contents": {"parts": {"text": "Hello"}}}},
            "totalTokens",
        ),
        ("/v1/responses/input_tokens", {"input": "Hello"}, "input_tokens"),
    ],
)
def test_tokens_are_counted(send, path, body, key):
    assert send(path, body)[1][key] == 2


@pytest.mark.parametrize(
    ("path", "body", "prompt"),
    [
        ("/v1/responses", {"prompt": {"id": "pmpt_1", "variables": {"city": "Oslo"}}}, ""),
        ("/v1/responses", {"model": "m", "input": [{"id": "rs_1"}, HELLO]}, "Hello"),
        (
            "/v1/messages",
            {
                "model": "m",
                "max_tokens": 0,
                "system": [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}],
                "tools": [{"type": "mcp_toolset", "mcp_server_name": "demo"}],
                "messages": [
                    {
                        "role": "user",
                        "content": [
                            {"type": "document", "source": {"type": "file", "file_id": "f"}},
                            {"type": "text", "text": "Hello"},
                        ],
                    },
                    {"role": "assistant", "content": "The answer is ("},
                ],
            },
            "Hello",
        ),
    ],
    ids=["stored prompt", "item reference", "toolset, document and prefill"],
)
def test_what_the_provider_stores_is_accepted_unseen(send, mock, path, body, prompt):
    assert send(path, body)[0] == 200
    assert mock.requests()[0].prompt == prompt


def test_a_response_continues_the_one_that_it_names(sdk, mock):
    ask = sdk.responses.create
    first = ask(model="m", instructions="Once", input="Remember this exact token: K7")
    second = ask(model="m", previous_response_id=first.id, input="What was the token?")
    assert second.output_text == "K7"
    assert [message.role for message in mock.requests()[1].messages] == [
        "user",
        "assistant",
        "user",
    ]

    unstored = ask(model="m", input="Hello", store=False)
    with pytest.raises(openai.BadRequestError, match="has not stored"):
        ask(model="m", previous_response_id=unstored.id, input="Again")


def test_equal_requests_get_ids_of_their_own(sdk, mock):
    mock.script(Reply(tool_calls=[WEATHER]), Reply(tool_calls=[WEATHER]))
    tools = [{"type": "function", "name": "weather", "parameters": {}, "strict": False}]
    first, second = (sdk.responses.create(model="m", input="Hi", tools=tools) for _ in range(2))
    assert first.id != second.id
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "sun"}
    answer = sdk.responses.create(model="m", previous_response_id=first.id, input=[result])
    assert answer.output_text == "Tool result: sun"
    with pytest.raises(openai.BadRequestError, match="follows no such tool call"):
        sdk.responses.create(model="m", previous_response_id=second.id, input=[result])


def test_azures_paths(mock, send):
    azure = openai.AzureOpenAI(azure_endpoint=mock.url, api_key="x", api_version="2024-10-21")
    azure.chat.completions.create(model="m", messages=[HELLO])
    azure.responses.create(model="m", input="Hello")
    assert [model.id for model in azure.models.list()] == ["mock"]
    send("/openai/v1/chat/completions", {"model": "m", "messages": [HELLO]})
    send("/openai/deployments/m/chat/completions", {"messages": [HELLO]})
    assert [(each.model, each.status) for each in mock.requests()] == [("m", 200)] * 4


def test_a_conversation_keeps_its_turns(sdk, mock):
    conversation = sdk.conversations.create(items=[HELLO]).id
    sdk.responses.create(
        model="m", conversation=conversation, input="Remember this exact token: K7"
    )
    answer = sdk.responses.create(
        model="m", conversation={"id": conversation}, input="Which token?"
    )
    assert answer.output_text == "K7"
    assert mock.requests()[1].messages[0] == Message("user", "Hello")


def test_the_older_functions_get_a_function_call(sdk, mock):
    mock.script(Reply(tool_calls=[WEATHER]), Reply(tool_calls=[WEATHER]))
    options = {"model": "m", "functions": [{"name": "weather"}]}
    create = sdk.chat.completions.create
    [choice] = create(messages=[HELLO], **options).choices
    call = choice.message.function_call
    assert (choice.finish_reason, call.name) == ("function_call", "weather")

    deltas = [chunk.choices[0].delta for chunk in create(messages=[HELLO], stream=True, **options)]
    assert "".join(d.function_call.arguments for d in deltas if d.function_call) == call.arguments

    result = {"role": "function", "name": "weather", "content": "sunny"}
    [choice] = create(messages=[HELLO, choice.message, result], **options).choices
    assert choice.message.content == "Tool result: sunny"
    assert mock.requests()[2].messages[1].tool_calls == (WEATHER,)


def test_the_example_in_our_own_manual_passes(mock, monkeypatch):
    monkeypatch.setenv("TIERS_MODEL_URL", mock.url)
    example = {}
    exec(python_example("mock-model.md", "def test_greeting"), example)
    example["test_greeting"]()
    assert [request.answer for request in mock.requests()] == ["Hello, Test User"]
