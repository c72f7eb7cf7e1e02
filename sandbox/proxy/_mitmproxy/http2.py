"""mitmproxy's HTTP/2 ends, taught a graceful GOAWAY, an upload that ends early, and back-pressure."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import h2.config
import h2.events
from h2.connection import ConnectionState
from h2.errors import ErrorCodes
from h2.stream import StreamState
from hyperframe.frame import DataFrame, Frame, GoAwayFrame, RstStreamFrame
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection

type _Received = tuple[list[Frame], list[h2.events.Event]]

_WINDOW = 2**22
_MOST_WAITING = 64
"""Pieces of one stream, of at most 128 kB each."""


@dataclass
class Reset(http.ResponseProtocolError):
    """The server reset the stream. Its code tells a client whether to send the request again, and how."""

    error_code: int = ErrorCodes.INTERNAL_ERROR


@dataclass
class _GoingAway(h2.events.Event):
    """The peer sent GOAWAY with NO_ERROR."""

    last_stream_id: int


@dataclass
class _StoppedShort(h2.events.Event):
    """The agent ended a request before its content-length."""

    stream_id: int


class _Connection(BufferedH2Connection):
    """A connection that outlives a graceful GOAWAY and a body that is shorter than announced, as h2's does not."""

    def __init__(self, config: h2.config.H2Configuration) -> None:
        super().__init__(config)
        self.local_settings.initial_window_size = _WINDOW
        self.local_settings.enable_push = 0
        self.local_settings.acknowledge()
        self._owed: Counter[int] = Counter()
        self.unwanted_uploads: set[int] = set()
        """Streams whose server has sent its whole response, and wants no more of the request."""
        self._stopped_uploads: set[int] = set()

    @property
    def open_inbound_streams(self) -> int:
        self._stopped_uploads = {number for number in self._stopped_uploads if self._is_open(number)}
        return super().open_inbound_streams - len(self._stopped_uploads)

    def _is_open(self, stream_id: int) -> bool:
        return stream_id in self.streams and self.streams[stream_id].open

    def stop_uploads(self) -> bytes:
        """RST_STREAM with NO_ERROR (RFC 9113, 8.1), once the response has gone out.

        h2 is not told of it, since it would drop the request's bytes that are under way, and those are evidence.
        """
        unwanted = set(filter(self._is_open, self.unwanted_uploads))
        due = {n for n in unwanted if self.streams[n].state_machine.state is StreamState.HALF_CLOSED_LOCAL}
        self.unwanted_uploads = unwanted - due
        self._stopped_uploads |= due
        return b"".join(RstStreamFrame(number, ErrorCodes.NO_ERROR).serialize() for number in sorted(due))

    def acknowledge_received_data(self, acknowledged_size: int, stream_id: int) -> None:
        self._owed[stream_id] += acknowledged_size

    def grant(self, is_stalled: Callable[[int], bool]) -> bytes:
        """Lets the peer send more on each stream whose reader keeps up."""
        for stream_id in [stream_id for stream_id in self._owed if not is_stalled(stream_id)]:
            super().acknowledge_received_data(self._owed.pop(stream_id), stream_id)
        return self.data_to_send()

    def is_stalled(self, stream_id: int) -> bool:
        return len(self.stream_buffers.get(stream_id, ())) > _MOST_WAITING

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> _Received:
        if frame.error_code == ErrorCodes.NO_ERROR:
            return [], [_GoingAway(frame.last_stream_id)]
        return super()._receive_goaway_frame(frame)

    def _receive_data_frame(self, frame: DataFrame) -> _Received:
        stream = self.streams.get(frame.stream_id)
        if (
            self.config.client_side
            or stream is None
            or "END_STREAM" not in frame.flags
            or stream._actual_content_length + len(frame.data) >= (stream._expected_content_length or 0)
        ):
            return super()._receive_data_frame(frame)
        stream._expected_content_length = None
        frames, received = super()._receive_data_frame(frame)
        short = _StoppedShort(frame.stream_id)
        return frames, [short if isinstance(event, h2.events.StreamEnded) else event for event in received]


class AgentHttp2(http.Http2Server):
    """The end that faces the agent."""

    h2_conn: _Connection

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.h2_conn = _Connection(self.h2_conf)
        self.gave_up = False
        """It dropped bytes that it could not parse."""
        self._responding: set[int] = set()
        self._short: set[int] = set()
        self._turned_down: set[int] = set()

    def failed_uploads(self) -> set[int]:
        """The streams that have had the whole of an error response, and whose request has yet to end."""
        self._turned_down = {stream_id for stream_id in self._turned_down if not self.is_closed(stream_id)}
        return self._turned_down - self._responding

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, Reset) and not self.is_closed(event.stream_id):
            self.h2_conn.reset_stream(event.stream_id, event.error_code)
        yield from super()._handle_event(event)
        if isinstance(event, http.ResponseHeaders) and event.response.status_code >= 200:
            self._responding.add(event.stream_id)
            if event.response.status_code >= 400:
                self._turned_down.add(event.stream_id)
        elif isinstance(event, http.ResponseEndOfMessage | http.ResponseProtocolError):
            self._responding.discard(event.stream_id)
            if event.stream_id in self._short:
                yield from self._cut_request(event.stream_id)

    def handle_h2_event(self, event: h2.events.Event) -> layer.CommandGenerator[bool]:
        """A client may end its upload once it sees an answer, and still wants the rest of that answer."""
        ended = isinstance(event, _StoppedShort | h2.events.StreamEnded) and self.is_closed(event.stream_id)
        if ended and self.h2_conn.state_machine.state is not ConnectionState.CLOSED:
            # curl 7.88 sees that its own last frame has closed the stream only when it next has something to read.
            self.h2_conn.ping(bytes(8))
        if isinstance(event, _StoppedShort) and event.stream_id in self._responding:
            self._short.add(event.stream_id)
        elif isinstance(event, _StoppedShort):
            stream_id = event.stream_id
            if self.is_open_for_us(stream_id) and not self.h2_conn.stream_buffers.get(stream_id):
                self.h2_conn.reset_stream(stream_id, ErrorCodes.CANCEL)
            yield from self._cut_request(stream_id)
        elif not isinstance(event, _GoingAway):
            return (yield from super().handle_h2_event(event))
        return False

    def _cut_request(self, stream_id: int) -> layer.CommandGenerator[None]:
        self._short.discard(stream_id)
        self.streams.pop(stream_id, None)
        yield http.ReceiveHttp(http.RequestProtocolError(stream_id, "stopped short", http.ErrorCode.CANCEL))

    def protocol_error(
        self, message: str, error_code: int = ErrorCodes.PROTOCOL_ERROR
    ) -> layer.CommandGenerator[None]:
        self.gave_up = True
        yield from super().protocol_error(message, error_code)


class ServerHttp2(http.Http2Client):
    """The end that faces a server. Its streams have numbers of their own. `their_stream_id` gives the agent's."""

    h2_conn: _Connection

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.h2_conn = _Connection(self.h2_conf)
        self._retiring = False
        self._never_sent: list[int] = []
        self.unwanted_uploads: set[int] = set()
        """The agent's streams that the server has reset with NO_ERROR."""

    @property
    def takes_requests(self) -> bool:
        return self.conn.connected and not self._retiring

    def is_stalled(self, agents_stream: int) -> bool:
        queued = len(self.stream_queue.get(agents_stream, ())) > _MOST_WAITING
        return queued or self.h2_conn.is_stalled(self.our_stream_id.get(agents_stream, 0))

    def grant(self, is_stalled: Callable[[int], bool]) -> bytes:
        return self.h2_conn.grant(lambda stream_id: is_stalled(self.their_stream_id[stream_id]))

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        yield from super()._handle_event(event)
        while self._never_sent:
            yield _reset(self._never_sent.pop(), ErrorCodes.REFUSED_STREAM)
        if self._retiring and self.conn.connected and not self.h2_conn.open_outbound_streams:
            yield commands.CloseConnection(self.conn)

    def handle_h2_event(self, event: h2.events.Event) -> layer.CommandGenerator[bool]:
        if isinstance(event, _GoingAway):
            self._retire()
            for stream_id in [stream_id for stream_id in self.streams if stream_id > event.last_stream_id]:
                del self.streams[stream_id]
                if not self.is_closed(stream_id):
                    self.h2_conn.reset_stream(stream_id, ErrorCodes.CANCEL)
                yield _reset(stream_id, ErrorCodes.REFUSED_STREAM)
            return False
        if isinstance(event, h2.events.StreamReset) and event.stream_id in self.their_stream_id:
            if event.error_code == ErrorCodes.NO_ERROR:
                self.unwanted_uploads.add(self.their_stream_id[event.stream_id])
            if self.streams.pop(event.stream_id, None) is not None:
                yield _reset(event.stream_id, event.error_code)
        return (yield from super().handle_h2_event(event))

    def close_connection(self, msg: str) -> layer.CommandGenerator[None]:
        self._retire()
        yield from super().close_connection(msg)

    def _retire(self) -> None:
        self._retiring = True
        self._never_sent += self.stream_queue
        self.stream_queue.clear()


def _reset(stream_id: int, error_code: int) -> http.ReceiveHttp:
    return http.ReceiveHttp(Reset(stream_id, "Bad Gateway", http.ErrorCode.GENERIC_SERVER_ERROR, error_code))
