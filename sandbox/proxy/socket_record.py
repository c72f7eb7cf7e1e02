"""The record of one WebSocket, and the decision whether each of the agent's messages may go on.

Each side's messages stand end to end in one blob, and a `Message` event gives the place of each.
"""

from collections.abc import Callable

from wsproto.frame_protocol import Frame, Opcode

from sandbox.config.services import Model
from sandbox.evidence.blobs import BlobStore, BlobWriter
from sandbox.evidence.events import Blob, Event, Message, MessageType, Refusal, Stream
from sandbox.evidence.patches import MIN_BODY_BYTES
from sandbox.providers.http import HttpRequest
from sandbox.providers.mcp.server import BatchRest
from sandbox.proxy.guards import SocketGuard
from sandbox.proxy.link import Link
from sandbox.proxy.record import ExchangeRecord
from sandbox.proxy.replies import ASKS_FOR_INPUT, KeptReply, Replies
from sandbox.proxy.screening import turn_refused
from sandbox.verifier.layout import MAX_BLOB_BYTES

_MAX_HELD_CONTROLS = 10_000


class TooManyControlFrames(Exception):
    """Too many came inside one message, where they are held in memory. The gap quotes this name."""


class _Side:
    """What one side says. Control frames may come inside a message, and are stored after it."""

    def __init__(self, exchange: int, blobs: BlobStore, emit: Callable[[Event], None], *, sent: bool) -> None:
        self.blob, self._blobs = blobs.open(), blobs
        self._exchange, self._emit, self._sent = exchange, emit, sent
        self._start = 0
        self._controls: list[bytes] = []
        self.stopped = False
        """Whether the message that now ends is not passed on."""
        self.rest: BatchRest | None = None
        """What is passed on in its place."""

    def record(self, opcode: Opcode, payload: bytes, *, finished: bool) -> None:
        if opcode.iscontrol():
            if payload:
                self._controls.append(payload)
            if len(self._controls) > _MAX_HELD_CONTROLS:
                raise TooManyControlFrames
        else:
            self._record_data("text" if opcode is Opcode.TEXT else "binary", payload, finished=finished)
        if self._start == self.blob.size:
            self._store_controls()

    def close(self) -> Blob | None:
        self._store_controls()
        return self.blob.close()

    def _record_data(self, kind: MessageType, payload: bytes, *, finished: bool) -> None:
        self.blob.write(payload)
        if finished:
            self._end(kind)

    def _store_controls(self) -> None:
        self._start = self.blob.size
        for payload in self._controls:
            self.blob.write(payload)
            self._end("control")
        self._controls.clear()

    def _end(self, kind: MessageType) -> None:
        size, stopped = self.blob.size - self._start, self.stopped and kind != "control"
        withheld = self.rest.withheld if self.rest and kind != "control" else ()
        place = self._exchange, self._sent, kind, self._start, size
        self._emit(Message(*place, None, stopped, withheld, blob=self._make_readable()))
        self._start = self.blob.size

    def _make_readable(self) -> str | None:
        """Gives the blob's name for a message's event, if it is to be read before the socket closes."""
        return None


class _ModelSide(_Side):
    """Gives each large message a blob of its own, which can be a patch. So a conversation can be of any length."""

    _message: BlobWriter | None = None

    def close(self) -> Blob | None:
        if unended := self._message:
            if unended.size > MAX_BLOB_BYTES:
                self._end_apart("binary", unended)
            else:
                unended.move_to(self.blob)
        return super().close()

    def _record_data(self, kind: MessageType, payload: bytes, *, finished: bool) -> None:
        message = self._message or self._blobs.open(repeats=True)
        message.write(payload)
        self._message = None if finished else message
        if not finished:
            return
        # Half of the stream's blob is kept for control frames and for a message that is never ended.
        if message.size < MIN_BODY_BYTES and self.blob.size < MAX_BLOB_BYTES // 2:
            message.move_to(self.blob)
            self._end(kind)
        else:
            self._end_apart(kind, message)

    def _make_readable(self) -> str | None:
        """A model's socket can last the whole trial, and `--watch` needs the calls on it."""
        if not self.blob.size:
            return None
        self.blob.flush()
        return None if self._start else self.blob.name

    def _end_apart(self, kind: MessageType, message: BlobWriter) -> None:
        self._emit(
            Message(self._exchange, self._sent, kind, self.blob.size, 0, message.close(), self.stopped)
        )


class _Keeper:
    """Keeps what a server says for the screening of tool calls. What a model says is kept turn by turn."""

    def __init__(self, replies: Replies, model: Model | None) -> None:
        self._replies, self._model = replies, model
        self._message = bytearray()
        self._turn: KeptReply | None = None

    def take(self, frame: Frame, payload: bytes) -> None:
        if self._model is None:
            if ASKS_FOR_INPUT.search(payload):
                self._replies.from_server().add(payload)
            return
        if len(self._message) < MAX_BLOB_BYTES:
            self._message += payload
        if frame.message_finished:
            if self._turn is None or b'"response.created"' in self._message:
                if self._turn:
                    self._turn.ended = True
                self._turn = self._replies.from_model(self._model, None)
            self._turn.add(bytes(self._message))
            self._message.clear()


class SocketRecord:
    """The record of both sides of one WebSocket."""

    def __init__(self, link: Link, exchange: ExchangeRecord) -> None:
        self._link = link
        side = _ModelSide if exchange.opens_model_socket else _Side
        self.sent, self.received = (
            side(exchange.number, link.network.blobs, exchange.emit_in_order, sent=sent)
            for sent in (True, False)
        )
        self.closed_by_server = False
        self.refused: Refusal | None = None
        request, enforcer = exchange.request, link.network.admission.enforcer
        self._head = HttpRequest(request.method, request.target, request.headers, exchange=exchange.number)
        model = exchange.model if exchange.opens_model_socket else None
        self.guard = SocketGuard(enforcer, link.number, exchange.number, model) if enforcer else None
        replies = link.network.admission.screening.tools.replies
        self.keeper = _Keeper(replies, model)
        link.recordings[self] = None

    def refusal(self, message: bytes, *, is_json: bool) -> bytes | None:
        """If one of the agent's messages is stopped, the reply that it gets. That is empty where none is due."""
        link, guard = self._link, self.guard
        if self.must_end:
            return b""
        screening = link.network.admission.screening
        reply = screening.message(link.host, link.port, self._head, message) if is_json else None
        rest, reply = (reply, None) if isinstance(reply, BatchRest) else (None, reply)
        if reply is None and guard and (refusal := guard.refusal(message)):
            self.refused = refusal if refusal == "secret" else self.refused
            return turn_refused(message) if guard.model else b""
        self.sent.rest = rest
        return reply

    def refuses_control(self, payload: bytes) -> bool:
        """A ping, a pong and a close carry bytes of the agent's too."""
        holds_secret = bool(payload) and self.guard is not None and self.guard.controls.finds_secret(payload)
        self.refused = "secret" if holds_secret else self.refused
        return holds_secret or self.must_end

    @property
    def must_end(self) -> bool:
        """A message was dropped, and the protocol on this socket has no known way to say so."""
        return self.refused is not None and self.guard is not None and self.guard.model is None

    def close(self) -> None:
        link = self._link
        del link.recordings[self]
        sent, received = self.sent.close(), self.received.close()
        link.network.sink.emit(
            Stream(link.number, "websocket", sent, received, self.refused, self.closed_by_server)
        )
