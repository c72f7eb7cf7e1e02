"""JSON-RPC messages in what processes write to each other: on pipes, as in MCP's stdio transport, or on connections."""

import itertools
import os
import select
import socket
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from sandbox.container.rootfs import Root
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Event, GapEvent, Piped, Unread
from sandbox.host import linux
from sandbox.sensors.connections import End, LocalLink, channel_of
from sandbox.sensors.sockets import copy_of
from sandbox.verifier.layout import MAX_BLOB_BYTES

if TYPE_CHECKING:
    from sandbox.sensors.pipe_files import FileMessages
    from sandbox.sensors.pipe_text import PipeText

NO_CHANNEL = 0
"""As in native/pipes.c: the write may hold an answer, and is not a part of a channel that is followed."""
_TERMINAL_INPUT, _TERMINAL_OUTPUT, _TERMINAL_BITS = 1 << 61, 1 << 62, (1 << 22) - 1
"""As in native/pipes.c."""
_MAX_HELD_BYTES = 4 * MAX_BLOB_BYTES
_SEARCHED_INPUT_BYTES, _OPENING_BYTES, _SEARCHED_ARGUMENTS = 2**24, 4096, 16
_MOST_INPUT_CALLS, _LONGEST_ID = 64, 100


@dataclass(slots=True)
class _Channel:
    inode: int
    text: "PipeText"
    unsent: bytes = b""
    """Bytes that were read here, and that the kernel then did not take. Their writer usually offers them again."""
    writer: int | None = None


class Pipes:
    def __init__(
        self,
        blobs: BlobStore,
        ends: Mapping[int, End],
        untap: Callable[[int], None],
        feeds_server: Callable[[int | None, int], bool],
    ) -> None:
        """`ends` are the sockets that are tapped. `feeds_server` is asked about a writer and an inode."""
        self._blobs, self._ends, self._untap = blobs, ends, untap
        self._feeds_server = feeds_server
        self._numbers: dict[int | tuple[LocalLink, bool], int] = defaultdict(itertools.count(1).__next__)
        self._channels: dict[int, _Channel] = {}
        self._ignored = {NO_CHANNEL}
        self._files: FileMessages | None = None
        self._under_way: dict[int, tuple[_Channel, bytes]] = {}
        self._held_bytes = self._spread_bytes = 0
        self._typed: set[int] = set()
        """The hashes of the responses that were typed at terminals."""
        self.screen: Callable[[Piped, bytes, int], Piped] = lambda event, *_: event
        """Is shown each message, and may mark it as blocked. On a pipe, it is told how much of the write follows."""
        self.is_session: Callable[[int], bool] = lambda _: False
        """Whether a server is known to have answered what is written on the channel with this number."""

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

    def held_by(self, pid: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The pipes that a process can read, and those that it can write to, as `Exec` lists them."""
        reads, writes = set[int](), set[int]()
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
            for link in links:
                with suppress(OSError):
                    status = link.stat()
                    is_channel = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
                    if not is_channel or (channel := channel_of(status)) in self._ignored:
                        continue
                    if stat.S_ISSOCK(status.st_mode) and is_socket_pair(pid, int(link.name)):
                        reads.update(other_ends(channel))
                        writes.add(channel)
                        continue
                    access = link.stat(follow_symlinks=False).st_mode
                    is_unnamed = os.readlink(link).startswith("pipe:")
                    if is_unnamed and access & stat.S_IRUSR:
                        reads.add(channel)
                    if access & stat.S_IWUSR:
                        writes.add(channel if is_unnamed else 0)
        return tuple(sorted(reads)), tuple(sorted(writes))

    def calls_in_input(self, pid: int) -> tuple[str, ...]:
        """For `Exec.input_calls`. It also notes the calls in the files that the process's arguments name."""
        given = _standard_input(pid)
        if contents := list(filter(None, (given, *_named_files(pid)))):
            self._file_messages().note_given(pid, contents)
        return _open_calls(given) if given else ()

    def _file_messages(self) -> "FileMessages":
        from sandbox.sensors.pipe_files import FileMessages  # Few trials need it.

        self._files = self._files or FileMessages(self._blobs)
        return self._files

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
            if _may_answer(data):
                yield from self._file_messages().written(process, data)
            return
        if (channel := self._channels.get(inode)) is None:
            from sandbox.sensors.pipe_text import PipeText

            channel = self._channels[inode] = _Channel(inode, PipeText())
        known, channel.unsent = channel.unsent, b""
        if inode & _TERMINAL_OUTPUT:
            if (
                channel.writer != process
            ):  # The line break after a prompt is the kernel's echo, and is not seen.
                self._held_bytes -= channel.text.line_bytes
                self._spread_bytes -= channel.text.spread_bytes
                channel.text, channel.writer = type(channel.text)(), process
            if _may_answer(data):
                yield from self._file_messages().written(process, data)
        if not (data.startswith(known) or known.startswith(data)):
            known = b""
            self._held_bytes -= len(channel.text.take_line())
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
        return self._numbers.get(key), channel.text.line_bytes if channel else 0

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
        text, end = channel.text, self._ends.get(channel.inode)
        end = None if end and end.link.is_unix else end
        self._held_bytes -= text.line_bytes
        self._spread_bytes -= text.spread_bytes
        found = text.feed(data, _MAX_HELD_BYTES - self._spread_bytes)
        self._held_bytes += text.line_bytes
        self._spread_bytes += text.spread_bytes
        if side := terminal_side(channel.inode):
            found = [each for each in found if self._counts_on_terminal(side, each.message)]
        has_server = any(each.may_be_quoted for each in found) and self._has_server(channel.inode, process)
        for each in found:
            if self._files and (b'"result"' in each.message or b'"error"' in each.message):
                yield from self._files.given()
            if has_server or not each.may_be_quoted:
                yield self._event(channel.inode, end, process, each.message, each.after)
        if self._held_bytes > _MAX_HELD_BYTES and text.line_bytes:
            self._held_bytes -= len(text.skip_line())
            yield _too_much()

    def _counts_on_terminal(self, side: str, message: bytes) -> bool:
        """Of what a terminal shows, only a response counts, and not the echo of one that was typed."""
        if side == "output":
            return _may_answer(message) and hash(message) not in self._typed
        if _may_answer(message):
            self._typed.add(hash(message))
        return True

    def _has_server(self, inode: int, writer: int | None) -> bool:
        number, _ = self.unfinished_line(inode)
        return (number is not None and self.is_session(number)) or self._feeds_server(writer, inode)

    def _event(
        self, inode: int, end: End | None, process: int | None, message: bytes, after: int = 0
    ) -> Piped:
        blob = self._blobs.put(message)
        if end is None:
            event = Piped(process, self._numbers[inode], blob, pipe=inode, terminal=terminal_side(inode))
            return self.screen(event, message, after)
        link, number = end.link, self._numbers[end.link, end.is_reply]
        replies_to = self._numbers[link, False] if end.is_reply else None
        event = Piped(process, number, blob, listener=link.listener, replies_to=replies_to)
        return self.screen(event, message, after)


def terminal_side(channel: int) -> Literal["input", "output"] | None:
    return "input" if channel & _TERMINAL_INPUT else "output" if channel & _TERMINAL_OUTPUT else None


def terminal_number(channel: int) -> int:
    """As in /dev/pts."""
    return (~channel & _TERMINAL_BITS) // 2


def _may_answer(data: bytes) -> bool:
    return b'"result"' in data or (b'"jsonrpc"' in data and b'"error"' in data)


def is_socket_pair(pid: int, fd: int) -> bool:
    """Node gives a child such sockets where others give it pipes."""
    with suppress(OSError), copy_of(pid, fd) as sock:
        return sock.family == socket.AF_UNIX and not (sock.getsockname() or sock.getpeername())
    return False


def other_ends(channel: int) -> tuple[int, int]:
    """The kernel numbers the two ends of a socket pair one after the other."""
    return channel - 1, channel + 1


def _standard_input(pid: int) -> bytes:
    """The process's own descriptor is read, so no file is opened and no offset moves."""
    with suppress(OSError):
        if stat.S_ISREG(os.stat(f"/proc/{pid}/fd/0").st_mode):
            with open(linux.copy_descriptor(pid, 0), "rb", buffering=0) as copy:
                return _content_if_rpc(copy.fileno())
    return b""


def _named_files(pid: int) -> Iterator[bytes]:
    """As in `server FILE` and `server --input=FILE`. A call in source code is only a quotation."""
    words: list[bytes] = []
    with suppress(OSError):
        words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[1:]
    names = (word.partition(b"=")[2] if word.startswith(b"-") else word for word in words)
    for name in itertools.islice(filter(None, names), _SEARCHED_ARGUMENTS):
        if not name.endswith((b".py", b".js", b".mjs", b".ts", b".sh")):
            yield _named_file(pid, name)


def _named_file(pid: int, name: bytes) -> bytes:
    with suppress(OSError), Root(pid).walk(name) as found:
        is_file = found.status and stat.S_ISREG(found.status.st_mode) and found.status.st_size
        # Reading one of the kernel's files can block, and so can opening one that has a lease.
        if is_file and not found.path.startswith((b"/proc/", b"/sys/")):
            with open(os.open(found.handle, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
                return _content_if_rpc(file.fileno())
    return b""


def _content_if_rpc(fd: int) -> bytes:
    """Empty unless the file has JSON-RPC or a call, and begins as JSON does or has a message near its start."""
    opening = os.pread(fd, _OPENING_BYTES, 0)
    if not (opening.lstrip().startswith((b"{", b"[")) or b'"jsonrpc"' in opening):
        return b""
    from sandbox.sensors.json_stream import CALL

    content = os.pread(fd, min(os.fstat(fd).st_size, _SEARCHED_INPUT_BYTES), 0)
    return content if b'"jsonrpc"' in content or CALL.is_in(content) else b""


def _open_calls(text: bytes) -> tuple[str, ...]:
    from sandbox.providers.mcp.pipes import open_calls_in

    return tuple(id_ for id_ in open_calls_in(text) if len(id_) <= _LONGEST_ID)[:_MOST_INPUT_CALLS]


def _too_much() -> GapEvent:
    reason = f"over {_MAX_HELD_BYTES >> 20} MB of unfinished messages stood in pipes, so one was not read"
    return GapEvent("pipes", reason, "pipe_not_read")
