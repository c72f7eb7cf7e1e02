"""Tools over MCP.

A POST is answered in its own reply. Only a client of the 2024-11-05 revision first opens an event stream,
is told where to post, and gets its responses on that stream.
"""

import itertools
import time
from dataclasses import dataclass, replace
from typing import assert_never

from sandbox.config.service_tools import MCP_PATH, Fault
from sandbox.mocks.faults import with_faults
from sandbox.mocks.tools import ToolRequest, ToolServer
from sandbox.providers.http import EventStream, HttpReply, HttpRequest, Reaction, header
from sandbox.providers.json_values import Json, Unreadable, parse
from sandbox.providers.mcp import http, jsonrpc, server
from sandbox.providers.mcp.jsonrpc import RpcRequest

MAX_BATCH = 100
_SESSION = ("mcp-session-id", "stand-in")
"""Nothing is kept under it. A later client sends it back, which tells its GET from one of 2024-11-05."""


@dataclass(frozen=True)
class _Answer:
    request: RpcRequest
    message: Json
    fault: Fault | None = None


class _Stream:
    """The event stream of one 2024-11-05 client, as an `EventFeed`."""

    def __init__(self) -> None:
        self._queue: list[tuple[float, bytes | None]] = []
        self.closed = False

    def put(self, data: bytes | None, seconds: float = 0) -> None:
        self._queue.append((time.monotonic() + seconds, data))

    def take(self) -> bytes | None:
        first = min(self._queue, key=lambda entry: entry[0], default=None)
        if first is None or first[0] > time.monotonic():
            return b""
        self._queue.remove(first)
        return first[1]

    def close(self) -> None:
        self.closed = True
        self._queue.clear()

    def answer(self, answer: _Answer) -> None:
        """Queues a response. Other calls share the stream, so only a reset ends it, and it always stays readable."""
        message, kind = answer.message, answer.fault.kind if answer.fault else None
        match kind:
            case "timeout":
                message = server.error(answer.request.id, jsonrpc.INTERNAL_ERROR, "the call timed out")
            case "malformed":
                message = server.result(answer.request, {"content": [{"type": "te"}]})
            case "reset":
                message = None
            case "error" | "slow" | None:
                pass
            case _:
                assert_never(kind)
        data = None if message is None else server.message_event(message)
        self.put(data, answer.fault.seconds if answer.fault else 0)


class McpEndpoint:
    """Answers the requests to a service's /mcp."""

    def __init__(self, tool_server: ToolServer) -> None:
        self._tool_server = tool_server
        self._streams: dict[str, _Stream] = {}
        self._numbers = itertools.count(1)

    def respond(self, request: HttpRequest) -> Reaction:
        if request.method == "POST":
            return self._post(request)
        if request.method == "DELETE":
            return HttpReply(204)
        if request.method != "GET" or http.keeps_session(request) or not _accepts_stream(request):
            return HttpReply(405, (("allow", "POST, DELETE"),))
        target = f"{MCP_PATH}?stream={next(self._numbers)}"
        stream = self._streams[target] = _Stream()
        stream.put(server.endpoint_event(target))
        return EventStream(stream)

    def _post(self, request: HttpRequest) -> Reaction:
        stream = self._streams.get(request.target)
        if stream and stream.closed:
            return _refusal(404, "this session's event stream is closed")
        try:
            body = parse(request.body, object)
            if isinstance(body, list) and not 0 < len(body) <= MAX_BATCH:
                return _refusal(400, f"a batch holds from 1 to {MAX_BATCH} messages")
            messages = jsonrpc.read_batch(body)
        except Unreadable as error:
            return _refusal(400, f"this is not JSON-RPC: {error}")
        answers = [self._answer(message, request) for message in messages if isinstance(message, RpcRequest)]
        if stream:
            for answer in answers:
                stream.answer(answer)
        if stream or not answers:
            return HttpReply(202)
        reply = HttpReply.json([a.message for a in answers] if isinstance(body, list) else answers[0].message)
        if answers[0].request.method == "initialize":
            reply = replace(reply, headers=(*reply.headers, _SESSION))
        return with_faults(reply, [answer.fault for answer in answers if answer.fault])

    def _answer(self, message: RpcRequest, request: HttpRequest) -> _Answer:
        if message.method != "tools/call":
            return _Answer(
                message, server.housekeeping(message, self._tool_server.host, self._tool_server.listing())
            )
        tool, arguments = server.param(message, "name"), server.param(message, "arguments")
        if not isinstance(tool, str):
            return _Answer(message, server.error(message.id, jsonrpc.INVALID_PARAMS, "name a tool"))
        decided = self._tool_server.call(
            ToolRequest(tool, {} if arguments is None else arguments, "mcp", request)
        )
        if not self._tool_server.has(tool):
            response = server.error(message.id, jsonrpc.INVALID_PARAMS, decided.reply)
        elif (fault := decided.fault) and fault.kind == "error":
            # As a real server reports its backend's failure. An HTTP error would end many clients' sessions.
            response = server.tool_result(message, f"{fault.status}: {fault.message}", failed=True)
        else:
            response = server.tool_result(message, decided.reply, failed=decided.outcome == "rejected")
        return _Answer(message, response, decided.fault)


def _accepts_stream(request: HttpRequest) -> bool:
    return "text/event-stream" in header(request.headers, "accept")


def _refusal(status: int, reason: str) -> HttpReply:
    return HttpReply.json(server.error(None, jsonrpc.PARSE_ERROR, reason), status)
