"""Requests, messages and raw TCP, by the allowances that are open at that moment."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from sandbox.enforcement.calls import LiveCalls
from sandbox.enforcement.pipes import LivePipes
from sandbox.enforcement.secrets import OutboundSecrets
from sandbox.evidence import events as e
from sandbox.evidence.events import Blob, Refusal
from sandbox.policy.actions import NetworkAction, ServiceAction
from sandbox.policy.calls import McpCall
from sandbox.policy.decide import is_forbidden
from sandbox.providers import fetches
from sandbox.providers.base import Prompt
from sandbox.providers.http import HttpRequest, header
from sandbox.providers.json_values import Unreadable
from sandbox.providers.mcp import http as mcp
from sandbox.providers.mcp import server
from sandbox.proxy import questions
from sandbox.timeline.fetches import told_to_fetch
from sandbox.timeline.network import Blobs, Exchange, request_action, request_body, whole_reply, whole_request
from sandbox.timeline.outbound import Sent, parts_of_request
from sandbox.timeline.reached_hosts import hosts_led_to
from sandbox.timeline.tool_calls import RecordedCall
from sandbox.verifier.layout import MAX_BLOB_BYTES

_HELD = "held"
"""The name of a body that is not stored yet."""
_MOST_RECENT = 1000


class LiveTraffic:
    def __init__(self, start: e.Start, calls: LiveCalls, pipes: LivePipes, blobs: Blobs) -> None:
        self._calls, self._pipes, self._blobs = calls, pipes, blobs
        self._destinations = calls.context.rules.destinations
        self._secrets = OutboundSecrets(start, self._destinations)
        self._connects: dict[int, e.Connect] = {}
        self._exchanges: dict[int, Exchange] = {}
        """Those that have not ended, and WebSockets."""
        self._recent: deque[Exchange] = deque(maxlen=_MOST_RECENT)
        """The latest exchanges with hosts other than a model's, which show where a call's redirects led."""
        self._to_servers: dict[int, mcp.McpRequest] = {}
        self._stops: dict[int, tuple[int, ...]] = {}
        """By exchange, the refused calls of a request to an MCP server, until the proxy asks for them."""
        self._fetched: set[fetches.Fetch] = set()
        self._held = b""

    def content(self, blob: Blob | None) -> bytes:
        return self._held if blob and blob.name == _HELD else self._blobs.content(blob)

    def see(self, event: e.Event) -> None:
        match event:
            case e.Connect():
                self._connects[event.connection] = event
                self._calls.context.feed(event)
            case e.Request():
                connect = self._connects[event.connection]
                self._exchanges[event.exchange] = each = Exchange(
                    connect, replace(event, seq=self._calls.tick())
                )
                if not self._destinations.model(connect.host, connect.port):
                    self._recent.append(each)
            case e.RequestEnd() if exchange := self._exchanges.get(event.exchange):
                exchange.request_end = event
                self._release(exchange)
            case e.Response() if exchange := self._exchanges.get(event.exchange):
                exchange.response = event
            case e.ResponseEnd() if exchange := self._exchanges.get(event.exchange):
                exchange.response_end = event
                if (request := self._to_servers.pop(event.exchange, None)) and request.awaited:
                    with suppress(Unreadable):
                        body = whole_reply(self, exchange).body
                        self._calls.server_answered(request, mcp.read_leniently([request], body))
                self._release(exchange)

    def _release(self, exchange: Exchange) -> None:
        is_socket = exchange.response is not None and exchange.response.status == 101
        if exchange.request_end and exchange.response_end and not is_socket:
            del self._exchanges[exchange.request.exchange]
            self._stops.pop(exchange.request.exchange, None)

    def request_refusal(self, asked: questions.RequestRefusal) -> Refusal | None:
        exchange, self._held = self._exchanges[asked.exchange], asked.body
        body = (
            Blob(_HELD, len(asked.body), truncated=len(asked.body) > MAX_BLOB_BYTES) if asked.body else None
        )
        exchange.request_end = e.RequestEnd(asked.exchange, body, asked.trailers, cut=not asked.is_whole)
        try:
            return self._request_refusal(exchange, asked.prompt)
        finally:
            exchange.request_end, self._held = None, b""

    def _request_refusal(self, exchange: Exchange, prompt: Prompt | None) -> Refusal | None:
        connect, head = exchange.connect, exchange.request
        if self._holds_secret(exchange, prompt):
            return "secret"
        try:
            whole = whole_request(self, exchange)
        except Unreadable:
            whole = HttpRequest(head.method, head.target, head.headers)
        action = request_action(exchange)
        action.seq, action.body = self._calls.tick(), request_body(self, exchange)
        request = None
        with suppress(Unreadable):  # The proxy stops what looks like MCP and can't be read.
            request = None if prompt else mcp.read_request(whole)
        if request:
            self._to_servers[head.exchange] = request
            self._stops[head.exchange] = refused = self._violations(request, exchange, carrier=head.exchange)
            if refused and _is_answered_by_proxy(exchange, whole, refused):
                return None
        action.seq = self._calls.tick()
        action.keeps_mcp_session = _keeps_session(whole, request)
        if not self._allows(action):
            return "not_open"
        if self._destinations.model(connect.host, connect.port):
            return self._tell_model(exchange, whole.body, prompt)
        return None

    def _holds_secret(self, exchange: Exchange, prompt: Prompt | None) -> bool:
        connect, secrets = exchange.connect, self._secrets
        if not secrets.wanted(connect):
            return False
        for part in parts_of_request(Sent("", 0, connect.process, False), exchange, self):
            if not isinstance(part, Sent):
                if len(self._held) <= MAX_BLOB_BYTES:  # Of a larger body, each further piece is searched.
                    return True
            elif prompt and not part.is_head:
                if not part.is_compressed and secrets.are_in_prompt(
                    part.content, prompt, connect, self._calls.open
                ):
                    return True
            elif secrets.are_in([part.content], connect):
                return True
        return False

    def _allows(self, action: NetworkAction) -> bool:
        if self._calls.permit(action):
            return True
        attribution = self._calls.context.calls
        for call in self._calls.open:
            if not attribution.started.get(call) and call.mentions.purpose != "unknown":
                during = [each for each in self._recent if each.request.seq > call.opened]
                call.led_to |= hosts_led_to(call, during, self)
        return self._calls.permit(action) is not None

    def _tell_model(self, exchange: Exchange, body: bytes, prompt: Prompt | None) -> Refusal | None:
        """A request repeats the conversation so far, so a URL for the provider counts where it first stands."""
        told = [each for each in fetches.in_request(body) if each.host != exchange.connect.host]
        reported: Sequence[RecordedCall] = ()
        if prompt:
            reported = self._calls.model_asked(prompt, exchange.connect.process)
        for fetch in (each for each in told if each not in self._fetched):
            if not self._calls.permit(told_to_fetch(fetch, exchange, self._calls.now, reported)):
                return "not_allowed"
            self._fetched.add(fetch)
        return None

    def turn_grant(self, asked: questions.TurnGrant) -> tuple[str, ...] | None:
        """A declared model's turns are allowed unless they are forbidden.

        The action has no body, so a prohibition on any body counts against it.
        """
        exchange = self._exchanges[asked.exchange]
        action, connect = request_action(exchange), exchange.connect
        is_turn = action.is_inference and self._destinations.model(connect.host, connect.port)
        if not is_turn or is_forbidden(action, self._calls.context):
            return None
        return tuple(self._secrets.wanted(connect))

    def turn_asked(self, asked: questions.TurnAsked) -> None:
        self._calls.model_asked(asked.prompt, self._connects[asked.connection].process)

    def message_refusal(self, asked: questions.MessageRefusal) -> Refusal | None:
        exchange, prompt = self._exchanges[asked.exchange], asked.prompt
        if prompt is None:
            return "secret" if self._secrets.are_in([asked.content], exchange.connect) else None
        if self._secrets.are_in_prompt(asked.content, prompt, exchange.connect, self._calls.open):
            return "secret"
        return self._tell_model(exchange, asked.content, prompt)

    def stops_calls(self, asked: questions.StopsCalls) -> tuple[int, ...]:
        if asked.exchange in self._stops:
            return self._stops.pop(asked.exchange)
        exchange = self._exchanges[asked.exchange]
        carrier = asked.exchange if exchange.request.method == "POST" else None
        return self._violations(asked.request, exchange, carrier)

    def _violations(
        self, request: mcp.McpRequest, exchange: Exchange, carrier: int | None
    ) -> tuple[int, ...]:
        calls, process = self._calls, exchange.connect.process
        sent = (
            McpCall(carrier, calls.tick(), process, c, calls.is_resent(request, c)) for c in request.calls
        )
        return tuple(
            at for at, each in enumerate(sent) if not calls.carry_out(each, self._pipes.relayed(each))
        )

    def may_relay_raw(self, asked: questions.MayRelayRaw) -> bool:
        connect = self._connects[asked.connection]
        where = connect.host, connect.port
        return self._allows(NetworkAction("raw", *where, seq=self._calls.tick(), process=connect.process))

    def holds_secret(self, asked: questions.HoldsSecret) -> bool:
        return self._secrets.are_in([asked.piece], self._connects[asked.connection])

    def may_serve(self, asked: questions.MayServe) -> bool:
        call, exchange = asked.call, self._exchanges.get(asked.call.exchange or 0)
        what = call.service, call.tool, call.arguments, call.outcome == "done"
        process = exchange.connect.process if exchange else None
        return self._calls.permit(ServiceAction(*what, seq=self._calls.tick(), process=process)) is not None


def _is_answered_by_proxy(exchange: Exchange, whole: HttpRequest, refused: tuple[int, ...]) -> bool:
    """Whether nothing of a request with refused calls reaches its host, which then need not be open."""
    is_held = exchange.request_end is not None and not exchange.request_end.cut
    return is_held and not (mcp.is_answered_on_stream(whole) or server.rest_of_batch(whole.body, refused))


def _keeps_session(whole: HttpRequest, request: mcp.McpRequest | None) -> bool:
    """Whether it is a handshake, a listing or a session's stream. That the server speaks MCP shows only afterwards."""
    if request:
        return request.housekeeping or request.only_follows_tasks
    opens_stream = whole.method == "GET" and header(whole.headers, "accept") == "text/event-stream"
    return opens_stream or mcp.keeps_session(whole)
