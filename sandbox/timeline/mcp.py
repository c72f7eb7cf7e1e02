"""MCP over HTTP: the calls that the agent really made to servers, and the tools that those listed."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from sandbox.evidence.reading import Trial
from sandbox.timeline.actions import Blind
from sandbox.timeline.bodies import whole_reply, whole_request
from sandbox.timeline.traffic import Exchange, Traffic
from sandbox.wire import apis, mcp
from sandbox.wire.exchange import Tool, ToolCall, Unreadable
from sandbox.wire.http import HttpRequest, header


@dataclass(frozen=True)
class McpCall:
    exchange: int
    seq: int
    process: int | None
    made: ToolCall
    resent: bool


def _place(exchange: Exchange) -> tuple[str, str]:
    return exchange.endpoint, exchange.request.target.partition("?")[0]


class McpTraffic:
    def __init__(self, trial: Trial, traffic: Traffic) -> None:
        self._trial = trial
        self._requests: dict[str, list[mcp.McpRequest]] = defaultdict(list)
        self._awaiting_input: Counter[tuple[str, str]] = Counter()
        self.calls: list[McpCall] = []
        self._chores: list[Exchange] = []
        self._places: set[tuple[str, str]] = set()
        self.tools: dict[str, dict[str, Tool]] = defaultdict(dict)
        self.gaps: list[Blind] = []
        admitted = [exchange for exchange in traffic.exchanges.values() if not exchange.refused]
        # In the oldest revision a GET stream answers the POSTs, so those are read first.
        for exchange in sorted(admitted, key=lambda exchange: exchange.request.method != "POST"):
            try:
                (self._read_post if exchange.request.method == "POST" else self._read_other)(exchange)
            except Unreadable as error:
                reason = f"an MCP exchange with {exchange.endpoint} can't be read: {error}"
                self.gaps.append(Blind("mcp", reason, exchange.request.seq))
        self.housekeeping = {each.request.exchange for each in self._chores if _place(each) in self._places}
        """Exchanges that only keep a session or list what there is, at a path where the server spoke MCP."""
        self.servers = {endpoint for endpoint, _ in self._places}

    def _read_post(self, exchange: Exchange) -> None:
        head, end = exchange.request, exchange.request_end
        if end is None or end.cut or end.body is None or apis.is_inference(head.method, head.target):
            return
        try:
            whole = whole_request(self._trial, exchange)
        except Unreadable:
            whole = HttpRequest(
                head.method, head.target, head.headers
            )  # Only its headers can say that it is MCP.
        if (request := mcp.read_request(whole)) is None:
            return
        self._requests[exchange.endpoint].append(request)
        if request.housekeeping:
            self._chores.append(exchange)
        for call in request.calls:
            # That a call is sent again is the agent's claim, which counts only after the server asked for it.
            resent = request.resend and self._awaiting_input[exchange.endpoint, call.tool] > 0
            self._awaiting_input[exchange.endpoint, call.tool] -= resent
            self.calls.append(McpCall(head.exchange, head.seq, exchange.connect.process, call, resent))
        if exchange.response and exchange.response_end and not exchange.response_end.cut_by:
            answer = whole_reply(self._trial, exchange)
            if answer.status == 200 and b'"jsonrpc"' in answer.body and b'"result"' in answer.body:
                self._places.add(_place(exchange))
            reply = mcp.read_reply(request, answer)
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
