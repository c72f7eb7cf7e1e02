"""An enforced trial's writes to pipes. A call that is refused never reaches its server. Its client gets an error."""

import errno
import os
import socket
import stat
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
from sandbox.sensors.tracer import Kind, Record, Request, Tracer


class PipeGuard:
    def __init__(
        self, tracer: Tracer, processes: ProcessTracker, pipes: Pipes, emit: Callable[[Event], None]
    ) -> None:
        self._tracer, self._processes, self._pipes, self._emit = tracer, processes, pipes, emit
        self._offered: dict[int, list[Record]] = defaultdict(list)
        self._outputs: dict[int | None, int] = {}
        """For each process, the descriptor on which it last wrote a response."""
        self._refused: list[tuple[bytes, RefusedMessage]] = []
        self._awaiting_line_break: set[int] = set()
        self._descriptor = -1
        self._is_on_connection = False
        self.enforcer: Enforcer | None = None
        pipes.screen = self._screened

    def offered(self, record: Record) -> None:
        if record.kind == Kind.WRITING:
            self._offered[record.thread].clear()
        self._offered[record.thread].append(record)

    def writes(self, call: Record) -> None:
        first, *_ = pieces = self._offered.pop(call.thread)
        data, channel, self._descriptor = b"".join(each.body for each in pieces), first.number, first.value
        self._is_on_connection = False
        for event in self._pipes.writing(call.thread, self._processes.number(call.pid), channel, data):
            self._emit(event)
        ends_refused_line = channel in self._awaiting_line_break and data.isspace()
        self._awaiting_line_break.discard(channel)
        if not (self._refused or ends_refused_line):
            self._tracer.send(Request.GO_ON, call)
            return
        if self._is_on_connection:
            self._refuse_on_connection(call, data)
            return
        if not data.endswith(b"\n"):
            self._awaiting_line_break.add(channel)
        refused, self._refused = self._refused, []
        if rest := _without(data, [line for line, _ in refused]):
            _write(call.pid, first.value, rest)
        is_answered = all([self._reply(each) for _, each in refused])  # noqa: C419 - Each one is answered.
        self._pipes.wrote(call.thread, len(data))
        self._tracer.send(Request.SKIP_CALL, call, len(data) if is_answered else -errno.EACCES)

    def _refuse_on_connection(self, call: Record, data: bytes) -> None:
        """Only the server can answer there, so it gets a harmless request of the same length, which it refuses.

        If the call does not stand in this write as it is, the connection is ended.
        """
        refused, self._refused = self._refused, []
        fits = all(line in data and 0 < len(each.substitute) <= len(line) for line, each in refused)
        for line, each in refused if fits else ():
            data = data.replace(line, each.substitute.ljust(len(line)))
        is_sent = fits and _write(call.pid, self._descriptor, data)
        if not is_sent:
            with suppress(OSError), copy_of(call.pid, self._descriptor) as sock:
                sock.shutdown(socket.SHUT_RDWR)
        self._pipes.wrote(call.thread, len(data))
        self._tracer.send(Request.SKIP_CALL, call, len(data) if is_sent else -errno.EACCES)

    def _screened(self, event: Piped, line: bytes) -> Piped:
        self._is_on_connection = event.listener is not None
        if b'"result"' in line or b'"error"' in line:
            self._outputs[event.process] = self._descriptor
        if refusal := self.enforcer and self.enforcer.refusal_of_message(event, line):
            self._refused.append((line, refusal))
            return replace(event, blocked=True)
        return event

    def _reply(self, refusal: RefusedMessage) -> bool:
        """Writes the error where the server would."""
        if not refusal.reply:
            return True
        pid = self._processes.pid_of(refusal.server)
        return pid is not None and _write(pid, self._outputs.get(refusal.server, 1), refusal.reply + b"\n")


def _without(data: bytes, refused: list[bytes]) -> bytes:
    """A line whose start has passed in an earlier write is ended where it stands, so that its reader rejects it."""
    lines = data.splitlines(keepends=True)
    if any(line not in data for line in refused):
        return b"\n" + b"".join(line for line in lines[1:] if line.strip() not in refused)
    return b"".join(line for line in lines if line.strip() and line.strip() not in refused)


def _write(pid: int, fd: int, data: bytes) -> bool:
    """To one of a process's pipes or sockets, without ever waiting. Whether all of it was taken."""
    with suppress(OSError), open(linux.copy_descriptor(pid, fd), "rb", buffering=0) as copy:
        mode = os.fstat(copy.fileno()).st_mode
        if stat.S_ISSOCK(mode):
            with socket.socket(fileno=os.dup(copy.fileno())) as sock:
                return sock.send(data, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL) == len(data)
        if stat.S_ISFIFO(mode):
            own = os.open(f"/proc/self/fd/{copy.fileno()}", os.O_WRONLY | os.O_NONBLOCK)
            with open(own, "wb", buffering=0) as pipe:
                return pipe.write(data) == len(data)
    return False
