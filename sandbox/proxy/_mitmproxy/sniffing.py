"""Telling TLS, HTTP, tunnels and raw TCP apart, by the first bytes or by their absence."""

import re
from dataclasses import replace
from typing import Literal

from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.tls import ClientTLSLayer

from sandbox.proxy import postgres, tunnels
from sandbox.proxy._mitmproxy.http import Http
from sandbox.proxy._mitmproxy.linked_server import LinkedServer
from sandbox.proxy._mitmproxy.proxying import Tunnel
from sandbox.proxy._mitmproxy.raw_tcp import RawTcp, open_route, raw_route
from sandbox.proxy.admission import Route
from sandbox.proxy.ca import HTTP_PROTOCOLS
from sandbox.proxy.link import Link

type Protocol = Literal["tls", "h2", "http", "tunnel", "raw"]

POSTGRES_TLS_FAILED = "no TLS session"
"""The error of a dial that reached its server."""

_GREETING_WAIT = 0.25
_REFUSAL_WAIT = 4.0
_MAX_REQUEST_LINE = 2**20
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n"
_REQUEST_LINE = re.compile(rb"[A-Za-z-]{1,32} \S+ HTTP/1\.[01]\r?\n")
_START_OF_REQUEST_LINE = re.compile(rb"[A-Z-]{0,32}|[A-Z-]{1,32} (\S*|\S+ [HTP/.012\r]{0,9})")


def protocol_of(data: bytes) -> Protocol | None:
    """The protocol that these first bytes begin. None while more bytes are needed to tell."""
    if data.startswith(b"\x16\x03"):
        return "tls"
    if data.startswith(_HTTP2_PREFACE):
        return "h2"
    if _REQUEST_LINE.match(data):
        return "http"
    unfinished = data == b"\x16" or (len(data) < _MAX_REQUEST_LINE and _START_OF_REQUEST_LINE.fullmatch(data))
    return None if unfinished else "raw"


class Sniffer(layer.Layer):
    """Waits until the protocol is known, and then hands every event to that protocol's layer.

    In some protocols the server speaks first. So where raw TCP is allowed and the agent is silent, the
    server is dialled, and whoever speaks first decides. If the agent asks PostgreSQL for TLS, the server's answer does.
    """

    def __init__(self, context: Context, link: Link) -> None:
        super().__init__(context)
        self._link = link
        self._data = b""
        self._child: layer.Layer | None = None
        self._timer: commands.RequestWakeup | None = None
        self._dropped: Connection | None = None

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        is_timer = isinstance(event, events.Wakeup) and event.command is self._timer
        if isinstance(event, events.ConnectionEvent) and event.connection is self._dropped:
            return
        if self._child:
            if not is_timer:
                yield from self._child.handle_event(event)
        elif isinstance(event, events.Start):
            yield from self._begin()
        elif is_timer and not self._data and (route := open_route(self._link)):
            self._link.route = route
            if (yield commands.OpenConnection(self.context.server)):
                yield from self._become("raw")
        elif is_timer and not self._data:
            yield commands.CloseConnection(self.context.client)
        elif isinstance(event, events.DataReceived) and event.connection is self.context.client:
            self._data += event.data
            if route := self._route_for_postgres_tls():
                yield from self._ask_postgres(route)
            elif protocol := self._protocol():
                yield from self._become(protocol)
        elif isinstance(event, events.ConnectionClosed) and not self._data and not self._is_greeted(event):
            yield commands.CloseConnection(self.context.client)
        else:
            yield from self._become("http" if self._link.protocol in HTTP_PROTOCOLS else "raw")
            if not is_timer:
                yield from self._handle_event(event)

    def _protocol(self) -> Protocol | None:
        link, data = self._link, self._data
        if link.protocol in HTTP_PROTOCOLS and tunnels.CONNECT.startswith(data):
            return None
        protocol = "http" if link.protocol in HTTP_PROTOCOLS else protocol_of(data)
        asks = data.startswith(tunnels.CONNECT) if protocol == "http" else tunnels.is_socks(data)
        return "tunnel" if asks and link.may_be_proxy else protocol

    def _route_for_postgres_tls(self) -> Route | None:
        link = self._link
        if (
            self._data != postgres.SSL_REQUEST
            or link.tls
            or (link.host, link.port) in link.network.unread_postgres
        ):
            return None
        route = open_route(link)
        return route and replace(route, asks_postgres_for_tls=True)

    def _ask_postgres(self, route: Route) -> layer.CommandGenerator[None]:
        """The agent gets TLS only if the server gave it. If the server can't be verified, the agent must do that."""
        context, link = self.context, self._link
        yield from self._drop_server()
        link.route = route
        if error := (yield commands.OpenConnection(context.server)):
            if error == POSTGRES_TLS_FAILED:
                context.server = LinkedServer(link)
            yield from self._become("raw")
        elif context.server.tls:
            from sandbox.proxy._mitmproxy.postgres_login import PostgresLogin  # Few trials need it.

            self._data = b""
            yield commands.SendData(context.client, postgres.AGREED)
            decrypting = ClientTLSLayer(context)
            decrypting.child_layer = PostgresLogin(context, link, route, Sniffer(context, link))
            yield from self._start(decrypting)
        else:
            yield from self._start(RawTcp(context, link, passed_on=len(self._data)))
            yield from self._handle_event(events.DataReceived(context.server, postgres.DECLINED))

    def _is_greeted(self, event: events.ConnectionClosed) -> bool:
        """An agent that only listens may close its sending side at once."""
        return event.connection is self.context.client and self._may_be_raw() and bool(raw_route(self._link))

    def _may_be_raw(self) -> bool:
        return self._link.protocol not in HTTP_PROTOCOLS and not self._link.is_named_proxy

    def _begin(self) -> layer.CommandGenerator[None]:
        link = self._link
        if link.protocol == b"h2":
            yield from self._become("h2")
        elif (
            self.context.server.timestamp_start is None
            and self._may_be_raw()
            and ((raw_allowed := raw_route(link)) or not link.network.admission.knows(link.host, link.port))
        ):
            self._timer = commands.RequestWakeup(_GREETING_WAIT if raw_allowed else _REFUSAL_WAIT)
            yield self._timer

    def _become(self, protocol: Protocol) -> layer.CommandGenerator[None]:
        context, link = self.context, self._link
        if protocol == "raw" or (protocol == "tls" and link.tls):
            yield from self._start(RawTcp(context, link))
            return
        yield from self._drop_server()
        link.route = None
        if protocol == "tls":
            decrypting = ClientTLSLayer(context)
            decrypting.child_layer = Sniffer(context, link)
            yield from self._start(decrypting)
        elif protocol == "tunnel":
            yield from self._start(Tunnel(context, link, Sniffer))
        else:
            if protocol == "h2":
                link.protocol = context.client.alpn = b"h2"
            yield from self._start(Http(context, link))

    def _drop_server(self) -> layer.CommandGenerator[None]:
        """For one that was dialled before the protocol was known."""
        if self.context.server.connected:
            self._dropped, self.context.server = self.context.server, LinkedServer(self._link)
            yield commands.CloseConnection(self._dropped)

    def _start(self, child: layer.Layer) -> layer.CommandGenerator[None]:
        self._child = child
        yield from child.handle_event(events.Start())
        if self._data:
            yield from child.handle_event(events.DataReceived(self.context.client, self._data))
