"""The file sensor: a fanotify mark on each of the container's mounts."""

import fcntl
import os
import struct
import termios
from collections.abc import Sequence
from dataclasses import dataclass

from sandbox.container.rootfs import Root, last_name, path_of
from sandbox.host import linux

FAN_MODIFY = 0x2
FAN_CLOSE_WRITE = 0x8
FAN_OPEN = 0x20
FAN_OPEN_EXEC = 0x1000
FAN_ONDIR = 0x40000000
FAN_CLOEXEC = 0x1
FAN_NONBLOCK = 0x2
FAN_UNLIMITED_QUEUE = 0x10
FAN_MARK_ADD = 0x1
FAN_MARK_MOUNT = 0x10
_EVENT_METADATA = struct.Struct("IBBHQii")


@dataclass(slots=True)
class FanotifyEvent:
    pid: int
    mask: int
    path: bytes
    status: os.stat_result


class QueueOverflow(Exception):
    """The agent has outrun the sensor."""


class Fanotify:
    """One fanotify group. `lost` gathers the reason for each event that could not be read."""

    def __init__(self, root: Root, mounts: Sequence[bytes], queue: int) -> None:
        self._root = root
        self._queue = queue
        self.lost: list[str] = []
        # The kernel opens each event's file for us. Without O_NONBLOCK, a FIFO would stall that.
        event_flags = os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC | os.O_NOATIME
        self._group = linux.fanotify_init(FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE, event_flags)
        for mount in mounts:
            mask = FAN_MODIFY | FAN_CLOSE_WRITE | FAN_OPEN | FAN_OPEN_EXEC | FAN_ONDIR
            linux.fanotify_mark(self._group, FAN_MARK_ADD | FAN_MARK_MOUNT, mask, root.path + mount)

    def fileno(self) -> int:
        return self._group

    def close(self) -> None:
        os.close(self._group)

    def read(self) -> list[FanotifyEvent]:
        """Every event that was queued when the call began."""
        waiting = (
            struct.unpack("i", fcntl.ioctl(self._group, termios.FIONREAD, bytes(4)))[0]
            // _EVENT_METADATA.size
        )
        if waiting > self._queue:
            raise QueueOverflow(f"{waiting:,} file events were waiting, which is more than limits.queue")
        events = []
        for _ in range(waiting):
            try:
                events.append(self._next())
            except OSError as error:
                self.lost.append(error.strerror or str(error))
        return events

    def _next(self) -> FanotifyEvent:
        """Reads a single event. A read of several would silently drop each one whose file can't be opened."""
        _, _, _, _, mask, fd, pid = _EVENT_METADATA.unpack(os.read(self._group, _EVENT_METADATA.size))
        if fd < 0:
            raise OSError("the kernel's queue overflowed")
        try:
            status = os.fstat(fd)
            return FanotifyEvent(pid, mask, last_name(path_of(fd), status, self._root), status)
        finally:
            os.close(fd)
