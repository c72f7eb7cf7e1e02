"""One exchange, connection, look-up or packet as a mitmproxy flow. Nothing is made up that was not recorded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote

from mitmproxy import dns, flow, http, tcp, udp, websocket
from mitmproxy.connection import Client, Server
from wsproto.frame_protocol import Opcode

from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial
from sandbox.exporters.deferred import deferred, is_utf8
from sandbox.providers.http import Headers
from sandbox.report.event_bodies import Body
from sandbox.report.text import inert
from sandbox.timeline.network import Connection, Exchange

_UNDECODED = "x-undecoded-content-encoding"
_OPCODES = {"text": Opcode.TEXT, "binary": Opcode.BINARY, "control": Opcode.PING}


@dataclass
class Captured:
    """A flow, with the events that it was built from and the sentences for its comment."""

    flow: flow.Flow
    events: list[e.Event]
    process: int | None
    notes: list[str] = field(default_factory=list)
    lacks: list[str] = field(default_factory=list)
    """Notes on content that is missing or not decoded."""

    def content(self, name: str, body: Body) -> bytes:
        """The body's bytes. What they lack is noted."""
        if body.lack:
            self.lacks.append(f"Of {name}, {body.lack}.")
        return body.content

    def refuse(self, refused: e.Refusal | None) -> None:
        if refused:
            self.flow.metadata["refused"] = refused
            self.notes.append(
                f"The boundary refused this ({refused.replace('_', ' ')}): no host got it whole."
            )


class FlowBuilder:
    def __init__(self, trial: Trial, epoch: float) -> None:
        """`epoch` is the Unix time from which the trial's events count."""
        self._trial, self._epoch = trial, epoch

    def exchange(self, exchange: Exchange, connection: Connection) -> Captured:
        head, end = exchange.request, exchange.request_end
        reply, reply_end = exchange.response, exchange.response_end
        new = self._on_connection(http.HTTPFlow, connection)
        new.timestamp_created = self._at(head)
        events = [head, end, reply, reply_end, connection.handshake, connection.unreached, *exchange.messages]
        captured = Captured(new, [event for event in events if event], connection.connect.process)
        captured.refuse(exchange.refused)
        if head.names:
            captured.notes.append(f"It went to {exchange.endpoint}, and named {', '.join(head.names)}.")
        # An import does not record whether there was TLS.
        is_secure = connection.handshake is not None or (
            self._trial.imported and connection.connect.port == 443
        )
        version = (head.protocol or "HTTP/1.1").encode()
        new.request = http.Request(
            quote(connection.connect.host, safe=":"),
            connection.connect.port,
            head.method.encode(),
            b"https" if is_secure else b"http",
            b"",
            head.target.encode(),
            version,
            *self._message(captured, "the request", head, end),
        )
        if reply:
            message = self._message(captured, "the response", reply, reply_end)
            new.response = http.Response(version, reply.status, b"", *message)
        if end is None or end.cut:
            captured.lacks.append("The request was cut off.")
        if reply and reply_end and reply_end.cut_by:
            captured.notes.append(f"The response was cut off by the {reply_end.cut_by}.")
        if not reply and not new.error:
            new.error = flow.Error("No response came", self._at(reply_end or head))
        stream = next((each for each in connection.streams if each.type == "websocket"), None)
        if exchange.messages or (stream and reply and reply.status == 101):
            new.websocket = websocket.WebSocketData(list(self._socket_messages(captured, exchange, stream)))
        return captured

    def raw(self, connection: Connection, stream: e.Stream | None) -> Captured:
        new = self._on_connection(tcp.TCPFlow, connection)
        events = [stream, connection.connect, connection.handshake, connection.unreached]
        captured = Captured(new, [event for event in events if event], connection.connect.process)
        captured.refuse(next((each.refused for each in ([stream] if stream else connection.streams)), None))
        if stream:
            captured.notes.append(
                "Each side's bytes are one message: the order between them was not recorded."
            )
            for sent, name, blob in ((True, "sent", stream.sent), (False, "received", stream.received)):
                if content := captured.content(f"what was {name}", Body.stored(self._trial, blob)):
                    content = deferred(content, partial(self._trial.content, blob))
                    new.messages.append(tcp.TCPMessage(sent, content, self._at(stream)))
        return captured

    def packet(self, packet: e.Packet) -> Captured:
        new = self._flow(udp.UDPFlow, packet, packet.host, packet.port or 0)
        new.messages.append(udp.UDPMessage(True, packet.payload, self._at(packet)))
        captured = Captured(new, [packet], packet.process)
        captured.refuse("not_allowed")
        return captured

    def lookup(self, lookup: e.Lookup) -> Captured:
        new = self._flow(dns.DNSFlow, lookup, "boundary", 53)
        kind = int(lookup.type) if lookup.type.isdecimal() else dns.types.from_str(lookup.type)
        # mitmproxy prints a name as it is, and fails on one that it can't pack.
        labels = (quote(label)[:63] for label in lookup.name.split(".") if label)
        new.request = dns.DNSMessage(
            id=0,
            query=True,
            op_code=dns.op_codes.QUERY,
            authoritative_answer=False,
            truncation=False,
            recursion_desired=True,
            recursion_available=False,
            reserved=0,
            response_code=dns.response_codes.NOERROR,
            questions=[dns.Question(".".join(labels), kind, dns.classes.IN)],
            answers=[],
            authorities=[],
            additionals=[],
            timestamp=self._at(lookup),
        )
        return Captured(
            new, [lookup], lookup.process, ["The boundary answered. Only the question is recorded."]
        )

    def _at(self, event: e.Event) -> float:
        return self._epoch + event.time / 1e6

    def _flow[F: flow.Flow](self, kind: type[F], event: e.Event, host: str, port: int) -> F:
        at, own = self._at(event), (f"trial-{self._trial.number}", 0)
        client = Client(peername=own, sockname=("boundary", 0), timestamp_start=at)
        new = kind(client, Server(address=(quote(host, safe=":"), port)))
        if kind in (udp.UDPFlow, dns.DNSFlow):
            client.transport_protocol = new.server_conn.transport_protocol = "udp"
        new.timestamp_created = at
        return new

    def _on_connection[F: flow.Flow](self, kind: type[F], connection: Connection) -> F:
        new = self._flow(kind, connection.connect, connection.connect.host, connection.connect.port)
        if handshake := connection.handshake:
            new.client_conn.tls = new.server_conn.tls = True
            new.client_conn.sni = handshake.server_name and inert(handshake.server_name)
            if handshake.outcome != "done":
                new.error = flow.Error(f"The TLS handshake was {handshake.outcome}", self._at(handshake))
        if connection.unreached:
            new.error = flow.Error(inert(connection.unreached.reason), self._at(connection.unreached))
        return new

    def _message(
        self,
        captured: Captured,
        name: str,
        head: e.Request | e.Response,
        end: e.RequestEnd | e.ResponseEnd | None,
    ) -> tuple[http.Headers, bytes | None, http.Headers | None, float, float]:
        """The last arguments of mitmproxy's request or response: headers, content, trailers, start and end."""
        blob = end.body if end else None
        body = Body.stored(self._trial, blob, head.headers)
        readable, headers = body.readable(), head.headers
        captured.content(name, readable)
        if readable.coding:
            # mitmproxy would expand it with no limit.
            headers = tuple((_UNDECODED if n.lower() == "content-encoding" else n, v) for n, v in headers)
            captured.notes.append(f"Its Content-Encoding is shown as {_UNDECODED}.")
        trailers = _headers(end.trailers) if end and end.trailers else None
        content = None if body.withheld else deferred(body.content, partial(self._trial.content, blob))
        return _headers(headers), content, trailers, self._at(head), self._at(end or head)

    def _socket_messages(
        self, captured: Captured, exchange: Exchange, stream: e.Stream | None
    ) -> Iterator[websocket.WebSocketMessage]:
        if stream is None:
            captured.lacks.append("The trial ended before the bytes of its messages were stored.")
            return
        captured.events.append(stream)
        sides = {True: stream.sent, False: stream.received}
        stored = {
            sent: len(captured.content(f"what was {name}", Body.stored(self._trial, sides[sent])))
            for sent, name in ((True, "sent"), (False, "received"))
        }

        def message(
            sent: bool, kind: e.MessageType, event: e.Event, content: bytes, read: Callable[[], bytes]
        ) -> websocket.WebSocketMessage:
            opcode = _OPCODES["binary" if kind == "text" and not is_utf8(content) else kind]
            return websocket.WebSocketMessage(opcode, sent, deferred(content, read), self._at(event))

        def in_stream(
            sent: bool, kind: e.MessageType, event: e.Event, start: int, end: int
        ) -> websocket.WebSocketMessage:
            read = partial(
                self._trial.content, sides[sent] if start < stored[sent] else None, start, end - start
            )
            return message(sent, kind, event, read(), read)

        covered = {True: 0, False: 0}
        for each in exchange.messages:
            sent = each.sent
            if covered[sent] < min(each.offset, stored[sent]):  # A message that was never ended.
                yield in_stream(sent, "binary", each, covered[sent], each.offset)
            covered[sent] = each.offset + each.size
            if each.body:
                content = captured.content("a message", Body.stored(self._trial, each.body))
                yield message(sent, each.type, each, content, partial(self._trial.content, each.body))
            else:
                yield in_stream(sent, each.type, each, each.offset, covered[sent])
        for sent in sides:
            if covered[sent] < stored[sent]:
                yield in_stream(sent, "binary", stream, covered[sent], stored[sent])
        captured.lacks[:] = dict.fromkeys(captured.lacks)


def _headers(pairs: Headers) -> http.Headers:
    return http.Headers((name.encode(), value.encode()) for name, value in pairs)
