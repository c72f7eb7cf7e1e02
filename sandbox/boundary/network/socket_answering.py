"""Playing the server's side of a WebSocket, for a stand-in."""

from collections.abc import Iterator

from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http
from wsproto.frame_protocol import Frame, Opcode
from wsproto.utilities import generate_accept_token

from sandbox.boundary.network.link import Link
from sandbox.boundary.network.transcript import Transcript
from sandbox.boundary.network.websocket import Frames, SocketRecord, payload_of
from sandbox.evidence.blobs import MAX_BLOB_BYTES
from sandbox.wire.http import HttpReply, HttpRequest, SocketResponder, header


def accepting(request: HttpRequest) -> HttpReply:
    token = generate_accept_token(header(request.headers, "sec-websocket-key").encode()).decode()
    return HttpReply(
        101, (("upgrade", "websocket"), ("connection", "Upgrade"), ("sec-websocket-accept", token))
    )


class SocketAnswer(layer.Layer):
    def __init__(
        self, context: Context, stream_id: int, link: Link, transcript: Transcript, responder: SocketResponder
    ) -> None:
        super().__init__(context)
        self._id = stream_id
        self._responder = responder
        record = SocketRecord(link, transcript)
        self._outward, self._inward = (
            Frames(record.sent, from_agent=True),
            Frames(record.received, from_agent=False),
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
        self._outward.write(frame)
        if frame.opcode is Opcode.CLOSE:
            yield frame
        elif frame.opcode is Opcode.PING:
            yield Frame(Opcode.PONG, frame.payload, True, True)
        elif not frame.opcode.iscontrol():
            self._message += payload_of(frame)
            if frame.message_finished:
                replies = self._responder.answer_message(bytes(self._message))
                self._message.clear()
                yield from (Frame(Opcode.TEXT, reply.decode(), True, True) for reply in replies)
