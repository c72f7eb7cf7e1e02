"""mitmproxy's HTTP layer, with our own parser at each end and an `ExchangeLayer` for each request."""

from collections.abc import Iterator

from mitmproxy.connection import Connection, ConnectionState
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

from sandbox.evidence.events import Stream
from sandbox.proxy._mitmproxy.exchange import ExchangeLayer
from sandbox.proxy._mitmproxy.http1 import AgentHttp1, ServerHttp1
from sandbox.proxy._mitmproxy.http2 import AgentHttp2, ServerHttp2
from sandbox.proxy._mitmproxy.linked_server import LinkedServer, link_of
from sandbox.proxy._mitmproxy.relay import UploadStuck
from sandbox.proxy.link import Link

MAX_HEAD_BYTES = 2**20
_KEPT_BYTES = 2**17


class _Upstream(layer.Layer):
    """One connection to the server. Its parser is chosen once it is open."""

    parser: ServerHttp1 | ServerHttp2 | None = None

    def __init__(self, context: Context, *, to_proxy: bool) -> None:
        super().__init__(context)
        self.to_proxy = to_proxy

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        server = self.context.server
        if self.parser:
            yield from self.parser.handle_event(event)
            return
        if not (error := (yield commands.OpenConnection(server))):
            self.parser = (ServerHttp2 if server.alpn == b"h2" else ServerHttp1)(self.context)
            yield from self.parser.handle_event(event)
        yield http.RegisterHttpConnection(server, error)


class Http(http.HttpLayer):
    """The HTTP of one connection of the agent's, and the connections to servers that it needs.

    It keeps the latest bytes, which are the only record of what the parser turns down.
    """

    def __init__(self, context: Context, link: Link) -> None:
        super().__init__(context, http.HTTPMode.transparent)
        self._link = link
        self._latest = bytearray()
        self._agent = (AgentHttp2 if context.client.alpn == b"h2" else AgentHttp1)(context.fork())
        self._upstreams: list[_Upstream] = []
        self.connections[context.client] = self._agent
        link.raw = False
        link.recordings[self] = None

    def make_stream(self, stream_id: int) -> layer.CommandGenerator[None]:
        context = Context.__new__(Context)  # `fork` would make a server, only to drop it.
        vars(context).update(vars(self.context), layers=[])
        self.streams[stream_id] = ExchangeLayer(context, stream_id, self._link)  # type: ignore[assignment]
        yield from ()

    def get_connection(
        self, event: http.GetHttpConnection, *, reuse: bool = True
    ) -> layer.CommandGenerator[None]:
        """Finds or opens a connection. An open one may be busy with an HTTP/1 response, or be retiring."""
        self._upstreams = [upstream for upstream in self._upstreams if not self._is_over(upstream)]
        exchange = self.command_sources[event]
        assert isinstance(exchange, ExchangeLayer)
        link = exchange.link
        assert link.route
        # Two rules for one host can differ in `private`, and the proxy's password must not go to the server.
        to_proxy = link.network.dialler.proxies(link.route)
        for upstream in self._upstreams if reuse else ():
            server = upstream.context.server
            if upstream.to_proxy != to_proxy or link_of(server) is not link:
                continue
            if server in self.waiting_for_establishment:
                self.waiting_for_establishment[server].append(event)
                return
            if upstream.parser and upstream.parser.takes_requests:
                found = http.GetHttpConnectionCompleted(event, (server, None))
                yield from self.event_to_child(self.command_sources.pop(event), found)
                return
        context = self.context.fork()
        context.server = LinkedServer(link)
        self._upstreams.append(upstream := _Upstream(context, to_proxy=to_proxy))
        self.waiting_for_establishment[context.server].append(event)
        yield from self.event_to_child(upstream, events.Start())

    def _is_over(self, upstream: _Upstream) -> bool:
        server = upstream.context.server
        return server.state is ConnectionState.CLOSED and server not in self.waiting_for_establishment

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        client = self.context.client
        data = event.data if isinstance(event, events.DataReceived) and event.connection is client else b""
        if data:
            del self._latest[:-_KEPT_BYTES]
            self._latest += data
        yield from super()._handle_event(event)
        if isinstance(self._agent, AgentHttp2):
            yield from self._grant(self._agent)
            yield from self._stop_uploads(self._agent)
        elif data and len(self._unparsed()) > MAX_HEAD_BYTES:
            yield commands.CloseConnection(client)

    def _grant(self, agent: AgentHttp2) -> layer.CommandGenerator[None]:
        """Each HTTP/2 stream is let in only as fast as it goes out at the other end."""
        servers = [u.parser for u in self._upstreams if isinstance(u.parser, ServerHttp2)]
        servers = [server for server in servers if server.conn.connected]
        # curl 7.88 needs some window even to end an upload, and waits for it for ever.
        for stream in agent.failed_uploads() & self.streams.keys():
            if any(server.is_stalled(stream) for server in servers):
                yield from self.event_to_child(self.streams[stream], UploadStuck())
        for server in servers:
            if data := server.grant(agent.h2_conn.is_stalled):
                yield commands.SendData(server.conn, data)
        if agent.conn.connected and (
            data := agent.h2_conn.grant(lambda stream: any(server.is_stalled(stream) for server in servers))
        ):
            yield commands.SendData(agent.conn, data)

    def _stop_uploads(self, agent: AgentHttp2) -> layer.CommandGenerator[None]:
        """Passes on a server's wish for no more of an upload. Otherwise the client could wait or send for ever."""
        for parser in (upstream.parser for upstream in self._upstreams):
            if isinstance(parser, ServerHttp2):
                agent.h2_conn.unwanted_uploads |= parser.unwanted_uploads
                parser.unwanted_uploads.clear()
        if agent.conn.connected and (data := agent.h2_conn.stop_uploads()):
            yield commands.SendData(agent.conn, data)

    def held_up(self) -> Iterator[Connection]:
        """HTTP/1 has no window to withhold, so these connections must not be read for now."""
        if isinstance(self._agent, AgentHttp2):
            for parser in (upstream.parser for upstream in self._upstreams):
                if isinstance(parser, ServerHttp1) and self._agent.h2_conn.is_stalled(parser.stream_id or 0):
                    yield parser.conn

    def _unparsed(self) -> bytes:
        return bytes(self._agent.buf).strip() if isinstance(self._agent, AgentHttp1) else b""

    def close(self) -> None:
        link = self._link
        del link.recordings[self]
        content = bytes(self._latest) if self._agent.gave_up else self._unparsed()
        if content:
            sent = link.network.blobs.put(content)
            link.network.sink.emit(Stream(link.number, "unparsed", sent, refused="malformed"))
