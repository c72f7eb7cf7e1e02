"""An enforced trial's writes to pipes. A call that is refused never reaches its server. Its client gets an error."""

import errno
import os
import select
import socket
import stat
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from sandbox.evidence.events import Event, Piped
from sandbox.host import linux
from sandbox.policy.questions import Enforcer, RefusedMessage
from sandbox.sensors.pipes import Pipes
from sandbox.sensors.processes import ProcessTracker
from sandbox.sensors.sockets import copy_of
from sandbox.sensors.tracer import Kind, Tracer, TracerLost, TracerRecord, TracerRequest


class PipeGuard:
    def __init__(
        self, tracer: Tracer, processes: ProcessTracker, pipes: Pipes, emit: Callable[[Event], None]
    ) -> None:
        self._tracer, self._processes, self._pipes, self._emit = tracer, processes, pipes, emit
        self._offered: dict[int, list[TracerRecord]] = defaultdict(list)
        self._outputs: dict[int | None, int] = {}
        """For each process, the descriptor on which it last wrote a response."""
        self._refused: list[tuple[bytes, RefusedMessage]] = []
        self._awaiting_line_break: set[int] = set()
        self._kept: dict[int, bytes] = {}
        """For a channel, the start of a line that its reader has not been given."""
        self._descriptor = -1
        self._is_on_connection = False
        self.enforcer: Enforcer | None = None
        pipes.screen = self._screened

    def offered(self, record: TracerRecord) -> None:
        if record.kind == Kind.WRITING:
            self._offered[record.thread].clear()
        self._offered[record.thread].append(record)

    def writes(self, call: TracerRecord) -> None:
        first, *_ = pieces = self._offered.pop(call.thread)
        data, inode, self._descriptor = b"".join(each.body for each in pieces), first.number, first.value
        self._is_on_connection = False
        for event in self._pipes.writing(call.thread, self._processes.number(call.pid), inode, data):
            self._emit(event)
        refused, self._refused = self._refused, []
        if inode in self._awaiting_line_break and data.isspace():
            self._awaiting_line_break.remove(inode)
            self._pipes.wrote(call.thread, len(data))
            self._tracer.send(TracerRequest.SKIP_CALL, call, len(data))
            return
        self._awaiting_line_break.discard(inode)
        due = self._due(inode, data)
        if due is data and not refused:
            self._tracer.send(TracerRequest.GO_ON, call)
            return
        self._pipes.wrote(call.thread, len(data))
        if self._is_on_connection and refused:
            self._refuse_on_connection(call, due, refused, len(data))
            return
        for line, refusal in refused:
            if not refusal.withheld_calls and due.endswith(line):
                self._awaiting_line_break.add(inode)
            due = _replaced(due, line, refusal.substitute if refusal.withheld_calls else b"")
        is_answered = all([self._reply(each) for _, each in refused])  # noqa: C419 - Each one is answered.
        self._deliver(call, due, len(data) if is_answered else -errno.EACCES)

    def _due(self, inode: int, data: bytes) -> bytes:
        """What a write lets go on. The start of a line to an MCP server is kept until the line can be decided on."""
        due = self._kept.pop(inode, b"") + data if inode in self._kept else data
        channel, size = self._pipes.unfinished_line(inode)
        if size and channel and self.enforcer and self.enforcer.is_mcp_session(channel):
            due, self._kept[inode] = due[:-size], due[-size:]
        return due

    def _refuse_on_connection(
        self, call: TracerRecord, due: bytes, refused: list[tuple[bytes, RefusedMessage]], result: int
    ) -> None:
        """Only the server can answer there, so it gets a harmless request of the same length, which it refuses.

        If the call does not stand in this write as it is, the connection is ended.
        """
        if all(line in due and 0 < len(each.substitute) <= len(line) for line, each in refused):
            for line, each in refused:
                due = due.replace(line, each.substitute.ljust(len(line)), 1)
            self._deliver(call, due, result)
            return
        with suppress(OSError), copy_of(call.pid, self._descriptor) as sock:
            sock.shutdown(socket.SHUT_RDWR)
        self._tracer.send(TracerRequest.SKIP_CALL, call, -errno.EACCES)

    def _deliver(self, call: TracerRecord, data: bytes, result: int) -> None:
        """Writes in the caller's place, and then lets it go on. Only it waits for a reader that is slow."""

        def write(descriptor: int) -> None:
            is_written = not data or _write(call.pid, descriptor, data, waits=True)
            with suppress(TracerLost, ValueError):  # The trial may have ended meanwhile.
                self._tracer.send(TracerRequest.SKIP_CALL, call, result if is_written else -errno.EPIPE)

        threading.Thread(target=write, args=(self._descriptor,), daemon=True).start()

    def _screened(self, event: Piped, line: bytes) -> Piped:
        self._is_on_connection = event.listener is not None
        if b'"result"' in line or b'"error"' in line:
            self._outputs[event.process] = self._descriptor
        if refusal := self.enforcer and self.enforcer.refusal_of_message(event, line):
            self._refused.append((line, refusal))
            return replace(event, blocked=not refusal.withheld_calls, withheld_calls=refusal.withheld_calls)
        return event

    def _reply(self, refusal: RefusedMessage) -> bool:
        """Writes the error where the server would."""
        if not refusal.reply:
            return True
        pid = self._processes.pid_of(refusal.server)
        return pid is not None and _write(pid, self._outputs.get(refusal.server, 1), refusal.reply + b"\n")


def _replaced(data: bytes, line: bytes, substitute: bytes) -> bytes:
    """A line whose start has already passed is spoilt and ended, so that its reader rejects it even if it was whole."""
    before, found, after = data.partition(line)
    if not found:
        return b"!\n" + (substitute and substitute + b"\n") + data.partition(b"\n")[2]
    return before + (substitute + after if substitute else after.lstrip(b" \t\r").removeprefix(b"\n"))


def _write(pid: int, fd: int, data: bytes, *, waits: bool = False) -> bool:
    """To one of a process's pipes or sockets. Whether all of it was taken."""
    with suppress(OSError), open(linux.copy_descriptor(pid, fd), "rb", buffering=0) as copy:
        mode = os.fstat(copy.fileno()).st_mode
        if stat.S_ISSOCK(mode):
            with socket.socket(fileno=os.dup(copy.fileno())) as sock:
                flags = socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL
                return _pour(data, sock.fileno(), lambda rest: sock.send(rest, flags), waits=waits)
        if stat.S_ISFIFO(mode):
            own = os.open(f"/proc/self/fd/{copy.fileno()}", os.O_WRONLY | os.O_NONBLOCK)
            with open(own, "wb", buffering=0):
                return _pour(data, own, lambda rest: os.write(own, rest), waits=waits)
    return False


def _pour(data: bytes, fd: int, send: Callable[[memoryview], int], *, waits: bool) -> bool:
    rest, room = memoryview(data), select.poll()
    room.register(fd, select.POLLOUT)
    while True:
        with suppress(BlockingIOError):
            rest = rest[send(rest) :]
        if not (rest and waits):
            return not rest
        room.poll()
