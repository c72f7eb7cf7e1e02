"""The file sensor: a fanotify mark on each of the container's mounts. The tracer reads the events."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sandbox.container.rootfs import Root
from sandbox.host import linux

FAN_MODIFY = 0x2
FAN_CLOSE_WRITE = 0x8
FAN_OPEN = 0x20
FAN_OPEN_EXEC = 0x1000
FAN_ONDIR = 0x40000000
FAN_CLOEXEC = 0x1
FAN_NONBLOCK = 0x2
FAN_UNLIMITED_QUEUE = 0x10
FAN_REPORT_TID = 0x100
FAN_MARK_ADD = 0x1
FAN_MARK_MOUNT = 0x10


class QueueOverflow(Exception):
    """The agent has outrun the sensor."""


@contextmanager
def group(root: Root, mounts: Sequence[bytes]) -> Iterator[int]:
    """The descriptor of a group that watches these mounts."""
    # The kernel opens each event's file for its reader. Without O_NONBLOCK, a FIFO would stall that.
    event_flags = os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC | os.O_NOATIME
    fd = linux.fanotify_init(FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE | FAN_REPORT_TID, event_flags)
    try:
        for mount in mounts:
            mask = FAN_MODIFY | FAN_CLOSE_WRITE | FAN_OPEN | FAN_OPEN_EXEC | FAN_ONDIR
            linux.fanotify_mark(fd, FAN_MARK_ADD | FAN_MARK_MOUNT, mask, root.path + mount)
        yield fd
    finally:
        os.close(fd)
