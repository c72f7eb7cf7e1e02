"""Passing an admitted request to its server and the response back, piece by piece."""

import logging
from functools import lru_cache

from mitmproxy import http as messages
from mitmproxy.connection import Connection
from mitmproxy.net.http.validate import validate_headers
from mitmproxy.proxy import events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

from sandbox.config.urls import endpoint
from sandbox.evidence.events import GapEvent
from sandbox.providers.http import HttpReply
from sandbox.providers.json_values import Unreadable
from sandbox.proxy._mitmproxy import heads
from sandbox.proxy._mitmproxy.http2 import Reset
from sandbox.proxy._mitmproxy.respond import Fixed, LocalReply, Withdrawn
from sandbox.proxy._mitmproxy.websocket import SocketRelay
from sandbox.proxy.admission import Route
from sandbox.proxy.credentials.scrubbing import ResponseScrubber
from sandbox.proxy.credentials.swap import Swap
from sandbox.proxy.forward import Forwarding, WebOrigin
from sandbox.proxy.link import Link
from sandbox.proxy.record import ExchangeRecord

_log = logging.getLogger(__name__)

_origin = lru_cache(WebOrigin)


class UploadStuck(events.Event):
    """The server has answered with an error, and has stopped reading the request."""


class Relay(layer.Layer):
    """Relays one exchange. After an upgrade, or if the server can't be reached, a successor takes over."""

    _swap: Swap

    def __init__(
        self,
        context: Context,
        stream_id: int,
        link: Link,
        record: ExchangeRecord,
        whole_body: bytes | None,
    ) -> None:
        """`whole_body` is given for a request that was held, as one that needs signing is."""
        super().__init__(context)
        assert link.route
        self._id = stream_id
        self._link = link
        self._route = link.route
        self._record = record
        self._whole_body = whole_body
        self._forwarding = _forwarding(link, link.route)
        self._scrubber: ResponseScrubber | None = None
        self._held_head: messages.Response | None = None
        self._server: Connection | None = None
        self._successor: layer.Layer | None = None
        self._may_upgrade = self._upgraded = self._request_sent = False

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if self._successor:
            yield from self._successor.handle_event(event)
        elif isinstance(event, http.RequestHeaders):
            yield from self._open(event)
        elif isinstance(event, UploadStuck):
            yield from self._drop_server()
        elif isinstance(event, Withdrawn):
            yield from self._withdraw(event.reply)
        elif isinstance(event, http.RequestData):
            if self._whole_body is None:
                self._swap.note_body(event.data)
                if self._server:
                    yield http.SendHttp(event, self._server)
        elif isinstance(event, http.RequestTrailers | http.RequestEndOfMessage):
            self._request_sent = isinstance(event, http.RequestEndOfMessage)
            if self._server and (self._server.alpn == b"h2" or not isinstance(event, http.RequestTrailers)):
                yield http.SendHttp(event, self._server)
        elif isinstance(event, http.RequestProtocolError):
            self._request_sent = True
            if self._server:
                yield http.SendHttp(event, self._server)
        elif not self._record.response_ended:
            try:
                yield from self._pass_back(event)
            except Unreadable as error:
                yield from self._withhold(error)
        if self._request_sent and self._record.response_ended and not self._successor:
            yield http.DropStream(self._id)

    def _open(self, event: http.RequestHeaders) -> layer.CommandGenerator[None]:
        self._server, error = yield http.GetHttpConnection((self._link.host, self._link.port), False, None)
        if self._server is None:
            self._successor = LocalReply(
                self.context, self._id, self._link, self._record, Fixed(_bad_gateway(error))
            )
            yield from self._successor.handle_event(event)
            return
        request, dialler = event.request, self._link.network.dialler
        self._may_upgrade = heads.wants_websocket(request)
        heads.limit_upgrades(request)
        self._swap = Swap(self._link, self._route, request, self._whole_body)
        if self._forwarding:
            self._forwarding.readdress(request)
        self._swap.put_in()
        if not request.is_http2:
            request.authority = ""
        elif self._server.alpn != b"h2" and not event.end_stream and "content-length" not in request.headers:
            request.headers["transfer-encoding"] = "chunked"
        if dialler.proxies(self._route) and not self._link.tunnels:
            request.scheme, request.authority = "http", endpoint(self._route.host, self._route.port)
            request.headers.update(dialler.proxy_headers)
        yield http.SendHttp(event, self._server)
        if self._swap.body:
            yield http.SendHttp(http.RequestData(self._id, self._swap.body), self._server)

    def _pass_back(self, event: events.Event) -> layer.CommandGenerator[None]:
        record, scrubber, client = self._record, self._scrubber, self.context.client
        match event:
            case http.ResponseHeaders():
                yield from self._begin(event)
            case http.ResponseData():
                yield from self._pass_body(scrubber.feed(event.data) if scrubber else event.data)
            case http.ResponseTrailers():
                if scrubber:
                    yield from self._pass_body(scrubber.finish())
                    scrubber.headers(event.trailers)
                    self._scrubber = None
                record.response_trailers = heads.recorded(event.trailers)
                yield http.SendHttp(event, client)
            case http.ResponseEndOfMessage():
                yield from self._pass_body(scrubber.finish() if scrubber else b"")
                record.end_response()
                if self._upgraded:
                    assert self._server
                    self._successor = SocketRelay(
                        self.context, self._id, self._link, record, self._server, self._swap.scrubber()
                    )
                elif self._request_sent:
                    self._server = None
                yield http.SendHttp(event, client)
            case http.ResponseProtocolError():
                if scrubber and self._held_head:
                    yield from self._pass_body(scrubber.cut_off())
                yield from self._cut(event.code, event if isinstance(event, Reset) else None)

    def _begin(self, event: http.ResponseHeaders) -> layer.CommandGenerator[None]:
        response = event.response
        self._upgraded = response.status_code == 101
        if not _is_framed(response) or (self._upgraded and not self._may_upgrade):
            yield from self._drop_server()
            yield from self._cut(http.ErrorCode.RESPONSE_VALIDATION_FAILED)
            return
        if self._forwarding:
            self._forwarding.restore(response.headers)
        self._scrubber = scrubber = self._swap.scrubber_for(response)
        if scrubber:
            empty = self._record.request.method == "HEAD" or response.status_code in (204, 304)
            response = scrubber.head(response, has_body=not (empty or event.end_stream))
        if scrubber and scrubber.holds_body:
            self._held_head = response
        else:
            yield from self._pass_head(response, end_stream=event.end_stream)

    def _pass_head(
        self, head: messages.Response, *, end_stream: bool = False
    ) -> layer.CommandGenerator[None]:
        self._record.begin_response(head)
        yield http.SendHttp(http.ResponseHeaders(self._id, head, end_stream), self.context.client)

    def _pass_body(self, data: bytes) -> layer.CommandGenerator[None]:
        if self._held_head and self._scrubber and not self._scrubber.holds_body:
            head, self._held_head = self._held_head, None
            yield from self._pass_head(head)
        yield from self._pass_data(data)

    def _pass_data(self, data: bytes) -> layer.CommandGenerator[None]:
        if data:  # An empty chunk would end an HTTP/1 body.
            self._record.receive(data)
            yield http.SendHttp(http.ResponseData(self._id, data), self.context.client)

    def _drop_server(self) -> layer.CommandGenerator[None]:
        server, self._server = self._server, None
        if server:
            yield http.SendHttp(http.RequestProtocolError(self._id, "", http.ErrorCode.KILL), server)

    def _withdraw(self, reply: HttpReply) -> layer.CommandGenerator[None]:
        if not self._record.response_begun:
            self._successor = LocalReply(self.context, self._id, self._link, self._record, Fixed(reply))
        yield from self._drop_server()
        if not (self._successor or self._record.response_ended):
            yield from self._cut(http.ErrorCode.KILL)

    def _withhold(self, error: Unreadable) -> layer.CommandGenerator[None]:
        """Gives a 502 instead of the response. The agent has had none of it, since a compressed one is held."""
        where = endpoint(self._link.host, self._link.port)
        reason = (
            f"a response from {where} was withheld, as it can't be searched for the real key: {error!s:.200}"
        )
        _log.debug("request %d: the response is withheld", self._record.number, exc_info=True)
        self._link.network.sink.emit(GapEvent("tcp", reason, "response_withheld"))
        yield from self._drop_server()
        reply = _bad_gateway(error)
        yield from self._pass_head(heads.response_head(reply))
        yield from self._pass_data(reply.body)
        self._record.end_response()
        yield http.SendHttp(http.ResponseEndOfMessage(self._id), self.context.client)

    def _cut(self, code: http.ErrorCode, reset: Reset | None = None) -> layer.CommandGenerator[None]:
        """Ends the response with an error. The parser's own message is not passed on, as it can quote the server."""
        self._server = None
        self._record.end_response(cut_by="server")
        error = reset or http.ResponseProtocolError(self._id, "Bad Gateway", code)
        yield http.SendHttp(error, self.context.client)


def _bad_gateway(why: object) -> HttpReply:
    return HttpReply.error(502, f"Bad Gateway: {why!s:.200}")


def _forwarding(link: Link, route: Route) -> Forwarding | None:
    if not route.forwarded or route.keep_host:
        return None
    return Forwarding(_origin(link.host, link.port, link.tls), _origin(route.host, route.port, route.tls))


def _is_framed(response: messages.Response) -> bool:
    try:
        validate_headers(response)
    except ValueError:
        return False
    return True
