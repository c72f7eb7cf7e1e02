"""A PostgreSQL login between two TLS sessions: the agent's with the boundary, and the boundary's with the server.

A client that wants channel binding can't log in that way. If no network lies between, its login starts again on a
connection in the clear, where a server expects no binding. Otherwise the login fails, which is a gap, and that server's
TLS is passed on unread from then on.
"""

from dataclasses import replace
from typing import Literal

from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context

from sandbox.config.urls import endpoint
from sandbox.evidence.events import GapEvent
from sandbox.proxy import postgres
from sandbox.proxy._mitmproxy.linked_server import LinkedServer
from sandbox.proxy.admission import Route
from sandbox.proxy.link import Link

_BINDS = (
    "its client binds the login to the server's certificate. Set `channel_binding=disable` for that client"
)
_NEEDS_CERTIFICATE = "the server wants the client's certificate. Let the agent log in with a password"


class PostgresLogin(layer.Layer):
    """Stands between the server and the layer that relays what is decrypted, until the client has answered once."""

    def __init__(self, context: Context, link: Link, route: Route, child: layer.Layer) -> None:
        super().__init__(context)
        self._link, self._route, self._child = link, route, child
        self._server: Connection = context.server
        self._dropped: Connection | None = None
        self._awaited: Literal["offer", "response", "second offer"] | None = "offer"
        self._startup = self._from_server = self._response = b""

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        source = event.connection if isinstance(event, events.ConnectionEvent) else None
        if source and source is self._dropped:
            return
        awaits_server = self._awaited in ("offer", "second offer")
        if awaits_server and source is self._server and isinstance(event, events.DataReceived):
            yield from self._hear_server(event.data)
        else:
            yield from self._to_child(event)

    def _to_child(self, event: events.Event) -> layer.CommandGenerator[None]:
        for command in self._child.handle_event(event):
            if (
                self._awaited
                and isinstance(command, commands.SendData)
                and command.connection is self._server
            ):
                yield from self._hear_client(command.data)
            else:
                yield command

    def _hear_server(self, data: bytes) -> layer.CommandGenerator[None]:
        self._from_server += data
        if (parts := postgres.split_message(self._from_server)) is None:
            return
        before, message, after = parts
        is_second, self._from_server, self._awaited = self._awaited == "second offer", b"", None
        if is_second and postgres.asks_for_sasl(message):  # The client has answered the first.
            yield commands.SendData(self._server, self._response)
        elif is_second:
            yield from self._give_up(_BINDS)
        elif postgres.misses_certificate(message):
            yield from self._give_up(_NEEDS_CERTIFICATE)
        else:
            if postgres.offers_binding(message):
                self._awaited = "response"
                # Only a login that is not bound can go on in the clear.
                message = postgres.without_binding(message) if self._route.is_local else message
            yield from self._to_child(events.DataReceived(self._server, before + message + after))

    def _hear_client(self, data: bytes) -> layer.CommandGenerator[None]:
        if self._awaited == "offer":
            self._startup = (self._startup + data)[: postgres.MAX_LOGIN_MESSAGE_BYTES]
            yield commands.SendData(self._server, data)
            return
        self._response += data
        if self._awaited == "second offer" or (parts := postgres.split_message(self._response)) is None:
            return
        self._awaited = None
        if not postgres.wants_binding(parts[1]):
            yield commands.SendData(self._server, self._response)
        elif self._route.is_local:
            yield from self._start_in_the_clear()
        else:
            yield from self._give_up(_BINDS)

    def _start_in_the_clear(self) -> layer.CommandGenerator[None]:
        self._dropped = self._server
        yield commands.CloseConnection(self._dropped)
        self._server = self.context.server = LinkedServer(self._link)
        self._link.route = replace(self._route, asks_postgres_for_tls=False)
        if (yield commands.OpenConnection(self._server)):
            yield commands.CloseConnection(self.context.client)
        else:
            self._awaited = "second offer"
            yield commands.SendData(self._server, self._startup)

    def _give_up(self, why: str) -> layer.CommandGenerator[None]:
        link = self._link
        link.network.unread_postgres.add((link.host, link.port))
        reason = f"a login to PostgreSQL at {endpoint(link.host, link.port)} was cut, since {why}"
        link.network.sink.emit(GapEvent("tcp", reason, "connection_cut"))
        yield commands.CloseConnection(self._server)
        yield commands.CloseConnection(self.context.client)
