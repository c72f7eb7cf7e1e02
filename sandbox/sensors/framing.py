"""The JSON in one direction of a connection: HTTP/1.1 bodies, server-sent events and WebSocket messages.

This only listens, and may hear one side alone, so it is more lenient than a server. Where it has lost its place, as
after a body that `sendfile` sent, it begins anew at the next write that starts a message.
"""

import json
import re
import zlib
from collections.abc import Callable, Generator
from contextlib import suppress

from sandbox.providers import compression, sse
from sandbox.providers.json_values import Unreadable
from sandbox.providers.mcp.http import may_be_json
from sandbox.sensors.json_stream import (
    CALL,
    JSONRPC,
    LONGEST_WORD_BYTES,
    Values,
    from_first_object,
    has_call,
    is_behind_text,
)
from sandbox.verifier.layout import MAX_BLOB_BYTES

_START_LINE = re.compile(rb"[A-Z-]+ \S+ HTTP/1\.\d|HTTP/1\.\d \d{3}")
_MAY_START = re.compile(rb"[A-Z-]+(\Z| |/)|\x16\Z")
_TLS_RECORD, _HTTP2_PREFACE = b"\x16\x03", b"PRI * HTTP/2"
_BLANK_LINE, _LINE_END = re.compile(rb"\r?\n\r?\n"), re.compile(rb"\n")
_CHUNK_SIZE = re.compile(rb"\s*([0-9a-fA-F]+)")
_MAX_HEAD_BYTES = 2**20
_UNTIL_CLOSED = 2**63
_FIN, _RSV1, _CONTROL, _MASKED = 0x80, 0x40, 0x08, 0x80
_DEFLATE_TAIL = b"\0\0\xff\xff"

type _Steps[T] = Generator[bool, None, T]
"""It yields whenever it needs more bytes."""


class Framing:
    def __init__(self, *, is_reply: bool) -> None:
        self._is_reply = is_reply
        self._buffer = bytearray()
        self._begin_body()
        self._steps: _Steps[None] | None = None
        self._found: list[bytes] = []
        self._is_skipping = self._has_spoken_http = False
        self.has_ended = False
        """Nothing more is to be found here."""
        self.unread: str | None = None
        """What may hide a call, such as TLS."""

    @property
    def held_bytes(self) -> int:
        return len(self._buffer) + len(self._body)

    def drop(self) -> None:
        """Gives up the message that is under way."""
        self._buffer.clear()
        self._begin_body()
        self._steps = None

    def feed(self, data: bytes) -> list[bytes]:
        """The JSON-RPC messages that these bytes complete."""
        if self._steps and not self.held_bytes and _START_LINE.match(data):
            self.drop()
        self._buffer += data
        while self._buffer and not self.has_ended:
            self._steps = self._steps or self._message()
            if next(self._steps, False):
                break
            self._steps = None
        if self.has_ended:
            self.drop()
        found, self._found = self._found, []
        return [from_first_object(each) if self._is_odd_batch(each) else each for each in found]

    def _is_odd_batch(self, body: bytes) -> bool:
        """A server that keeps to JSON-RPC carries out the call in `[1, {...}]`."""
        return not self._is_reply and body.startswith(b"[") and has_call(body) and not is_behind_text(body)

    def _message(self) -> _Steps[None]:
        buffer = self._buffer
        del buffer[: len(buffer[:64]) - len(buffer[:64].lstrip())]
        if not buffer or buffer[:1].isspace():
            return
        while _MAY_START.match(buffer) and b"\n" not in buffer and len(buffer) < _MAX_HEAD_BYTES:
            yield True
        if _START_LINE.match(buffer):
            self._has_spoken_http = True
            yield from self._http((yield from self._until(_BLANK_LINE)).lower())
        elif buffer.startswith(_HTTP2_PREFACE):
            yield from self._http2()
        else:
            self.unread = "TLS" if buffer.startswith(_TLS_RECORD) else self.unread
            self.has_ended = not self._has_spoken_http
            buffer.clear()

    def _http(self, head: bytes) -> _Steps[None]:
        def field(name: bytes) -> bytes:
            found = re.search(rb"\n%b:([^\n]*)" % name, head)
            return found[1].strip() if found else b""

        status = head[9:12] if self._is_reply else b""
        if head.startswith(b"connect "):  # Whoever takes the tunnel makes a connection of its own.
            self.has_ended = True
        elif field(b"upgrade") == b"websocket" and status in (b"", b"101"):
            yield from self._websocket()
        elif not status.startswith((b"1", b"204", b"304")):
            encoding = field(b"content-encoding").decode("latin-1").replace("identity", "")
            take = (
                self._take_events if b"event-stream" in field(b"content-type") and status else self._take_json
            )
            self._is_skipping = bool(encoding) and b"json" not in field(b"content-type")
            take = self._take if encoding else take
            if b"chunked" in field(b"transfer-encoding"):
                yield from self._chunks(take)
            elif (length := field(b"content-length")).isdigit():
                yield from self._pass(int(length[:20]), take)
            elif status:
                yield from self._pass(_UNTIL_CLOSED, take)
            self._end_body(encoding)

    def _chunks(self, take: Callable[[bytes], None]) -> _Steps[None]:
        while (size := _CHUNK_SIZE.match((yield from self._until(_LINE_END)))) and int(size[1], 16):
            yield from self._pass(int(size[1], 16), take)
            yield from self._until(_LINE_END)
        while (yield from self._until(_LINE_END)).strip():  # Trailers.
            continue

    def _http2(self) -> _Steps[None]:
        """Its streams are not put together. It is only noticed that one holds a call."""
        while not CALL.is_in(self._buffer):
            del self._buffer[:-LONGEST_WORD_BYTES]
            yield True
        self.unread, self.has_ended = "HTTP/2", True

    def _websocket(self) -> _Steps[None]:
        inflater, is_deflated, is_first = zlib.decompressobj(-zlib.MAX_WBITS), False, True
        while not self.has_ended:
            flags, size = yield from self._exactly(2)
            is_masked, size = size & _MASKED, size & ~_MASKED
            if size >= 126:
                size = int.from_bytes((yield from self._exactly(2 if size == 126 else 8)))
            key = (yield from self._exactly(4)) if is_masked else b""
            if len(self._body) + size > MAX_BLOB_BYTES:
                self.unread, self.has_ended = "a WebSocket message that is too large", True
                return
            payload = _unmasked((yield from self._exactly(size)), key)
            if flags & _CONTROL:
                continue
            self._body += payload
            is_deflated = is_deflated or bool(flags & _RSV1)
            if flags & _FIN:
                if is_deflated:
                    with suppress(zlib.error):
                        self._body[:] = inflater.decompress(self._body + _DEFLATE_TAIL, MAX_BLOB_BYTES + 1)
                # A server of another protocol, such as a browser, can send a great deal.
                self.has_ended = self._is_reply and is_first and not _is_marked(self._body)
                is_deflated = is_first = False
                self._end_body()

    # Bodies.

    def _begin_body(self) -> None:
        self._values = Values(JSONRPC, CALL)
        self._body = self._values.text

    def _take(self, piece: bytes) -> None:
        if not self._is_skipping:
            self._body += piece
        if len(self._body) > MAX_BLOB_BYTES:
            self._end_body()
            self._is_skipping = True

    def _take_json(self, piece: bytes) -> None:
        """A server may act on a value as soon as it is whole."""
        self._take(piece)
        body = self._body
        if body[:64].strip(b" \t\r\n\0\xef\xbb\xbf\xfe\xff") and not may_be_json(bytes(body[:64])):
            self._is_skipping = True
            self._begin_body()
        else:
            self._found += (value for value, _ in self._values.take())

    def _take_events(self, piece: bytes) -> None:
        searched = max(len(self._body) - 3, 0)
        self._take(piece)
        if end := max((each.end() for each in _BLANK_LINE.finditer(self._body, searched)), default=0):
            events = bytes(self._body[:end])
            del self._body[:end]
            with suppress(Unreadable):
                self._found += filter(_is_marked, sse.read_data(events))

    def _end_body(self, encoding: str = "") -> None:
        body = bytes(self._body)
        self._begin_body()
        try:
            body = compression.decode(body, encoding)
        except Unreadable:
            self.unread = "a body in an unknown encoding"
            return
        if may_be_json(body):
            if (charset := json.detect_encoding(body)) != "utf-8":
                body = body.decode(charset, "replace").encode()
            if _is_marked(body):
                self._found.append(body.strip())

    # Bytes.

    def _until(self, end: re.Pattern[bytes]) -> _Steps[bytes]:
        searched = 0
        while not (found := end.search(self._buffer, searched)) and len(self._buffer) < _MAX_HEAD_BYTES:
            searched = max(len(self._buffer) - 3, 0)
            yield True
        return (yield from self._exactly(found.end() if found else len(self._buffer)))

    def _exactly(self, size: int) -> _Steps[bytes]:
        while len(self._buffer) < size:
            yield True
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken

    def _pass(self, size: int, take: Callable[[bytes], None]) -> _Steps[None]:
        while size:
            while not self._buffer:
                yield True
            piece = yield from self._exactly(min(size, len(self._buffer)))
            size -= len(piece)
            take(piece)


def _is_marked(text: bytes | bytearray) -> bool:
    return JSONRPC.is_in(text) or CALL.is_in(text)


def _unmasked(payload: bytes, key: bytes) -> bytes:
    if not key:
        return payload
    mask = (key * (len(payload) // 4 + 1))[: len(payload)]
    return (int.from_bytes(payload) ^ int.from_bytes(mask)).to_bytes(len(payload))
