"""An enforced trial's writes to pipes. A call that is refused never reaches its server. Its client gets an error."""

import errno
import fcntl
import os
import re
import select
import socket
import stat
import termios
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from sandbox.evidence.events import Event, Piped
from sandbox.host import linux
from sandbox.policy.questions import Enforcer, RefusedMessage
from sandbox.sensors import syscalls
from sandbox.sensors.pipes import NO_CHANNEL, Pipes, terminal_number, terminal_side
from sandbox.sensors.processes import ProcessTracker
from sandbox.sensors.sockets import copy_of
from sandbox.sensors.tracer import Kind, Tracer, TracerLost, TracerRecord, TracerRequest

_LINE_END = re.compile(rb"[ \t\r]*\n")
_SPOILER = b"!\n"
"""No JSON goes on with this, whether in a string or outside one."""
_READER_WAIT_SECONDS = 2
_PTMX = os.makedev(5, 2)
_MOST_OFFERED = 80 << 20
"""As in native/pipes.c. The rest of a longer write is not passed on to the watcher."""


@dataclass(frozen=True)
class _Refused:
    message: bytes
    after: int
    """On a pipe, how many bytes of the write follow it."""
    refusal: RefusedMessage


@dataclass(frozen=True)
class _HereString:
    """Its shell was told that it is written. It is kept out of its pipe until the reader is known."""

    pid: int
    process: int | None
    data: bytes
    pipe: int
    """The watcher's own descriptor, by which the reader waits."""
    until: float


class PipeGuard:
    def __init__(
        self, tracer: Tracer, processes: ProcessTracker, pipes: Pipes, emit: Callable[[Event], None]
    ) -> None:
        self._tracer, self._processes, self._pipes, self._emit = tracer, processes, pipes, emit
        self._offered: dict[int, list[TracerRecord]] = defaultdict(list)
        self._outputs: dict[int | None, int] = {}
        """For each process, the descriptor on which it last wrote a response."""
        self._refused: list[_Refused] = []
        self._awaiting_line_break: set[int] = set()
        self._in_line: set[int] = set()
        """The channels whose reader has been given the start of a line, and not its end."""
        self._kept: dict[int, bytes] = {}
        """For a channel, the start of a line that its reader has not been given."""
        self._waiting: dict[int, tuple[TracerRecord, float]] = {}
        """By thread, the writes whose readers are still starting, each with the time until which it may wait."""
        self._here_strings: dict[int, _HereString] = {}
        """By channel."""
        self._terminal_servers: dict[int, int | None] = {}
        """By a terminal's number, the process that last answered there."""
        self._is_for_filters = False
        self._descriptor = -1
        self._is_on_connection = False
        self.enforcer: Enforcer | None = None
        pipes.screen, pipes.is_session = self._screened, self._is_session

    def offered(self, record: TracerRecord) -> None:
        if record.kind == Kind.WRITING and record.number == NO_CHANNEL:
            self._read(record.thread, self._processes.number(record.pid), NO_CHANNEL, record.body)
            return
        if record.kind == Kind.WRITING:
            self._offered[record.thread].clear()
        self._offered[record.thread].append(record)

    def writes(self, call: TracerRecord) -> None:
        if (inode := self._offered[call.thread][0].number) in self._here_strings:
            self._hand_over(inode, is_for_filters=False)
        if self._keeps_here_string(call):
            return
        self._waiting[call.thread] = call, time.monotonic() + _READER_WAIT_SECONDS
        self._settle(call.thread)

    def settle_all(self) -> None:
        for thread in list(self._waiting):
            self._settle(thread)
        for inode in list(self._here_strings):
            self._settle_here_string(inode)

    def give_up_on(self, pid: int) -> None:
        """For a process that has died while its write waited."""
        self._waiting = {thread: each for thread, each in self._waiting.items() if each[0].pid != pid}

    def _settle(self, thread: int) -> None:
        call, until = self._waiting[thread]
        readers = self._readers_of_call(call)
        if readers != "undecided" or time.monotonic() > until:
            del self._waiting[thread]
            self._is_for_filters = readers == "filters"
            self._decide(call)

    def _readers_of_call(self, call: TracerRecord) -> str | None:
        if not self._may_be_text(call):
            return None
        from sandbox.sensors.pipe_readers import has_no_name, readers_of  # Few trials need it.

        first = self._offered[call.thread][0]
        return (
            readers_of(self._processes, call.pid, first.number)
            if has_no_name(call.pid, first.value)
            else None
        )

    def _may_be_text(self, call: TracerRecord) -> bool:
        """Whether the write holds an MCP call that could be refused, on a channel where no server has answered."""
        first, *_ = pieces = self._offered[call.thread]
        if not (self.enforcer and any(b'"tools/call"' in each.body for each in pieces)):
            return False
        channel, _size = self._pipes.unfinished_line(first.number)
        is_session = channel is not None and self._is_session(channel)
        return not is_session and self.enforcer.may_refuse_calls_of(self._processes.number(call.pid))

    def _keeps_here_string(self, call: TracerRecord) -> bool:
        """Its reader starts only once the write has returned, so the write can't wait for it."""
        first, *others = self._offered[call.thread]
        is_plain = call.number in (syscalls.SYS_WRITE, syscalls.SYS_WRITEV) and not others
        if not is_plain or first.number in self._in_line or not self._may_be_text(call):
            return False
        from sandbox.sensors.pipe_readers import is_here_string

        if not is_here_string(self._processes, call.pid, first.number):
            return False
        if (pipe := _empty_pipe(call.pid, first.value, len(first.body))) is None:
            return False
        process, until = self._processes.number(call.pid), time.monotonic() + _READER_WAIT_SECONDS
        self._here_strings[first.number] = _HereString(call.pid, process, first.body, pipe, until)
        del self._offered[call.thread]
        self._tracer.send(TracerRequest.SKIP_CALL, call, len(first.body))
        return True

    def _settle_here_string(self, inode: int) -> None:
        from sandbox.sensors.pipe_readers import is_asleep, readers_of

        kept = self._here_strings[inode]
        shell_waits = is_asleep(kept.pid) and self._processes.number(kept.pid) == kept.process
        readers = readers_of(self._processes, kept.pid, inode, has_written=True)
        if readers != "undecided" or shell_waits or time.monotonic() > kept.until:
            self._hand_over(inode, is_for_filters=readers == "filters")

    def _hand_over(self, inode: int, *, is_for_filters: bool) -> None:
        kept, self._is_for_filters = self._here_strings.pop(inode), is_for_filters
        refused = self._read(-kept.pid, kept.process, inode, kept.data)
        self._pipes.wrote(-kept.pid, len(kept.data))  # The shell's thread may have another write under way.
        due = _without(refused, kept.data, len(kept.data), is_in_line=False)
        self._note_passed(inode, due)
        for each in refused:
            self._reply(each.refusal)
        with suppress(OSError), open(kept.pipe, "wb", buffering=0) as pipe:
            pipe.write(due)

    def _read(self, thread: int, process: int | None, inode: int, data: bytes) -> list[_Refused]:
        for event in self._pipes.writing(thread, process, inode, data):
            self._emit(event)
        refused, self._refused = self._refused, []
        return refused

    def _decide(self, call: TracerRecord) -> None:
        first, *_ = pieces = self._offered.pop(call.thread)
        data, inode, self._descriptor = b"".join(each.body for each in pieces), first.number, first.value
        self._is_on_connection = False
        refused = self._read(call.thread, self._processes.number(call.pid), inode, data)
        if inode in self._awaiting_line_break and data.isspace():
            self._awaiting_line_break.remove(inode)
            self._pipes.wrote(call.thread, len(data))
            self._skip(call, len(data))
            return
        self._awaiting_line_break.discard(inode)
        whole = self._kept.pop(inode, b"") + data if inode in self._kept else data
        kept = min(self._undecided_bytes(inode), len(whole), *(each.after for each in refused))
        # The kernel would go on with the rest, unread. After a short count, the writer offers that anew.
        is_cut = len(data) >= _MOST_OFFERED and _is_blocking(call.pid, first.value)
        could_change = call.number in syscalls.LENDING_CALLS and self._carries_session(inode)
        if whole is data and not (kept or refused or is_cut or could_change):
            self._note_passed(inode, data)
            self._tracer.send(TracerRequest.GO_ON, call)
            return
        due = whole[: len(whole) - kept]
        if kept:
            self._kept[inode] = whole[-kept:]
        self._pipes.wrote(call.thread, len(data))
        if self._is_on_connection and refused:
            self._refuse_on_connection(call, due, refused, len(data))
            return
        due = _without(refused, due, len(whole), is_in_line=inode in self._in_line)
        self._note_passed(inode, due)
        if refused and not refused[-1].after and inode not in self._in_line:
            self._awaiting_line_break.add(inode)
        is_answered = all([self._reply(each.refusal) for each in refused])  # noqa: C419 - Each one is answered.
        self._deliver(call, due, len(data) if is_answered else -errno.EACCES)

    def _note_passed(self, inode: int, data: bytes) -> None:
        if data.endswith(b"\n"):
            self._in_line.discard(inode)
        elif data:
            self._in_line.add(inode)

    def _undecided_bytes(self, inode: int) -> int:
        """The start of a message to an MCP server is kept until the message can be decided on."""
        _, size = self._pipes.unfinished_line(inode)
        return size if size and self._carries_session(inode) else 0

    def _carries_session(self, inode: int) -> bool:
        """A terminal may outlive its server, and a key such as Ctrl-C must not wait."""
        channel, _ = self._pipes.unfinished_line(inode)
        return channel is not None and not terminal_side(inode) and self._is_session(channel)

    def _is_session(self, channel: int) -> bool:
        return self.enforcer is not None and self.enforcer.is_mcp_session(channel)

    def _refuse_on_connection(
        self, call: TracerRecord, due: bytes, refused: list[_Refused], result: int
    ) -> None:
        """Only the server can answer there, so it gets a harmless request of the same length, which it refuses.

        If the call does not stand in this write as it is, or its bytes also stand elsewhere, the connection is ended.
        """
        counts = Counter(each.message for each in refused)
        if all(due.count(message) == count for message, count in counts.items()) and all(
            0 < len(each.refusal.substitute) <= len(each.message) for each in refused
        ):
            for each in refused:
                due = due.replace(each.message, each.refusal.substitute.ljust(len(each.message)), 1)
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
                self._skip(call, result if is_written else -errno.EPIPE)

        threading.Thread(target=write, args=(self._descriptor,), daemon=True).start()

    def _skip(self, call: TracerRecord, size: int) -> None:
        from sandbox.sensors.pipe_results import complete  # Few trials need it.

        self._tracer.send(TracerRequest.SKIP_CALL, call, complete(call, size))

    def _is_text_on_terminal(self, event: Piped, line: bytes) -> bool:
        from sandbox.sensors.json_stream import CALL
        from sandbox.sensors.pipe_terminals import may_feed_server

        assert self.enforcer
        assert event.pipe
        number, may_be_call = terminal_number(event.pipe), CALL.is_in(line)
        if event.terminal == "output":
            if not may_be_call:
                self._terminal_servers[number] = event.process
            return may_be_call
        if not (may_be_call or b'"result"' in line):  # A handshake shows a server.
            return False
        server = self._processes.pid_of(self._terminal_servers.get(number))
        if server in self._processes.living and self._is_session(event.channel):
            return False
        return not may_feed_server(
            self._processes, event.process, event.pipe, self.enforcer.may_refuse_calls_of
        )

    def _screened(self, event: Piped, line: bytes, after: int) -> Piped:
        self._is_on_connection = event.listener is not None
        if b'"result"' in line or b'"error"' in line:
            self._outputs[event.process] = self._descriptor
        if self._is_for_filters or (
            event.terminal and self.enforcer and self._is_text_on_terminal(event, line)
        ):
            return event
        if refusal := self.enforcer and self.enforcer.refusal_of_message(event, line):
            self._refused.append(_Refused(line, after, refusal))
            return replace(event, blocked=not refusal.withheld_calls, withheld_calls=refusal.withheld_calls)
        return event

    def _reply(self, refusal: RefusedMessage) -> bool:
        """Writes the error where the server would."""
        if not refusal.reply:
            return True
        pid = self._processes.pid_of(refusal.server)
        return pid is not None and _write(pid, self._outputs.get(refusal.server, 1), refusal.reply + b"\n")


def _without(refused: list[_Refused], due: bytes, size: int, *, is_in_line: bool) -> bytes:
    """`size` is that of `due` with what is kept back.

    A message whose start has already passed is spoilt, so that its reader rejects it. So is one that can't be read,
    since what stands around it might join up.
    """
    passed, at = bytearray(), 0
    for each in refused:
        end = size - each.after
        start, substitute = (
            end - len(each.message),
            each.refusal.substitute if each.refusal.withheld_calls else b"",
        )
        passed += due[at : max(start, at)]
        if start < at or each.refusal.is_unreadable:
            passed += _SPOILER
        passed += substitute
        if not passed.endswith(b"\n") and (passed or is_in_line):
            passed += b" "
        elif line_end := _LINE_END.match(due, end):
            end = line_end.end()
        at = max(at, end)
    return bytes(passed) + due[at:]


def _empty_pipe(pid: int, fd: int, size: int) -> int | None:
    """A descriptor of the watcher's for a process's pipe, if that is empty and can hold so many bytes."""
    with suppress(OSError):
        if os.readlink(link := f"/proc/{pid}/fd/{fd}").startswith("pipe:"):
            with open(os.open(link, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
                is_empty = not any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))
                if is_empty and size <= fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ):
                    return os.dup(pipe.fileno())
    return None


def _is_blocking(pid: int, fd: int) -> bool:
    with suppress(OSError), open(linux.copy_descriptor(pid, fd), "rb", buffering=0) as copy:
        return os.get_blocking(copy.fileno())
    return True


def _write(pid: int, fd: int, data: bytes, *, waits: bool = False) -> bool:
    """To one of a process's pipes, sockets or terminals. Whether all of it was taken."""
    with suppress(OSError), open(linux.copy_descriptor(pid, fd), "rb", buffering=0) as copy:
        mode = os.fstat(copy.fileno()).st_mode
        if stat.S_ISSOCK(mode):
            with socket.socket(fileno=os.dup(copy.fileno())) as sock:
                flags = socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL
                return _pour(data, sock.fileno(), lambda rest: sock.send(rest, flags), waits=waits)
        if os.fstat(copy.fileno()).st_rdev == _PTMX:  # To open it again would make a new terminal.
            return waits and _pour(
                data, copy.fileno(), lambda rest: os.write(copy.fileno(), rest), waits=True
            )
        if stat.S_ISFIFO(mode) or copy.isatty():
            own = os.open(f"/proc/self/fd/{copy.fileno()}", os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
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
