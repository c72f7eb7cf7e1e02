"""Keeping the observer open to its operators, whoever else holds connections to it.

A server that refuses new connections when it is full can be locked by anyone. This one always accepts, and drops an
old connection of whoever holds the most. It counts from `accept`, so an unfinished TLS handshake counts too.
"""

import gc
import ipaddress
import itertools
import resource
import socket
import struct
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send

from sandbox.observer import settings

_DESCRIPTORS_FOR_EACH = 4
"""A request also opens the database, and perhaps a run's file."""
_MOST_CLOSING = 16
_CLOSING_SECONDS = 1.0
"""A dropped connection keeps its descriptor until the event loop has noticed, so `accept` waits for it a moment."""
_COLLECT_EVERY = 128
"""A closed TLS connection leaves a cycle that holds its buffer of 256 KB."""
_TCPI_LAST_DATA_SENT = struct.Struct("44xI")
"""In the kernel's struct tcp_info: milliseconds since data was last sent, or else since the connection was made."""

type _Ends = tuple[tuple[str, int], tuple[str, int]]
"""The client's address and port, and the server's."""


@dataclass
class _Connection:
    socket: socket.socket
    network: str
    requests: int = 0
    """Those that are being answered."""
    state: dict[str, Any] = field(default_factory=dict)
    """Of its latest request. A route that has checked a token puts `operator` there."""

    @property
    def operator(self) -> str | None:
        return self.state.get("operator")

    @property
    def is_open(self) -> bool:
        return self.socket.fileno() >= 0

    @property
    def is_overdue(self) -> bool:
        """Whether it has been idle too long. Bytes from the client do not count, or a trickle would keep it open."""
        info = self.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCPI_LAST_DATA_SENT.size)
        return not self.requests and _TCPI_LAST_DATA_SENT.unpack(info)[0] > settings.HEAD_SECONDS * 1000


class Listener(socket.socket):
    """A listening socket for asyncio's own event loop, which calls `accept` and closes what that returns."""

    def __init__(self, listening: socket.socket) -> None:
        super().__init__(fileno=listening.detach())
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._most = min(settings.CONNECTIONS, most_files // _DESCRIPTORS_FOR_EACH)
        self._accepted = itertools.count(1)
        self._connections: dict[_Ends, _Connection] = {}
        """In the order of their latest requests, or else of their arrival."""
        self._closing: list[tuple[_Connection, float]] = []

    def accept(self) -> tuple[socket.socket, Any]:
        self._forget_closed()
        if len(self._closing) >= _MOST_CLOSING:
            raise BlockingIOError
        sock, address = super().accept()
        if next(self._accepted) % _COLLECT_EVERY == 0:
            gc.collect()
        if len(self._connections) >= self._most:
            self._drop(self._most_dispensable())
        self._connections[address[:2], sock.getsockname()[:2]] = _Connection(sock, _network_of(address[0]))
        return sock, address

    def noting_requests(self, app: ASGIApp) -> ASGIApp:
        """Wraps the application, so that the listener learns which connections are busy, and whose they are."""

        async def noting(scope: Scope, receive: Receive, send: Send) -> None:
            ends = scope["client"], scope["server"]
            if (connection := self._connections.pop(ends, None)) is None:
                return await app(scope, receive, send)  # It has been dropped, or has gone.
            self._connections[ends] = connection
            connection.state = scope["state"]
            connection.requests += 1
            try:
                return await app(scope, receive, send)
            finally:
                connection.requests -= 1

        return noting

    async def drop_overdue(self) -> None:
        self._forget_closed()
        for ends in [ends for ends, connection in self._connections.items() if connection.is_overdue]:
            self._drop(ends)

    def _most_dispensable(self) -> _Ends:
        """The one to drop. Connections without a token go first, but a quarter of the room stays theirs.

        Every connection starts without a token, so an operator's new one needs that room.
        """
        anonymous = {ends: each.network for ends, each in self._connections.items() if not each.operator}
        if len(anonymous) > self._most // 4:
            owners = anonymous
        else:
            owners = {ends: each.operator for ends, each in self._connections.items() if each.operator}
        held = Counter(owners.values())
        return max(owners, key=lambda ends: held[owners[ends]])

    def _drop(self, ends: _Ends) -> None:
        connection = self._connections.pop(ends)
        self._closing.append((connection, time.monotonic() + _CLOSING_SECONDS))
        with suppress(OSError):
            connection.socket.shutdown(socket.SHUT_RDWR)

    def _forget_closed(self) -> None:
        self._connections = {ends: each for ends, each in self._connections.items() if each.is_open}
        self._closing = [
            (each, end) for each, end in self._closing if each.is_open and time.monotonic() < end
        ]


def _network_of(address: str) -> str:
    """Who is counted as a connection's owner: an IPv4 address, or the /64 that comes with any IPv6 address."""
    return (
        str(ipaddress.ip_network((address.partition("%")[0], 64), strict=False))
        if ":" in address
        else address
    )
