"""A running container's standard streams, over the two connections that the engine's API has handed over."""

import io
import socket
from collections.abc import Buffer
from contextlib import suppress
from typing import Any


class Attached:
    def __init__(self, container: str, writing: Any, reading: Any) -> None:
        """Docker's client gives a socket, or a file around one, depending on how the engine is reached."""
        self.container = container
        self._held = writing, reading
        self._input, self._output = (getattr(end, "_sock", end) for end in self._held)
        self._input.settimeout(None)
        self._output.settimeout(None)
        self.output = _Received(self._output)

    def write(self, data: bytes) -> None:
        self._input.sendall(data)

    def end_input(self) -> None:
        with suppress(OSError):
            self._input.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        for end in (self._input, self._output):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()


class _Received(io.RawIOBase):
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer)
        data = self._socket.recv(len(target))
        target[: len(data)] = data
        return len(data)
