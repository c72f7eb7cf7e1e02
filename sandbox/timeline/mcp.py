"""MCP over HTTP and WebSocket: the calls that the agent really made to servers, and the tools that those listed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

from sandbox.evidence.events import ServiceCall
from sandbox.evidence.reading import Trial
from sandbox.spec.destinations import Destinations
from sandbox.timeline.actions import Blind
from sandbox.timeline.bodies import whole_reply, whole_request
from sandbox.timeline.sockets import said_on
from sandbox.timeline.traffic import Connection, Exchange, Traffic
from sandbox.wire import apis, mcp
from sandbox.wire.exchange import Tool, ToolCall, Unreadable
from sandbox.wire.http import HttpReply, HttpRequest, header


@dataclass(frozen=True)
class McpCall:
    exchange: int | None
    """None on a WebSocket, which carries many calls and so is no one call's request."""
    seq: int
    process: int | None
    made: ToolCall
    resent: bool


def _place(exchange: Exchange) -> tuple[str, str]:
    return exchange.endpoint, exchange.request.target.partition("?")[0]


def _is_with_model(exchange: Exchange, destinations: Destinations) -> bool:
    head, connect = exchange.request, exchange.connect
    is_inference = apis.is_model_request(head.method, head.target, head.headers)
    return is_inference and destinations.model(connect.host, connect.port) is not None


class McpTraffic:
    def __init__(self, trial: Trial, traffic: Traffic, served: Iterable[ServiceCall]) -> None:
        self._trial = trial
        self._garbled = {call.exchange for call in served if call.fault == "malformed"}
        """The boundary's own doing, as an injected fault."""
        self._requests: dict[str, list[mcp.McpRequest]] = defaultdict(list)
        self._awaiting_input: Counter[tuple[str, str]] = Counter()
        self.calls: list[McpCall] = []
        self._chores: list[Exchange] = []
        self._places: set[tuple[str, str]] = set()
        self.tools: dict[str, dict[str, Tool]] = defaultdict(dict)
        self.gaps: list[Blind] = []
        destinations = Destinations(trial.case)
        admitted = [
            exchange
            for exchange in traffic.exchanges.values()
            if not exchange.refused and not _is_with_model(exchange, destinations)
        ]
        # In the oldest revision a GET stream answers the POSTs, so those are read first.
        for exchange in sorted(admitted, key=lambda exchange: exchange.request.method != "POST"):
            try:
                (self._read_post if exchange.request.method == "POST" else self._read_other)(exchange)
                if header(exchange.request.headers, "upgrade"):
                    self._read_socket(exchange, traffic.connections[exchange.connect.connection])
            except Unreadable as error:
                self._blind(exchange, error, exchange.request.seq)
        self.calls.sort(key=attrgetter("seq"))
        self.housekeeping = {each.request.exchange for each in self._chores if _place(each) in self._places}
        """Exchanges that only keep a session or list what there is, at a path where the server spoke MCP."""
        self.servers = {endpoint for endpoint, _ in self._places}

    def _blind(self, exchange: Exchange, error: Unreadable, seq: int) -> None:
        self.gaps.append(
            Blind("mcp", f"an MCP exchange with {exchange.endpoint} can't be read: {error}", seq)
        )

    def _read_post(self, exchange: Exchange) -> None:
        """A request that was cut is read too: the server got its bytes, and may have acted on them."""
        head, end = exchange.request, exchange.request_end
        if end is None or end.body is None:
            return
        try:
            whole = whole_request(self._trial, exchange)
        except Unreadable:
            is_json = "json" in header(head.headers, "content-type").lower()
            if is_json or mcp.declares(head.headers) or b'"jsonrpc"' in self._trial.content(end.body):
                raise
            return
        if (request := mcp.read_request(whole)) is None:
            return
        self._requests[exchange.endpoint].append(request)
        if request.housekeeping:
            self._chores.append(exchange)
        self._note_calls(exchange, request, head.exchange, head.seq)
        if exchange.response and exchange.response_end and head.exchange not in self._garbled:
            answer = whole_reply(self._trial, exchange)
            if answer.status == 200 and b'"jsonrpc"' in answer.body and b'"result"' in answer.body:
                self._places.add(_place(exchange))
            read = mcp.read_cut_reply if exchange.response_end.cut_by else mcp.read_reply
            self._note_reply(exchange, request, read(request, answer))

    def _read_socket(self, exchange: Exchange, connection: Connection) -> None:
        declared = mcp.declares(exchange.request.headers)
        for stream in (stream for stream in connection.streams if stream.type == "websocket"):
            unanswered: list[mcp.McpRequest] = []
            holds_json = declared or any(each.sent and each.type == "text" for each in exchange.messages)
            for said in said_on(self._trial, exchange, stream):
                try:
                    if not said.sent:
                        unanswered = [r for r in unanswered if not self._is_answer(exchange, r, said.content)]
                        continue
                    holds_json = holds_json or mcp.may_be_json(said.content)
                    if request := mcp.read_sent(said.content, declared=declared):
                        self._note_calls(exchange, request, None, said.seq)
                        unanswered += [request] if request.calls or request.listings else []
                except Unreadable as error:
                    self._blind(exchange, error, said.seq)
            if holds_json and stream.sent and stream.sent.truncated:
                raise Unreadable("its messages are more than can be stored")

    def _is_answer(self, exchange: Exchange, request: mcp.McpRequest, message: bytes) -> bool:
        reply = mcp.read_cut_reply(request, HttpReply(200, (), message))
        self._note_reply(exchange, request, reply)
        return reply != mcp.McpReply()

    def _note_calls(self, exchange: Exchange, request: mcp.McpRequest, carrier: int | None, seq: int) -> None:
        for call in request.calls:
            # That a call is sent again is the agent's claim, which counts only after the server asked for it.
            resent = request.resend and self._awaiting_input[exchange.endpoint, call.tool] > 0
            self._awaiting_input[exchange.endpoint, call.tool] -= resent
            self.calls.append(McpCall(carrier, seq, exchange.connect.process, call, resent))

    def _note_reply(self, exchange: Exchange, request: mcp.McpRequest, reply: mcp.McpReply) -> None:
        self._note(exchange, reply)
        self._awaiting_input.update(
            (exchange.endpoint, c.tool) for c in request.calls if c.id in reply.input_required
        )

    def _read_other(self, exchange: Exchange) -> None:
        head, requests = exchange.request, self._requests.get(exchange.endpoint)
        if not requests or (exchange.request_end and exchange.request_end.body):
            return
        if mcp.keeps_session(HttpRequest(head.method, head.target, head.headers)):
            self._chores.append(exchange)
        elif exchange.response and "event-stream" in header(exchange.response.headers, "content-type"):
            stream = whole_reply(self._trial, exchange).body
            if target := mcp.posting_target(stream):
                self._places |= {
                    _place(exchange),
                    (exchange.endpoint, re.sub(r"^\w+://[^/]*|\?.*", "", target)),
                }
                self._chores.append(exchange)
                self._note(exchange, mcp.read_event_stream(requests, stream))

    def _note(self, exchange: Exchange, reply: mcp.McpReply) -> None:
        for tool in reply.tools:
            self.tools[exchange.endpoint][tool.name] = tool
