"""Cutting a body into frames as it arrives, and the event that each frame carries.

The frames of a body, joined, are that body. No search for a frame's end goes back over what it has seen.
"""

import re
from contextlib import suppress

from sandbox.providers import bedrock, gemini, ollama, sse
from sandbox.providers.base import Api
from sandbox.providers.bedrock import event_stream
from sandbox.providers.failures import stream_data
from sandbox.providers.json_values import BOM, Json, Unreadable, convert, parse, to_json
from sandbox.providers.withholding.editing import Event

STREAM_TYPES = ("text/event-stream", "application/x-ndjson", event_stream.CONTENT_TYPE)

_BLANK_LINE = re.compile(rb"\n\n|[\r\n]\r\n?")
_IN_OBJECT = re.compile(rb'[{}"]')
_IN_STRING = re.compile(rb'["\\]')


class ReplyFraming:
    """One JSON object with nothing around it: a whole body, or a WebSocket's message."""

    def __init__(self) -> None:
        self._searched = 0

    def end(self, body: bytes | bytearray, start: int) -> int | None:
        """Where the frame that begins at `start` ends, if all of it has come."""
        return None

    def read(self, frame: bytes) -> Event | None:
        """None if it carries nothing. Raises Unreadable."""
        return parse(frame, dict[str, Json])

    def write(self, event: Event, frame: bytes) -> bytes:
        """The event, in place of the one in `frame`. For a new event, `frame` is empty."""
        return frame[: frame.find(b"{")] + to_json(event).encode() + frame[frame.rfind(b"}") + 1 :]


class _Lines(ReplyFraming):
    """One object a line."""

    def end(self, body: bytes | bytearray, start: int) -> int | None:
        end = body.find(b"\n", self._searched) + 1
        self._searched = end or len(body)
        return end or None

    def read(self, frame: bytes) -> Event | None:
        return super().read(frame) if frame.strip() else None


class _Array(ReplyFraming):
    """A JSON array. A frame is an object with the bracket or comma before it, and the last is the closing bracket."""

    _depth = 0
    _in_string = False

    def end(self, body: bytes | bytearray, start: int) -> int | None:
        while match := (_IN_STRING if self._in_string else _IN_OBJECT).search(body, self._searched):
            self._searched = match.end()
            if match[0] == b"\\":
                self._searched += 1
            elif match[0] == b'"':
                self._in_string = not self._in_string
            else:
                self._depth += 1 if match[0] == b"{" else -1
                if not self._depth:
                    return self._searched
        self._searched = max(self._searched, len(body))
        return None

    def read(self, frame: bytes) -> Event | None:
        content = frame.removeprefix(BOM).strip()
        return {} if content == b"]" else super().read(content[1:])


class _ServerSentEvents(ReplyFraming):
    _named = False

    def end(self, body: bytes | bytearray, start: int) -> int | None:
        if body[start : start + 1] == b"\n":
            # It may end a CRLF that was split, and a client may be waiting for it.
            return start + 1
        match = _BLANK_LINE.search(body, max(start, self._searched - 1))
        self._searched = match.end() if match else len(body)
        return match.end() if match else None

    def read(self, frame: bytes) -> Event | None:
        lines = b"\n" + frame.removeprefix(BOM)
        self._named = self._named or b"\nevent:" in lines
        match list(stream_data(lines)):
            case []:
                return None
            case [data]:
                return {} if data == sse.DONE else super().read(data)
        raise Unreadable("an event of the stream does not end")

    def write(self, event: Event, frame: bytes) -> bytes:
        name = event.get("event_type") or event.get("type") if self._named else None
        replaced = (b"data", b"event") if name else (b"data",)
        lines = [f"event: {name}".encode()] if name else []
        lines += [ln for ln in frame.removeprefix(BOM).splitlines() if ln and not ln.startswith(replaced)]
        # Some clients split the stream at the one kind of line end that its host uses.
        newline = b"\r\n" if b"\r\n" in frame else b"\n"
        return newline.join([*lines, b"data: " + to_json(event).encode(), b"", b""])


class _AwsEventStream(ReplyFraming):
    """An event of InvokeModel is the model's own, out of its chunk. One of Converse has its name as its one key."""

    _chunked = False

    def end(self, body: bytes | bytearray, start: int) -> int | None:
        end = start + max(4, int.from_bytes(body[start : start + 4]))
        return end if end <= len(body) else None

    def read(self, frame: bytes) -> Event | None:
        for headers, payload in event_stream.read_frames(frame):
            name = headers.get(":event-type", "")
            if headers.get(":message-type") in ("exception", "error"):
                return {}
            if name != "chunk":
                return {name: parse(payload, object)}
            self._chunked = True
            data = convert(parse(payload, dict[str, Json]).get("bytes"), bytes)
            return {} if data == sse.DONE else super().read(data)
        raise Unreadable("a frame of the event stream is cut short")

    def write(self, event: Event, frame: bytes) -> bytes:
        if self._chunked:
            event = event_stream.as_chunk(event)
        ((name, payload),) = event.items()
        return event_stream.write_event(name, payload)


def framing_of(api: Api, start: bytes) -> ReplyFraming:
    """The framing of a body that begins so. As for the readers, its content decides and not its type."""
    if api is bedrock and event_stream.is_stream(start):
        return _AwsEventStream()
    if api is ollama:
        return _Lines()
    if api is gemini and start.removeprefix(BOM).lstrip().startswith(b"["):
        return _Array()
    return _ServerSentEvents() if sse.is_stream(start) else ReplyFraming()


def split(api: Api, body: bytes) -> tuple[ReplyFraming, list[bytes]]:
    """The frames of a body that has ended. A torn last one is left out: it may hold part of a call."""
    with suppress(Unreadable):
        ReplyFraming().read(body)
        return ReplyFraming(), [body]
    framing, frames, start = framing_of(api, body), [], 0
    while end := framing.end(body, start):
        frames.append(body[start:end])
        start = end
    with suppress(Unreadable):
        if framing.read(body[start:]) is not None:
            frames.append(body[start:])
    return framing, frames
