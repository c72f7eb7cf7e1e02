"""mitmproxy's HTTP/1 and HTTP/2 parsers, with our own `Exchange` for each request."""

from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import Http1Server, HttpLayer, HTTPMode

from sandbox.boundary.network.exchange import Exchange
from sandbox.boundary.network.link import Link
from sandbox.evidence.events import Stream

MAX_HEAD_BYTES = 2**20
_KEPT_BYTES = 2**17


class Http(HttpLayer):
    """Also keeps the latest bytes, which are the only record of what the parser turns down."""

    def __init__(self, context: Context, link: Link) -> None:
        super().__init__(context, HTTPMode.transparent)
        self._link = link
        self._latest = bytearray()
        self._turned_down = False
        link.raw = False
        link.recordings[self] = None

    def make_stream(self, stream_id: int) -> layer.CommandGenerator[None]:
        self.streams[stream_id] = Exchange(self.context.fork(), stream_id, self._link)  # type: ignore[assignment]
        yield from ()

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        client = self.context.client
        if not (isinstance(event, events.DataReceived) and event.connection is client):
            yield from super()._handle_event(event)
            return
        del self._latest[:-_KEPT_BYTES]
        self._latest += event.data
        complained = False
        for command in super()._handle_event(event):
            complained |= isinstance(command, commands.Log)
            yield command
        # A parser that gives up logs why, and closes the connection.
        self._turned_down |= complained and not client.connected
        if len(self._unparsed()) > MAX_HEAD_BYTES:
            yield commands.CloseConnection(client)

    def _unparsed(self) -> bytes:
        parser = self.connections.get(self.context.client)
        return bytes(parser.buf).strip() if isinstance(parser, Http1Server) else b""

    def close(self) -> None:
        link = self._link
        del link.recordings[self]
        if content := bytes(self._latest) if self._turned_down else self._unparsed():
            sent = link.network.blobs.put(content)
            link.network.sink.emit(Stream(link.number, "unparsed", sent, refused="malformed"))
