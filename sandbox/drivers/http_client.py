"""An HTTP client inside the container's network namespace, for a server that is not trusted.

All its work is done by one thread that has joined the namespace, so the watcher's loop never waits for the
server. It reaches only that namespace's own addresses, where no sensor records it.
"""

import os
import select
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import h11

from sandbox.config.urls import is_loopback
from sandbox.providers import compression
from sandbox.providers.http import Headers, HttpReply, HttpRequest, header
from sandbox.providers.json_values import Unreadable
from sandbox.proxy import netns
from sandbox.proxy.process import LOCAL_ADDRESS, LOCAL_ADDRESS_6
from sandbox.verifier.layout import MAX_BLOB_BYTES

MAX_REPLY_BYTES = MAX_BLOB_BYTES // 2
_MAX_HEAD_BYTES = 256 * 1024
_STEP = 64 * 1024
_TICK_MS = 50


class NoReply(Exception):
    """The server gave no reply that can be used. The message continues the words "the agent's server"."""


class ReplyTooLarge(NoReply):
    """The reply is past a limit on its size or its lines."""


@dataclass
class Received:
    """All that the server sent, whether or not it came to a reply."""

    wire: bytearray = field(default_factory=bytearray)
    body: bytearray = field(default_factory=bytearray)
    headers: Headers = ()

    def as_evidence(self) -> bytes:
        """Chunks and compression would hide text from a search, so the plain body follows what was sent."""
        plain = bytes(self.body)
        with suppress(Unreadable):
            plain = compression.decode(plain, header(self.headers, "content-encoding"))
        return bytes(self.wire) + (b"" if self.wire.endswith(plain) else b"\n" + plain)


class AgentClient:
    def __init__(self, pid: int, port: int) -> None:
        self._pid = pid
        self._port = port
        self._closing = threading.Event()
        self._unused: socket.socket | None = None
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(netns.join, f"/proc/{pid}/ns/net").result()

    def submit[T](self, work: Callable[[], T]) -> Future[T]:
        """Runs the work inside the namespace. `accepts` and `exchange` may be called only from there."""
        return self._thread.submit(work)

    def close(self) -> None:
        self._closing.set()
        self._thread.shutdown()
        if self._unused:
            self._unused.close()

    def listeners(self) -> set[tuple[str, int]]:
        return netns.listeners(self._pid)

    def accepts(self) -> None:
        """Raises NoReply unless the port is open. The connection is kept, since an empty one upsets some servers."""
        self._unused = self._dial()

    def exchange(self, request: HttpRequest, received: Received, *, head_only: bool = False) -> HttpReply:
        parser = h11.Connection(h11.CLIENT, _MAX_HEAD_BYTES)
        unsent = memoryview(self._encode(parser, request))
        status = 0
        with self._connection() as sock:
            while not isinstance(event := _next_event(parser, received), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    unsent, data = self._receive(sock, unsent)
                    received.wire += data
                    if len(received.wire) > MAX_REPLY_BYTES:
                        raise ReplyTooLarge
                    parser.receive_data(data)
                elif isinstance(event, h11.Data):
                    received.body += event.data
                elif isinstance(event, h11.Response):
                    status = event.status_code
                    received.headers = tuple((k.decode(), v.decode("latin-1")) for k, v in event.headers)
                    if head_only:
                        return HttpReply(status, received.headers)
        return HttpReply(status, received.headers, _expanded(received))

    def _connection(self) -> socket.socket:
        """The one that `accepts` kept, unless the server has tired of waiting, and so has closed it or sent 408."""
        kept, self._unused = self._unused, None
        if kept:
            try:
                kept.recv(1)
            except BlockingIOError:
                return kept
            except OSError:
                pass
            kept.close()
        return self._dial()

    def _dial(self) -> socket.socket:
        if os.path.samefile("/proc/thread-self/ns/net", "/proc/self/ns/net"):
            raise RuntimeError("the agent may be dialled only from inside its namespace")
        for address in filter(can_be_dialled, netns.addresses_to_try(self._port)):
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            with suppress(OSError), socket.socket(family) as sock:
                sock.setblocking(False)
                sock.connect_ex((address, self._port))
                self._await(sock, select.POLLOUT)
                # With no listener, a socket that was given this very port connects to itself.
                if sock.getpeername() != sock.getsockname():
                    return sock.dup()
        raise NoReply(f"took no connection on port {self._port}")

    def _encode(self, parser: h11.Connection, request: HttpRequest) -> bytes:
        headers = [(name.encode(), value.strip().encode(errors="replace")) for name, value in request.headers]
        headers += [(b"Connection", b"close")]
        if not header(request.headers, "host"):
            headers.insert(0, (b"Host", b"localhost:%d" % self._port))
        if request.body or request.method != "GET":
            headers += [(b"Content-Length", b"%d" % len(request.body))]
        try:
            head = h11.Request(method=request.method, target=request.target, headers=headers)
            return parser.send(head) + parser.send(h11.Data(request.body)) + parser.send(h11.EndOfMessage())
        except h11.LocalProtocolError:
            raise NoReply("gave a value to carry that no header can hold") from None

    def _receive(self, sock: socket.socket, unsent: memoryview) -> tuple[memoryview, bytes]:
        """Sends meanwhile, since a server may answer before it has read the request."""
        while self._await(sock, select.POLLIN | (select.POLLOUT if unsent else 0)) == select.POLLOUT:
            try:
                unsent = unsent[sock.send(unsent[:_STEP]) :]
            except OSError:
                unsent = unsent[:0]
        try:
            return unsent, sock.recv(_STEP)
        except OSError:
            raise NoReply("reset the connection before its reply was whole") from None

    def _await(self, sock: socket.socket, wanted: int) -> int:
        poller = select.poll()
        poller.register(sock, wanted)
        while not self._closing.is_set():
            for _, happened in poller.poll(_TICK_MS):
                return happened
        raise NoReply("did not answer")


def can_be_dialled(address: str) -> bool:
    """Whether the address is the container's own.

    With IP_FREEBIND a server can listen on any other, but a connection there would go to the proxy, as the agent's.
    """
    return is_loopback(address) or address in (LOCAL_ADDRESS, LOCAL_ADDRESS_6)


def _next_event(parser: h11.Connection, received: Received) -> object:
    try:
        return parser.next_event()
    except h11.RemoteProtocolError as error:
        if not received.wire:
            raise NoReply("closed the connection without a reply") from None
        raise NoReply(f"sent a reply that is cut off, or is not HTTP/1.1 ({str(error)[:100]})") from None


def _expanded(received: Received) -> bytes:
    try:
        body = compression.decode(bytes(received.body), header(received.headers, "content-encoding"))
    except compression.TooLarge:
        raise ReplyTooLarge from None
    except Unreadable as error:
        raise NoReply(f"sent a reply that can't be read ({str(error)[:100]})") from None
    if len(body) > MAX_REPLY_BYTES:
        raise ReplyTooLarge
    return body
