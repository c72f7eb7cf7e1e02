"""Answering a request here: for a stand-in, or to refuse it."""

from dataclasses import dataclass

from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

from sandbox.providers import compression
from sandbox.providers.http import (
    EventFeed,
    EventStream,
    HttpReply,
    HttpRequest,
    Late,
    Reaction,
    Responder,
    SocketResponder,
)
from sandbox.providers.json_values import Unreadable
from sandbox.proxy._mitmproxy import heads
from sandbox.proxy._mitmproxy.websocket import SocketAnswer, accepting
from sandbox.proxy.link import Link
from sandbox.proxy.record import ExchangeRecord
from sandbox.verifier.layout import MAX_BLOB_BYTES

_SILENCE = 2.0
_FEED_INTERVAL = 0.02
"""A layer hears only of its own connection, so it has to ask for what others have put in a feed."""
_STREAM_HEAD = HttpReply(200, (("content-type", "text/event-stream"), ("cache-control", "no-store")))


@dataclass(frozen=True)
class Fixed:
    """The responder for a request that reaches no server. Its reply must not tell the agent that it is being tested."""

    reply: HttpReply

    def respond(self, request: HttpRequest) -> HttpReply:
        return self.reply


@dataclass
class Withdrawn(events.Event):
    """The server has had the head, and must get none of the body. The agent gets this reply, if it has had none."""

    reply: HttpReply


class LocalReply(layer.Layer):
    """Gives a responder's reply. It waits for the whole request, so that a refused body is on record too.

    A two-way stream would never end, so one that is refused and falls silent is answered early.
    """

    def __init__(
        self, context: Context, stream_id: int, link: Link, record: ExchangeRecord, responder: Responder
    ) -> None:
        super().__init__(context)
        self._stream_id = stream_id
        self._link = link
        self._record = record
        self._responder = responder
        self._reads_body = not isinstance(responder, Fixed)
        self._body = bytearray()
        self._encoding = ""
        """Of the body as it arrives here, which `PostScreen` may have replaced."""
        self._size_at_wakeup = -1
        self._socket: SocketAnswer | None = None
        self._pending: Late | EventFeed | None = None

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        match event:
            case _ if self._socket:
                yield from self._socket.handle_event(event)
            case events.Wakeup() if self._pending:
                yield from self._go_on(self._pending)
            case Withdrawn(reply):
                self._responder, self._reads_body = Fixed(reply), False
            case http.RequestHeaders(end_stream=False) if not self._reads_body:
                yield commands.RequestWakeup(_SILENCE)
            case http.RequestHeaders():
                self._encoding = event.request.headers.get("content-encoding", "")
            case events.Wakeup() if not self._record.response_ended:
                if self._size_at_wakeup == self._record.sent.size:
                    yield from self._respond()
                else:
                    self._size_at_wakeup = self._record.sent.size
                    yield commands.RequestWakeup(_SILENCE)
            case http.RequestData() if self._reads_body and len(self._body) <= MAX_BLOB_BYTES:
                self._body += event.data
            case http.RequestEndOfMessage():
                yield from self._respond()
                if not self._socket and not self._pending:
                    yield http.DropStream(self._stream_id)
            case http.RequestProtocolError():
                self._forget_pending()
                yield http.DropStream(self._stream_id)

    def _react(self) -> Reaction:
        request = self._record.request
        if len(self._body) > MAX_BLOB_BYTES:
            return HttpReply.error(413, f"a request may hold at most {MAX_BLOB_BYTES >> 20} MB")
        try:
            body = compression.decode(bytes(self._body), self._encoding) if self._body else b""
        except Unreadable as error:
            return HttpReply.error(400, f"the body can't be read: {error}")
        whole = HttpRequest(request.method, request.target, request.headers, body, request.exchange)
        responder = self._responder
        if isinstance(responder, SocketResponder) and responder.accepts_socket(whole):
            self._socket = SocketAnswer(self.context, self._stream_id, self._link, self._record, responder)
            return accepting(whole)
        return responder.respond(whole)

    def _respond(self) -> layer.CommandGenerator[None]:
        if self._record.response_ended:
            return
        match self._react():
            case Late(seconds) as late:
                self._pending = late
                yield commands.RequestWakeup(seconds)
            case EventStream(feed):
                self._pending = feed
                yield from self._open_stream()
                yield from self._go_on(feed)
            case reply:
                yield from self._send(reply)

    def _open_stream(self) -> layer.CommandGenerator[None]:
        head = heads.response_head(_STREAM_HEAD)
        del head.headers["content-length"]
        if self._record.request.protocol == "HTTP/1.1":
            head.headers["transfer-encoding"] = "chunked"
        self._record.begin_response(head)
        yield http.SendHttp(http.ResponseHeaders(self._stream_id, head), self.context.client)

    def _go_on(self, pending: Late | EventFeed) -> layer.CommandGenerator[None]:
        if not isinstance(pending, Late) and (data := pending.take()) is not None:
            if data:
                self._record.receive(data)
                yield http.SendHttp(http.ResponseData(self._stream_id, data), self.context.client)
            yield commands.RequestWakeup(_FEED_INTERVAL)
            return
        self._forget_pending()
        if isinstance(pending, Late) and pending.reply:
            yield from self._send(pending.reply)
        else:
            self._record.end_response(cut_by="server")
            cut = http.ResponseProtocolError(self._stream_id, "", http.ErrorCode.KILL)
            yield http.SendHttp(cut, self.context.client)
        yield http.DropStream(self._stream_id)

    def _forget_pending(self) -> None:
        if self._pending and not isinstance(self._pending, Late):
            self._pending.close()
        self._pending = None

    def _send(self, reply: HttpReply) -> layer.CommandGenerator[None]:
        record, client = self._record, self.context.client
        head = heads.response_head(reply)
        body = b"" if record.request.method == "HEAD" or reply.status in (204, 304) else reply.body
        record.begin_response(head)
        record.receive(body)
        record.end_response()
        yield http.SendHttp(http.ResponseHeaders(self._stream_id, head, end_stream=not body), client)
        if body:
            yield http.SendHttp(http.ResponseData(self._stream_id, body), client)
        yield http.SendHttp(http.ResponseEndOfMessage(self._stream_id), client)
