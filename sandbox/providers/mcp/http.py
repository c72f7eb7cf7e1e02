"""MCP over HTTP, in every revision.

Since 2026-07-28 there is no handshake and no session, so MCP is recognised from a single POST. Ids can
collide between exchanges, so a reply is read together with the request that it answers.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import parse_qs

from msgspec import Struct

from sandbox.providers import sse
from sandbox.providers.base import Tool, ToolCall, ToolResult
from sandbox.providers.http import Headers, HttpReply, HttpRequest, header
from sandbox.providers.json_values import Json, Unreadable, convert, depth_limited, parse
from sandbox.providers.mcp import jsonrpc
from sandbox.providers.mcp.jsonrpc import RpcMessage, RpcNotification, RpcRequest, RpcResponse
from sandbox.providers.mcp.results import listed_tools, needs_input, started_task, task_outcome, tool_result

_HEADERS = ("mcp-protocol-version", "mcp-session-id", "mcp-method")
# In UTF-8, UTF-16 or UTF-32, with or without a byte order mark.
_JSON_OPENING = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*+[{\[]")
_HOUSEKEEPING = {
    "initialize",
    "server/discover",
    "ping",
    "subscriptions/listen",
    "logging/setLevel",
    *(f"{things}/list" for things in ("tools", "prompts", "resources", "resources/templates", "tasks")),
}
_METHODS = {
    *_HOUSEKEEPING,
    "tools/call",
    "prompts/get",
    "completion/complete",
    "resources/read",
    "resources/subscribe",
    "resources/unsubscribe",
}
_TASK_METHODS = {"tasks/get", "tasks/result", "tasks/update", "tasks/cancel"}


@dataclass(frozen=True)
class TaskRequest:
    id: str
    method: str
    task: str


@dataclass(frozen=True)
class McpRequest:
    """What a client sent in one POST or one WebSocket message."""

    methods: tuple[str, ...]
    """Empty where the client only answers a request from the server."""
    calls: tuple[ToolCall, ...] = ()
    housekeeping: bool = False
    resend: bool = False
    """The call says that it answers `input_required`. Only an earlier reply can confirm that."""
    listings: tuple[str, ...] = ()
    """The ids of its `tools/list` requests."""
    tasks: tuple[TaskRequest, ...] = ()
    """Its requests about tasks that earlier calls started."""
    greetings: tuple[str, ...] = ()
    """The ids of the requests to which a server answers with its `instructions`."""

    @property
    def awaited(self) -> set[str]:
        """The ids of the requests whose responses are read."""
        return {
            *(call.id for call in self.calls),
            *self.listings,
            *self.greetings,
            *(each.id for each in self.tasks),
        }

    @property
    def only_follows_tasks(self) -> bool:
        about_tasks = sum(each.method in _TASK_METHODS for each in self.tasks)
        return 0 < about_tasks == sum(not _is_housekeeping(method) for method in self.methods)


@dataclass(frozen=True)
class McpReply:
    """What a server's messages say about the requests that were awaited."""

    results: tuple[ToolResult, ...] = ()
    tools: tuple[Tool, ...] = ()
    input_required: tuple[str, ...] = ()
    """The ids of calls that the client has to send again, with more input."""
    started: tuple[tuple[str, str], ...] = ()
    """The id of each call that became a task, and the id of that task."""
    task_results: tuple[ToolResult, ...] = ()
    """Each has its task's id."""
    answered: tuple[str, ...] = ()
    """The awaited ids that got a response."""
    instructions: tuple[Json, ...] = ()


class _CallParams(Struct, rename="camel"):
    name: str
    arguments: Json = None
    input_responses: Json = None
    request_state: Json = None


def declares(headers: Headers) -> bool:
    """Whether the headers say that this is MCP."""
    protocols = header(headers, "sec-websocket-protocol").replace(",", " ").split()
    return "mcp" in protocols or any(header(headers, name) for name in _HEADERS)


def may_be_json(content: bytes) -> bool:
    return bool(_JSON_OPENING.match(content))


def keeps_session(request: HttpRequest) -> bool:
    """Whether this opens a session's event stream or ends the session, as clients did before 2026-07-28."""
    return request.method in ("GET", "DELETE") and declares(request.headers) and not request.body


def is_answered_on_stream(head: HttpRequest) -> bool:
    """In the 2024-11-05 revision, a client posts to its session's URL and hears only its event stream."""
    fields = {name.lower().replace("_", "") for name in parse_qs(head.target.partition("?")[2])}
    return "sessionid" in fields and not header(head.headers, "mcp-session-id")


def read_request(request: HttpRequest) -> McpRequest | None:
    """What an HTTP request asks of an MCP server, or None if it is not MCP."""
    return read_sent(request.body, declared=declares(request.headers)) if request.method == "POST" else None


@depth_limited
def read_sent(content: bytes, *, declared: bool) -> McpRequest | None:
    """A request's body, or a message on a WebSocket. None if it is not MCP."""
    if not declared and not may_be_json(content):
        return None
    try:
        body = parse(content, object)
    except Unreadable:
        if declared or _is_loosely_mcp(content):
            raise
        return None
    if not declared and not _holds_mcp(body):
        return None
    return _request(jsonrpc.read_batch(body))


@depth_limited
def read_reply(request: McpRequest, reply: HttpReply) -> McpReply:
    """Reads a response of any status. A call has no result if it was only accepted, or its stream closed early."""
    if reply.status >= 400:
        reason = _refusal(reply)
        return McpReply(tuple(ToolResult(call.id, reason, failed=True) for call in request.calls))
    if reply.status == 202 or reply.status >= 300 or not request.awaited:
        return McpReply()
    if sse.is_stream(reply.body):
        return read_event_stream([request], reply.body)
    return _answers([request], jsonrpc.read_batch(parse(reply.body, object)))


@depth_limited
def read_event_stream(requests: Sequence[McpRequest], body: bytes) -> McpReply:
    """A GET stream: it answers all POSTs in the 2024-11-05 revision, and resumes a reply in later ones."""
    events = (data for name, data in sse.read_events(body) if name in (b"", b"message") and data != sse.DONE)
    return _answers(
        requests, (message for data in events for message in jsonrpc.read_batch(parse(data, object)))
    )


@depth_limited
def read_leniently(requests: Sequence[McpRequest], body: bytes) -> McpReply:
    """The messages that are whole, in a reply that was cut or on a channel that carries other things too."""
    messages: list[RpcMessage] = []
    with suppress(Unreadable):
        for data in sse.read_data(body) if sse.is_stream(body) else [body]:
            with suppress(Unreadable):
                messages += jsonrpc.read_batch(parse(data, object))
    return _answers(requests, messages)


def posting_target(body: bytes) -> str | None:
    """Where a 2024-11-05 event stream tells its client to POST. None for any other stream."""
    try:
        name, data = next(sse.read_events(body), (b"", b""))
    except Unreadable:
        return None
    return data.decode(errors="replace") if name == b"endpoint" else None


def _is_loosely_mcp(content: bytes) -> bool:
    """A server's parser may accept what ours does not, such as NaN, or bytes after the end."""
    try:
        text = content.decode(json.detect_encoding(content), "replace").lstrip()
        return _holds_mcp(json.JSONDecoder(strict=False).raw_decode(text)[0])
    except (ValueError, RecursionError):
        return b'"jsonrpc"' in content and b'"tools/call"' in content


def _holds_mcp(body: Json) -> bool:
    return any(map(_is_mcp, body if isinstance(body, list) else [body]))


def _is_mcp(message: Json) -> bool:
    if not isinstance(message, dict) or not isinstance(method := message.get("method"), str):
        return False
    if method == "initialize":
        return isinstance(params := message.get("params"), dict) and "protocolVersion" in params
    # The A2A protocol has methods of the same names, in which a task is an `id`.
    if method in _TASK_METHODS:
        return isinstance(params := message.get("params"), dict) and "taskId" in params
    return method == "tools/call" or (
        "jsonrpc" in message and (method in _METHODS or _is_housekeeping(method))
    )


def _is_housekeeping(method: str) -> bool:
    return method in _HOUSEKEEPING or method.startswith("notifications/")


def _request(messages: list[RpcMessage]) -> McpRequest:
    asked = [
        (str(m.id) if isinstance(m, RpcRequest) else "", m)
        for m in messages
        if not isinstance(m, RpcResponse)
    ]
    calls = [(id_, convert(m.params, _CallParams)) for id_, m in asked if m.method == "tools/call"]
    return McpRequest(
        methods=tuple(message.method for _, message in asked),
        calls=tuple(
            ToolCall(id_, call.name, {} if call.arguments is None else call.arguments) for id_, call in calls
        ),
        housekeeping=all(_is_housekeeping(message.method) for _, message in asked),
        # The revision that resends calls has no batches.
        resend=len(calls) == 1 and (calls[0][1].input_responses, calls[0][1].request_state) != (None, None),
        listings=tuple(id_ for id_, message in asked if message.method == "tools/list"),
        greetings=tuple(id_ for id_, message in asked if message.method in ("initialize", "server/discover")),
        tasks=tuple(TaskRequest(id_, m.method, task) for id_, m in asked for task in _tasks_named(m)),
    )


def _tasks_named(message: RpcRequest | RpcNotification) -> list[str]:
    match message.method, message.params:
        case method, {"taskId": str(task)} if method in _TASK_METHODS:
            return [task]
        case "subscriptions/listen", {"notifications": {"taskIds": list(tasks)}}:
            return [task for task in tasks if isinstance(task, str)]
    return []


def _refusal(reply: HttpReply) -> str:
    try:
        message = jsonrpc.read_message(parse(reply.body, object))
    except Unreadable:
        message = None
    return (isinstance(message, RpcResponse) and message.error) or f"HTTP status {reply.status}"


def _answers(requests: Sequence[McpRequest], received: Iterable[RpcMessage]) -> McpReply:
    calls = dict.fromkeys(call.id for request in requests for call in request.calls)
    listings = {id_ for request in requests for id_ in request.listings}
    greetings = {id_ for request in requests for id_ in request.greetings}
    awaited = {id_ for request in requests for id_ in request.awaited}
    messages = list(received)
    responses = [message for message in messages if isinstance(message, RpcResponse)]
    # An error without an id is about the whole POST.
    if len(responses) == len(requests) == 1 and responses[0].id is None and responses[0].error is not None:
        responses = [replace(responses[0], id=id_) for id_ in calls]
    answers = [response for response in responses if str(response.id) in calls]
    return McpReply(
        results=tuple(filter(None, map(tool_result, answers))),
        tools=tuple(tool for r in responses if str(r.id) in listings for tool in listed_tools(r)[0]),
        input_required=tuple(str(response.id) for response in answers if needs_input(response)),
        started=tuple((str(r.id), task) for r in answers if (task := started_task(r)) is not None),
        task_results=tuple(filter(None, _task_results(requests, messages))),
        answered=tuple(str(response.id) for response in responses if str(response.id) in awaited),
        instructions=tuple(
            each for r in responses if str(r.id) in greetings for each in instructions_in(r.result)
        ),
    )


def instructions_in(greeting: Json) -> list[Json]:
    """What a server wants its client to tell the model, if anything."""
    return [greeting["instructions"]] if isinstance(greeting, dict) and greeting.get("instructions") else []


def _task_results(
    requests: Sequence[McpRequest], messages: Iterable[RpcMessage]
) -> Iterator[ToolResult | None]:
    asked = {each.id: each for request in requests for each in request.tasks}
    for message in messages:
        if isinstance(message, RpcNotification) and message.method == "notifications/tasks":
            yield task_outcome(message.params)
        elif isinstance(message, RpcResponse) and (request := asked.get(str(message.id))):
            if request.method == "tasks/result":
                yield tool_result(replace(message, id=request.task))
            elif request.method == "tasks/get" and message.error is None:
                yield task_outcome(message.result)
