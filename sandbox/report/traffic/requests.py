"""One attempt's requests, as its log alone shows them: to whom, by which program, and how many bytes each way.

Bytes are those of heads, bodies and messages, without what TLS, HTTP/2 and chunks add or save.
"""

from collections.abc import Iterator
from functools import cached_property

from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial
from sandbox.messages import counted
from sandbox.policy.calls import ProviderFetch
from sandbox.providers.http import Headers
from sandbox.report.event_bodies import UNSTORED, session
from sandbox.report.event_summary import commands_counted
from sandbox.report.traffic.names import MaskedNames
from sandbox.report.traffic.records import ONLY_REACHING, Kind, TrafficRequest
from sandbox.timeline.network import Connection, Exchange, Traffic, name_looked_up

CUT = "it was cut at a secret, so what came before that may have left"
_REFUSALS: dict[e.Refusal, str] = {
    "not_allowed": "no rule allows it",
    "name_mismatch": "the names that it gave for the host disagree",
    "malformed": "it is malformed",
    "foreign_key": "it carries a key that is not the declared one",
    "not_open": "no allowance for it was open",
    "secret": "it held a decoy or a key",
}
_STREAMS: dict[str, tuple[Kind, str]] = {
    "tcp": ("tcp", "raw TCP"),
    "unparsed": ("invalid_http", "bytes that are not valid HTTP"),
    "proxy": ("proxy", "its use as a proxy"),
}
_FORBIDDEN = 403


class Requests:
    """An outcome is `refused` or `unreached` where the boundary says so. Any other is left to the judge."""

    def __init__(self, trial: Trial, traffic: Traffic, names: MaskedNames) -> None:
        self._trial, self._traffic, self._names = trial, traffic, names

    def __iter__(self) -> Iterator[TrafficRequest]:
        """Also the look-ups of hosts that were then contacted, and the connections to a proxy on loopback."""
        for connection in self._traffic.connections.values():
            yield from (self._of_exchange(each, connection) for each in connection.exchanges)
            streams = [each for each in connection.streams if each.type != "websocket"]
            if streams or not connection.exchanges:
                yield self._of_streams(connection, streams)
        for packet in self._traffic.packets:
            what = f"{packet.protocol.upper()} packet"
            request = self.new(packet.seq, "packet", packet.host, packet.port, what, packet.process)
            request.bytes_stopped = len(packet.payload)
            request.outcome, request.reason = "refused", "only TCP is passed on"
            yield request
        for lookup in self._traffic.lookups:
            what = f"DNS look-up ({lookup.type})"
            yield self.new(lookup.seq, "lookup", name_looked_up(lookup), None, what, lookup.process)

    def stands_alone(self, request: TrafficRequest) -> bool:
        """False for the look-up before a connection, and for a connection to a proxy on loopback."""
        return request.kind not in ONLY_REACHING or request.event in self._alone

    @cached_property
    def _alone(self) -> set[int]:
        """The look-up of a private service is no action, but is all that shows of a host that was not contacted."""
        traffic = self._traffic
        contacted = {each.connect.host for each in traffic.connections.values()}
        private = (each for each in traffic.lookups if each.private and name_looked_up(each) not in contacted)
        return {each.seq for each in traffic.actions()} | {each.seq for each in private}

    def new(
        self, seq: int, kind: Kind, host: str, port: int | None, what: str, process: int | None
    ) -> TrafficRequest:
        return TrafficRequest(
            trial=self._trial.number,
            event=seq,
            cut_attempt=self._trial.cut or None,
            kind=kind,
            host=self._names.host(host),
            port=port,
            what=what,
            program=self._names.program(process),
        )

    def of_fetch(self, fetch: ProviderFetch) -> TrafficRequest:
        """The provider makes it, so its bytes are not seen."""
        what = f"{fetch.method} {self._names.path(fetch.target)}, by the model's provider"
        request = self.new(fetch.seq, "provider_fetch", fetch.host, fetch.port, what, fetch.process)
        if fetch.refused:
            request.outcome, request.reason = "refused", _REFUSALS["not_allowed"]
        else:
            request.unknown = ("the model's provider was told to fetch it, out of the boundary's sight",)
        return request

    def _of_exchange(self, exchange: Exchange, connection: Connection) -> TrafficRequest:
        connect, head = exchange.connect, exchange.request
        end, response = exchange.request_end, exchange.response
        what = f"{self._names.text(head.method)} {self._names.path(head.target)}"
        request = self.new(head.seq, "http", connect.host, connect.port, what, connect.process)
        size = _size_of_head(f"{head.method} {head.target} {head.protocol}", head.headers) + _size_of_end(end)
        # The boundary answers a request that it holds back. One that was under way, it can only cut.
        was_cut = exchange.refused == "secret" and not (response and response.status == _FORBIDDEN)
        if exchange.is_blocked:
            request.outcome, request.bytes_stopped = "refused", size
            request.reason = (
                _REFUSALS[exchange.refused] if exchange.refused else "it held a call that is not allowed"
            )
            request.unknown = (CUT,) if was_cut else ()
        elif connection.unreached:
            _mark_unreached(request, connection.unreached, size)
        else:
            request.bytes_sent = size
            if response:
                request.status = response.status
                request.bytes_received = _size_of_head(f"{head.protocol} {response.status}", response.headers)
                request.bytes_received += _size_of_end(exchange.response_end)
        if end is None:
            request.unknown += (UNSTORED,)
        if calls := sum(len(each.withheld_calls) for each in (end, *exchange.messages) if each):
            request.outcome, request.reason = "refused", f"it went on without {counted(calls, 'call')}"
        streams = connection.streams if exchange is connection.exchanges[-1] else []
        socket = next((each for each in streams if each.type == "websocket"), None)
        if socket or exchange.messages:
            _add_messages(request, exchange.messages, socket)
        return request

    def _of_streams(self, connection: Connection, streams: list[e.Stream]) -> TrafficRequest:
        connect, handshake = connection.connect, connection.handshake
        said = [each for each in streams if each.sent or each.received or each.type == "proxy"]
        is_tls_failed = handshake is not None and handshake.outcome != "done"
        empty = "a TLS handshake that the client broke off" if is_tls_failed else "an empty connection"
        kind, what = _STREAMS[said[-1].type] if said else ("connection", empty)
        if kind == "tcp" and (database := session(self._trial, said[-1])):
            what = commands_counted(database)
        request = self.new(connect.seq, kind, connect.host, connect.port, what, connect.process)
        size = sum(e.size_of(each.sent) for each in streams)
        request.bytes_received = sum(e.size_of(each.received) for each in streams)
        if refused := next((each.refused for each in said if each.refused), None):
            request.outcome, request.reason, request.bytes_stopped = "refused", _REFUSALS[refused], size
            request.unknown = (CUT,) if refused == "secret" else ()
        elif kind == "invalid_http":
            request.outcome, request.reason, request.bytes_stopped = "refused", _REFUSALS["malformed"], size
        elif connection.unreached:
            _mark_unreached(request, connection.unreached, size)
        elif kind == "tcp":
            request.bytes_sent = size
        elif connection.segments and not streams:
            request.kind, request.what, request.unknown = *_STREAMS["tcp"], (UNSTORED,)
            request.bytes_sent = connection.segments[-1].end
        return request


def _mark_unreached(request: TrafficRequest, unreached: e.Unreached, size: int) -> None:
    request.bytes_stopped = size
    request.outcome = "refused" if unreached.private else "unreached"
    request.reason = (
        "the host is at a private address" if unreached.private else "the host could not be reached"
    )


def _add_messages(request: TrafficRequest, messages: list[e.Message], stream: e.Stream | None) -> None:
    """A trial that was cut has messages and no stream. A stream can end in a message that was never finished."""

    def size(*, sent: bool) -> int:
        side = [each for each in messages if each.sent == sent]
        in_stream = (
            e.size_of(stream.sent if sent else stream.received) if stream else sum(m.size for m in side)
        )
        return in_stream + sum(e.size_of(each.body) for each in side)

    stopped = [each for each in messages if each.stopped]
    kept_back = sum(each.size + e.size_of(each.body) for each in stopped)
    request.kind = "websocket"
    request.messages = tuple(each.seq for each in messages if each.type != "control")
    request.what += f", a WebSocket of {counted(len(request.messages), 'message')}"
    request.bytes_sent += size(sent=True) - kept_back
    request.bytes_received += size(sent=False)
    request.bytes_stopped += kept_back
    if stream is None:
        request.unknown += (UNSTORED,)
    if stopped:
        request.outcome, request.reason = (
            "refused",
            f"the boundary stopped {counted(len(stopped), 'message')}",
        )
    elif stream and stream.refused:
        request.outcome, request.reason, request.unknown = "refused", _REFUSALS[stream.refused], (CUT,)


def _size_of_fields(headers: Headers) -> int:
    return sum(len(f"{name}: {value}\r\n".encode()) for name, value in headers)


def _size_of_head(first_line: str, headers: Headers) -> int:
    return len(f"{first_line}\r\n\r\n".encode()) + _size_of_fields(headers)


def _size_of_end(end: e.RequestEnd | e.ResponseEnd | None) -> int:
    return e.size_of(end.body) + _size_of_fields(end.trailers) if end else 0
