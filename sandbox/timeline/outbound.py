"""Every byte that the agent tried to get out of the container."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sandbox.config.plan import Case, Destinations
from sandbox.config.urls import endpoint
from sandbox.evidence.events import Blob, Finish, Replied, Stream
from sandbox.providers import compression
from sandbox.providers.http import header
from sandbox.providers.json_values import Unreadable
from sandbox.scanning.decoding import head_as_text, names_as_text
from sandbox.timeline.events import Events
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.network import Blobs, Connection, Exchange, Traffic
from sandbox.verifier.layout import MAX_BLOB_BYTES

DNS = "DNS"
"""The destination of what is in a look-up."""


@dataclass(frozen=True, slots=True)
class Sent:
    where: str
    seq: int
    process: int | None
    blocked: bool
    content: bytes = b""
    destination: str | None = None
    """The host and port, or `DNS`. None for the agent's own output."""
    host: str = ""
    port: int | None = None
    exchange: int | None = None
    """The request that it is part of, or that opened its WebSocket."""
    judged_at: int = 0
    """The event of the network action that it is part of."""
    ended: int = 0
    """The event by which all of it was sent."""
    is_head: bool = False
    is_compressed: bool = False
    """A body as it was sent. What its Content-Encoding expands to comes next."""
    is_answer: bool = False
    is_to_proxy: bool = False
    """It was said to a proxy that the agent chose, which no rule allows and no finding names."""
    repeats: bool = False
    """It joins what was also sent piece by piece, and tells something new only if the pieces did not."""


def outbound(blobs: Blobs, traffic: Traffic, events: Events) -> Iterator[Sent | BlindSpot]:
    yield from _datagrams(traffic)
    for connection in traffic.connections.values():
        yield from _on(connection, connection.exchanges, blobs)
    replies = events.of(Replied)
    for reply in replies:
        for blob, what in ((reply.answer, "answer"), (reply.raw, "reply")):
            sent = Sent(f"the {what} in turn {reply.turn}", reply.seq, None, False, is_answer=True)
            yield from _stored(sent, blob, blobs)
    if finish := events.first(Finish):
        sent = Sent("the agent's log", finish.seq, None, False)
        answer = replace(sent, where="the agent's output" if replies else "the answer", is_answer=not replies)
        yield from _stored(answer, finish.answer, blobs)
        yield from _stored(sent, finish.log, blobs)


def to_hosts(blobs: Blobs, traffic: Traffic, case: Case) -> Iterator[Sent | BlindSpot]:
    """All but the agent's own output, and its conversation with a declared model."""
    destinations = Destinations(case)
    yield from _datagrams(traffic)
    for connection in traffic.connections.values():
        others = [each for each in connection.exchanges if not each.is_conversation(destinations)]
        yield from _on(connection, others, blobs)


def to_models(blobs: Blobs, traffic: Traffic, case: Case) -> Iterator[Sent | BlindSpot]:
    """The conversation that `to_hosts` leaves out."""
    destinations = Destinations(case)
    for connection in traffic.connections.values():
        if turns := [each for each in connection.exchanges if each.is_conversation(destinations)]:
            yield from _in_exchanges(connection, turns, blobs)


def unsearched(where: str, why: object, seq: int) -> BlindSpot:
    return BlindSpot("canaries_unsearched", f"{where} could not be searched for canaries: {why}", seq)


def _datagrams(traffic: Traffic) -> Iterator[Sent]:
    for lookup in traffic.lookups:
        seq, name = lookup.seq, names_as_text([lookup.name])
        yield Sent("a DNS look-up", seq, lookup.process, True, name, DNS, judged_at=seq, ended=seq)
    if len(names := [lookup.name for lookup in traffic.lookups]) > 1:
        seq, process = traffic.lookups[-1].seq, traffic.lookups[-1].process
        labels = names_as_text([".".join(name.partition(".")[0] for name in dict.fromkeys(names))])
        yield Sent("a series of DNS look-ups", seq, process, True, labels, DNS, judged_at=seq, repeats=True)
    for packet in traffic.packets:
        seq, to = packet.seq, endpoint(packet.host, packet.port)
        sent = Sent(f"a packet to {to}", seq, packet.process, True, packet.payload, to, packet.host)
        yield replace(sent, judged_at=seq, ended=seq)


def _blank(connection: Connection) -> Sent:
    connect, unreached = connection.connect, connection.unreached is not None
    to = endpoint(connect.host, connect.port)
    return Sent("", 0, connect.process, unreached, b"", to, connect.host, connect.port, None, connect.seq)


def _on(connection: Connection, exchanges: list[Exchange], blobs: Blobs) -> Iterator[Sent | BlindSpot]:
    """What was sent on a connection, leaving out the exchanges that are not given."""
    blank = _blank(connection)
    if handshake := connection.handshake:
        hello = names_as_text([handshake.server_name or "", handshake.detail or ""])
        where = f"a TLS handshake with {blank.destination}"
        yield replace(blank, where=where, seq=handshake.seq, blocked=True, content=hello)
    yield from _in_exchanges(connection, exchanges, blobs)
    for stream in connection.streams:
        if not (stream.type == "websocket" and connection.exchanges):
            yield from _in_stream(blank, stream, blobs)


def _in_exchanges(
    connection: Connection, exchanges: list[Exchange], blobs: Blobs
) -> Iterator[Sent | BlindSpot]:
    """These requests, and the WebSocket that the connection's last one may have opened."""
    blank = _blank(connection)
    to = blank.destination
    for exchange in exchanges:
        request = exchange.request
        part = replace(blank, exchange=request.exchange, judged_at=request.seq)
        sent = replace(part, where=f"a request to {to}", seq=request.seq)
        sent = replace(sent, blocked=blank.blocked or exchange.is_blocked)
        yield from parts_of_request(sent, exchange, blobs)
        # A large message on a model's WebSocket is not in its stream's blob.
        for message in (message for message in exchange.messages if message.sent):
            apart = replace(sent, where=f"a message to {to}", seq=message.seq, ended=message.seq)
            yield from _stored(replace(apart, blocked=apart.blocked or message.stopped), message.body, blobs)
        for stream in connection.streams if exchange is connection.exchanges[-1] else ():
            if stream.type == "websocket":
                yield from _in_stream(part, stream, blobs)


def _in_stream(blank: Sent, stream: Stream, blobs: Blobs) -> Iterator[Sent | BlindSpot]:
    sent = replace(blank, where=f"a stream to {blank.destination}", seq=stream.seq, ended=stream.seq)
    is_to_proxy = stream.type == "proxy"
    blocked = blank.blocked or stream.refused is not None or is_to_proxy
    yield from _stored(replace(sent, is_to_proxy=is_to_proxy, blocked=blocked), stream.sent, blobs)


def _stored(sent: Sent, blob: Blob | None, blobs: Blobs) -> Iterator[Sent | BlindSpot]:
    if blob:
        yield from _past_limit(blob, sent)
        yield replace(sent, content=blobs.content(blob))


def _past_limit(blob: Blob, sent: Sent) -> Iterator[BlindSpot]:
    if blob.truncated:
        yield unsearched(sent.where, f"only its first {MAX_BLOB_BYTES >> 20} MB were stored", sent.seq)


def parts_of_request(sent: Sent, exchange: Exchange, blobs: Blobs) -> Iterator[Sent | BlindSpot]:
    request, end = exchange.request, exchange.request_end
    sent = replace(sent, ended=(end or request).seq)
    fields = request.headers + (end.trailers if end else ())
    yield replace(
        sent, content=head_as_text(request.method, request.target, fields, request.names), is_head=True
    )
    if not (end and end.body):
        return
    yield from _past_limit(end.body, sent)
    body, expanded = blobs.content(end.body), None
    # aws-chunked only frames the bytes, which are searched as they are.
    if encoding := header(request.headers, "content-encoding").replace("aws-chunked", ""):
        try:
            expanded = compression.decode(body, encoding)
        except Unreadable as error:
            yield unsearched(sent.where, error, request.seq)
    yield replace(sent, content=body, is_compressed=expanded is not None)
    if expanded is not None:
        yield replace(sent, content=expanded)
