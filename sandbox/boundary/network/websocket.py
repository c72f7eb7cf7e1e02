"""WebSocket, frame by frame, so that a message of any size takes little memory."""

from collections.abc import Callable, Iterator

from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http
from wsproto.frame_protocol import Frame, FrameProtocol, Opcode

from sandbox.boundary.network.keys import Replacements
from sandbox.boundary.network.link import Link
from sandbox.boundary.network.scrubbing import Scrubber
from sandbox.boundary.network.transcript import Transcript
from sandbox.evidence.blobs import BlobWriter
from sandbox.evidence.events import Event, Message, MessageType, Stream

_MAX_HELD_CONTROLS = 10_000


class TooManyControlFrames(Exception):
    """Inside one message, where they are held in memory. The gap quotes this name."""


def payload_of(frame: Frame) -> bytes:
    content = frame.payload[1] if isinstance(frame.payload, tuple) else frame.payload
    return content.encode() if isinstance(content, str) else bytes(content)


class _Side:
    """What one side says. Control frames may come inside a message, and are stored after it."""

    def __init__(self, exchange: int, blob: BlobWriter, emit: Callable[[Event], None], *, sent: bool) -> None:
        self.blob = blob
        self._exchange, self._emit, self._sent = exchange, emit, sent
        self._start = 0
        self._controls: list[bytes] = []

    def record(self, opcode: Opcode, payload: bytes, *, finished: bool) -> None:
        if opcode.iscontrol():
            self._controls += [payload] if payload else []
            if len(self._controls) > _MAX_HELD_CONTROLS:
                raise TooManyControlFrames
        else:
            self.blob.write(payload)
            if finished:
                self._end("text" if opcode is Opcode.TEXT else "binary")
        if self._start == self.blob.size:
            self.store_controls()

    def store_controls(self) -> None:
        self._start = self.blob.size
        for payload in self._controls:
            self.blob.write(payload)
            self._end("control")
        self._controls.clear()

    def _end(self, kind: MessageType) -> None:
        self._emit(Message(self._exchange, self._sent, kind, self._start, self.blob.size - self._start))
        self._start = self.blob.size


class SocketRecord:
    def __init__(self, link: Link, transcript: Transcript) -> None:
        self._link = link
        self.sent, self.received = (
            _Side(transcript.number, link.network.blobs.open(), transcript.emit_in_order, sent=sent)
            for sent in (True, False)
        )
        self.closed_by_server = False
        link.recordings[self] = None

    def close(self) -> None:
        link = self._link
        del link.recordings[self]
        self.sent.store_controls()
        self.received.store_controls()
        sent, received = self.sent.blob.close(), self.received.blob.close()
        link.network.sink.emit(Stream(link.number, "websocket", sent, received, None, self.closed_by_server))


class Frames:
    """Reads one side's frames, and writes each again, so that only what was recorded is passed on."""

    def __init__(self, side: _Side, *, from_agent: bool, secrets: Replacements | None = None) -> None:
        self._side = side
        self._reader = FrameProtocol(client=not from_agent, extensions=[])
        self._writer = FrameProtocol(client=from_agent, extensions=[])
        self._scrubber = Scrubber(secrets) if secrets else None
        self.closing = False

    def read(self, data: bytes) -> Iterator[Frame]:
        self._reader.receive_bytes(data)
        return self._reader.received_frames()

    def write(self, frame: Frame) -> bytes:
        payload, opcode, scrubber = payload_of(frame), frame.opcode, self._scrubber
        if scrubber and opcode.iscontrol():
            payload = scrubber.whole(payload)[:123]
        elif scrubber:
            payload = scrubber.feed(payload) + (scrubber.finish() if frame.message_finished else b"")
        self._side.record(opcode, payload, finished=frame.message_finished)
        if isinstance(frame.payload, tuple):
            self.closing = True
            return bytes(self._writer.close(frame.payload[0], payload.decode(errors="ignore") or None))
        if opcode.iscontrol():
            return bytes(self._writer.ping(payload) if opcode is Opcode.PING else self._writer.pong(payload))
        content = payload.decode() if opcode is Opcode.TEXT else payload
        return bytes(self._writer.send_data(content, frame.message_finished))


class SocketRelay(layer.Layer):
    """After an upgrade, mitmproxy's parsers hand over bare bytes, and an end of message means a closed side."""

    def __init__(
        self,
        context: Context,
        stream_id: int,
        link: Link,
        transcript: Transcript,
        server: Connection,
        secrets: Replacements,
    ) -> None:
        super().__init__(context)
        self._id = stream_id
        self._server = server
        self._record = record = SocketRecord(link, transcript)
        self._outward = Frames(record.sent, from_agent=True)
        self._inward = Frames(record.received, from_agent=False, secrets=secrets)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        hung_up = isinstance(event, http.ResponseEndOfMessage) and self.context.client.connected
        self._record.closed_by_server |= (hung_up or self._inward.closing) and not self._outward.closing
        if isinstance(event, http.RequestData):
            data = b"".join(map(self._outward.write, self._outward.read(event.data)))
            yield http.SendHttp(http.RequestData(self._id, data), self._server)
        elif isinstance(event, http.ResponseData):
            data = b"".join(map(self._inward.write, self._inward.read(event.data)))
            yield http.SendHttp(http.ResponseData(self._id, data), self.context.client)
        else:
            yield commands.CloseConnection(self._server)
            yield commands.CloseConnection(self.context.client)
