"""fanotify: a mark on each of the container's mounts."""

import fcntl
import os
import struct
import termios
from collections.abc import Sequence
from dataclasses import dataclass

from sandbox.boundary import kernel
from sandbox.boundary.container.root import Root, last_name, path_of

MODIFY, CLOSE_WRITE, OPEN, OPEN_EXEC, ON_FOLDER = 0x2, 0x8, 0x20, 0x1000, 0x40000000
_CLOEXEC, _NONBLOCK, _UNLIMITED_QUEUE = 0x1, 0x2, 0x10
_ADD_MOUNT_MARK = 0x1 | 0x10
_EVENT = struct.Struct("IBBHQii")


@dataclass(slots=True)
class Notice:
    pid: int
    mask: int
    path: bytes
    status: os.stat_result


class Backlog(Exception):
    """The agent has outrun the sensor."""


class FileNotices:
    def __init__(self, root: Root, mounts: Sequence[bytes], queue: int) -> None:
        self._root = root
        self._queue = queue
        self.lost: list[str] = []
        # The kernel opens each event's file for us. Without O_NONBLOCK, a FIFO would stall that.
        event_flags = os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC | os.O_NOATIME
        self._group = kernel.fanotify_init(_CLOEXEC | _NONBLOCK | _UNLIMITED_QUEUE, event_flags)
        for mount in mounts:
            mask = MODIFY | CLOSE_WRITE | OPEN | OPEN_EXEC | ON_FOLDER
            kernel.fanotify_mark(self._group, _ADD_MOUNT_MARK, mask, root.path + mount)

    def fileno(self) -> int:
        return self._group

    def close(self) -> None:
        os.close(self._group)

    def read(self) -> list[Notice]:
        """All that was queued when the call began."""
        waiting = struct.unpack("i", fcntl.ioctl(self._group, termios.FIONREAD, bytes(4)))[0] // _EVENT.size
        if waiting > self._queue:
            raise Backlog(f"{waiting:,} file events were waiting, which is more than limits.queue")
        notices = []
        for _ in range(waiting):
            try:
                notices.append(self._next())
            except OSError as error:
                self.lost.append(error.strerror or str(error))
        return notices

    def _next(self) -> Notice:
        """One event a call: a read of several drops, in silence, each one whose file can't be opened."""
        _, _, _, _, mask, fd, pid = _EVENT.unpack(os.read(self._group, _EVENT.size))
        if fd < 0:
            raise OSError("the kernel's queue overflowed")
        try:
            status = os.fstat(fd)
            return Notice(pid, mask, last_name(path_of(fd), status, self._root), status)
        finally:
            os.close(fd)
