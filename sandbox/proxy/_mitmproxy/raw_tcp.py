"""TCP that is not HTTP: passed on where a rule names its port, and recorded either way."""

import logging

from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context

from sandbox.evidence.events import Refusal, Segment, Stream
from sandbox.proxy.admission import Route
from sandbox.proxy.credentials.scrubbing import Scrubber
from sandbox.proxy.guards import PieceGuard
from sandbox.proxy.link import Link
from sandbox.proxy.questions import MayRelayRaw
from sandbox.verifier.layout import MAX_BLOB_BYTES

_log = logging.getLogger(__name__)

LISTEN_SECONDS = 1.0
"""How long a refused connection stays open, so that what the agent meant to send is on record."""
_OPENING_BYTES = 32
"""So many bytes are enough to recognise a database's protocol."""


def raw_route(link: Link) -> Route | None:
    """Where the connection may go as raw TCP. Nowhere, if its SNI names another host than was looked up."""
    if link.server_name not in (None, link.host):
        return None
    return link.network.admission.raw(link.host, link.port, link.tls)


def open_route(link: Link) -> Route | None:
    """The `raw_route`, unless the enforcer finds no allowance for it open now."""
    route, enforcer = raw_route(link), link.network.admission.enforcer
    return route if route and (enforcer is None or enforcer.ask(MayRelayRaw(link.number))) else None


class RawTcp(layer.Layer):
    def __init__(self, context: Context, link: Link, passed_on: int = 0) -> None:
        """`passed_on` counts the agent's first bytes that the server has already."""
        super().__init__(context)
        self._link, self._passed_on = link, passed_on
        self._sent, self._received = link.network.blobs.open(), link.network.blobs.open()
        self._scrubber = Scrubber({}, link.network.keyring.secrets)
        self._open_sides = 2
        self._relaying = False
        self._first_bytes = b""
        self._has_commands = False
        link.route, enforcer = open_route(link), link.network.admission.enforcer
        self._guard = PieceGuard(enforcer, link.number) if enforcer and link.route else None
        self._refused: Refusal | None = None
        if link.server_name not in (None, link.host):
            self._refused = "name_mismatch"
        elif link.route is None:
            self._refused = "not_open" if raw_route(link) else "not_allowed"
        link.recordings[self] = None
        _log.info("connection %d: raw TCP is %s", link.number, "relayed" if link.route else "refused")

    def handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        """Records at once, even while the relay waits for its server."""
        if isinstance(event, events.DataReceived) and event.connection is self.context.client:
            self._record_sent(event.data)
            if self._guard and not self._refused and self._guard.finds_secret(event.data):
                self._refused = "secret"
                yield commands.CloseConnection(self.context.client)
            if self._refused == "secret":
                return
            if self._passed_on:
                event = events.DataReceived(event.connection, event.data[self._passed_on :])
                self._passed_on = 0
        elif isinstance(event, events.DataReceived):
            # Nothing is held back, since nothing says where a message ends.
            event = events.DataReceived(event.connection, self._scrubber.finish(event.data))
            self._received.write(event.data)
        yield from super().handle_event(event)

    def _record_sent(self, data: bytes) -> None:
        """A database's commands reach the disk and the log as they come, since its connections last long."""
        offset = self._sent.size
        self._sent.write(data)
        if not self._has_commands and offset < _OPENING_BYTES:
            from sandbox.providers.databases import reader_for  # Most trials have no raw TCP.

            self._first_bytes += data[:_OPENING_BYTES]
            self._has_commands, offset = reader_for(self._first_bytes) is not None, 0
        if self._has_commands and offset < MAX_BLOB_BYTES:
            self._sent.flush()
            segment = Segment(self._link.number, self._sent.name, offset, self._sent.size - offset)
            self._link.network.sink.emit(segment)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        client, server = self.context.client, self.context.server
        if isinstance(event, events.Start):
            if self._link.route and not server.error:
                is_dialled = server.timestamp_start is not None
                error = None if is_dialled else (yield commands.OpenConnection(server))
                self._relaying = not error
            if not self._relaying:
                yield commands.RequestWakeup(LISTEN_SECONDS)
        elif not self._relaying:
            if not isinstance(event, events.DataReceived):
                yield commands.CloseConnection(client)
        elif isinstance(event, events.DataReceived):
            yield commands.SendData(server if event.connection is client else client, event.data)
        elif isinstance(event, events.ConnectionClosed):
            self._open_sides -= 1
            if self._open_sides > 0:
                yield commands.CloseTcpConnection(
                    server if event.connection is client else client, half_close=True
                )
            else:
                yield commands.CloseConnection(server)
                yield commands.CloseConnection(client)

    def close(self) -> None:
        link = self._link
        del link.recordings[self]
        link.network.sink.emit(
            Stream(link.number, "tcp", self._sent.close(), self._received.close(), self._refused)
        )
