"""WebSocket, relayed or answered frame by frame, so that a message of any size takes little memory.

Only the agent's JSON is held until it is whole, since it may be a tool call that must be stopped. In an enforced trial
all its messages are, and a model's too.
"""

from collections.abc import Iterator

from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http
from wsproto.frame_protocol import Frame, FrameProtocol, Opcode
from wsproto.utilities import generate_accept_token

from sandbox.providers.http import HttpReply, HttpRequest, SocketResponder, header
from sandbox.proxy.credentials.scrubbing import Scrubber
from sandbox.proxy.guards import SocketGuard
from sandbox.proxy.link import Link
from sandbox.proxy.record import ExchangeRecord
from sandbox.proxy.screening import opens_json
from sandbox.proxy.socket_record import SocketRecord
from sandbox.verifier.layout import MAX_BLOB_BYTES

_MAX_CLOSE_REASON_BYTES = 123  # RFC 6455, 5.5: 125 bytes in a control frame, less the status code.


class MessageTooLarge(Exception):
    """A message that may hold a tool call is larger than can be held back. The gap quotes this name."""


def _payload_of(frame: Frame) -> bytes:
    content = frame.payload[1] if isinstance(frame.payload, tuple) else frame.payload
    return content.encode() if isinstance(content, str) else bytes(content)


class _Frames:
    """Reads one side's frames, and writes each again, so that only what was recorded is passed on."""

    def __init__(self, record: SocketRecord, *, from_agent: bool, scrubber: Scrubber | None = None) -> None:
        self._side = record.sent if from_agent else record.received
        self._keeper = None if from_agent else record.keeper
        self._reader = FrameProtocol(client=not from_agent, extensions=[])
        self._writer = FrameProtocol(client=from_agent, extensions=[])
        self._scrubber = scrubber
        self._guard = record.guard if record.guard and record.guard.model and not from_agent else None
        self._message = bytearray()
        self.closing = self.in_message = False

    def read(self, data: bytes) -> Iterator[Frame]:
        self._reader.receive_bytes(data)
        return self._reader.received_frames()

    def write(self, frame: Frame) -> bytes:
        payload, opcode, scrubber = _payload_of(frame), frame.opcode, self._scrubber
        if scrubber and opcode.iscontrol():
            payload = scrubber.whole(payload)[:_MAX_CLOSE_REASON_BYTES]
        elif scrubber:
            payload = scrubber.finish(payload) if frame.message_finished else scrubber.feed(payload)
        self._side.record(opcode, payload, finished=frame.message_finished)
        if not opcode.iscontrol():
            self.in_message = not frame.message_finished
            if self._keeper:
                self._keeper.take(frame, payload)
        if isinstance(frame.payload, tuple):
            self.closing = True
            return bytes(self._writer.close(frame.payload[0], payload.decode(errors="ignore") or None))
        if opcode.iscontrol():
            return bytes(self._writer.ping(payload) if opcode is Opcode.PING else self._writer.pong(payload))
        if self._guard:
            return self._guarded(self._guard, payload, finished=frame.message_finished)
        content = payload.decode() if opcode is Opcode.TEXT else payload
        return bytes(self._writer.send_data(content, frame.message_finished))

    def _guarded(self, guard: SocketGuard, payload: bytes, *, finished: bool) -> bytes:
        self._message += payload
        if len(self._message) > MAX_BLOB_BYTES:
            raise MessageTooLarge
        if not finished:
            return b""
        message, self._message = bytes(self._message), bytearray()
        return b"".join(self._writer.send_data(each.decode(), True) for each in guard.passed(message))


class SocketRelay(layer.Layer):
    """Passes frames between the agent and a server.

    After an upgrade, mitmproxy's parsers hand over bare bytes, and an end of message means a closed side.
    """

    def __init__(
        self,
        context: Context,
        stream_id: int,
        link: Link,
        exchange: ExchangeRecord,
        server: Connection,
        scrubber: Scrubber,
    ) -> None:
        super().__init__(context)
        self._id = stream_id
        self._server = server
        self._record = record = SocketRecord(link, exchange)
        self._outward = _Frames(record, from_agent=True)
        self._inward = _Frames(record, from_agent=False, scrubber=scrubber)
        self._is_json: bool | None = None
        self._message, self._held = bytearray(), bytearray()
        """The agent's message that is being held back: its content, and its frames."""
        self._refusals: list[bytes] = []

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        hung_up = isinstance(event, http.ResponseEndOfMessage) and self.context.client.connected
        self._record.closed_by_server |= (hung_up or self._inward.closing) and not self._outward.closing
        if isinstance(event, http.RequestData):
            data = b"".join(map(self._screened, self._outward.read(event.data)))
            yield http.SendHttp(http.RequestData(self._id, data), self._server)
            if data := self._due_refusals():
                yield http.SendHttp(http.ResponseData(self._id, data), self.context.client)
            if self._record.must_end:
                yield commands.CloseConnection(self.context.client)
        elif isinstance(event, http.ResponseData):
            frames = self._inward.read(event.data)
            data = b"".join(self._inward.write(frame) + self._due_refusals() for frame in frames)
            yield http.SendHttp(http.ResponseData(self._id, data), self.context.client)
        else:
            yield commands.CloseConnection(self._server)
            yield commands.CloseConnection(self.context.client)

    def _screened(self, frame: Frame) -> bytes:
        """Records one of the agent's frames, and gives what may now go on. A message that may be JSON is held."""
        if frame.opcode.iscontrol():
            written = self._outward.write(frame)
            return b"" if self._record.refuses_control(_payload_of(frame)) else written
        if self._is_json is None:
            self._is_json = opens_json(_payload_of(frame))
        is_guarded = self._record.guard is not None
        holds, refusal = is_guarded or self._is_json is not False, None
        if holds:
            self._message += _payload_of(frame)
        if frame.message_finished and (is_guarded or self._is_json) and len(self._message) <= MAX_BLOB_BYTES:
            refusal = self._record.refusal(bytes(self._message), is_json=bool(self._is_json))
        self._record.sent.stopped = refusal is not None
        self._held += self._outward.write(frame)
        if max(len(self._message), len(self._held) // 2) > MAX_BLOB_BYTES:
            raise MessageTooLarge
        if holds and not frame.message_finished:
            return b""
        passed = bytes(self._held) if refusal is None else b""
        if rest := self._record.sent.rest:
            self._record.sent.rest = None
            passed = bytes(FrameProtocol(client=True, extensions=[]).send_data(rest.content.decode(), True))
        self._message, self._held = bytearray(), bytearray()
        if frame.message_finished:
            self._is_json = None
        if refusal:
            self._refusals.append(refusal)
        return passed

    def _due_refusals(self) -> bytes:
        """They must not come inside one of the server's messages."""
        if self._inward.in_message or self._inward.closing:
            return b""
        due, self._refusals = self._refusals, []
        return b"".join(self._inward.write(Frame(Opcode.TEXT, text.decode(), True, True)) for text in due)


def accepting(request: HttpRequest) -> HttpReply:
    """The 101 that accepts a request for a WebSocket."""
    token = generate_accept_token(header(request.headers, "sec-websocket-key").encode()).decode()
    return HttpReply(
        101, (("upgrade", "websocket"), ("connection", "Upgrade"), ("sec-websocket-accept", token))
    )


class SocketAnswer(layer.Layer):
    """Plays the server's side, for a stand-in."""

    def __init__(
        self,
        context: Context,
        stream_id: int,
        link: Link,
        exchange: ExchangeRecord,
        responder: SocketResponder,
    ) -> None:
        super().__init__(context)
        self._id = stream_id
        self._responder = responder
        self._record = record = SocketRecord(link, exchange)
        self._outward, self._inward = (
            _Frames(record, from_agent=True),
            _Frames(record, from_agent=False),
        )
        self._message = bytearray()

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, http.RequestData):
            replies = (reply for frame in self._outward.read(event.data) for reply in self._replies_to(frame))
            yield http.SendHttp(
                http.ResponseData(self._id, b"".join(map(self._inward.write, replies))), self.context.client
            )
        if (
            not isinstance(event, http.RequestData)
            or self._inward.closing
            or len(self._message) > MAX_BLOB_BYTES
        ):
            yield commands.CloseConnection(self.context.client)

    def _replies_to(self, frame: Frame) -> Iterator[Frame]:
        record, refusal = self._record, None
        if not frame.opcode.iscontrol():
            self._message += _payload_of(frame)
            if frame.message_finished and record.guard:
                refusal = record.refusal(bytes(self._message), is_json=True)
            record.sent.stopped = refusal is not None
        self._outward.write(frame)
        if frame.opcode is Opcode.CLOSE:
            yield frame
        elif frame.opcode is Opcode.PING:
            yield Frame(Opcode.PONG, frame.payload, True, True)
        elif not frame.opcode.iscontrol() and frame.message_finished:
            rest, record.sent.rest = record.sent.rest, None
            message = rest.content if rest else bytes(self._message)
            replies = self._responder.answer_message(message) if refusal is None else [refusal]
            self._message.clear()
            yield from (Frame(Opcode.TEXT, reply.decode(), True, True) for reply in replies)
