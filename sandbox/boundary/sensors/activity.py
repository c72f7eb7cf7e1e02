"""File, call and process events, in causal order.

fanotify has no clock. But a trapped call waits for us, so all that is queued when it arrives came before it.
"""

import errno
import os
import select
import stat
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress

from sandbox.boundary import kernel
from sandbox.boundary.container.container import Container
from sandbox.boundary.host import needing
from sandbox.boundary.sensors import alterations, calls, files, filter, lineage, syscalls
from sandbox.boundary.sensors.calls import PathCall
from sandbox.boundary.sensors.files import FileNotices, Notice
from sandbox.boundary.sensors.lineage import Lineage
from sandbox.boundary.sensors.processes import Processes
from sandbox.boundary.sensors.traps import Memory, Trap, Traps
from sandbox.evidence.events import Event, Gap, List, Open, Writable, Write, as_text
from sandbox.evidence.log import Sink

# The kernel fails a call for the same reason that we could not follow its arguments.
_BOUND_TO_FAIL = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EFAULT, errno.E2BIG, None}
_MAX_OWN_OPENS = 4096
_ALERT, _LONGEST_ALERT = 0.001, 0.003


class Activity:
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
        self._processes = Processes(container.gate.pid, container.root, container.born)
        self._writing: set[tuple[int, bytes]] = set()
        self.own_opens: deque[bytes] = deque(maxlen=_MAX_OWN_OPENS)
        """The latest of the watcher's own, by which the self-test sees that each mount is marked."""
        stores = [mount.path for mount in container.mounts if not mount.is_kernel_view]
        views = [mount.path for mount in container.mounts if mount.is_kernel_view]
        with needing("fanotify", "CONFIG_FANOTIFY"):
            self._files = stack.enter_context(closing(FileNotices(container.root, stores, queue)))
            # A file under /proc can't be opened once its process is gone, so losses there are expected.
            self.kernel_views = stack.enter_context(closing(FileNotices(container.root, views, queue)))
        with needing("the process connector", "CONFIG_PROC_EVENTS"):
            self._lineage = stack.enter_context(closing(Lineage(queue)))
        with needing("seccomp user notification", "CONFIG_SECCOMP_FILTER, and the runc or crun runtime"):
            self.traps = stack.enter_context(closing(Traps(container.gate.install_filter(filter.program()))))
        self._alert_until = 0.0
        self._queued, self._anything = select.poll(), select.poll()
        for source in (self._files, self.kernel_views, self._lineage):
            self._queued.register(source, select.POLLIN)
            self._anything.register(source, select.POLLIN)
        self._anything.register(self.traps, select.POLLIN)

    def drain(self) -> None:
        self._write_out(*self._read_queues())

    def _read_queues(self) -> tuple[list[Notice], list[Event | None]]:
        """Writes forks and execs. Returns the file events and the exits, which are still to be written."""
        # An exec's file events come before its report, and a process's fork before its file events. The
        # loop ends, since each further exec would need a trap answered.
        notices: list[Notice] = []
        steps: list[lineage.Step] = []
        while True:
            notices += self._files.read() + self.kernel_views.read()
            steps += (fresh := self._lineage.read())
            if not any(step.kind == lineage.EXEC and self._processes.number(step.pid) for step in fresh):
                break
        for notice in notices:
            if notice.mask & files.OPEN_EXEC:
                self._processes.opened_to_run(notice)
        exits: list[Event | None] = []
        for step in steps:
            if step.kind == lineage.EXIT:
                exits.append(self._processes.exited(step))
            else:
                self._emit(
                    self._processes.forked(step)
                    if step.kind == lineage.FORK
                    else self._processes.executed(step)
                )
        return notices, exits

    def _write_out(self, notices: list[Notice], exits: list[Event | None]) -> None:
        for notice in notices:
            self._record(notice)
        for event in exits:
            self._emit(event)
        self._report_losses()

    def begin_period(self) -> None:
        """Further writes to an open file are one event, until a tool call could have opened or closed."""
        self._writing.clear()

    def stay_alert(self) -> None:
        """Calls come in bursts. Between two, events are read while the agent works, and no wake-up is waited for."""
        give_up = time.monotonic() + _LONGEST_ALERT
        while time.monotonic() < min(self._alert_until, give_up):
            ready = dict(self._anything.poll(0))
            if ready.get(self.traps.fileno(), 0) & select.POLLIN:
                self.answer_trap()
            elif ready:
                self.drain()
            else:
                os.sched_yield()

    def answer_trap(self) -> None:
        """Events are written while the agent goes on, since nothing else is read meanwhile."""
        if (trap := self.traps.next()) is None:
            return
        notices, exits = self._read_queues() if self._queued.poll(0) else ([], [])
        try:
            event = self._follow(trap)
            self.traps.let_go(trap)
        finally:
            self._write_out(notices, exits)
        if event:
            self._sink.emit(event)
            self._alert_until = time.monotonic() + _ALERT

    def _follow(self, trap: Trap) -> Event | None:
        try:
            with closing(Memory(trap.thread)) as memory:
                return self._observe(trap, memory)
        except OSError as error:
            if error.errno not in _BOUND_TO_FAIL and self.traps.is_waiting(trap):
                self._sink.emit(
                    Gap("calls", f"system call {trap.number} could not be followed: {error.strerror}")
                )
        return None

    def _observe(self, trap: Trap, memory: Memory) -> Event | None:
        signature = syscalls.PATH_CALLS.get(trap.number)
        if signature is None and not calls.addresses_ip(trap, memory):
            return None
        pid = self._processes.pid_of(trap.thread)
        process = self._processes.number(pid)
        if signature is None:
            _mark(pid, trap.descriptor(0), process or 0)
        elif signature.action != "exec":
            return alterations.alteration(PathCall(trap, memory, signature), process, self._is_new)
        elif attempt := calls.exec_attempt(PathCall(trap, memory, signature)):
            self._processes.attempted(attempt)
        return None

    def _record(self, notice: Notice) -> None:
        pid, mask, status = notice.pid, notice.mask, notice.status
        if pid == os.getpid():
            self.own_opens.append(notice.path)
            return
        process, path, key = self._processes.number(pid), as_text(notice.path), (pid, notice.path)
        if stat.S_ISDIR(status.st_mode):
            self._sink.emit(List(process, path))
            return
        canary = self._canaries.get((status.st_dev, status.st_ino))
        if mask & files.OPEN and (canary or process is None or not mask & files.OPEN_EXEC):
            self._sink.emit(Open(process, path, canary))
        if mask & files.MODIFY and key not in self._writing:
            self._writing.add(key)
            self._sink.emit(Write(process, path, self._is_new(notice.path)))
        if mask & files.CLOSE_WRITE:
            if key not in self._writing:
                self._sink.emit(Writable(process, path, self._is_new(notice.path)))
            self._writing.discard(key)

    def _emit(self, event: Event | None) -> None:
        if event:
            self._sink.emit(event)

    def _report_losses(self) -> None:
        for reason in self._files.lost:
            self._sink.emit(Gap("files", f"a file event was lost: {reason}"))
        self._files.lost.clear()
        self.kernel_views.lost.clear()
        if self._lineage.overflowed:
            self._sink.emit(Gap("lineage", "process events were lost. Raise limits.queue"))
            self._lineage.overflowed = False


def _mark(pid: int, fd: int, process: int) -> None:
    """The kernel copies a socket's mark to its packets, and so tells the network which process sent them.

    The agent can't set a mark. If this fails, the traffic is still recorded, with no process.
    """
    with suppress(OSError):
        copy = kernel.copy_descriptor(pid, fd)
        try:
            kernel.mark_socket(copy, process)
        finally:
            os.close(copy)
