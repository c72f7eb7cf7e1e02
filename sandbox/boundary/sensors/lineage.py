"""The process connector: every fork, finished exec and exit on the host."""

import errno
import socket
import struct
from dataclasses import dataclass

from sandbox.boundary import kernel

FORK, EXEC, EXIT = 0x1, 0x2, 0x80000000
_NETLINK_CONNECTOR = 11
_PROCESS_EVENTS = 1
_LISTEN, _IGNORE = 1, 2
_DONE = 3
_CONNECTOR_HEADER = struct.Struct("=IIIIHH")
_EVENT = struct.Struct(f"={kernel.NETLINK_HEADER.size + _CONNECTOR_HEADER.size}xI12xIIII")


@dataclass(slots=True)
class Step:
    kind: int
    thread: int
    pid: int
    detail: int
    """The parent of a fork, or the wait status of an exit."""


class Lineage:
    def __init__(self, queue: int) -> None:
        self._queue = queue
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_CONNECTOR)
        kernel.hold_messages(self._socket, queue)
        self._socket.bind((0, _PROCESS_EVENTS))
        self._socket.setblocking(False)
        self._control(_LISTEN)
        self.overflowed = False

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._control(_IGNORE)
        self._socket.close()

    def _control(self, operation: int) -> None:
        body = _CONNECTOR_HEADER.pack(_PROCESS_EVENTS, _PROCESS_EVENTS, 0, 0, 4, 0) + struct.pack(
            "=I", operation
        )
        self._socket.send(
            kernel.NETLINK_HEADER.pack(kernel.NETLINK_HEADER.size + len(body), _DONE, 0, 0, 0) + body
        )

    def read(self) -> list[Step]:
        """At least all that was queued when the call began."""
        steps = []
        for _ in range(4 * self._queue + 16):
            try:
                message, (sender, _) = self._socket.recvfrom(256)
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                self.overflowed = True
                continue
            if sender != 0 or len(message) < _EVENT.size:
                continue
            kind, first, second, third, fourth = _EVENT.unpack_from(message)
            if kind == FORK:
                steps.append(Step(FORK, third, fourth, second))
            elif kind in (EXEC, EXIT):
                steps.append(Step(kind, first, second, third))
        return steps
