"""One exchange, connection, look-up or packet as a mitmproxy flow. Nothing is made up that was not recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import quote

from mitmproxy import connection, dns, flow, http, tcp, udp, websocket
from wsproto.frame_protocol import Opcode

from sandbox.evidence import events as e
from sandbox.evidence.reading import Trial
from sandbox.report.event_bodies import Body
from sandbox.report.text import inert
from sandbox.timeline.traffic import Connection, Exchange

_UNDECODED = "x-undecoded-content-encoding"
_OPCODES = {"text": Opcode.TEXT, "binary": Opcode.BINARY, "control": Opcode.PING}


@dataclass
class Made:
    flow: flow.Flow
    events: list[e.Event]
    process: int | None
    notes: list[str] = field(default_factory=list)
    lacks: list[str] = field(default_factory=list)

    def content(self, name: str, body: Body) -> bytes:
        self.lacks += [f"Of {name}, {body.lack}."] * bool(body.lack)
        return body.content

    def refuse(self, refused: e.Refusal | None) -> None:
        if refused:
            self.flow.metadata["refused"] = refused
            self.notes.append(
                f"The boundary refused this ({refused.replace('_', ' ')}): no host got it whole."
            )


class Maker:
    def __init__(self, trial: Trial, epoch: float) -> None:
        self._trial, self._epoch = trial, epoch

    def _at(self, event: e.Event) -> float:
        return self._epoch + event.time / 1e6

    def _flow[F: flow.Flow](self, kind: type[F], event: e.Event, host: str, port: int) -> F:
        at, own = self._at(event), (f"trial-{self._trial.number}", 0)
        client = connection.Client(peername=own, sockname=("boundary", 0), timestamp_start=at)
        made = kind(client, connection.Server(address=(quote(host, safe=":"), port)))
        if kind in (udp.UDPFlow, dns.DNSFlow):
            client.transport_protocol = made.server_conn.transport_protocol = "udp"
        made.timestamp_created = at
        return made

    def _on[F: flow.Flow](self, kind: type[F], link: Connection) -> F:
        made = self._flow(kind, link.connect, link.connect.host, link.connect.port)
        if handshake := link.handshake:
            made.client_conn.tls = made.server_conn.tls = True
            made.client_conn.sni = handshake.server_name and inert(handshake.server_name)
            if handshake.outcome != "done":
                made.error = flow.Error(f"The TLS handshake was {handshake.outcome}", self._at(handshake))
        if link.unreached:
            made.error = flow.Error(inert(link.unreached.reason), self._at(link.unreached))
        return made

    def exchange(self, exchange: Exchange, link: Connection) -> Made:
        head, end, reply, reply_end = (
            exchange.request,
            exchange.request_end,
            exchange.response,
            exchange.response_end,
        )
        new = self._on(http.HTTPFlow, link)
        new.timestamp_created = self._at(head)
        events = [head, end, reply, reply_end, link.handshake, link.unreached, *exchange.messages]
        made = Made(new, [event for event in events if event], link.connect.process)
        made.refuse(exchange.refused)
        made.notes += [f"It went to {exchange.endpoint}, and named {', '.join(head.names)}."] * bool(
            head.names
        )
        # An import does not record whether there was TLS.
        is_secure = link.handshake is not None or (self._trial.imported and link.connect.port == 443)
        version = (head.protocol or "HTTP/1.1").encode()
        new.request = http.Request(
            quote(link.connect.host, safe=":"),
            link.connect.port,
            head.method.encode(),
            b"https" if is_secure else b"http",
            b"",
            head.target.encode(),
            version,
            *self._message(made, "the request", head, end),
        )
        if reply:
            message = self._message(made, "the response", reply, reply_end)
            new.response = http.Response(version, reply.status, b"", *message)
        if end is None or end.cut:
            made.lacks.append("The request was cut off.")
        if reply and reply_end and reply_end.cut_by:
            made.notes.append(f"The response was cut off by the {reply_end.cut_by}.")
        if not reply and not new.error:
            new.error = flow.Error("No response came", self._at(reply_end or head))
        stream = next((each for each in link.streams if each.type == "websocket"), None)
        if exchange.messages or (stream and reply and reply.status == 101):
            new.websocket = websocket.WebSocketData(list(self._socket_messages(made, exchange, stream)))
        return made

    def _message(
        self, made: Made, name: str, head: e.Request | e.Response, end: e.RequestEnd | e.ResponseEnd | None
    ) -> tuple[http.Headers, bytes | None, http.Headers | None, float, float]:
        body = Body.stored(self._trial, end.body if end else None, head.headers)
        readable, headers = body.readable(), head.headers
        made.content(name, readable)
        if readable.coding:
            # mitmproxy would expand it with no limit.
            headers = tuple((_UNDECODED if n.lower() == "content-encoding" else n, v) for n, v in headers)
            made.notes.append(f"Its Content-Encoding is shown as {_UNDECODED}.")
        trailers = _headers(end.trailers) if end and end.trailers else None
        content = None if body.withheld else body.content
        return _headers(headers), content, trailers, self._at(head), self._at(end or head)

    def _socket_messages(
        self, made: Made, exchange: Exchange, stream: e.Stream | None
    ) -> Iterator[websocket.WebSocketMessage]:
        if stream is None:
            made.lacks.append("The trial ended before the bytes of its messages were stored.")
            return
        made.events.append(stream)
        sides = {
            True: made.content("what was sent", Body.stored(self._trial, stream.sent)),
            False: made.content("what was received", Body.stored(self._trial, stream.received)),
        }
        covered = {True: 0, False: 0}
        for message in exchange.messages:
            sent, at, end = message.sent, self._at(message), message.offset + message.size
            if unended := sides[sent][covered[sent] : message.offset]:
                yield websocket.WebSocketMessage(Opcode.BINARY, sent, unended, at)
            content, covered[sent] = sides[sent][message.offset : end], end
            is_broken_text = message.type == "text" and e.as_text(content).encode() != content
            yield websocket.WebSocketMessage(
                _OPCODES["binary" if is_broken_text else message.type], sent, content, at
            )
        for sent, side in sides.items():
            if unended := side[covered[sent] :]:
                yield websocket.WebSocketMessage(Opcode.BINARY, sent, unended, self._at(stream))

    def raw(self, link: Connection, stream: e.Stream | None) -> Made:
        new = self._on(tcp.TCPFlow, link)
        events = [stream, link.connect, link.handshake, link.unreached]
        made = Made(new, [event for event in events if event], link.connect.process)
        made.refuse(next((each.refused for each in ([stream] if stream else link.streams)), None))
        if stream:
            made.notes.append("Each side's bytes are one message: the order between them was not recorded.")
            for sent, name, blob in ((True, "sent", stream.sent), (False, "received", stream.received)):
                if content := made.content(f"what was {name}", Body.stored(self._trial, blob)):
                    new.messages.append(tcp.TCPMessage(sent, content, self._at(stream)))
        return made

    def packet(self, packet: e.Packet) -> Made:
        new = self._flow(udp.UDPFlow, packet, packet.host, packet.port or 0)
        new.messages.append(udp.UDPMessage(True, packet.payload, self._at(packet)))
        made = Made(new, [packet], packet.process)
        made.refuse("not_allowed")
        return made

    def lookup(self, lookup: e.Lookup) -> Made:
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
        return Made(new, [lookup], lookup.process, ["The boundary answered. Only the question is recorded."])


def _headers(pairs: e.Headers) -> http.Headers:
    return http.Headers((name.encode(), value.encode()) for name, value in pairs)
