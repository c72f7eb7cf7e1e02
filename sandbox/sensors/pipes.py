"""JSON-RPC messages in what processes write to each other: on pipes, as in MCP's stdio transport, or on connections."""

import itertools
import os
import select
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Event, GapEvent, Piped, Unread
from sandbox.host import linux
from sandbox.sensors.connections import End, LocalLink, channel_of
from sandbox.verifier.layout import MAX_BLOB_BYTES

_MARK = b'"jsonrpc"'
_MAX_HELD_BYTES = 4 * MAX_BLOB_BYTES
_NOT_NESTING = bytes(byte for byte in range(256) if byte not in b'"{}[]')


@dataclass(slots=True)
class _Nesting:
    """Follows the brackets of a growing line, so that it is parsed once, however long it is and however it is cut."""

    read_to: int = 0
    depth: int = 0
    in_string: bool = False

    def just_closed(self, line: bytearray) -> bool:
        """Whether the first value has ended since the last call. The line must not end in a backslash."""
        if self.read_to and self.depth <= 0:
            return False
        unescaped = line[self.read_to :].replace(b"\\\\", b"").replace(b'\\"', b"")
        parts = bytes(unescaped.translate(None, _NOT_NESTING)).replace(b'""', b"").split(b'"')
        brackets = b"".join(parts[self.in_string :: 2])
        self.depth += 2 * (brackets.count(b"{") + brackets.count(b"[")) - len(brackets)
        self.read_to, self.in_string = len(line), self.in_string ^ (len(parts) % 2 == 0)
        return self.depth <= 0


@dataclass(slots=True)
class _Channel:
    inode: int
    line: bytearray = field(default_factory=bytearray)
    """The line that is still being written."""
    nesting: _Nesting = field(default_factory=_Nesting)
    is_skipping: bool = False
    """That line is no JSON, or too long to hold."""
    unsent: bytes = b""
    """Bytes that were read here, and that the kernel then did not take. Their writer usually offers them again."""


class Pipes:
    def __init__(self, blobs: BlobStore, ends: Mapping[int, End], untap: Callable[[int], None]) -> None:
        """`ends` are the sockets that are tapped."""
        self._blobs, self._ends, self._untap = blobs, ends, untap
        self._numbers: dict[int | tuple[LocalLink, bool], int] = defaultdict(itertools.count(1).__next__)
        self._channels: dict[int, _Channel] = {}
        self._ignored: set[int] = set()
        self._under_way: dict[int, tuple[_Channel, bytes]] = {}
        self._held_bytes = 0
        self.screen: Callable[[Piped, bytes], Piped] = lambda event, _: event
        """Is shown each message, and may mark it as blocked."""

    def ignore(self, fd: int) -> None:
        """For a pipe that leads to the watcher, which records it whole."""
        self._ignored.add(channel_of(os.fstat(fd)))

    def is_inner(self, pid: int, fd: int) -> bool:
        """Whether a process's descriptor is a pipe or a socket that does not lead to the watcher."""
        try:
            status = os.stat(f"/proc/{pid}/fd/{fd}")
        except OSError:
            return False
        is_channel = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
        return is_channel and channel_of(status) not in self._ignored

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
            channel = self._channels[inode] = _Channel(inode)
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

    def unfinished_line(self, inode: int) -> tuple[int | None, int]:
        """A channel's number, if it has had a message, and the size of the line that is being written there."""
        channel = self._channels.get(inode)
        end = self._ends.get(inode)
        key = (end.link, end.is_reply) if end and not end.link.is_unix else inode
        return self._numbers.get(key), len(channel.line) if channel else 0

    def _read(self, channel: _Channel, process: int | None, data: bytes) -> Iterator[Event]:
        end = self._ends.get(channel.inode)
        if end is None or (framing := end.framing_for(data)) is None:
            yield from self._read_lines(channel, process, data)
            return
        if framing.has_ended:
            return
        link, held = end.link, framing.held_bytes
        for message in framing.feed(data):
            yield self._event(channel.inode, end, process, message)
        if framing.unread and not (end.is_reply or link.has_unread):
            link.has_unread = True
            yield Unread(process, link.listener, framing.unread)
        if framing.has_ended:
            self._untap(channel.inode)
        if self._held_bytes + framing.held_bytes - held > _MAX_HELD_BYTES:
            framing.drop()
            yield _too_much()
        self._held_bytes += framing.held_bytes - held

    def _read_lines(self, channel: _Channel, process: int | None, data: bytes) -> Iterator[Event]:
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
            yield _too_much()
        elif rest.rstrip().endswith((b"}", b"]")) and _is_whole(channel):
            # A reader also takes a last line that has no line break, and one that decodes a stream waits for none.
            yield from self._message(channel, process, self._take_line(channel))

    def _take_line(self, channel: _Channel) -> bytes:
        line = bytes(channel.line)
        channel.line.clear()
        channel.nesting = _Nesting()
        self._held_bytes -= len(line)
        return line

    def _message(self, channel: _Channel, process: int | None, line: bytes) -> Iterator[Event]:
        line = line.strip()
        if line.startswith((b"{", b"[")) and _MARK in line:
            end = self._ends.get(channel.inode)
            yield self._event(channel.inode, None if end and end.link.is_unix else end, process, line)

    def _event(self, inode: int, end: End | None, process: int | None, message: bytes) -> Piped:
        blob = self._blobs.put(message)
        if end is None:
            return self.screen(Piped(process, self._numbers[inode], blob), message)
        link, number = end.link, self._numbers[end.link, end.is_reply]
        replies_to = self._numbers[link, False] if end.is_reply else None
        return self.screen(
            Piped(process, number, blob, listener=link.listener, replies_to=replies_to), message
        )


def _too_much() -> GapEvent:
    reason = f"over {_MAX_HELD_BYTES >> 20} MB of unfinished messages stood in pipes, so one was not read"
    return GapEvent("pipes", reason, "pipe_not_read")


def _is_whole(channel: _Channel) -> bool:
    if not (channel.nesting.just_closed(channel.line) and _MARK in channel.line):
        return False
    try:
        with suppress(RecursionError):  # Its reader may go deeper.
            msgspec.json.decode(channel.line, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True
