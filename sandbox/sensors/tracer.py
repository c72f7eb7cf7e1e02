"""The watcher's end of the tracer (native/tracer.h describes each record and request)."""

import enum
import errno
import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sandbox.container.gate import GATE
from sandbox.errors import HostError
from sandbox.policy.questions import FileAccess
from sandbox.sensors import syscalls

PROGRAM = Path(__file__).with_name("native") / "tracer"
_RECORD = struct.Struct("IIiiqqQ")
_PLACE = struct.Struct("QQQqIII??H")
_REQUEST = struct.Struct("iiQq")
_ARGUMENTS = struct.Struct("6Q")
_PIPE_BYTES = 2**20
_BELL_BYTES = 2**16
_MOST_TEXT = select.PIPE_BUF - _REQUEST.size
"""So that a request and its text are written whole."""
_BELOW_SHIFT = 2
_PATIENCE_MS = 3000
"""A shorter pause of the tracer, such as a profiler makes, is waited out."""


class Kind(enum.IntEnum):
    SYNCED = 1
    FORKED = enum.auto()
    EXECUTED = enum.auto()
    EXITED = enum.auto()
    CALLED = enum.auto()
    RETURNED = enum.auto()
    FILE_EVENT = enum.auto()
    FILE_LOST = enum.auto()
    OVERFLOWED = enum.auto()
    WRITING = enum.auto()
    WROTE_MORE = enum.auto()
    WROTE = enum.auto()
    REPLYING = enum.auto()
    FIRST_LEFT = enum.auto()
    FIRST_ENDING = enum.auto()
    FIRST_DEAD = enum.auto()
    ASKS_TO_OPEN = enum.auto()
    KERNEL_ASKS = enum.auto()
    ASKS_TO_CHANGE = enum.auto()
    CHANGE_FAILS = enum.auto()
    ASKS_TO_WRITE = enum.auto()
    MAY_MODIFY = enum.auto()


class TracerRequest(enum.IntEnum):
    SYNC = 1
    GO_ON = enum.auto()
    GO_ON_AND_HOLD_RESULT = enum.auto()
    SKIP_CALL = enum.auto()
    SET_RESULT = enum.auto()
    MAKE_CHANGE = enum.auto()
    KILL = enum.auto()
    OPEN_TO_READ = enum.auto()
    OPEN_AND_WATCH = enum.auto()
    GRANT = enum.auto()
    EXCEPT_NAMES = enum.auto()
    REVOKE = enum.auto()
    TAP = enum.auto()
    UNTAP = enum.auto()
    TAP_AND_GO_ON = enum.auto()


class Place(NamedTuple):
    """A file as the kernel knew it at that moment."""

    device: int
    inode: int
    mount: int
    ctime_ns: int
    mode: int
    """0 if nothing has that name."""
    uid: int
    gid: int
    is_empty: bool
    lacks_folder: bool
    path: bytes

    @property
    def identity(self) -> tuple[int, int]:
        return self.device, self.inode


class TracerRecord(NamedTuple):
    kind: int
    thread: int
    pid: int
    number: int
    value: int
    ticket: int
    """Not 0 if the thread waits for an answer."""
    body: bytes

    @property
    def arguments(self) -> tuple[int, ...]:
        return _ARGUMENTS.unpack_from(self.body)

    def places(self) -> list[Place]:
        """Of a file event, or of a call whose paths the tracer could follow."""
        start = 0 if self.kind == Kind.FILE_EVENT else _ARGUMENTS.size
        places = []
        while start < len(self.body):
            *status, size = _PLACE.unpack_from(self.body, start)
            start += _PLACE.size + size
            places.append(Place._make((*status, self.body[start - size : start])))
        return places


class TracerLost(Exception):
    """The tracer has ended or was stopped. With its end, the kernel kills all that it traced."""


class Tracer:
    def __init__(self, pid: int, queue: int, fanotify_groups: Sequence[int], mounts: Sequence[bytes]) -> None:
        """Attaches to a container's process 1. `mounts` are the paths of those that a group asks about."""
        if not PROGRAM.exists():
            raise HostError(f"{PROGRAM} is missing, so the package is not whole. Install it again")
        self._watcher, self._cores = threading.get_native_id(), os.sched_getaffinity(0)
        self._process = subprocess.Popen(
            [PROGRAM, str(pid), GATE, *map(str, (self._watcher, queue, *fanotify_groups)), *mounts],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=fanotify_groups,
            start_new_session=True,  # Ctrl-C is for the watcher, which then ends the trial in order.
        )
        assert self._process.stdin
        assert self._process.stdout
        assert self._process.stderr
        self._requests, self._records = self._process.stdin, self._process.stdout
        self.bell = self._process.stderr
        """Readable when there are records that should not wait, and once the tracer has ended."""
        self._unfinished = b""
        self._readable = select.poll()
        self._readable.register(self._records, select.POLLIN)
        try:
            for pipe in (self._requests, self._records):
                with suppress(PermissionError):  # Past the host's limit, the usual size is only slower.
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            for pipe in (self._records, self.bell):
                os.set_blocking(pipe.fileno(), False)
            self._requests.write(syscalls.table())
            self.wait()
            if error := next(self.read()).value:
                raise OSError(error, os.strerror(error))
        except BaseException:
            self.close()
            raise

    @property
    def pid(self) -> int:
        return self._process.pid

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._requests.close()
        self._records.close()
        self.bell.close()
        os.sched_setaffinity(self._watcher, self._cores)  # The tracer may have kept it off one.

    def send(self, request: TracerRequest, held: TracerRecord | None = None, value: int = 0) -> None:
        thread, ticket = (held.thread, held.ticket) if held else (0, 0)
        self._write(_REQUEST.pack(request, thread, ticket, value))

    def grant(self, folder: str, access: FileAccess, below: FileAccess) -> None:
        """It is dropped if many requests wait. With both pipes full, the watcher and the tracer would wait for ever."""
        waiting = int.from_bytes(fcntl.ioctl(self._requests, termios.FIONREAD, bytes(4)), sys.byteorder)
        has_room = waiting < fcntl.fcntl(self._requests, fcntl.F_GETPIPE_SZ) // 4
        if has_room and len(path := folder.encode()) < _MOST_TEXT:
            self._send_text(TracerRequest.GRANT, path, access.value | below.value << _BELOW_SHIFT)

    def except_names(self, pattern: str, access: FileAccess) -> None:
        """As for `fnmatch`, in which a bracket is special too. One that is too long excepts every name."""
        text = pattern.replace("[", "[[]").encode(errors="replace")
        self._send_text(TracerRequest.EXCEPT_NAMES, text if len(text) < _MOST_TEXT else b"*", access.value)

    def revoke(self) -> None:
        self.send(TracerRequest.REVOKE)

    def _send_text(self, request: TracerRequest, text: bytes, value: int) -> None:
        self._write(_REQUEST.pack(request, len(text), 0, value) + text)

    def _write(self, request: bytes) -> None:
        try:
            self._requests.write(request)
        except BrokenPipeError:
            raise TracerLost from None

    def wait(self) -> None:
        """Until there is something to read."""
        was_stopped = False
        while not self._readable.poll(_PATIENCE_MS):
            is_stopped = bool(os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
            if was_stopped and is_stopped:
                raise TracerLost
            was_stopped = is_stopped

    def read(self) -> Iterator[TracerRecord]:
        """The records that have arrived. All of them must be taken before the next call."""
        self.bell.read(_BELL_BYTES)
        fresh = self._records.read(_PIPE_BYTES)
        if fresh == b"":
            raise TracerLost
        data, start = self._unfinished + (fresh or b""), 0
        while start + _RECORD.size <= len(data):
            size, *head = _RECORD.unpack_from(data, start)
            if (end := start + _RECORD.size + size) > len(data):
                break
            yield TracerRecord._make((*head, data[end - size : end]))
            start = end
        self._unfinished = data[start:]


def error_name(result: int) -> str:
    """The kernel's name for a call's negative result."""
    return errno.errorcode.get(-result, str(-result))
