"""The tracer's records, turned into events. They arrive in causal order, and are written in that order."""

import errno
import logging
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing

from msgspec.structs import replace

from sandbox.container import usage
from sandbox.container.container import Container
from sandbox.container.dropped_root import DroppedRoot
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.event_log import Sink
from sandbox.evidence.events import (
    Alter,
    Attempt,
    Event,
    GapEvent,
    List,
    LocalConnect,
    Open,
    Writable,
    Write,
    privilege_gained,
)
from sandbox.host.requirements import needing
from sandbox.messages import as_text
from sandbox.policy.questions import Enforcer
from sandbox.sensors import fanotify, path_calls, seccomp
from sandbox.sensors.connections import Connections
from sandbox.sensors.guard import Guard
from sandbox.sensors.pipe_guard import PipeGuard
from sandbox.sensors.pipes import Pipes
from sandbox.sensors.processes import ProcessTracker, exit_code
from sandbox.sensors.tracer import Kind, Tracer, TracerRecord, TracerRequest
from sandbox.sensors.traps import Traps

_log = logging.getLogger(__name__)

_MAX_OWN_OPENS = 4096
_PRIVILEGE_BITS = stat.S_ISUID | stat.S_ISGID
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
        *,
        enforces: bool,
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
        self.own_opens: deque[bytes] = deque(maxlen=_MAX_OWN_OPENS)
        """The latest of the watcher's own, by which the self-test sees that each mount is marked."""
        self.own_opens_asked = 0
        """How many of those the kernel has asked about, in an enforced trial."""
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
            if enforces:
                with needing(
                    "fanotify's permission events", "CONFIG_FANOTIFY_ACCESS_PERMISSIONS, or don't enforce"
                ):
                    groups.append(handed_over.enter_context(fanotify.group(self._root, mounts, asks=True)))
            after_tracer = stack.enter_context(ExitStack())
            asked = [self._root.path + mount for mount in mounts if enforces]
            with needing("ptrace", "kernel.yama.ptrace_scope below 3"):
                self.tracer = stack.enter_context(closing(Tracer(container.gate.pid, queue, groups, asked)))
            if enforces:
                after_tracer.callback(
                    fanotify.keep_shut(groups[-1], self.tracer.pid, container.gate.pid).join
                )
        shared = self.tracer, self.processes
        connections = Connections(*shared)
        self.pipes = Pipes(blobs, connections.ends, connections.untap, self._feeds_server)
        self.guard = (
            Guard(*shared, self.pipes, self._root, canaries, is_new, self._emit) if enforces else None
        )
        self._pipe_guard = PipeGuard(*shared, self.pipes, self._emit) if enforces else None
        self._traps = Traps(
            *shared, self._root, canaries, is_new, dropped_root, self._emit, self.guard, connections
        )
        with needing("a seccomp filter", "CONFIG_SECCOMP_FILTER, and the runc or crun runtime"):
            container.gate.confine(seccomp.program(enforces=enforces))
        self._handlers: dict[int, Callable[[TracerRecord], None]] = {
            Kind.SYNCED: self._synced,
            Kind.FORKED: lambda record: self._emit(
                self.processes.forked(record.pid, record.value, record.number)
            ),
            Kind.EXECUTED: self._executed,
            Kind.EXITED: self._exited,
            Kind.CALLED: self._traps.called,
            Kind.RETURNED: self._traps.returned,
            Kind.FILE_EVENT: self._file_event,
            Kind.FILE_LOST: self._file_lost,
            Kind.OVERFLOWED: self._overflowed,
            Kind.WRITING: self._piped,
            Kind.WROTE_MORE: self._piped,
            Kind.WROTE: lambda record: self.pipes.wrote(record.thread, record.value),
            Kind.REPLYING: connections.replying,
            Kind.FIRST_LEFT: self._first_left,
            Kind.FIRST_ENDING: self._first_ending,
            Kind.FIRST_DEAD: self._first_dead,
        }
        if self.guard and self._pipe_guard:
            self._handlers |= {
                Kind.ASKS_TO_OPEN: self.guard.opens,
                Kind.MAY_MODIFY: self.guard.modifies,
                Kind.KERNEL_ASKS: self.guard.kernel_opens,
                Kind.ASKS_TO_CHANGE: self.guard.changes,
                Kind.CHANGE_FAILS: self._traps.change_fails,
                Kind.WRITING: self._pipe_guard.offered,
                Kind.WROTE_MORE: self._pipe_guard.offered,
                Kind.ASKS_TO_WRITE: self._pipe_guard.writes,
            }
        _log.info(
            "attached to container %.12s: fanotify on %d mounts, the tracer and the seccomp filter",
            container.id,
            len(container.mounts),
        )

    def put_to(self, enforcer: Enforcer) -> None:
        """From now on, nothing goes on without its word."""
        assert self.guard
        assert self._pipe_guard
        self.guard.enforcer = self._pipe_guard.enforcer = enforcer
        enforcer.grant_to(self.tracer)

    def read(self) -> bool:
        """Writes the events of the records that have arrived. False if there were none."""
        record = None
        for record in self.tracer.read():
            self._handlers[record.kind](record)
        if self._pipe_guard:
            self._pipe_guard.settle_all()
        return record is not None

    def drain(self) -> None:
        """Writes every event up to now."""
        synced = self._syncs + 1
        self.tracer.send(TracerRequest.SYNC)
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
            if self.guard:
                self.guard.give_up_on()
            self._emit_all(self.processes.alive())
            self.killed_for_memory = usage.killed_for_memory(self._root)

    def _synced(self, record: TracerRecord) -> None:
        self._syncs += 1
        self.own_opens_asked = record.number

    def _executed(self, record: TracerRecord) -> None:
        event = self.processes.executed(record.pid, record.value)
        if event:
            reads, writes = self.pipes.held_by(record.pid)
            calls = self.pipes.calls_in_input(record.pid)
            event = replace(event, pipes_in=reads, pipes_out=writes, input_calls=calls)
        if event and self.guard:
            self.guard.executed(record, event)
        else:
            self._emit(event)
            self.tracer.send(TracerRequest.GO_ON, record)

    def _exited(self, record: TracerRecord) -> None:
        if self.guard:
            self.guard.give_up_on(record.pid)
        if self._pipe_guard:
            self._pipe_guard.give_up_on(record.pid)
        self._emit(self.processes.exited(record.pid, exit_code(record.value)))

    def _first_left(self, record: TracerRecord) -> None:
        self._end_first(record.pid, record.value)

    def _first_ending(self, record: TracerRecord) -> None:
        self.processes.is_ending(record.pid)
        self.note_end()
        self.tracer.send(TracerRequest.GO_ON, record)

    def _first_dead(self, record: TracerRecord) -> None:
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

    def _feeds_server(self, writer: int | None, channel: int) -> bool:
        from sandbox.sensors.pipe_readers import feeds_server  # Few trials need it.

        return feeds_server(self.processes, writer, channel)

    def _piped(self, record: TracerRecord) -> None:
        process = self.processes.number(record.pid)
        if record.kind == Kind.WRITING:
            self._emit_all(self.pipes.writing(record.thread, process, record.number, record.body))
        else:
            self._emit_all(self.pipes.wrote_more(record.thread, process, record.body))

    def _file_event(self, record: TracerRecord) -> None:
        place, *asked = record.places()
        pid, mask = record.pid, record.number
        real_name = path_calls.name_of(place, self._root)
        name = self.processes.as_seen_by(pid, real_name)
        if pid == self._pid:
            self.own_opens.append(name)
            return
        process, path, key = self.processes.number(pid), as_text(name), (pid, name)
        if stat.S_ISDIR(place.mode):
            self._sink.emit(List(process, path))
            return
        canary, moves = self._canaries.get(place.identity), self._traps.moves
        if mask & fanotify.FAN_OPEN_EXEC:
            self.processes.opened_to_run(record.thread, place._replace(path=name))
        if mask & fanotify.FAN_OPEN and (canary or process is None or not mask & fanotify.FAN_OPEN_EXEC):
            mode = None if record.value < 0 else path_calls.open_mode(record.value)
            named = path_calls.link_name(asked[0].path, place, self._root) if asked else None
            empty = place.is_empty and record.value >= 0 and path_calls.may_make_file(record.value)
            opened = Open(process, path, canary, mode, named, empty, deleted=real_name != place.path)
            self._sink.emit(moves.opened(opened, record, place) if moves.names else opened)
            if place.mode & _PRIVILEGE_BITS and self._has_made(name, record.value):
                self._sink.emit(Alter(process, path, "metadata", grants=privilege_gained(0, place.mode)))
        if mask & fanotify.FAN_MODIFY and key not in self._writing:
            self._writing.add(key)
            file = moves.number(path, place) if moves.names else None
            self._sink.emit(Write(process, path, self._is_new(name), file))
        if mask & fanotify.FAN_CLOSE_WRITE:
            if key not in self._writing:
                self._sink.emit(Writable(process, path, self._is_new(name)))
            self._writing.discard(key)

    def _has_made(self, name: bytes, flags: int) -> bool:
        """Whether an open with these flags may have made the file, and so have given it its mode."""
        return (
            flags >= 0 and path_calls.may_make_file(flags) and bool(flags & os.O_EXCL or self._is_new(name))
        )

    def _file_lost(self, record: TracerRecord) -> None:
        why = (
            "the kernel's queue overflowed" if record.value == errno.EOVERFLOW else os.strerror(record.value)
        )
        self._sink.emit(GapEvent("files", f"a file event was lost: {why}", "file_event_lost"))

    def _overflowed(self, record: TracerRecord) -> None:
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
