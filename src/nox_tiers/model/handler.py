"""The endpoints: the model APIs, and the controls that tests use."""

import re
import sys
import threading
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from .answers import compose, input_tokens, slow_seconds
from .conversation import Message, Refusal, Reply, Request, to_json
from .protocols import protocol_for
from .protocols.base import Event, get, objects, parse_json
from .protocols.responses import Responses
from .script import Script
from .transport import Transport

MODEL_NAME = "mock"

# Azure and Google serve OpenAI's API under paths of their own, where /v1 would be.
_OPENAI_ELSEWHERE = re.compile(r"^/openai(?:/v1|/deployments/([^/]+))?(?=/)|^/v1beta/openai")
# Vertex AI puts a project and a publisher before the model.
_MODELS = r"/v1(?:beta1?|alpha)?(?:(?:/.+)?/publishers/google)?/(?:models|tunedModels)"
_GENERATE = re.compile(
    rf"/v1/(chat/completions|responses|messages)|{_MODELS}/.+:(generate|streamGenerate)Content"
)
_COUNT = re.compile(rf"/v1/(messages/count_tokens|responses/input_tokens)|{_MODELS}/.+:countTokens")
_DESCRIBE = re.compile(rf"{_MODELS}(?:/(.+))?")


@dataclass
class State:
    """What the requests to one server share."""

    logs: bool
    script: Script = field(default_factory=Script)
    requests: list[Request] = field(default_factory=list)
    histories: dict[str, list[Message]] = field(default_factory=dict)
    stopping: threading.Event = field(default_factory=threading.Event)


class Handler(Transport):
    def __init__(self, state: State, *connection: Any) -> None:
        self.state = state
        super().__init__(*connection)

    def respond(self) -> None:
        path = self.path.partition("?")[0]
        route = _OPENAI_ELSEWHERE.sub("/v1", path)
        self.protocol = protocol_for(route, self.headers, self.state.histories)
        request = Request(self.protocol.name, path)
        if elsewhere := _OPENAI_ELSEWHERE.match(path):
            request.model = unquote(elsewhere[1] or "")  # Azure's deployment
        try:
            try:
                self._route(route, request)
            except Refusal as refusal:
                request.status = refusal.status
                request.answer = ""
                request.tool_calls = ()
                self.send_json(self.protocol.error(refusal.status, str(refusal)), refusal.status)
        except ConnectionError:
            request.disconnected = self.close_connection = True
        if self.state.logs:
            self._log(request)

    def _log(self, request: Request) -> None:
        path = request.path.encode("unicode_escape").decode()
        outcome = "disconnected" if request.disconnected else self.status
        sys.stdout.write(f"{self.command} {path} {outcome}\n")
        sys.stdout.flush()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = respond

    def _route(self, route: str, request: Request) -> None:
        match self.command, route:
            case "GET" | "HEAD", "/health":
                self.send_json({"status": "ok"})
            case "POST", path if _GENERATE.fullmatch(path):
                self._generate(request)
            case "POST", path if _COUNT.fullmatch(path):
                self._read_request(request)
                self.send_json(self.protocol.token_count(input_tokens(request)))
            case "POST", "/v1/conversations":
                body = self.protocol.parse(self.read_body() or "{}")
                self.send_json(Responses(self.state.histories).start_conversation(body))
            case "GET", path if found := _DESCRIBE.fullmatch(path):
                name = unquote(found[1] or "")
                self.send_json(
                    self.protocol.model(name) if name else self.protocol.models(MODEL_NAME)
                )
            case "POST", "/control/script" | "/control/requests" | "/control/reset":
                self._control(request.path.removeprefix("/control/"))
            case method, _:
                raise Refusal(f"The mock model has no endpoint {method} {request.path}.", 404)

    def _control(self, action: str) -> None:
        if "Origin" in self.headers:
            # A scripted tool call makes a runtime run commands, so no web page may send one.
            raise Refusal("The control endpoints do not serve browsers.", 403)
        body = parse_json(self.read_body() or "{}", dict, "The request body")
        answer = {}
        if action == "script":
            try:
                self.state.script.add([Reply.from_json(r) for r in objects(body, "replies")])
            except (TypeError, ValueError) as error:
                raise Refusal(f"A reply is not valid: {error}") from None
        elif action == "requests":
            text = get(body, "containing", str, "")
            answer["requests"] = [each for each in self.state.requests if each.contains(text)]
        else:
            self.state.script.clear()
            self.state.requests.clear()
            self.state.histories.clear()
        self.send_json(answer)

    def _read_request(self, request: Request) -> None:
        request.raw_body = self.read_body()
        body = self.protocol.parse(request.raw_body)
        try:
            self.protocol.read(body, request)
        except ValueError as error:
            raise Refusal(str(error)) from None

    def _generate(self, request: Request) -> None:
        try:
            self._read_request(request)
            if request.path.endswith(":streamGenerateContent") and "alt=sse" not in self.path:
                raise Refusal("The mock model streams only server-sent events. Add ?alt=sse.")
            seconds = slow_seconds(request.prompt)
            reply = self.state.script.take(request)
            answer = compose(request, reply, seconds)
            if reply.status:
                request.status = reply.status
            else:
                request.answer = answer.text
                request.tool_calls = reply.tool_calls
                self.protocol.remember(request, answer)
        finally:
            # Before any wait, so that a test can see a request that is still in flight.
            self.state.requests.append(request)
        self.pause(reply.delay, self.state.stopping)
        if reply.status:
            raise Refusal(reply.text or f"Scripted error {reply.status}.", reply.status)
        if request.stream:
            self._stream(list(self.protocol.events(request, answer)), answer.seconds, reply.cut)
        else:
            self.pause(answer.seconds, self.state.stopping)
            self.send_json(self.protocol.whole(request, answer), cut=reply.cut)

    def _stream(self, events: list[Event], seconds: float, cut: bool) -> None:
        frames = [_sse_frame(event) for event in events]
        # Where the stream may pause or break: after each piece of content.
        stops = [index + 1 for index, event in enumerate(events) if event.content] or [0]
        gap = seconds / len(stops)
        self.start_stream()
        sent = 0
        if cut:
            stops = stops[: max(1, len(stops) // 2)]
        for stop in stops:
            self.send_chunk(b"".join(frames[sent:stop]))
            self.pause(gap, self.state.stopping)
            sent = stop
        if not cut:
            self.send_chunk(b"".join(frames[sent:]), last=True)


def _sse_frame(event: Event) -> bytes:
    name = f"event: {event.name}\n" if event.name else ""
    data = event.data.encode() if isinstance(event.data, str) else to_json(event.data)
    return name.encode() + b"data: " + data + b"\n\n"
