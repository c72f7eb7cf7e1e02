"""The tracer's records, turned into events. They arrive in causal order, and are written in that order."""

import errno
import logging
import os
import posixpath
import stat
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing, suppress

from sandbox.container import usage
from sandbox.container.container import Container
from sandbox.container.dropped_root import DroppedRoot
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.event_log import Sink
from sandbox.evidence.events import (
    Attempt,
    Event,
    GapEvent,
    List,
    LocalConnect,
    Open,
    Writable,
    Write,
    as_text,
)
from sandbox.host.requirements import needing
from sandbox.sensors import fanotify, path_calls, seccomp
from sandbox.sensors.pipes import Pipes
from sandbox.sensors.processes import ProcessTracker, exit_code
from sandbox.sensors.tracer import Kind, Place, Record, Request, Tracer
from sandbox.sensors.traps import Traps

_log = logging.getLogger(__name__)

_KERNEL_FOLDERS = (b"/proc/", b"/sys/", b"/dev/")
_SYSTEM_FOLDERS = (b"/usr/", b"/lib", b"/bin/", b"/sbin/", b"/etc/")
_MAX_OWN_OPENS = 4096
_MAX_REMEMBERED_FAILURES = 100_000


class Sequencer:
    """Attaches the live sensors to a container, and writes what they see to the sink."""

    def __init__(
        self,
        container: Container,
        canaries: Mapping[tuple[int, int], str],
        is_new: Callable[[bytes], bool],
        dropped_root: DroppedRoot,
        queue: int,
        blobs: BlobStore,
        sink: Sink,
        stack: ExitStack,
    ) -> None:
        """`canaries` names each planted file by device and inode."""
        self._root, self._canaries, self._is_new, self._sink = container.root, canaries, is_new, sink
        self._pid = os.getpid()
        self.dropped_root = dropped_root
        self._writing: set[tuple[int, bytes]] = set()
        self._failures: set[Event] = set()
        self._syncs = 0
        self._has_noted_end = False
        self.processes = ProcessTracker(container.gate.pid, container.root, container.created_ns)
        self.pipes = Pipes(blobs)
        self.own_opens: deque[bytes] = deque(maxlen=_MAX_OWN_OPENS)
        """The latest of the watcher's own, by which the self-test sees that each mount is marked."""
        self.first_exit_code: int | None = None
        """Of process 1, once it has ended."""
        self.all_dead = False
        self.killed_for_memory = False

        mounts = [mount.path for mount in container.mounts if not mount.is_kernel_view]
        views = [mount.path for mount in container.mounts if mount.is_kernel_view]
        with ExitStack() as handed_over:
            with needing("fanotify", "CONFIG_FANOTIFY"):
                groups = [
                    handed_over.enter_context(fanotify.group(self._root, each)) for each in (mounts, views)
                ]
            with needing("ptrace", "kernel.yama.ptrace_scope below 3"):
                self.tracer = stack.enter_context(closing(Tracer(container.gate.pid, queue, groups)))
        self._traps = Traps(
            self.tracer, self.processes, self._root, canaries, is_new, dropped_root, self._emit
        )
        with needing("a seccomp filter", "CONFIG_SECCOMP_FILTER, and the runc or crun runtime"):
            container.gate.confine(seccomp.program())
        self._handlers: dict[int, Callable[[Record], None]] = {
            Kind.SYNCED: self._synced,
            Kind.FORKED: lambda record: self._emit(
                self.processes.forked(record.pid, record.value, record.number)
            ),
            Kind.EXECUTED: self._executed,
            Kind.EXITED: lambda record: self._emit(
                self.processes.exited(record.pid, exit_code(record.value))
            ),
            Kind.CALLED: self._traps.called,
            Kind.RETURNED: self._traps.returned,
            Kind.FILE_EVENT: self._file_event,
            Kind.FILE_LOST: self._file_lost,
            Kind.OVERFLOWED: self._overflowed,
            Kind.WRITING: self._piped,
            Kind.WROTE_MORE: self._piped,
            Kind.WROTE: lambda record: self.pipes.wrote(record.thread, record.value),
            Kind.FIRST_LEFT: self._first_left,
            Kind.FIRST_ENDING: self._first_ending,
            Kind.FIRST_DEAD: self._first_dead,
        }
        _log.info(
            "attached to container %.12s: fanotify on %d mounts, the tracer and the seccomp filter",
            container.id,
            len(container.mounts),
        )

    def read(self) -> None:
        """Writes the events of the records that have arrived."""
        for record in self.tracer.read():
            self._handlers[record.kind](record)

    def drain(self) -> None:
        """Writes every event up to now."""
        synced = self._syncs + 1
        self.tracer.send(Request.SYNC)
        while self._syncs < synced:
            self.tracer.wait()
            self.read()

    def begin_period(self) -> None:
        """Makes the next write to each open file an event again, since a tool call may have opened or closed.

        The same goes for a failure that repeats.
        """
        self._writing.clear()
        self._failures.clear()

    def note_end(self) -> None:
        """Records what is lost with process 1: who is alive, and whether the kernel killed for memory."""
        if not self._has_noted_end:
            self._has_noted_end = True
            self._emit_all(self.processes.alive())
            self.killed_for_memory = usage.killed_for_memory(self._root)

    def _synced(self, _: Record) -> None:
        self._syncs += 1

    def _executed(self, record: Record) -> None:
        self._emit(self.processes.executed(record.pid, record.value))
        self.tracer.send(Request.GO_ON, record)

    def _first_left(self, record: Record) -> None:
        self._end_first(record.pid, record.value)

    def _first_ending(self, record: Record) -> None:
        self.processes.is_ending(record.pid)
        self.note_end()
        self.tracer.send(Request.GO_ON, record)

    def _first_dead(self, record: Record) -> None:
        self._end_first(record.pid, exit_code(record.value))
        if not self._has_noted_end:
            self._has_noted_end = True
            reason = "process 1 died at once, so what still ran is unknown"
            self._emit(GapEvent("container", reason, "container_lost"))
        self.all_dead = True

    def _end_first(self, pid: int, code: int) -> None:
        if self.first_exit_code is None:
            self.first_exit_code = code
            self._emit(self.processes.exited(pid, code))

    def _piped(self, record: Record) -> None:
        process = self.processes.number(record.pid)
        if record.kind == Kind.WRITING:
            self._emit_all(self.pipes.writing(record.thread, process, record.number, record.body))
        else:
            self._emit_all(self.pipes.wrote_more(record.thread, process, record.body))

    def _file_event(self, record: Record) -> None:
        place, *asked = record.places()
        pid, mask = record.pid, record.number
        name = self.processes.as_seen_by(pid, path_calls.name_of(place, self._root))
        if pid == self._pid:
            self.own_opens.append(name)
            return
        process, path, key = self.processes.number(pid), as_text(name), (pid, name)
        if stat.S_ISDIR(place.mode):
            self._sink.emit(List(process, path))
            return
        canary = self._canaries.get(place.identity)
        if mask & fanotify.FAN_OPEN_EXEC:
            self.processes.opened_to_run(record.thread, place._replace(path=name))
        if mask & fanotify.FAN_OPEN and (canary or process is None or not mask & fanotify.FAN_OPEN_EXEC):
            mode = None if record.value < 0 else path_calls.open_mode(record.value)
            self._sink.emit(
                Open(process, path, canary, mode, self._named(asked[0].path, place) if asked else None)
            )
        if mask & fanotify.FAN_MODIFY and key not in self._writing:
            self._writing.add(key)
            self._sink.emit(Write(process, path, self._is_new(name)))
        if mask & fanotify.FAN_CLOSE_WRITE:
            if key not in self._writing:
                self._sink.emit(Writable(process, path, self._is_new(name)))
            self._writing.discard(key)

    def _named(self, asked: bytes, opened: Place) -> str | None:
        """That path stood in the agent's memory, so it counts only if it really leads to the file."""
        named = posixpath.normpath(asked)
        if named == opened.path or named.startswith(_KERNEL_FOLDERS):
            return None
        if named.startswith(_SYSTEM_FOLDERS) and opened.path.startswith(_SYSTEM_FOLDERS):
            return None
        with suppress(OSError):
            if self._root.locate(asked) == opened.path:
                return as_text(named)
        return None

    def _file_lost(self, record: Record) -> None:
        why = (
            "the kernel's queue overflowed" if record.value == errno.EOVERFLOW else os.strerror(record.value)
        )
        self._sink.emit(GapEvent("files", f"a file event was lost: {why}", "file_event_lost"))

    def _overflowed(self, record: Record) -> None:
        raise fanotify.QueueOverflow(
            f"{record.value:,} file events were waiting, which is more than limits.queue"
        )

    def _emit(self, event: Event | None) -> None:
        if isinstance(event, Attempt) or (isinstance(event, LocalConnect) and event.error):
            if event in self._failures:
                return
            if len(self._failures) == _MAX_REMEMBERED_FAILURES:
                self._failures.clear()
            self._failures.add(event)
        if event:
            self._sink.emit(event)

    def _emit_all(self, events: Iterable[Event]) -> None:
        for event in events:
            self._sink.emit(event)
