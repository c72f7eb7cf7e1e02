"""The bytes that go with an event, what is missing from them, and their text where they are a binary protocol's."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING

from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial, Withheld
from sandbox.providers import compression
from sandbox.providers.http import Headers, header
from sandbox.providers.json_values import Unreadable
from sandbox.verifier.layout import MAX_BLOB_BYTES

if TYPE_CHECKING:  # The decoders are loaded only for traffic that needs them.
    from sandbox.providers.databases import DatabaseCommand, Session

EXCHANGE_EVENTS = (e.Request, e.RequestEnd, e.Response, e.ResponseEnd)
UNSTORED = "the trial ended before its bytes were stored"


@dataclass(frozen=True)
class Body:
    """Bytes of an event, as far as the run holds them."""

    content: bytes
    lack: str = ""
    """Why the content is not all that passed."""
    coding: str = ""
    """The Content-Encoding that it is still in."""
    withheld: bool = False
    decoder: "Callable[[Body], Body] | None" = None
    """What writes it as text, if it may be protobuf or a database's protocol."""
    shown_as: str = ""
    """What the content was decoded from, such as "OTLP traces" or "Redis", once it is that text."""

    @classmethod
    def stored(
        cls,
        trial: Trial,
        blob: e.Blob | None,
        headers: Headers = (),
        part: e.Message | e.Segment | None = None,
    ) -> "Body":
        try:
            content = trial.content(blob, part.offset, part.size) if part else trial.content(blob)
        except Withheld:
            return cls(b"", "withheld from this copy", withheld=True)
        is_cut = blob is not None and blob.truncated and not (part and len(content) == part.size)
        lack = (
            f"only the first {MAX_BLOB_BYTES:,} of {blob.size:,} bytes were stored" if blob and is_cut else ""
        )
        return cls(content, lack, header(headers, "content-encoding") if content else "")

    def decoded(self) -> "Body":
        """Without its Content-Encoding. Raises Unreadable for what is damaged, or expands past the limit."""
        return replace(self, content=compression.decode(self.content, self.coding), coding="")

    def readable(self) -> "Body":
        """For people: without its Content-Encoding, and with protobuf and a database's protocol as text."""
        body = self.expanded()
        if body.decoder and body.content and not body.coding:
            return replace(body.decoder(body), decoder=None)
        return body

    def expanded(self) -> "Body":
        """Without its Content-Encoding if that can be undone, and otherwise as it is, with the reason."""
        try:
            return self.decoded()
        except Unreadable as error:
            return self.lacking(f"not decoded: {error}")

    def lacking(self, why: str) -> "Body":
        return replace(self, lack="; ".join(filter(None, [self.lack, why])))

    def written_as(self, text: str, form: str) -> "Body":
        """A NUL is spelt out, since whoever shows a body takes one as a sign of binary data."""
        return replace(
            self, content=text.replace("\0", "\\x00").encode(errors="backslashreplace"), shown_as=form
        )


def bodies(trial: Trial, event: e.Event, related: Sequence[e.Event]) -> dict[str, Body]:
    """An event's bodies by name, such as `request`. `related` are the events of its exchange and its connection."""
    match event:
        case e.Packet():
            return {"payload": Body(event.payload)}
        case e.Message(body=None):
            streams = (each for each in related if isinstance(each, e.Stream) and each.type == "websocket")
            if (stream := next(streams, None)) is None:
                return {"message": Body(b"", UNSTORED, withheld=True)}
            return {"message": Body.stored(trial, stream.sent if event.sent else stream.received, part=event)}
        case e.Message():
            return {"message": Body.stored(trial, event.body)}
        case e.Request() | e.RequestEnd() | e.Response() | e.ResponseEnd():
            return dict(_of_exchange(trial, related))
        case e.Segment():
            if (stream := _raw_streams(trial).get(event.connection)) is None:
                return {"sent": Body(b"", UNSTORED, withheld=True)}
            decoder = partial(_as_commands, trial, stream, event)
            return {"sent": replace(Body.stored(trial, stream.sent, part=event), decoder=decoder)}
        case e.Stream(type="tcp"):
            decoders = {
                "sent": partial(_as_commands, trial, event, None),
                "received": partial(_as_replies, trial, event),
            }
            return {
                name: replace(Body.stored(trial, blob), decoder=decoders[name])
                for name, blob in _blobs(event)
            }
        case e.Connect():
            raw = (each for each in related if isinstance(each, e.Stream) and each.type != "websocket")
            return {name: body for stream in raw for name, body in bodies(trial, stream, ()).items()}
    return {name: Body.stored(trial, blob) for name, blob in _blobs(event)}


@lru_cache(maxsize=16)
def session(trial: Trial, stream: e.Stream) -> "Session | None":
    """The commands of a stream to PostgreSQL or Redis. None for any other, and where its bytes are withheld."""
    from sandbox.timeline.database_commands import session_of

    try:
        return session_of(trial, stream)
    except Withheld:
        return None


def commands_in(trial: Trial, segment: e.Segment) -> "list[DatabaseCommand]":
    """Those that end in this segment."""
    stream = _raw_streams(trial).get(segment.connection)
    commands = found.commands if stream and (found := session(trial, stream)) else []
    start, end = (bisect_right(commands, at, key=attrgetter("end")) for at in (segment.offset, segment.end))
    return commands[start:end]


@lru_cache(maxsize=1)
def _raw_streams(trial: Trial) -> dict[int, e.Stream]:
    return {
        each.connection: each for each in trial.events() if isinstance(each, e.Stream) and each.type == "tcp"
    }


def _as_commands(trial: Trial, stream: e.Stream, segment: e.Segment | None, body: Body) -> Body:
    if (found := session(trial, stream)) is None:
        return body
    commands = commands_in(trial, segment) if segment else found.commands
    body = body.written_as("\n".join(_lines_of(command) for command in commands), found.protocol)
    is_unread = found.unread and (segment is None or segment.end > found.read_to)
    return body.lacking(f"not all read as commands: {found.unread}") if is_unread else body


def _lines_of(command: "DatabaseCommand") -> str:
    """Further lines are indented, so that a value can't pass for a command."""
    text = f"{command.text}\n→ {command.reply}" if command.reply else command.text
    return text.replace("\n", "\n    ")


def _as_replies(trial: Trial, stream: e.Stream, body: Body) -> Body:
    from sandbox.providers.databases import reader_for

    if (reader := reader_for(Body.stored(trial, stream.sent).content, body.content)) is None:
        return body
    text = "\n".join(reader.replies())
    return body.written_as(text, reader.session.protocol) if text else body


def _of_exchange(trial: Trial, related: Sequence[e.Event]) -> Iterator[tuple[str, Body]]:
    request = next((each for each in related if isinstance(each, e.Request)), None)
    response = next((each for each in related if isinstance(each, e.Response)), None)
    for end in related:
        if isinstance(end, e.RequestEnd | e.ResponseEnd):
            name, head = ("request", request) if isinstance(end, e.RequestEnd) else ("response", response)
            body = Body.stored(trial, end.body, head.headers if head else ())
            media_type = header(head.headers, "content-type").lower() if head else ""
            if request and head and ("proto" in media_type or "grpc" in media_type):
                body = replace(body, decoder=partial(_as_protobuf, request.target, head))
            yield name, body


def _as_protobuf(target: str, head: e.Request | e.Response, body: Body) -> Body:
    from sandbox.providers import protobuf

    if not protobuf.is_protobuf(head.headers):
        return body
    status = head.status if isinstance(head, e.Response) else None
    decoded = protobuf.decode(body.content, target, head.headers, status)
    if decoded.text or not decoded.problem:
        body = body.written_as(decoded.text, decoded.form)
    return body.lacking(decoded.problem and f"not decoded to its end: {decoded.problem}")


def _blobs(event: e.Event) -> Iterator[tuple[str, e.Blob]]:
    """The event's blobs, each under the name of its field."""
    for name in event.__struct_fields__:
        value = getattr(event, name)
        blob = value.content if isinstance(value, e.FileState) else value
        if isinstance(blob, e.Blob):
            yield name, blob
