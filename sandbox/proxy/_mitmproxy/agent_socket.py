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

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._loop = asyncio.get_running_loop()
        self._unsent = bytearray()
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._ending = self._closing = self._probed = False
        self.ended = False
        """All that the agent sent has been read."""
        port, address = struct.unpack(">2xH4s8x", sock.getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16))
        self.destination: tuple[str, int] = socket.inet_ntoa(address), port
        """Where the agent connected to, before the kernel redirected it."""

    def get_extra_info(self, name: str, default: object = None) -> object:
        return self.destination if name in ("peername", "sockname") else default

    async def read(self, size: int) -> bytes:
        await asyncio.sleep(0)  # A socket that is always ready must not starve the others.
        try:
            data = await self._loop.sock_recv(self._socket, size)
        except OSError:
            data = b""
        self.ended = not data
        return data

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
