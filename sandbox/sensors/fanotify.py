"""The file sensor: a fanotify mark on each of the container's mounts. The tracer reads the events."""

import os
import select
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sandbox.container.rootfs import Root
from sandbox.host import linux
from sandbox.host.watchdog import Watchdog

FAN_MODIFY = 0x2
FAN_CLOSE_WRITE = 0x8
FAN_OPEN = 0x20
FAN_OPEN_EXEC = 0x1000
FAN_OPEN_PERM = 0x10000
FAN_ONDIR = 0x40000000
FAN_CLOEXEC = 0x1
FAN_NONBLOCK = 0x2
FAN_CLASS_CONTENT = 0x4
FAN_UNLIMITED_QUEUE = 0x10
FAN_UNLIMITED_MARKS = 0x20
FAN_REPORT_TID = 0x100
FAN_MARK_ADD = 0x1
FAN_MARK_MOUNT = 0x10
_DYING_MS = 10_000


class QueueOverflow(Exception):
    """The agent has outrun the sensor."""


@contextmanager
def group(root: Root, mounts: Sequence[bytes], *, asks: bool = False) -> Iterator[int]:
    """The descriptor of a group that watches these mounts. With `asks`, each open there waits for its answer."""
    flags = FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE | FAN_REPORT_TID
    mask = FAN_OPEN_PERM if asks else FAN_MODIFY | FAN_CLOSE_WRITE | FAN_OPEN | FAN_OPEN_EXEC
    # The kernel opens each event's file for its reader. Without O_NONBLOCK, a FIFO would stall that.
    event_flags = os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC | os.O_NOATIME
    fd = linux.fanotify_init(flags | (FAN_CLASS_CONTENT | FAN_UNLIMITED_MARKS if asks else 0), event_flags)
    try:
        for mount in mounts:
            linux.fanotify_mark(fd, FAN_MARK_ADD | FAN_MARK_MOUNT, mask | FAN_ONDIR, root.path + mount)
        yield fd
    finally:
        os.close(fd)


def keep_shut(asking: int, tracer: int, first: int) -> threading.Thread:
    """Holds a group that asks until the tracer and the container's first process, given by pid, have both ended.

    When a group's last descriptor is closed, the kernel lets through every open that waits. A thread does this, since
    the watcher may itself be waiting in an open when the tracer dies.
    """
    held, tracer_end, first_end = os.dup(asking), os.pidfd_open(tracer), os.pidfd_open(first)

    def wait() -> None:
        for process, patience_ms in ((tracer_end, None), (first_end, _DYING_MS)):
            ended = select.poll()
            ended.register(process, select.POLLIN)
            ended.poll(patience_ms)
            os.close(process)
        os.close(held)

    def kill_tracer() -> None:
        if thread.is_alive():
            os.kill(tracer, signal.SIGKILL)

    (thread := threading.Thread(target=wait, daemon=True)).start()
    Watchdog(tracer, kill_tracer)
    return thread
