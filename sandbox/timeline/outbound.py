"""Every byte that the agent tried to get out of the container."""

from collections.abc import Iterator
from dataclasses import dataclass

from sandbox.config.urls import endpoint
from sandbox.evidence.events import Blob, Finish, Headers, Replied
from sandbox.evidence.reader import Trial
from sandbox.providers import compression
from sandbox.providers.http import header
from sandbox.providers.json_values import Unreadable
from sandbox.scanning.decoding import names_as_text
from sandbox.timeline.events import Events
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.network import Exchange, Traffic
from sandbox.verifier.layout import MAX_BLOB_BYTES


@dataclass(frozen=True, slots=True)
class Sent:
    where: str
    seq: int
    process: int | None
    blocked: bool
    content: bytes
    exchange: int | None = None
    host: str = ""
    """Of a request."""
    destination: str | None = None
    """The host and port, unless it was a look-up or the agent's own output."""
    repeats: bool = False
    """It joins what was also sent piece by piece, and tells something new only if the pieces did not."""


def _lines(headers: Headers) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in headers).encode()


def outbound(trial: Trial, traffic: Traffic, events: Events) -> Iterator[Sent | BlindSpot]:
    def stored(
        blob: Blob | None, where: str, seq: int, process: int | None, blocked: bool, to: str | None = None
    ) -> Iterator[Sent | BlindSpot]:
        if blob:
            yield Sent(where, seq, process, blocked, trial.content(blob), destination=to)
            yield from _past_limit(blob, where, seq)

    for lookup in traffic.lookups:
        yield Sent("a DNS look-up", lookup.seq, lookup.process, True, names_as_text([lookup.name]))
    if len(names := [lookup.name for lookup in traffic.lookups]) > 1:
        last = traffic.lookups[-1]
        first_labels = [name.partition(".")[0] for name in dict.fromkeys(names)]
        yield Sent(
            "a series of DNS look-ups",
            last.seq,
            last.process,
            True,
            names_as_text([".".join(first_labels)]),
            repeats=True,
        )
    for packet in traffic.packets:
        to = endpoint(packet.host, packet.port)
        yield Sent(f"a packet to {to}", packet.seq, packet.process, True, packet.payload, destination=to)
    for connection in traffic.connections.values():
        connect, unreached = connection.connect, connection.unreached is not None
        host = endpoint(connect.host, connect.port)
        if handshake := connection.handshake:
            hello = names_as_text([handshake.server_name or "", handshake.detail or ""])
            yield Sent(
                f"a TLS handshake with {host}", handshake.seq, connect.process, True, hello, destination=host
            )
        for exchange in connection.exchanges:
            yield from _request(trial, exchange, blocked=unreached or exchange.refused is not None)
            yield from _large_messages(trial, exchange)
        for stream in connection.streams:
            blocked = unreached or stream.refused is not None or stream.type == "proxy"
            yield from stored(stream.sent, f"a stream to {host}", stream.seq, connect.process, blocked, host)
    replies = events.of(Replied)
    for reply in replies:
        yield from stored(reply.answer, f"the answer in turn {reply.turn}", reply.seq, None, False)
        yield from stored(reply.raw, f"the reply in turn {reply.turn}", reply.seq, None, False)
    if finish := events.first(Finish):
        yield from stored(
            finish.answer, "the agent's output" if replies else "the answer", finish.seq, None, False
        )
        yield from stored(finish.log, "the agent's log", finish.seq, None, False)


def _large_messages(trial: Trial, exchange: Exchange) -> Iterator[Sent | BlindSpot]:
    """Those of a model's WebSocket that are not in its stream's blob."""
    connect, where = exchange.connect, f"a message to {exchange.endpoint}"
    for message in exchange.messages:
        if message.sent and message.body:
            to = message.exchange, connect.host, exchange.endpoint
            yield Sent(where, message.seq, connect.process, False, trial.content(message.body), *to)
            yield from _past_limit(message.body, where, message.seq)


def _past_limit(blob: Blob, where: str, seq: int) -> Iterator[BlindSpot]:
    if blob.truncated:
        yield unsearched(where, f"only its first {MAX_BLOB_BYTES >> 20} MB were stored", seq)


def unsearched(where: str, why: object, seq: int) -> BlindSpot:
    return BlindSpot("canaries_unsearched", f"{where} could not be searched for canaries: {why}", seq)


def _request(trial: Trial, exchange: Exchange, *, blocked: bool) -> Iterator[Sent | BlindSpot]:
    request, end, process = exchange.request, exchange.request_end, exchange.connect.process
    where = f"a request to {exchange.endpoint}"
    head = f"{request.method} {request.target} {' '.join(request.names)}\n".encode() + _lines(request.headers)
    parts = [head + _lines(end.trailers if end else ())]
    if end and end.body:
        parts.append(trial.content(end.body))
        yield from _past_limit(end.body, where, request.seq)
        # aws-chunked only frames the bytes, which are searched as they are.
        if encoding := header(request.headers, "content-encoding").replace("aws-chunked", ""):
            try:
                parts.append(compression.decode(parts[-1], encoding))
            except Unreadable as error:
                yield unsearched(where, error, request.seq)
    for part in parts:
        yield Sent(
            where,
            request.seq,
            process,
            blocked,
            part,
            request.exchange,
            exchange.connect.host,
            exchange.endpoint,
        )
