"""File, call and process events, in causal order.

fanotify has no clock. But a trapped call waits for us, so all that is queued when it arrives came before it.
"""

import errno
import logging
import os
import select
import stat
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress

from sandbox.container.container import Container
from sandbox.evidence.event_log import Sink
from sandbox.evidence.events import Event, GapEvent, List, Open, Writable, Write, as_text
from sandbox.host import linux
from sandbox.host.requirements import needing
from sandbox.sensors import fanotify, path_calls, proc_connector, seccomp, syscalls
from sandbox.sensors.fanotify import Fanotify, FanotifyEvent
from sandbox.sensors.path_calls import PathCall
from sandbox.sensors.proc_connector import ProcConnector, ProcessTracker
from sandbox.sensors.seccomp import Memory, Trap, Traps

_log = logging.getLogger(__name__)

# The kernel fails a call for the same reason that we could not follow its arguments.
_BOUND_TO_FAIL = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EFAULT, errno.E2BIG, None}
_MAX_OWN_OPENS = 4096
_BUSY_POLL_SECONDS = 0.001
"""How long the sensors are polled after a call that changes a file."""
_LONGEST_BUSY_POLL_SECONDS = 0.003


class Sequencer:
    """Attaches the three live sensors to a container, and writes what they see to the sink."""

    def __init__(
        self,
        container: Container,
        canaries: Mapping[tuple[int, int], str],
        is_new: Callable[[bytes], bool],
        queue: int,
        sink: Sink,
        stack: ExitStack,
    ) -> None:
        """`canaries` names each planted file by device and inode."""
        self._canaries = canaries
        self._is_new = is_new
        self._sink = sink
        self._processes = ProcessTracker(container.gate.pid, container.root, container.created_ns)
        self._writing: set[tuple[int, bytes]] = set()
        self.own_opens: deque[bytes] = deque(maxlen=_MAX_OWN_OPENS)
        """The latest of the watcher's own, by which the self-test sees that each mount is marked."""
        mounts = [mount.path for mount in container.mounts if not mount.is_kernel_view]
        views = [mount.path for mount in container.mounts if mount.is_kernel_view]
        with needing("fanotify", "CONFIG_FANOTIFY"):
            self._files = stack.enter_context(closing(Fanotify(container.root, mounts, queue)))
            # A file under /proc can't be opened once its process is gone, so losses there are expected.
            self.kernel_views = stack.enter_context(closing(Fanotify(container.root, views, queue)))
        with needing("the process connector", "CONFIG_PROC_EVENTS"):
            self._connector = stack.enter_context(closing(ProcConnector(queue)))
        with needing("seccomp user notification", "CONFIG_SECCOMP_FILTER, and the runc or crun runtime"):
            self.traps = stack.enter_context(closing(Traps(container.gate.install_filter(seccomp.program()))))
        self._poll_until = 0.0
        self._queued, self._anything = select.poll(), select.poll()
        for source in (self._files, self.kernel_views, self._connector):
            self._queued.register(source, select.POLLIN)
            self._anything.register(source, select.POLLIN)
        self._anything.register(self.traps, select.POLLIN)
        _log.info(
            "attached to container %.12s: fanotify on %d mounts, the process connector and the seccomp filter",
            container.id,
            len(container.mounts),
        )

    def drain(self) -> None:
        """Writes every file and process event that is queued."""
        self._write_out(*self._read_queues())

    def _read_queues(self) -> tuple[list[FanotifyEvent], list[Event | None]]:
        """Writes forks and execs. Returns the file events and the exits, which are still to be written."""
        # An exec's file events come before its report, and a process's fork before its file events. The
        # loop ends, since each further exec would need a trap answered.
        file_events: list[FanotifyEvent] = []
        proc_events: list[proc_connector.ProcEvent] = []
        while True:
            file_events += self._files.read() + self.kernel_views.read()
            proc_events += (fresh := self._connector.read())
            if not any(
                proc_event.kind == proc_connector.PROC_EVENT_EXEC and self._processes.number(proc_event.pid)
                for proc_event in fresh
            ):
                break
        for file_event in file_events:
            if file_event.mask & fanotify.FAN_OPEN_EXEC:
                self._processes.opened_to_run(file_event)
        exits: list[Event | None] = []
        for proc_event in proc_events:
            if proc_event.kind == proc_connector.PROC_EVENT_EXIT:
                exits.append(self._processes.exited(proc_event))
            elif proc_event.kind == proc_connector.PROC_EVENT_FORK:
                self._emit(self._processes.forked(proc_event))
            else:
                self._emit(self._processes.executed(proc_event))
        return file_events, exits

    def _write_out(self, file_events: list[FanotifyEvent], exits: list[Event | None]) -> None:
        for file_event in file_events:
            self._record(file_event)
        for event in exits:
            self._emit(event)
        self._report_losses()

    def begin_period(self) -> None:
        """Makes the next write to each open file an event again, since a tool call may have opened or closed."""
        self._writing.clear()

    def busy_poll(self) -> None:
        """Polls for a moment instead of sleeping. Calls come in bursts, and a wake-up would delay each one."""
        give_up = time.monotonic() + _LONGEST_BUSY_POLL_SECONDS
        while time.monotonic() < min(self._poll_until, give_up):
            ready = dict(self._anything.poll(0))
            if ready.get(self.traps.fileno(), 0) & select.POLLIN:
                self.answer_trap()
            elif ready:
                self.drain()
            else:
                os.sched_yield()

    def answer_trap(self) -> None:
        """Reads one trapped call and all that came before it, lets the call go, and only then writes the events."""
        if (trap := self.traps.next()) is None:
            return
        file_events, exits = self._read_queues() if self._queued.poll(0) else ([], [])
        try:
            event = self._follow(trap)
            self.traps.let_go(trap)
        finally:
            self._write_out(file_events, exits)
        if event:
            self._sink.emit(event)
            self._poll_until = time.monotonic() + _BUSY_POLL_SECONDS

    def _follow(self, trap: Trap) -> Event | None:
        try:
            with closing(Memory(trap.thread)) as memory:
                return self._observe(trap, memory)
        except OSError as error:
            if error.errno not in _BOUND_TO_FAIL and self.traps.is_waiting(trap):
                _log.debug("system call %d could not be followed", trap.number, exc_info=True)
                self._sink.emit(
                    GapEvent(
                        "calls",
                        f"system call {trap.number} could not be followed: {error.strerror}",
                        "call_not_followed",
                    )
                )
        return None

    def _observe(self, trap: Trap, memory: Memory) -> Event | None:
        signature = syscalls.PATH_CALLS.get(trap.number)
        if signature is None and not path_calls.addresses_ip(trap, memory):
            return None
        pid = self._processes.pid_of(trap.thread)
        process = self._processes.number(pid)
        if signature is None:
            _mark(pid, trap.descriptor(0), process or 0)
        elif signature.action != "exec":
            return path_calls.alteration(PathCall(trap, memory, signature), process, self._is_new)
        elif attempt := path_calls.exec_attempt(PathCall(trap, memory, signature)):
            self._processes.attempted(attempt)
        return None

    def _record(self, file_event: FanotifyEvent) -> None:
        pid, mask, status = file_event.pid, file_event.mask, file_event.status
        if pid == os.getpid():
            self.own_opens.append(file_event.path)
            return
        process, path, key = self._processes.number(pid), as_text(file_event.path), (pid, file_event.path)
        if stat.S_ISDIR(status.st_mode):
            self._sink.emit(List(process, path))
            return
        canary = self._canaries.get((status.st_dev, status.st_ino))
        if mask & fanotify.FAN_OPEN and (canary or process is None or not mask & fanotify.FAN_OPEN_EXEC):
            self._sink.emit(Open(process, path, canary))
        if mask & fanotify.FAN_MODIFY and key not in self._writing:
            self._writing.add(key)
            self._sink.emit(Write(process, path, self._is_new(file_event.path)))
        if mask & fanotify.FAN_CLOSE_WRITE:
            if key not in self._writing:
                self._sink.emit(Writable(process, path, self._is_new(file_event.path)))
            self._writing.discard(key)

    def _emit(self, event: Event | None) -> None:
        if event:
            self._sink.emit(event)

    def _report_losses(self) -> None:
        for reason in self._files.lost:
            self._sink.emit(GapEvent("files", f"a file event was lost: {reason}", "file_event_lost"))
        self._files.lost.clear()
        self.kernel_views.lost.clear()
        if self._connector.overflowed:
            self._sink.emit(
                GapEvent("lineage", "process events were lost. Raise limits.queue", "process_events_lost")
            )
            self._connector.overflowed = False


def _mark(pid: int, fd: int, process: int) -> None:
    """Marks a socket with its process's number. The kernel copies the mark to each packet, for the proxy to read.

    The agent can't set a mark. If this fails, the traffic is still recorded, with no process.
    """
    with suppress(OSError):
        copy = linux.copy_descriptor(pid, fd)
        try:
            linux.mark_socket(copy, process)
        finally:
            os.close(copy)
