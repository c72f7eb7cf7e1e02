"""Receiving trapped calls, and reading the memory of the thread that waits in one."""

import errno
import fcntl
import os
import struct
from contextlib import suppress
from dataclasses import dataclass

_RECEIVE, _ANSWER, _IS_WAITING = 0xC0502100, 0xC0182101, 0x40082102
_NOTIFICATION = struct.Struct("QI4xi12x6Q")
_REPLY = struct.Struct("QqiI")
_CONTINUE = 1
_PAGE = 4096
_MAX_VECTOR_BYTES = 8 * 2**20


class Memory:
    """What is read here, another thread of the agent can change a moment later."""

    def __init__(self, thread: int) -> None:
        self._fd = os.open(b"/proc/%d/mem" % thread, os.O_RDONLY)
        self._pages: dict[int, bytes] = {}

    def close(self) -> None:
        os.close(self._fd)

    def _rest_of_page(self, address: int) -> bytes:
        start = address - address % _PAGE
        if start not in self._pages:
            try:
                self._pages[start] = os.pread(self._fd, _PAGE, start)
            except (OSError, OverflowError):
                self._pages[start] = b""
        if not self._pages[start]:
            raise OSError(errno.EFAULT, os.strerror(errno.EFAULT))
        return self._pages[start][address - start :]

    def number(self, address: int, size: int = 8) -> int:
        data = self._rest_of_page(address)[:size]
        if len(data) < size:
            data += self._rest_of_page(address + len(data))
        return int.from_bytes(data[:size], "little")

    def text(self, address: int, limit: int = _PAGE) -> bytes:
        data = b""
        while len(data) < limit:
            part, end, _ = self._rest_of_page(address + len(data)).partition(b"\0")
            data += part
            if end:
                return data
        raise OSError(errno.E2BIG, os.strerror(errno.E2BIG))

    def vector(self, address: int) -> list[bytes]:
        texts: list[bytes] = []
        room = _MAX_VECTOR_BYTES
        while address and (pointer := self.number(address + 8 * len(texts))):
            texts.append(self.text(pointer, room))
            room -= len(texts[-1]) + 8
        return texts


@dataclass(slots=True)
class Trap:
    id: int
    thread: int
    number: int
    arguments: tuple[int, ...]

    def descriptor(self, index: int) -> int:
        return (self.arguments[index] + 2**31) % 2**32 - 2**31


class Traps:
    def __init__(self, listener: int) -> None:
        self._listener = listener

    def fileno(self) -> int:
        return self._listener

    def close(self) -> None:
        os.close(self._listener)

    def next(self) -> Trap | None:
        """None if the thread has stopped waiting."""
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self._listener, _RECEIVE, notification)
        except (FileNotFoundError, InterruptedError):
            return None
        fields = _NOTIFICATION.unpack(notification)
        return Trap(fields[0], fields[1], fields[2], fields[3:])

    def let_go(self, trap: Trap) -> None:
        with suppress(FileNotFoundError):
            fcntl.ioctl(self._listener, _ANSWER, _REPLY.pack(trap.id, 0, 0, _CONTINUE))

    def is_waiting(self, trap: Trap) -> bool:
        try:
            fcntl.ioctl(self._listener, _IS_WAITING, struct.pack("Q", trap.id))
        except FileNotFoundError:
            return False
        return True
