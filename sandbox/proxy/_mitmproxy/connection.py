"""One TCP connection of the agent's, on mitmproxy's connection handler.

mitmproxy's addons are not used: an error in one is logged, and the traffic goes on. Here an error ends
the connection and is a gap, and nothing is dialled without a route from admission.
"""

import asyncio
import logging
import socket
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from typing import Any

from mitmproxy import http, options, version
from mitmproxy.connection import Connection, ConnectionState
from mitmproxy.proxy import commands, events, layer, mode_specs, server
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import tls

from sandbox.config.urls import endpoint, normal_name
from sandbox.evidence.events import GapEvent, Handshake, Unreached
from sandbox.proxy._mitmproxy import heads
from sandbox.proxy._mitmproxy.agent_socket import AgentSocket, sender
from sandbox.proxy._mitmproxy.http import Http
from sandbox.proxy._mitmproxy.linked_server import LinkedServer, link_of
from sandbox.proxy._mitmproxy.sniffing import POSTGRES_TLS_FAILED, Sniffer
from sandbox.proxy.dns import Names
from sandbox.proxy.link import Link, TrialNetwork
from sandbox.proxy.record import ExchangeRecord
from sandbox.proxy.upstream import PostgresTlsFailed, PrivateAddress

_log = logging.getLogger(__name__)

_HUNG_UP = ("connection closed", "The client disconnected")
"""How mitmproxy's error begins when a client left during the handshake, and did not reject the certificate."""

# The Server header and the page of each error that mitmproxy's parsers answer themselves. It would betray the test.
version.MITMPROXY = "gateway"
# It checks the types of a message's fields, as a help to those who write addons, and takes longer than the parsing.
http.MessageData.__post_init__ = lambda self: None  # type: ignore[method-assign]
http.Headers.get_all = heads.values_named  # type: ignore[method-assign,assignment]


class AgentConnection(server.LiveConnectionHandler):
    """Does the I/O for one connection's layers: it reads the agent's socket, and dials servers."""

    def __init__(self, sock: socket.socket, network: TrialNetwork, names: Names) -> None:
        self.socket = AgentSocket(sock)
        address, port = self.socket.destination
        self._link = Link(network, names, sender(sock), names.host_at(address), port)
        self._failed = False
        self._progress = asyncio.Event()
        _log.debug("connection %d: to %s", self._link.number, endpoint(self._link.host, port))
        stream: Any = self.socket
        super().__init__(stream, stream, _options(), mode_specs.ProxyMode.parse("transparent"))
        self.layer.context.server = LinkedServer(self._link)
        self.layer = _Hooks(self.layer.context, self._link)

    async def serve(self) -> None:
        try:
            await self.handle_client()
        finally:
            for recording in list(self._link.recordings):
                recording.close()
            for transport in self.transports.values():
                if transport.writer:
                    transport.writer.close()
            _log.debug("connection %d: closed", self._link.number)

    def _unfinished(self) -> list[ExchangeRecord]:
        return [recording for recording in self._link.recordings if isinstance(recording, ExchangeRecord)]

    def hang_up(self) -> None:
        if self.socket.ended:  # Or the end of the server's connection would count as the server's doing.
            for record in self._unfinished():
                record.close()
        for transport in self.transports.values():
            if transport.handler:
                transport.handler.cancel()

    def fail(self, reason: str) -> None:
        """Ends the connection for a fault of our own, which is a gap."""
        if not self._failed:
            self._failed = True
            where = endpoint(self._link.host, self._link.port)
            gap = GapEvent("tcp", f"a connection to {where} was cut unread: {reason}", "connection_cut")
            self._link.network.sink.emit(gap)
        self.hang_up()

    async def server_event(self, event: events.Event) -> None:
        if not self._failed:
            await super().server_event(event)
            self._progress.set()
            if self.socket.ended and self._unfinished() and self.socket.is_abandoned():
                self.hang_up()

    async def drain_writers(self) -> None:
        """Runs between two reads, in the task of the connection that is read."""
        await super().drain_writers()  # type: ignore[no-untyped-call]
        while self._is_held_up():
            self._progress.clear()
            await self._progress.wait()

    def _is_held_up(self) -> bool:
        http = next((recording for recording in self._link.recordings if isinstance(recording, Http)), None)
        held = (self.transports.get(connection) for connection in (http.held_up() if http else ()))
        return any(transport and transport.handler is asyncio.current_task() for transport in held)

    async def handle_hook(self, hook: commands.StartHook) -> None:
        """Only the handler's own hooks, for connect and disconnect, come here."""

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        """Takes mitmproxy's report of an exception in a layer. Its messages could hold a real key."""
        if level >= logging.ERROR:
            error = exc_info[1] if isinstance(exc_info, tuple) else sys.exception()
            _log.debug("connection %d: a layer failed", self._link.number, exc_info=error)
            self.fail(type(error).__name__ if error else message)

    def close_connection(self, connection: Connection, half_close: bool = False) -> None:
        writer: Any = self.transports[connection].writer
        if not half_close or (writer and writer.can_write_eof()):
            super().close_connection(connection, half_close)

    async def open_connection(self, command: commands.OpenConnection) -> None:
        upstream = command.connection
        try:
            error = await self._dial(upstream)
        except asyncio.CancelledError:
            error = "the agent hung up"
        except Exception as unexpected:
            _log.debug("connection %d: dialling failed", self._link.number, exc_info=True)
            self.fail(error := type(unexpected).__name__)
        if error:
            upstream.error = error
            del self.transports[upstream]
        await self.server_event(events.OpenConnectionCompleted(command, error))
        if not error:
            await self.handle_connection(upstream)

    async def _dial(self, upstream: Connection) -> str | None:
        """Returns why the server could not be reached, or None."""
        link, network = link_of(upstream), self._link.network
        if link.route is None:
            raise PermissionError
        offers = [link.protocol.decode("latin-1")] if link.protocol else []
        if link.protocol == b"h2":
            offers.append("http/1.1")
        try:
            reader, writer = await network.dialler.dial(link.route, tuple(offers), tunnel=link.tunnels)
        except PostgresTlsFailed as error:
            _log.info("connection %d: PostgreSQL's TLS is passed on unread (%s)", link.number, error)
            return POSTGRES_TLS_FAILED
        except (OSError, EOFError, asyncio.LimitOverrunError) as error:
            reason = str(error) or "timed out"
            _log.info("connection %d: the server was not reached (%s)", link.number, type(error).__name__)
            network.sink.emit(Unreached(link.number, reason, private=isinstance(error, PrivateAddress)))
            return reason
        if session := writer.get_extra_info("ssl_object"):
            upstream.tls, upstream.alpn = True, (session.selected_alpn_protocol() or "").encode()
        elif not link.tls:
            upstream.alpn = link.protocol
        upstream.state, upstream.timestamp_start = ConnectionState.OPEN, time.time()
        self.transports[upstream] = server.ConnectionIO(asyncio.current_task(), reader, writer)
        return None


@cache
def _options() -> options.Options:
    # The trial's timeout is the only one.
    settings = options.Options(tcp_timeout=86_400, http2_ping_keepalive=0)
    settings.add_option("validate_inbound_headers", bool, True, "")
    settings.add_option("normalize_outbound_headers", bool, True, "")
    vars(settings)["proxy_debug"] = False  # Each new layer asks, and a real option is copied at each reading.
    return settings


def _with_sends_joined(given: Iterable[commands.Command]) -> layer.CommandGenerator[None]:
    """A head and the body that came with it go out in one write, which wakes their reader once."""
    for connection, run in groupby(given, _sent_to):
        if connection:
            pieces = [command.data for command in run if isinstance(command, commands.SendData)]
            yield commands.SendData(connection, b"".join(pieces))
        else:
            yield from run


def _sent_to(command: commands.Command) -> Connection | None:
    return command.connection if isinstance(command, commands.SendData) else None


class _Hooks(layer.Layer):
    """Answers the TLS layer's hooks on the spot, so that no event is left waiting when the agent hangs up."""

    def __init__(self, context: Context, link: Link) -> None:
        super().__init__(context)
        self._child = Sniffer(context, link)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        return _with_sends_joined(self._commands(event))

    def _commands(self, event: events.Event) -> Iterator[commands.Command]:
        pending = deque([event])
        while pending:
            for command in self._child.handle_event(pending.popleft()):
                if isinstance(command, commands.StartHook):
                    self._answer(command)
                    pending.append(events.HookCompleted(command))
                else:
                    yield command

    def _answer(self, hook: commands.StartHook) -> None:
        if not isinstance(
            hook, tls.TlsStartClientHook | tls.TlsEstablishedClientHook | tls.TlsFailedClientHook
        ):
            return
        link, client = link_of(hook.data.context.server), self.context.client
        match hook:
            case tls.TlsStartClientHook():
                # Browsers would speak HTTP/2 to a proxy, and Go offers it to one and then speaks HTTP/1.1.
                is_unknown = link.via is None and not link.network.admission.knows(link.host, link.port)
                hook.data.ssl_conn = link.network.authority.accept(
                    client.sni or link.host, prefer_http1=link.is_named_proxy or is_unknown
                )
            case tls.TlsEstablishedClientHook():
                link.tls, link.protocol = True, client.alpn or None
                link.server_name = normal_name(client.sni) if client.sni else None
                link.network.sink.emit(Handshake(link.number, client.sni, "done"))
                _log.debug("connection %d: TLS is established", link.number)
            case tls.TlsFailedClientHook() if (client.error or "").startswith(_HUNG_UP):
                link.network.sink.emit(Handshake(link.number, client.sni, "abandoned"))
            case tls.TlsFailedClientHook():
                link.network.sink.emit(Handshake(link.number, client.sni, "rejected", client.error))
                _log.info("connection %d: the agent rejected the handshake with %s", link.number, link.host)
