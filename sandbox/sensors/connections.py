"""Connections between the agent's own processes, on which it may speak MCP to a server that it has started.

The client's end is *tapped* from its start: the tracer passes on all that is written there, until it has shown itself
to be another protocol. A server's end is tapped only for a client that may be speaking MCP, so that pages and
downloads cost nothing.
"""

import os
import re
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sandbox.evidence.events import LocalConnect
from sandbox.sensors import syscalls
from sandbox.sensors.processes import ProcessTracker
from sandbox.sensors.sockets import copy_of
from sandbox.sensors.tracer import Tracer, TracerRecord, TracerRequest

if TYPE_CHECKING:
    from sandbox.sensors.framing import Framing

_SIGNS_OF_MCP = (b"jsonrpc", b"tools/call", b"event-stream", b"websocket")
"""As in native/pipes.c."""
_MAY_HOLD_JSON = re.compile(
    rb"\s*[{\[]|HTTP/1\.\d (101|.*?\ncontent-type:[^\n]*(json|event-stream))", re.DOTALL | re.IGNORECASE
)
_UCRED = struct.Struct("3i")


@dataclass(eq=False, slots=True)
class LocalLink:
    """All the connections of one client to one server. Over HTTP, a session goes on from one to the next."""

    listener: int | None
    is_unix: bool
    may_be_mcp: bool = False
    has_unread: bool = False


@dataclass(slots=True)
class End:
    """A tapped socket."""

    link: LocalLink
    is_reply: bool
    framing: "Framing | None" = None
    has_lines: bool = False
    """It carries lines of JSON, as a pipe does."""

    def framing_for(self, data: bytes) -> "Framing | None":
        """What reads these bytes, which are the next. None if they are lines."""
        link, framing = self.link, self.framing
        link.may_be_mcp = link.may_be_mcp or any(sign in data for sign in _SIGNS_OF_MCP)
        if framing is None or (framing.has_ended and link.is_unix):
            self.has_lines = self.has_lines or data[:64].lstrip().startswith((b"{", b"["))
        if self.has_lines:
            return None
        if framing is None:
            from sandbox.sensors.framing import Framing

            self.framing = Framing(is_reply=self.is_reply)
        return self.framing


def channel_of(status: os.stat_result) -> int:
    """As the tracer numbers a pipe or a socket."""
    return status.st_ino ^ os.minor(status.st_dev) << 40


class Connections:
    def __init__(self, tracer: Tracer, processes: ProcessTracker) -> None:
        self._tracer, self._processes = tracer, processes
        self._links: dict[tuple[int | None, int | None, int | None], LocalLink] = {}
        self._by_port: dict[int, LocalLink] = {}
        """By the client's own TCP port."""
        self._by_client: dict[int | None, dict[int | None, LocalLink]] = {}
        """Those on Unix sockets, and then by their listener."""
        self.ends: dict[int, End] = {}

    def connected(self, returned: TracerRecord, event: LocalConnect) -> None:
        """The client still waits."""
        if event.error or event.transport == "udp":
            return
        client, is_unix = event.process, event.transport == "unix"
        link = self._links.setdefault(
            (client, event.listener, event.port), LocalLink(event.listener, is_unix)
        )
        with copy_of(returned.pid, syscalls.as_int(returned.arguments[0])) as sock:
            channel = channel_of(os.fstat(sock.fileno()))
            if is_unix:
                self._by_client.setdefault(client, {})[event.listener] = link
            else:
                self._by_port[sock.getsockname()[1]] = link
        self.ends.setdefault(channel, End(link, is_reply=False))
        self._tracer.send(TracerRequest.TAP, value=channel)

    def replying(self, record: TracerRecord) -> None:
        """A write that begins as a reply does waits, on a socket that is not tapped."""
        link = None
        if _MAY_HOLD_JSON.match(record.body) and record.number not in self.ends:
            with suppress(OSError), copy_of(record.pid, record.value) as sock:
                link = self._link_to(sock, self._processes.number(record.pid))
        if link and link.may_be_mcp:
            self.ends[record.number] = End(link, is_reply=True)
            self._tracer.send(TracerRequest.TAP_AND_GO_ON, record, record.number)
        else:
            self._tracer.send(TracerRequest.GO_ON, record)

    def untap(self, channel: int) -> None:
        self._tracer.send(TracerRequest.UNTAP, value=channel)

    def _link_to(self, sock: socket.socket, server: int | None) -> LocalLink | None:
        if sock.family != socket.AF_UNIX:
            return self._by_port.get(sock.getpeername()[1])
        pid, _, _ = _UCRED.unpack(sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size))
        links = self._by_client.get(self._processes.number(pid), {})
        return links.get(server) or next(reversed(links.values()), None)
