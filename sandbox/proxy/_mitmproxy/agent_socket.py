"""The agent's end of a connection, in the shape that mitmproxy expects of a stream.

asyncio's streams discard unread data once a write fails or the peer resets. An agent that sends and
closes at once would then go unrecorded. Here a failed write only ends the writing.
"""

import asyncio
import socket
import struct
from contextlib import suppress

SO_ORIGINAL_DST = 80
TCP_CLOSE = 7
_HIGH_WATER = 2**18


def sender(sock: socket.socket) -> int | None:
    """The process whose mark an accepted connection inherited."""
    return sock.getsockopt(socket.SOL_SOCKET, socket.SO_MARK) or None


class AgentSocket:
    """Serves as both the StreamReader and the StreamWriter of an accepted socket."""

    _wanted: tuple[int, asyncio.Future[bytes]]
    """The most bytes that the latest read takes, and where they go."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._loop = asyncio.get_running_loop()
        self._unsent = bytearray()
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._ending = self._closing = self._probed = self._is_watched = False
        self.ended = False
        """All that the agent sent has been read."""
        port, address = struct.unpack(">2xH4s8x", sock.getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16))
        self.destination: tuple[str, int] = socket.inet_ntoa(address), port
        """Where the agent connected to, before the kernel redirected it."""

    def get_extra_info(self, name: str, default: object = None) -> object:
        return self.destination if name in ("peername", "sockname") else default

    async def read(self, size: int) -> bytes:
        """Always waits for the loop, so that a socket which is always ready can't starve the others."""
        self._wanted = size, (arrival := self._loop.create_future())
        if self._socket.fileno() < 0:
            arrival.set_result(b"")
        elif not self._is_watched:
            self._is_watched = True
            self._loop.add_reader(self._socket, self._receive)
        data: bytes = await arrival
        self.ended = not data
        return data

    def _receive(self) -> None:
        """The socket stays watched from one read to the next, unless it has more than is wanted."""
        size, arrival = self._wanted
        if arrival.done():
            self._is_watched = False
            self._loop.remove_reader(self._socket)
            return
        try:
            arrival.set_result(self._socket.recv(size))
        except BlockingIOError:
            pass
        except OSError:
            arrival.set_result(b"")

    def is_abandoned(self) -> bool:
        """Whether the agent has closed its socket, and not just the sending side.

        Both send the same FIN, but only a closed socket answers data with a reset. An urgent byte finds
        that out at once, and is no part of the stream that a reader gets.
        """
        if not self.ended or self._closing:
            return False
        if not self._probed:
            self._probed = True
            with suppress(OSError):
                self._socket.send(b"\0", socket.MSG_OOB)
        return self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == TCP_CLOSE

    def write(self, data: bytes) -> None:
        waiting = bool(self._unsent)
        self._unsent += data
        if not waiting:
            self._flush()
            if self._unsent:
                self._loop.add_writer(self._socket, self._resume)
        if len(self._unsent) > _HIGH_WATER:
            self._has_room.clear()

    async def drain(self) -> None:
        await self._has_room.wait()

    def can_write_eof(self) -> bool:
        return True

    def write_eof(self) -> None:
        self._ending = True
        self._finish()

    def is_closing(self) -> bool:
        return self._closing

    def close(self) -> None:
        self._closing = True
        self._finish()

    def _flush(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()

    def _resume(self) -> None:
        self._flush()
        if not self._unsent:
            self._loop.remove_writer(self._socket)
            self._has_room.set()
            self._finish()

    def _finish(self) -> None:
        if self._unsent or self._socket.fileno() < 0:
            return
        if self._closing:
            self._loop.remove_reader(self._socket)
            self._socket.close()
        elif self._ending:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
