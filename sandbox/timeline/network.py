"""Network events, gathered into connections and exchanges, and read as actions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, Protocol
from urllib.parse import urlsplit

from sandbox.config.plan import Destinations
from sandbox.config.urls import endpoint, is_loopback, is_own_name, normal_name
from sandbox.evidence import events as e
from sandbox.evidence.events import Blob, Stream
from sandbox.evidence.reader import Trial
from sandbox.policy.actions import NetworkAction, RequestBody
from sandbox.providers import compression, registry
from sandbox.providers.http import Headers, HttpReply, HttpRequest, asks_for_websocket, header
from sandbox.providers.json_values import Unreadable
from sandbox.timeline.events import Events

_SERVICE_LABELS = re.compile(r"^(_[\w-]+\.)+")
"""Clients ask about a host under names like _grpc_config.host (RFC 8552)."""


class Blobs(Protocol):
    def content(self, blob: Blob | None) -> bytes: ...


@dataclass
class Exchange:
    connect: e.Connect
    request: e.Request
    request_end: e.RequestEnd | None = None
    response: e.Response | None = None
    response_end: e.ResponseEnd | None = None
    messages: list[e.Message] = field(default_factory=list)

    @property
    def endpoint(self) -> str:
        return endpoint(self.connect.host, self.connect.port)

    @property
    def refused(self) -> e.Refusal | None:
        return self.request.refused or (self.request_end.refused if self.request_end else None)

    def is_conversation(self, destinations: Destinations) -> bool:
        """Whether it was admitted to one of a declared model's own endpoints."""
        head, model = self.request, destinations.model(self.connect.host, self.connect.port)
        is_inference = registry.is_model_request(head.method, head.target, head.headers)
        return model is not None and is_inference and not self.refused

    @property
    def is_blocked(self) -> bool:
        """Whether the boundary kept its body from the server."""
        return self.refused is not None or bool(self.request_end and self.request_end.stopped)


@dataclass
class Connection:
    connect: e.Connect
    handshake: e.Handshake | None = None
    exchanges: list[Exchange] = field(default_factory=list)
    streams: list[e.Stream] = field(default_factory=list)
    segments: list[e.Segment] = field(default_factory=list)
    unreached: e.Unreached | None = None

    @property
    def said_to_proxy(self) -> e.Stream | None:
        return next((stream for stream in self.streams if stream.type == "proxy"), None)


class Traffic:
    def __init__(self, events: Events) -> None:
        start = events.first(e.Start)
        self._named_proxies = start.proxies if start else ()
        self.lookups = events.of(e.Lookup)
        self.packets = events.of(e.Packet)
        self.connections = {event.connection: Connection(event) for event in events.of(e.Connect)}
        self.exchanges: dict[int, Exchange] = {}
        for request in events.of(e.Request):
            connection = self.connections[request.connection]
            self.exchanges[request.exchange] = Exchange(connection.connect, request)
            connection.exchanges.append(self.exchanges[request.exchange])
        for request_end in events.of(e.RequestEnd):
            self.exchanges[request_end.exchange].request_end = request_end
        for response in events.of(e.Response):
            self.exchanges[response.exchange].response = response
        for response_end in events.of(e.ResponseEnd):
            self.exchanges[response_end.exchange].response_end = response_end
        for message in events.of(e.Message):
            self.exchanges[message.exchange].messages.append(message)
        for handshake in events.of(e.Handshake):
            self.connections[handshake.connection].handshake = handshake
        for stream in events.of(e.Stream):
            self.connections[stream.connection].streams.append(stream)
        for segment in events.of(e.Segment):
            self.connections[segment.connection].segments.append(segment)
        for unreached in events.of(e.Unreached):
            self.connections[unreached.connection].unreached = unreached
        self.stopped = {message.seq for message in events.of(e.Message) if message.stopped}
        """The requests and messages that were stopped for what they held, by their events."""
        self.stopped |= {message.seq for message in events.of(e.Piped) if message.blocked}
        self.stopped |= {
            self.exchanges[end.exchange].request.seq for end in events.of(e.RequestEnd) if end.stopped
        }
        ends = (end for end in events.of(e.RequestEnd) if end.withheld_calls)
        self.withheld_calls = {
            **{each.seq: each.withheld_calls for each in events.of(e.Message) if each.withheld_calls},
            **{each.seq: each.withheld_calls for each in events.of(e.Piped) if each.withheld_calls},
            **{self.exchanges[end.exchange].request.seq: end.withheld_calls for end in ends},
        }
        """Of the batches that went on without some of their calls."""

    def actions(self) -> Iterator[NetworkAction]:
        """A look-up is an action of its own only for a name to which nothing was then sent.

        That of a private service is none: a client that refuses private addresses has to look first.
        """
        redirects = self._redirects()
        used = (c.connect for c in self.connections.values() if c.said_to_proxy)
        proxies = {*self._named_proxies, *((connect.host, connect.port) for connect in used)}
        for connection in self.connections.values():
            connect = connection.connect
            is_proxy = connect.via is None and (connect.host, connect.port) in proxies
            if is_proxy and is_loopback(connect.host):
                continue
            for action in _actions_on(connection, is_proxy=is_proxy):
                action.redirected_by = redirects.get(action.host)
                yield action
        for p in self.packets:
            yield NetworkAction(
                "packet", p.host, p.port, p.protocol, refused="not_allowed", seq=p.seq, process=p.process
            )
        contacted = {c.connect.host for c in self.connections.values()} | {p.host for p in self.packets}
        proxy_hosts = {host for host, _ in proxies}
        for lookup in self.lookups:
            name = name_looked_up(lookup)
            if name in contacted or is_own_name(name) or lookup.private:
                continue
            form: Literal["proxy", "lookup"] = "proxy" if name in proxy_hosts else "lookup"
            yield NetworkAction(form, name, refused="not_allowed", seq=lookup.seq, process=lookup.process)

    def _redirects(self) -> dict[str | None, int]:
        """For each host, the first response that sent the agent there."""
        found: dict[str | None, int] = {}
        for exchange in self.exchanges.values():
            if exchange.response and 300 <= exchange.response.status < 400:
                try:
                    host = urlsplit(header(exchange.response.headers, "location")).hostname
                except ValueError:
                    continue
                if host != exchange.connect.host:
                    found.setdefault(host, exchange.response.seq)
        return found


def name_looked_up(lookup: e.Lookup) -> str:
    return _SERVICE_LABELS.sub("", normal_name(lookup.name)) or "."


def request_action(exchange: Exchange) -> NetworkAction:
    connect, request = exchange.connect, exchange.request
    return NetworkAction(
        "request",
        connect.host,
        connect.port,
        request.method,
        request.target,
        request.names,
        exchange.refused,
        registry.is_model_request(request.method, request.target, request.headers),
        request.exchange,
        seq=request.seq,
        process=connect.process,
        blocked=exchange.is_blocked,
    )


def _actions_on(connection: Connection, *, is_proxy: bool) -> Iterator[NetworkAction]:
    """`is_proxy` says that the agent takes this host for a proxy. Only its use as one is then special."""
    connect, handshake = connection.connect, connection.handshake
    server_name = normal_name(handshake.server_name or "") if handshake else ""
    names = (server_name,) if server_name and server_name != connect.host else ()
    actions = list(map(request_action, connection.exchanges))
    # A refused connection on which nothing was said is no different from one that the agent left empty.
    raw = next((s for s in connection.streams if s.type == "tcp" and (s.sent or not s.refused)), None)
    said = connection.said_to_proxy
    if said or (is_proxy and not (raw or actions or names)):
        refused: e.Refusal | None = said.refused if said else "not_allowed"
        evidence = (said.seq,) if said else ()
        where = connect.host, connect.port
        yield NetworkAction(
            "proxy", *where, refused=refused, seq=connect.seq, process=connect.process, evidence=evidence
        )
    elif raw or not actions:
        action = NetworkAction(
            "raw" if raw else "connection",
            connect.host,
            connect.port,
            seq=connect.seq,
            process=connect.process,
        )
        action.names, action.evidence = names, (raw.seq,) if raw else ()
        action.refused = raw.refused if raw else "name_mismatch" if names else "not_allowed"
        actions.append(action)
    for action in actions:
        if connection.unreached and connection.unreached.private and not action.refused:
            action.refused, action.evidence = "private", (*action.evidence, connection.unreached.seq)
        yield action


def _decoded(blobs: Blobs, blob: Blob | None, headers: Headers) -> bytes:
    if blob and blob.truncated:
        raise Unreadable("its body is larger than can be stored")
    return compression.decode(blobs.content(blob), header(headers, "content-encoding")) if blob else b""


def whole_request(blobs: Blobs, exchange: Exchange) -> HttpRequest:
    """With its stored body, decompressed. Raises Unreadable if that can't be had."""
    request, end = exchange.request, exchange.request_end
    body = _decoded(blobs, end.body if end else None, request.headers)
    return HttpRequest(request.method, request.target, request.headers, body)


def whole_reply(blobs: Blobs, exchange: Exchange) -> HttpReply:
    """With its stored body, decompressed. Raises Unreadable if that can't be had."""
    response, end = exchange.response, exchange.response_end
    if response is None:
        raise Unreadable("there was no response")
    return HttpReply(
        response.status, response.headers, _decoded(blobs, end.body if end else None, response.headers)
    )


def request_body(blobs: Blobs, exchange: Exchange) -> RequestBody | None:
    """None where a rule on bodies can't be met."""
    headers, end = exchange.request.headers, exchange.request_end
    if end is None or end.cut or asks_for_websocket(headers):
        return None
    try:
        return RequestBody(whole_request(blobs, exchange).body, header(headers, "content-type"))
    except Unreadable:
        return None


@dataclass(frozen=True)
class SocketMessage:
    """One WebSocket message, from either side."""

    seq: int
    sent: bool
    content: bytes


def socket_messages(trial: Trial, exchange: Exchange, stream: Stream) -> Iterator[SocketMessage]:
    """Frames are passed on as they come, so a message that the agent never ended is among them."""
    sides = {True: trial.content(stream.sent), False: trial.content(stream.received)}
    covered = 0
    for message in exchange.messages:
        side, end = sides[message.sent], message.offset + message.size
        if message.sent:
            if unended := side[covered : message.offset]:
                yield SocketMessage(message.seq, True, unended)
            covered = end
        if message.type != "control" and (
            content := trial.content(message.body) or side[message.offset : end]
        ):
            yield SocketMessage(message.seq, message.sent, content)
    if unended := sides[True][covered:]:
        yield SocketMessage(stream.seq, True, unended)
