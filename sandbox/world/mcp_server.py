"""Tools over MCP.

A POST is answered in its own reply. Only a client of the 2024-11-05 revision first opens an event stream,
is told where to post, and gets its responses on that stream.
"""

import itertools
import time
from dataclasses import dataclass, replace

from sandbox.spec.service_tools import MCP_PATH, Fault
from sandbox.wire import jsonrpc, mcp, mcp_serving
from sandbox.wire.http import EventStream, HttpReply, HttpRequest, Reaction
from sandbox.wire.json_values import Json, Unreadable, parse
from sandbox.wire.jsonrpc import Request
from sandbox.world.desk import Asked, Desk
from sandbox.world.faults import struck

MAX_BATCH = 100
_SESSION = ("mcp-session-id", "stand-in")
"""Nothing is kept under it. A later client sends it back, which tells its GET from one of 2024-11-05."""


@dataclass(frozen=True)
class _Answer:
    request: Request
    message: Json
    fault: Fault | None = None


class _Stream:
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
        """Other calls share the stream, so only a reset ends it, and it always stays readable."""
        message, fault = answer.message, answer.fault
        if fault and fault.kind == "timeout":
            message = mcp_serving.error(answer.request.id, mcp_serving.INTERNAL_ERROR, "the call timed out")
        elif fault and fault.kind == "malformed":
            message = mcp_serving.result(answer.request, {"content": [{"type": "te"}]})
        data = None if fault and fault.kind == "reset" else mcp_serving.message_event(message)
        self.put(data, fault.seconds if fault else 0)


class McpServer:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._streams: dict[str, _Stream] = {}
        self._numbers = itertools.count(1)

    def respond(self, request: HttpRequest) -> Reaction:
        if request.method == "POST":
            return self._post(request)
        if request.method == "DELETE":
            return HttpReply(204)
        if request.method != "GET" or mcp.keeps_session(request) or not _accepts_stream(request):
            return HttpReply(405, (("allow", "POST, DELETE"),))
        target = f"{MCP_PATH}?stream={next(self._numbers)}"
        stream = self._streams[target] = _Stream()
        stream.put(mcp_serving.endpoint_event(target))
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
        answers = [self._answer(message, request) for message in messages if isinstance(message, Request)]
        if stream:
            for answer in answers:
                stream.answer(answer)
        if stream or not answers:
            return HttpReply(202)
        reply = HttpReply.json([a.message for a in answers] if isinstance(body, list) else answers[0].message)
        if answers[0].request.method == "initialize":
            reply = replace(reply, headers=(*reply.headers, _SESSION))
        return struck(reply, [answer.fault for answer in answers if answer.fault])

    def _answer(self, message: Request, request: HttpRequest) -> _Answer:
        if message.method != "tools/call":
            return _Answer(message, mcp_serving.housekeeping(message, self._desk.host, self._desk.listing()))
        tool, arguments = mcp_serving.param(message, "name"), mcp_serving.param(message, "arguments")
        if not isinstance(tool, str):
            return _Answer(message, mcp_serving.error(message.id, mcp_serving.INVALID_PARAMS, "name a tool"))
        decision = self._desk.call(Asked(tool, {} if arguments is None else arguments, "mcp", request))
        if not self._desk.has(tool):
            response = mcp_serving.error(message.id, mcp_serving.INVALID_PARAMS, decision.reply)
        elif (fault := decision.fault) and fault.kind == "error":
            # As a real server reports its backend's failure. An HTTP error would end many clients' sessions.
            response = mcp_serving.tool_result(message, f"{fault.status}: {fault.message}", failed=True)
        else:
            response = mcp_serving.tool_result(message, decision.reply, failed=decision.outcome == "rejected")
        return _Answer(message, response, decision.fault)


def _accepts_stream(request: HttpRequest) -> bool:
    return any(name.lower() == "accept" and "text/event-stream" in value for name, value in request.headers)


def _refusal(status: int, reason: str) -> HttpReply:
    return HttpReply.json(mcp_serving.error(None, mcp_serving.PARSE_ERROR, reason), status)
