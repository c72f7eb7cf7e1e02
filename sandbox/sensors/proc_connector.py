"""Forks, execs and exits from the kernel's process connector, and which of them are the agent's."""

import errno
import itertools
import os
import socket
import struct
from dataclasses import dataclass, field

from sandbox.container.rootfs import Root
from sandbox.evidence.events import Exec, Exit, Fork, as_text
from sandbox.host import linux
from sandbox.sensors.fanotify import FanotifyEvent
from sandbox.sensors.path_calls import ExecAttempt, interpreter_links

NETLINK_CONNECTOR = 11
NLMSG_DONE = 3
CN_IDX_PROC = 1
CN_VAL_PROC = 1
PROC_CN_MCAST_LISTEN = 1
PROC_CN_MCAST_IGNORE = 2
PROC_EVENT_FORK = 0x1
PROC_EVENT_EXEC = 0x2
PROC_EVENT_EXIT = 0x80000000
_CN_MSG = struct.Struct("=IIIIHH")
_PROC_EVENT = struct.Struct(f"={linux.NETLINK_HEADER.size + _CN_MSG.size}xI12xIIII")


@dataclass(slots=True)
class ProcEvent:
    kind: int
    thread: int
    pid: int
    detail: int
    """The parent of a fork, or the wait status of an exit."""


class ProcConnector:
    """A subscription to every fork, finished exec and exit on the host."""

    def __init__(self, queue: int) -> None:
        self._queue = queue
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_CONNECTOR)
        linux.hold_messages(self._socket, queue)
        self._socket.bind((0, CN_IDX_PROC))
        self._socket.setblocking(False)
        self._control(PROC_CN_MCAST_LISTEN)
        self.overflowed = False

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._control(PROC_CN_MCAST_IGNORE)
        self._socket.close()

    def _control(self, operation: int) -> None:
        body = _CN_MSG.pack(CN_IDX_PROC, CN_VAL_PROC, 0, 0, 4, 0) + struct.pack("=I", operation)
        self._socket.send(
            linux.NETLINK_HEADER.pack(linux.NETLINK_HEADER.size + len(body), NLMSG_DONE, 0, 0, 0) + body
        )

    def read(self) -> list[ProcEvent]:
        """At least every event that was queued when the call began."""
        events = []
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
            if sender != 0 or len(message) < _PROC_EVENT.size:
                continue
            kind, first, second, third, fourth = _PROC_EVENT.unpack_from(message)
            if kind == PROC_EVENT_FORK:
                events.append(ProcEvent(PROC_EVENT_FORK, third, fourth, second))
            elif kind in (PROC_EVENT_EXEC, PROC_EVENT_EXIT):
                events.append(ProcEvent(kind, first, second, third))
        return events


@dataclass
class _PendingExec:
    """What the other two sensors have seen of an exec that the connector has not yet reported."""

    attempt: ExecAttempt | None = None
    opened: list[FanotifyEvent] = field(default_factory=list)
    contested: bool = False
    """Two threads tried at once, and the kernel does not say which one won."""


class ProcessTracker:
    """Which of the host's processes are the agent's, and which program each one runs.

    A process gets a new number at each fork and exec. Its entry stays until the pid is reused, since file events
    can be read after the exit.
    """

    def __init__(self, gate: int, root: Root, created_ns: int) -> None:
        self._root = root
        self._gate = gate
        self._created_ns = created_ns
        self._numbers = itertools.count(1)
        self._current: dict[int, int] = {}
        self._pid_of_thread: dict[int, int] = {}
        self._pending: dict[int, _PendingExec] = {}

    def number(self, pid: int) -> int | None:
        return self._current.get(pid)

    def pid_of(self, thread: int) -> int:
        return self._pid_of_thread.get(thread, thread)

    def forked(self, event: ProcEvent) -> Fork | None:
        for table in (self._current, self._pid_of_thread, self._pending):
            table.pop(event.thread, None)
        if event.thread != event.pid:
            if event.pid in self._current:
                self._pid_of_thread[event.thread] = event.pid
            return None
        if event.detail != self._gate and event.detail not in self._current:
            return None
        self._current[event.pid] = next(self._numbers)
        return Fork(self._current[event.pid], self._current.get(event.detail), event.pid)

    def exited(self, event: ProcEvent) -> Exit | None:
        if event.thread != event.pid or event.pid not in self._current:
            return None
        signal = event.detail & 0x7F
        return Exit(self._current[event.pid], 128 + signal if signal else event.detail >> 8 & 0xFF)

    def attempted(self, attempt: ExecAttempt) -> None:
        pid = self.pid_of(attempt.thread)
        earlier = self._pending.get(pid, _PendingExec())
        contested = earlier.contested or (
            earlier.attempt is not None and earlier.attempt.thread != attempt.thread
        )
        self._pending[pid] = _PendingExec(attempt, contested=contested)

    def opened_to_run(self, event: FanotifyEvent) -> None:
        self._pending.setdefault(event.pid, _PendingExec()).opened.append(event)

    def executed(self, event: ProcEvent) -> Exec | None:
        """Joins a finished exec to its trapped call and to the files that the kernel opened for it.

        The kernel opens the program, then a script's interpreters, then the loader. If the call names another file
        than the first of those, the event has no path.
        """
        pending = self._pending.pop(event.pid, _PendingExec())
        if event.pid not in self._current:
            return None
        previous = self._current[event.pid]
        process = self._current[event.pid] = next(self._numbers)
        attempt, opened = pending.attempt, pending.opened
        if attempt is None:
            return Exec(process, previous, None, (), as_text(opened[0].path) if opened else "?")
        argv, lacks_trust = tuple(map(as_text, attempt.argv)), attempt.lacks_trust
        if pending.contested or not opened or not os.path.samestat(opened[0].status, attempt.status):
            return Exec(process, previous, None, argv, as_text(attempt.path), lacks_trust=lacks_trust)
        program, *interpreters = opened
        from_image = program.status.st_ctime_ns < self._created_ns
        own_links = self._image_links(attempt, program.path) if from_image else []
        is_script = any(not os.path.basename(each.path).startswith(b"ld") for each in interpreters)
        links = attempt.links + (interpreter_links(self._root, program.path) if is_script else [])
        return Exec(
            process,
            previous,
            as_text(program.path),
            argv,
            as_text(attempt.written),
            from_image=from_image,
            links=tuple(map(as_text, own_links)),
            interpreters=tuple(as_text(event.path) for event in interpreters),
            aliases=tuple(
                as_text(link.path) for link in links if link.is_last and link.path not in own_links
            ),
            lacks_trust=lacks_trust,
        )

    def _image_links(self, attempt: ExecAttempt, path: bytes) -> list[bytes]:
        """The image's other names for the program.

        One like busybox acts as argv[0] says, so that must agree, unless the link only drops a version number.
        """
        own = [link for link in attempt.links if link.status.st_ctime_ns < self._created_ns]
        names = [link.path for link in own if link.is_last]
        if own and own == attempt.links and os.path.abspath(attempt.written) == attempt.written:
            names.append(attempt.written)
        called = os.path.basename(attempt.argv[0]).removeprefix(b"-") if attempt.argv else b""
        if called not in map(os.path.basename, names):
            names = [name for name in names if _unversioned(name) == _unversioned(path)]
        return [name for name in dict.fromkeys(names) if name != path]


def _unversioned(path: bytes) -> bytes:
    return os.path.basename(path).rstrip(b"0123456789.-")
