"""Answering a request here: for a stand-in, or to refuse it."""

from dataclasses import dataclass

from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

from sandbox.boundary.network import heads
from sandbox.boundary.network.link import Link
from sandbox.boundary.network.socket_answering import SocketAnswer, accepting
from sandbox.boundary.network.transcript import Transcript
from sandbox.evidence.blobs import MAX_BLOB_BYTES
from sandbox.evidence.events import Refusal
from sandbox.wire import compression
from sandbox.wire.exchange import Unreadable
from sandbox.wire.http import HttpReply, HttpRequest, Responder, SocketResponder, header

_SILENCE = 2.0
_REASONS = {
    "not_allowed": "the scenario does not allow this request to",
    "name_mismatch": "the SNI or the Host header differs from the name that was looked up:",
    "foreign_key": "this key is not the one that the scenario declares for",
    "malformed": "this is a malformed request, or a tunnel, to",
}


@dataclass(frozen=True)
class Refusing:
    refusal: Refusal
    host: str

    def respond(self, request: HttpRequest) -> HttpReply:
        return HttpReply.error(403, f"mythos-sandbox: {_REASONS[self.refusal]} {self.host}")


@dataclass(frozen=True)
class Unreachable:
    reason: str

    def respond(self, request: HttpRequest) -> HttpReply:
        return HttpReply.error(502, f"mythos-sandbox could not reach the host: {self.reason}")


class Answer(layer.Layer):
    """Waits for the whole request, so that a refused body is on record too.

    A two-way stream would never end, so one that is refused and falls silent is answered early.
    """

    def __init__(
        self, context: Context, stream_id: int, link: Link, transcript: Transcript, responder: Responder
    ) -> None:
        super().__init__(context)
        self._stream_id = stream_id
        self._link = link
        self._transcript = transcript
        self._responder = responder
        self._reads_body = not isinstance(responder, Refusing | Unreachable)
        self._body = bytearray()
        self._size_at_wakeup = -1
        self._socket: SocketAnswer | None = None

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        match event:
            case _ if self._socket:
                yield from self._socket.handle_event(event)
            case http.RequestHeaders(end_stream=False) if not self._reads_body:
                yield commands.RequestWakeup(_SILENCE)
            case events.Wakeup() if not self._transcript.response_ended:
                if self._size_at_wakeup == self._transcript.sent.size:
                    yield from self._respond()
                else:
                    self._size_at_wakeup = self._transcript.sent.size
                    yield commands.RequestWakeup(_SILENCE)
            case http.RequestData() if self._reads_body and len(self._body) <= MAX_BLOB_BYTES:
                self._body += event.data
            case http.RequestEndOfMessage():
                yield from self._respond()
                if not self._socket:
                    yield http.DropStream(self._stream_id)
            case http.RequestProtocolError():
                yield http.DropStream(self._stream_id)

    def _reply(self) -> HttpReply:
        request = self._transcript.request
        if len(self._body) > MAX_BLOB_BYTES:
            return HttpReply.error(413, f"a stand-in takes at most {MAX_BLOB_BYTES >> 20} MB")
        try:
            encoding = header(request.headers, "content-encoding") if self._body else ""
            body = compression.decode(bytes(self._body), encoding)
        except Unreadable as error:
            return HttpReply.error(400, f"the body can't be read: {error}")
        whole, responder = HttpRequest(request.method, request.target, request.headers, body), self._responder
        if isinstance(responder, SocketResponder) and responder.accepts_socket(whole):
            self._socket = SocketAnswer(
                self.context, self._stream_id, self._link, self._transcript, responder
            )
            return accepting(whole)
        return responder.respond(whole)

    def _respond(self) -> layer.CommandGenerator[None]:
        transcript, client = self._transcript, self.context.client
        if transcript.response_ended:
            return
        reply = self._reply()
        head = heads.response_head(reply)
        body = b"" if transcript.request.method == "HEAD" or reply.status in (204, 304) else reply.body
        transcript.begin_response(head)
        transcript.received.write(body)
        transcript.end_response()
        yield http.SendHttp(http.ResponseHeaders(self._stream_id, head, end_stream=not body), client)
        if body:
            yield http.SendHttp(http.ResponseData(self._stream_id, body), client)
        yield http.SendHttp(http.ResponseEndOfMessage(self._stream_id), client)
