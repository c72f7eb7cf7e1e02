"""mitmproxy's HTTP/1 ends, taught pipelining, half-closing, interim responses and HTTP/1.0 clients."""

import re

from mitmproxy.connection import ConnectionState
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

_INTERIM = re.compile(rb"HTTP/1\.\d +(?!101)1\d\d\s")


class AgentHttp1(http.Http1Server):
    """The end that faces the agent."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.gave_up = False
        """It dropped bytes that it could not parse."""
        self._reading = self._read_again = False
        self._closed: events.ConnectionClosed | None = None

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        yield from super()._handle_event(event)
        if self._closed and self.state != self.wait and not self._reading:
            closed, self._closed = self._closed, None
            yield from self.state(closed)

    def wait(self, event: events.Event) -> layer.CommandGenerator[None]:
        """An agent that has closed only its sending side is still owed its responses."""
        if isinstance(event, events.ConnectionClosed) and self.conn.state is ConnectionState.CAN_WRITE:
            self._closed = event
        else:
            yield from super().wait(event)

    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        """A request that is answered on the spot leads back here, so a pipeline is read in a loop."""
        self._read_again = True
        if self._reading:
            return
        self._reading = True
        while self._read_again:
            self._read_again = False
            for command in super().read_headers(event):
                self.gave_up |= isinstance(command, commands.Log) and isinstance(event, events.DataReceived)
                yield command
        self._reading = False

    def send(self, event: http.HttpEvent) -> layer.CommandGenerator[None]:
        if isinstance(event, http.ResponseHeaders) and event.response.status_code >= 200:
            event = self._framed(event)
        yield from super().send(event)

    def _framed(self, event: http.ResponseHeaders) -> http.ResponseHeaders:
        """Where a body ends, and whether more may follow, is settled for each hop apart."""
        assert self.request
        is_chunked = event.response.headers.get("transfer-encoding", "").lower() == "chunked"
        if (
            is_chunked
            and event.response.is_http11
            and not (event.end_stream or self.buf or self.request.is_http10)
        ):
            return event
        response = event.response.copy()
        headers = response.headers
        if is_chunked:
            del headers["transfer-encoding"]
        unsized = not (event.end_stream or "content-length" in headers or "transfer-encoding" in headers)
        if self.request.is_http10:
            if unsized:
                headers["connection"] = "close"
        elif unsized or self.buf:
            response.http_version = "HTTP/1.1"
            if unsized:
                headers["transfer-encoding"] = "chunked"
            if self.buf and "close" not in self.request.headers.get("connection", "").lower():
                headers.pop("connection", None)
        return http.ResponseHeaders(event.stream_id, response, event.end_stream)


class ServerHttp1(http.Http1Client):
    """The end that faces a server."""

    @property
    def takes_requests(self) -> bool:
        return self.conn.connected and self.stream_id is None

    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        """Interim responses are dropped, as in HTTP/2. The agent had its 100 Continue from us."""
        while _INTERIM.match(bytes(self.buf)) and self.buf.maybe_extract_lines():
            pass
        yield from super().read_headers(event)
