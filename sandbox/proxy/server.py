"""Serving one trial's sockets: connections, DNS and refused packets, until all that the agent sent is read."""

import asyncio
import errno
import logging
import os
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from sandbox.evidence.events import GapEvent
from sandbox.host import linux
from sandbox.proxy import packet_log, process
from sandbox.proxy._mitmproxy.agent_socket import sender
from sandbox.proxy._mitmproxy.connection import AgentConnection
from sandbox.proxy.dns import Names, Resolver
from sandbox.proxy.link import TrialNetwork

_log = logging.getLogger(__name__)

_BATCH = 256
_DRAIN_TIMEOUT_SECONDS = 30


class ProxyServer:
    def __init__(self, sockets: list[socket.socket], network: TrialNetwork, names: Names) -> None:
        self._tcp, self._dns_udp, self._dns_tcp, self._packets = sockets
        self._network = network
        self._names = names
        self._resolver = Resolver(self._names, network.sink)
        self._connections: set[AgentConnection] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._readers: dict[socket.socket, Callable[[], object]] = {
            self._dns_udp: self._answer_datagram,
            self._dns_tcp: lambda: self._spawn(self._answer_stream(_accept(self._dns_tcp))),
            self._packets: self._record_packets,
            self._tcp: self._take_connection,
        }

    async def serve(self, channel: socket.socket) -> None:
        """Serves until a `Drain` arrives on the channel, and then reads what is left."""
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: self._crashed(context.get("exception")))
        for sock in self._readers:
            sock.setblocking(False)
            loop.add_reader(sock, self._read, sock)
        drain_asked = asyncio.Event()
        loop.add_reader(channel, drain_asked.set)
        await drain_asked.wait()
        loop.remove_reader(channel)
        process.receive(channel)
        await self._drain()

    def _read(self, sock: socket.socket) -> bool:
        """Handles a batch of what waits at one socket. Returns whether more may be waiting."""
        for _ in range(_BATCH):
            try:
                self._readers[sock]()
            except BlockingIOError:
                return False
            except OSError as error:
                if error.errno != errno.ENOBUFS:  # Lost datagrams are counted at the drain.
                    self._crashed(error)
        return True

    def _crashed(self, error: BaseException | None) -> None:
        """Records a gap and exits. The watcher sees this process end, and kills the agent."""
        _log.debug("the proxy failed", exc_info=error)
        reason = error.strerror if isinstance(error, OSError) else type(error).__name__
        self._network.sink.emit(GapEvent("tcp", f"the proxy failed: {reason}", "proxy_failed"))
        os._exit(1)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda task: task.result())
        return task

    def _take_connection(self) -> None:
        connection = AgentConnection(_accept(self._tcp), self._network, self._names)
        self._connections.add(connection)
        self._spawn(connection.serve()).add_done_callback(lambda _: self._connections.discard(connection))

    def _answer_datagram(self) -> None:
        query, marks, _, address = self._dns_udp.recvmsg(65535, socket.CMSG_SPACE(4))
        mark = int.from_bytes(marks[0][2], sys.byteorder) or None
        if answer := self._resolver.answer(query, mark, "udp"):
            with suppress(OSError):
                self._dns_udp.sendto(answer, address)

    async def _answer_stream(self, sock: socket.socket) -> None:
        loop, data = asyncio.get_running_loop(), b""
        with sock:
            mark = sender(sock)
            while chunk := await _read_from(sock):
                data += chunk
                while len(data) >= (end := 2 + int.from_bytes(data[:2])):
                    query, data = data[2:end], data[end:]
                    answer = self._resolver.answer(query, mark, "tcp") or b""
                    with suppress(OSError):
                        await loop.sock_sendall(sock, len(answer).to_bytes(2) + answer)
            if data:
                self._resolver.answer(data, mark, "tcp")

    def _record_packets(self) -> None:
        for packet in packet_log.refused_packets(self._packets.recv(2**17), self._names.host_at):
            self._network.sink.emit(packet)

    async def _drain(self) -> None:
        """Reads to the end. The agent's sockets are closed, but what they sent can still be waiting in ours."""
        _log.info("draining, with %d connections open", len(self._connections))
        loop, sink = asyncio.get_running_loop(), self._network.sink
        for sock in self._readers:
            loop.remove_reader(sock)
            while self._read(sock):
                await asyncio.sleep(0)
        deadline = loop.time() + _DRAIN_TIMEOUT_SECONDS
        while self._tasks and loop.time() < deadline:
            await asyncio.wait(self._tasks, timeout=0.25)
            for connection in self._connections:
                if connection.socket.ended:
                    connection.hang_up()
        if self._tasks:
            self._crashed(TimeoutError(errno.ETIMEDOUT, "it could not read all that the agent had sent"))
        for sensor, sock in (("dns", self._dns_udp), ("packets", self._packets)):
            if count := linux.dropped_messages(sock):
                sink.emit(
                    GapEvent(sensor, f"{count:,} datagrams were lost. Raise limits.queue", "datagrams_lost")
                )


async def _read_from(sock: socket.socket) -> bytes:
    """Only the socket's own errors end the stream. One in recording must end the proxy."""
    try:
        return await asyncio.get_running_loop().sock_recv(sock, 65535)
    except OSError:
        return b""


def _accept(listener: socket.socket) -> socket.socket:
    sock, _ = listener.accept()
    sock.setblocking(False)
    return sock
