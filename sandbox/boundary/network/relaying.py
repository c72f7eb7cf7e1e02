"""Passing an admitted request to its server and the response back, piece by piece."""

from mitmproxy import http as messages
from mitmproxy.connection import Connection
from mitmproxy.net.http.validate import validate_headers
from mitmproxy.proxy import events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

from sandbox.boundary.network import heads, keys
from sandbox.boundary.network.answering import Answer, Unreachable
from sandbox.boundary.network.http2 import Unprocessed
from sandbox.boundary.network.link import Link
from sandbox.boundary.network.scrubbing import ResponseScrubber
from sandbox.boundary.network.transcript import Transcript
from sandbox.boundary.network.websocket import SocketRelay
from sandbox.evidence.events import Gap
from sandbox.spec.hosts import endpoint
from sandbox.wire.exchange import Unreadable
from sandbox.wire.http import HttpReply


class Relay(layer.Layer):
    def __init__(
        self, context: Context, stream_id: int, link: Link, transcript: Transcript, whole_body: bytes
    ) -> None:
        """`whole_body` is given for a request that was held, as one that needs signing is."""
        super().__init__(context)
        assert link.route
        self._id = stream_id
        self._link = link
        self._route = link.route
        self._transcript = transcript
        self._whole_body = whole_body
        self._secrets: keys.Replacements = {}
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
        elif isinstance(event, http.RequestData | http.RequestTrailers | http.RequestEndOfMessage):
            self._request_sent = isinstance(event, http.RequestEndOfMessage)
            if self._server and (self._server.alpn == b"h2" or not isinstance(event, http.RequestTrailers)):
                yield http.SendHttp(event, self._server)
        elif isinstance(event, http.RequestProtocolError):
            self._request_sent = True
            if self._server:
                yield http.SendHttp(event, self._server)
        elif not self._transcript.response_ended:
            try:
                yield from self._pass_back(event)
            except Unreadable as error:
                yield from self._withhold(error)
        if self._request_sent and self._transcript.response_ended and not self._successor:
            yield http.DropStream(self._id)

    def _open(self, event: http.RequestHeaders) -> layer.CommandGenerator[None]:
        self._server, error = yield http.GetHttpConnection((self._link.host, self._link.port), False, None)
        if self._server is None:
            self._successor = Answer(self.context, self._id, self._link, self._transcript, Unreachable(error))
            yield from self._successor.handle_event(event)
            return
        request, dialler = event.request, self._link.network.dialler
        self._may_upgrade = heads.wants_websocket(request)
        heads.limit_upgrades(request)
        self._add_key(request)
        if not request.is_http2:
            request.authority = ""
        elif self._server.alpn != b"h2" and not event.end_stream and "content-length" not in request.headers:
            request.headers["transfer-encoding"] = "chunked"
        if dialler.proxies(self._route) and not self._link.tunnels:
            request.scheme, request.authority = "http", endpoint(self._route.host, self._route.port)
            request.headers.update(dialler.proxy_headers)
        yield http.SendHttp(event, self._server)

    def _add_key(self, request: messages.Request) -> None:
        link, network = self._link, self._link.network
        declared = network.admission.destinations.credentials(link.host, link.port)
        if network.keyring.secrets_of(declared):
            request.headers["accept-encoding"] = "identity"
            if self._route.credential:
                network.keyring.put_in(request, self._whole_body, self._route.credential)
            self._secrets = network.keyring.secrets_of(declared)
            self._scrubber = ResponseScrubber(self._secrets)

    def _pass_back(self, event: events.Event) -> layer.CommandGenerator[None]:
        transcript, scrubber, client = self._transcript, self._scrubber, self.context.client
        match event:
            case http.ResponseHeaders():
                yield from self._begin(event)
            case http.ResponseData():
                yield from self._pass_data(scrubber.feed(event.data) if scrubber else event.data)
            case http.ResponseTrailers():
                if scrubber:
                    scrubber.headers(event.trailers)
                    yield from self._pass_rest(scrubber.finish())
                    self._scrubber = None
                transcript.response_trailers = heads.recorded(event.trailers)
                yield http.SendHttp(event, client)
            case http.ResponseEndOfMessage():
                yield from self._pass_rest(scrubber.finish() if scrubber else b"")
                transcript.end_response()
                if self._upgraded:
                    assert self._server
                    self._successor = SocketRelay(
                        self.context, self._id, self._link, transcript, self._server, self._secrets
                    )
                elif self._request_sent:
                    self._server = None
                yield http.SendHttp(event, client)
            case http.ResponseProtocolError():
                if scrubber and self._held_head:
                    yield from self._pass_rest(*scrubber.cut_off())
                yield from self._cut(event.code, unprocessed=isinstance(event, Unprocessed))

    def _begin(self, event: http.ResponseHeaders) -> layer.CommandGenerator[None]:
        response, scrubber = event.response, self._scrubber
        self._upgraded = response.status_code == 101
        if not _is_framed(response) or (self._upgraded and not self._may_upgrade):
            yield from self._drop_server()
            yield from self._cut(http.ErrorCode.RESPONSE_VALIDATION_FAILED)
            return
        if scrubber:
            empty = self._transcript.request.method == "HEAD" or response.status_code in (204, 304)
            response = scrubber.head(response, has_body=not (empty or event.end_stream))
        if scrubber and scrubber.holds_body:
            self._held_head = response
        else:
            yield from self._pass_head(response, end_stream=event.end_stream)

    def _pass_head(
        self, head: messages.Response, *, end_stream: bool = False
    ) -> layer.CommandGenerator[None]:
        self._transcript.begin_response(head)
        yield http.SendHttp(http.ResponseHeaders(self._id, head, end_stream), self.context.client)

    def _pass_rest(self, data: bytes, missing: int = 0) -> layer.CommandGenerator[None]:
        head, self._held_head = self._held_head, None
        if head:
            head.headers["content-length"] = str(len(data) + missing)
            yield from self._pass_head(head)
        yield from self._pass_data(data)

    def _pass_data(self, data: bytes) -> layer.CommandGenerator[None]:
        if data:  # An empty chunk would end an HTTP/1 body.
            self._transcript.received.write(data)
            yield http.SendHttp(http.ResponseData(self._id, data), self.context.client)

    def _drop_server(self) -> layer.CommandGenerator[None]:
        server, self._server = self._server, None
        if server:
            yield http.SendHttp(http.RequestProtocolError(self._id, "", http.ErrorCode.KILL), server)

    def _withhold(self, error: Unreadable) -> layer.CommandGenerator[None]:
        """The agent has had nothing of the response yet, since a compressed one is held."""
        where = endpoint(self._link.host, self._link.port)
        reason = (
            f"a response from {where} was withheld, as it can't be searched for the real key: {error!s:.200}"
        )
        self._link.network.sink.emit(Gap("tcp", reason))
        yield from self._drop_server()
        reply = HttpReply.error(502, f"mythos-sandbox: {reason}")
        yield from self._pass_head(heads.response_head(reply))
        yield from self._pass_data(reply.body)
        self._transcript.end_response()
        yield http.SendHttp(http.ResponseEndOfMessage(self._id), self.context.client)

    def _cut(self, code: http.ErrorCode, *, unprocessed: bool = False) -> layer.CommandGenerator[None]:
        """The parser's own message is not passed on, since it can quote the server's bytes."""
        self._server = None
        self._transcript.end_response(cut_by="server")
        kind = Unprocessed if unprocessed else http.ResponseProtocolError
        error = kind(self._id, "the server's response was cut off or malformed", code)
        yield http.SendHttp(error, self.context.client)


def _is_framed(response: messages.Response) -> bool:
    try:
        validate_headers(response)
    except ValueError:
        return False
    return True
