"""Many streams over one pair of pipes. Each has a window of its own, so a stream that is not read holds up no other.

A frame is a stream's number, a kind and a length, and then so many bytes. The client's streams have odd numbers.
"""

import enum
import io
import itertools
import queue
import struct
import threading
import time
from collections.abc import Buffer, Callable
from contextlib import suppress
from typing import IO

PIECE_BYTES = 2**17
_MAX_FRAME_BYTES = 2**22
_WINDOW = 16
"""How many messages of a stream may be on their way, or waiting to be read."""
_HEADER = struct.Struct("!IBI")


class _Kind(enum.IntEnum):
    OPEN = 1
    DATA = 2
    READ = 3
    END = 4
    CLOSE = 5
    PING = 6


class SiteStream:
    """Messages in both directions. Once the other side has closed it or is lost, it raises ConnectionResetError."""

    def __init__(self, channel: "SiteChannel", number: int) -> None:
        self._channel, self._number = channel, number
        self._inbox = queue.SimpleQueue[bytes | None]()
        self._room = threading.Semaphore(_WINDOW)
        self._is_closed = False

    def send(self, message: bytes) -> None:
        self._room.acquire()
        if self._is_closed:
            self._room.release()
            raise ConnectionResetError
        self._channel.send(self._number, _Kind.DATA, message)

    def end(self) -> None:
        """Says that no more will be sent. The other direction stays open."""
        self._channel.send(self._number, _Kind.END)

    def receive(self, timeout: float | None = None) -> bytes:
        """The next message, or b"" at the end. Raises TimeoutError if there is none in time."""
        try:
            message = self._inbox.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError from None
        if message is None:
            self._inbox.put(None)
            raise ConnectionResetError
        with suppress(ConnectionError):
            self._channel.send(self._number, _Kind.READ)
        return message

    def close(self) -> None:
        """What was sent before is still delivered."""
        self.take(_Kind.CLOSE, b"")
        with suppress(ConnectionError):
            self._channel.send(self._number, _Kind.CLOSE)

    def take(self, kind: int, payload: bytes) -> None:
        if kind == _Kind.READ:
            self._room.release()
        elif kind == _Kind.CLOSE:
            self._is_closed = True
            self._channel.streams.pop(self._number, None)
            self._inbox.put(None)
            self._room.release()
        else:
            self._inbox.put(payload)


class StreamFile(io.RawIOBase):
    """A stream as a file, for `tarfile` and `pickle`. Put a buffer around it."""

    def __init__(self, stream: SiteStream) -> None:
        self._stream, self._unread, self._has_ended = stream, memoryview(b""), False

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        if not (self._unread or self._has_ended):
            self._unread = memoryview(self._stream.receive())
            self._has_ended = not self._unread
        target = memoryview(buffer)
        part, self._unread = self._unread[: len(target)], self._unread[len(target) :]
        target[: len(part)] = part
        return len(part)

    def write(self, data: Buffer) -> int:
        if piece := bytes(memoryview(data)[:PIECE_BYTES]):
            self._stream.send(piece)
        return len(piece)


class SiteChannel:
    def __init__(
        self, write: Callable[[bytes], object], serve: Callable[[SiteStream], None], *, is_client: bool
    ) -> None:
        """`write` sends all of its bytes. `serve` gets each stream that the other side opens, in a new thread."""
        self._write, self._serve = write, serve
        self._numbers = itertools.count(1 if is_client else 2, 2)
        self._writing = threading.Lock()
        self.streams: dict[int, SiteStream] = {}
        self.is_lost = False
        self.frames = 0
        """How many have come."""

    def open(self) -> SiteStream:
        number = next(self._numbers)
        stream = self.streams[number] = SiteStream(self, number)
        self.send(number, _Kind.OPEN)
        return stream

    def send(self, number: int, kind: _Kind, payload: bytes = b"") -> None:
        with self._writing:
            if self.is_lost:
                raise ConnectionResetError
            try:
                self._write(_HEADER.pack(number, kind, len(payload)) + payload)
            except (OSError, ValueError) as error:
                raise ConnectionResetError from error

    def listen(self, source: IO[bytes]) -> None:
        """Hands out frames until the source ends, and then gives up the channel."""
        with suppress(OSError, ValueError):
            while len(header := source.read(_HEADER.size)) == _HEADER.size:
                number, kind, length = _HEADER.unpack(header)
                if length > _MAX_FRAME_BYTES or len(payload := source.read(length)) < length:
                    break
                self.frames += 1
                if kind == _Kind.OPEN:
                    opened = self.streams[number] = SiteStream(self, number)
                    threading.Thread(target=self._serve_and_close, args=(opened,), daemon=True).start()
                elif stream := self.streams.get(number):
                    stream.take(kind, payload)
        self.give_up()

    def keep_pinging(self) -> None:
        """Shows the other side each second that this one is there, until the channel is lost."""
        with suppress(ConnectionError):
            while True:
                self.send(0, _Kind.PING)
                time.sleep(1)

    def give_up(self) -> None:
        self.is_lost = True
        for stream in list(self.streams.values()):
            stream.take(_Kind.CLOSE, b"")

    def _serve_and_close(self, stream: SiteStream) -> None:
        try:
            with suppress(ConnectionError):
                self._serve(stream)
        finally:
            stream.close()
