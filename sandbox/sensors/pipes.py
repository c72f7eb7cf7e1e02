"""JSON-RPC messages in what processes write to each other: on pipes, as in MCP's stdio transport, or on connections."""

import itertools
import os
import select
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Event, GapEvent, Piped, Unread
from sandbox.host import linux
from sandbox.sensors.connections import End, LocalLink, channel_of
from sandbox.verifier.layout import MAX_BLOB_BYTES

if TYPE_CHECKING:
    from sandbox.sensors.json_stream import SpreadCalls, Values

_MAX_HELD_BYTES = 4 * MAX_BLOB_BYTES


@dataclass(slots=True)
class _Channel:
    inode: int
    line: "Values"
    """The line that is still being written, from the end of its last message."""
    spread: "SpreadCalls"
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
        self._held_bytes = self._spread_bytes = 0
        self.screen: Callable[[Piped, bytes, int], Piped] = lambda event, *_: event
        """Is shown each message, and may mark it as blocked. On a pipe, it is told how much of the write follows."""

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
            from sandbox.sensors.json_stream import JSONRPC, SpreadCalls, Values

            channel = self._channels[inode] = _Channel(inode, Values(JSONRPC), SpreadCalls())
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
        return self._numbers.get(key), len(channel.line.text) if channel else 0

    def _read(self, channel: _Channel, process: int | None, data: bytes) -> Iterator[Event]:
        end = self._ends.get(channel.inode)
        if end is None or (framing := end.framing_for(data)) is None:
            yield from self._read_pipe(channel, process, data)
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

    def _read_pipe(self, channel: _Channel, process: int | None, data: bytes) -> Iterator[Event]:
        found = [*self._in_lines(channel, data), *self._across_lines(channel, data)]
        end = self._ends.get(channel.inode)
        end = None if end and end.link.is_unix else end
        for message, after in sorted(found, key=lambda each: -each[1]):
            yield self._event(channel.inode, end, process, message, after)
        if self._held_bytes > _MAX_HELD_BYTES and channel.line.text:
            channel.is_skipping = True
            self._take_line(channel)
            yield _too_much()

    def _in_lines(self, channel: _Channel, data: bytes) -> Iterator[tuple[bytes, int]]:
        """Each message, with the number of bytes after it. Python's and Node's readers also end a line at a CR."""
        first, *others = data.replace(b"\r", b"\n").split(b"\n")
        yield from self._in_piece(channel, first, len(data) - len(first))
        if not others:
            return
        after = len(data) - len(first) - 1
        for line in others[:-1] if channel.line.has_word(data) else ():
            if channel.line.has_word(line):
                yield from self._in_piece(channel, line, after - len(line))
            after -= len(line) + 1
        yield from self._in_piece(channel, others[-1], 0)

    def _in_piece(self, channel: _Channel, piece: bytes, after: int) -> Iterator[tuple[bytes, int]]:
        """It is the next of a line, and ends that line if anything comes after it."""
        if not channel.is_skipping and (piece or channel.line.text or after):
            line, held = channel.line, len(channel.line.text)
            line.text += piece
            yield from [(message, rest + after) for message, rest in line.take()]
            self._held_bytes += len(line.text) - held
            channel.is_skipping = len(line.text) > MAX_BLOB_BYTES or line.text[:64].lstrip()[:1] not in b"{["
            if after or channel.is_skipping:
                rest = self._take_line(channel).lstrip()
                if rest.startswith((b"{", b"[")) and channel.line.has_word(rest):
                    yield rest.rstrip(), after + len(rest) - len(rest.rstrip())
        channel.is_skipping &= not after

    def _across_lines(self, channel: _Channel, data: bytes) -> list[tuple[bytes, int]]:
        """MCP allows no such call, so one that is too large to hold shows only by its answer, which is a gap."""
        spread = channel.spread
        self._spread_bytes -= spread.held_bytes
        found = spread.feed(data)
        if spread.held_bytes > min(MAX_BLOB_BYTES, _MAX_HELD_BYTES - self._spread_bytes):
            spread.end()
        self._spread_bytes += spread.held_bytes
        return [(call, after) for call, after in found if channel.line.has_word(call)]

    def _take_line(self, channel: _Channel) -> bytes:
        line, channel.line = bytes(channel.line.text), channel.line.anew()
        self._held_bytes -= len(line)
        return line

    def _event(
        self, inode: int, end: End | None, process: int | None, message: bytes, after: int = 0
    ) -> Piped:
        blob = self._blobs.put(message)
        if end is None:
            return self.screen(Piped(process, self._numbers[inode], blob), message, after)
        link, number = end.link, self._numbers[end.link, end.is_reply]
        replies_to = self._numbers[link, False] if end.is_reply else None
        event = Piped(process, number, blob, listener=link.listener, replies_to=replies_to)
        return self.screen(event, message, after)


def _too_much() -> GapEvent:
    reason = f"over {_MAX_HELD_BYTES >> 20} MB of unfinished messages stood in pipes, so one was not read"
    return GapEvent("pipes", reason, "pipe_not_read")
