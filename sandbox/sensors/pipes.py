"""JSON-RPC messages in what processes write to pipes and Unix sockets, which is how MCP's stdio transport runs."""

import os
import select
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Event, GapEvent, Piped
from sandbox.host import linux
from sandbox.verifier.layout import MAX_BLOB_BYTES

_MARK = b'"jsonrpc"'
_MAX_PARSED_BYTES = 2**20
_MAX_HELD_BYTES = 4 * MAX_BLOB_BYTES


@dataclass
class _Channel:
    number: int
    line: bytearray = field(default_factory=bytearray)
    """The line that is still being written."""
    is_skipping: bool = False
    """That line is no JSON, or too long to hold."""
    unsent: bytes = b""
    """Bytes that were read here, and that the kernel then did not take. Their writer usually offers them again."""


class Pipes:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs
        self._channels: dict[int, _Channel] = {}
        self._ignored: set[int] = set()
        self._under_way: dict[int, tuple[_Channel, bytes]] = {}
        self._held_bytes = 0
        self.screen: Callable[[Piped, bytes], Piped] = lambda event, _: event
        """Is shown each message, and may mark it as blocked."""

    def ignore(self, fd: int) -> None:
        """For a pipe that leads to the watcher, which records it whole."""
        self._ignored.add(_inode(os.fstat(fd)))

    def is_inner(self, pid: int, fd: int) -> bool:
        """Whether a process's descriptor is a pipe or a socket that does not lead to the watcher."""
        try:
            status = os.stat(f"/proc/{pid}/fd/{fd}")
        except OSError:
            return False
        is_channel = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
        return is_channel and _inode(status) not in self._ignored

    def input_has_ended(self, pid: int) -> bool:
        """Whether nobody can write to a process's standard input any more."""
        with suppress(OSError), open(linux.copy_descriptor(pid, 0), "rb", buffering=0) as copy:
            ended = select.poll()
            ended.register(copy, select.POLLRDHUP)
            return bool(ended.poll(0))
        return True

    def writing(self, thread: int, process: int | None, inode: int, data: bytes) -> Iterator[Event]:
        """A write begins with these bytes. They are read at once, since the reader may act before it returns."""
        if inode in self._ignored:
            return
        if (channel := self._channels.get(inode)) is None:
            channel = self._channels[inode] = _Channel(len(self._channels) + 1)
        known, channel.unsent = channel.unsent, b""
        if not (data.startswith(known) or known.startswith(data)):
            known = b""
            self._take_line(channel)
        self._under_way[thread] = channel, max(known, data, key=len)
        yield from self._read(channel, process, data[len(known) :])

    def wrote_more(self, thread: int, process: int | None, data: bytes) -> Iterator[Event]:
        if thread in self._under_way:
            yield from self._read(self._under_way[thread][0], process, data)

    def wrote(self, thread: int, result: int) -> None:
        if thread in self._under_way:
            channel, offered = self._under_way.pop(thread)
            channel.unsent = offered[max(result, 0) :]

    def _read(self, channel: _Channel, process: int | None, data: bytes) -> Iterator[Event]:
        *ends, rest = data.split(b"\n")
        for end in ends if _MARK in data else ends[:1]:
            if not channel.is_skipping:
                yield from self._message(channel, process, self._take_line(channel) + end)
            channel.is_skipping = False
        if channel.is_skipping or not rest:
            return
        channel.line += rest
        self._held_bytes += len(rest)
        if len(channel.line) > MAX_BLOB_BYTES or channel.line[:64].lstrip()[:1] not in b"{[":
            channel.is_skipping = True
            yield from self._message(channel, process, self._take_line(channel))
        elif self._held_bytes > _MAX_HELD_BYTES:
            channel.is_skipping = True
            self._take_line(channel)
            reason = (
                f"over {_MAX_HELD_BYTES >> 20} MB of unfinished lines stood in pipes, so one was not read"
            )
            yield GapEvent("pipes", reason, "pipe_not_read")
        elif rest.endswith(b"}") and _is_whole(channel.line):
            # A reader also takes a last line that has no line break.
            yield from self._message(channel, process, self._take_line(channel))

    def _take_line(self, channel: _Channel) -> bytes:
        line = bytes(channel.line)
        channel.line.clear()
        self._held_bytes -= len(line)
        return line

    def _message(self, channel: _Channel, process: int | None, line: bytes) -> Iterator[Event]:
        line = line.strip()
        if line.startswith((b"{", b"[")) and _MARK in line:
            yield self.screen(Piped(process, channel.number, self._blobs.put(line)), line)


def _inode(status: os.stat_result) -> int:
    """As the tracer numbers a channel."""
    return status.st_ino ^ os.minor(status.st_dev) << 40


def _is_whole(line: bytearray) -> bool:
    if len(line) > _MAX_PARSED_BYTES or _MARK not in line:
        return False
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
