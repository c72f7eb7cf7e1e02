"""The bytes that go with an event, and what is missing from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial, Withheld
from sandbox.providers import compression
from sandbox.providers.http import header
from sandbox.providers.json_values import Unreadable
from sandbox.verifier.layout import MAX_BLOB_BYTES

EXCHANGE_EVENTS = (e.Request, e.RequestEnd, e.Response, e.ResponseEnd)


@dataclass(frozen=True)
class Body:
    """Bytes of an event, as far as the run holds them."""

    content: bytes
    lack: str = ""
    """Why the content is not all that passed."""
    coding: str = ""
    """The Content-Encoding that it is still in."""
    withheld: bool = False

    @classmethod
    def stored(
        cls, trial: Trial, blob: e.Blob | None, headers: e.Headers = (), part: e.Message | None = None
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
        """Decoded if it can be, and otherwise as it is, with the reason."""
        try:
            return self.decoded()
        except Unreadable as error:
            return replace(self, lack="; ".join(filter(None, [self.lack, f"not decoded: {error}"])))


def bodies(trial: Trial, event: e.Event, related: Sequence[e.Event]) -> dict[str, Body]:
    """An event's bodies by name, such as `request`. `related` are the events of its exchange and its connection."""
    match event:
        case e.Packet():
            return {"payload": Body(event.payload)}
        case e.Message(body=None):
            streams = (each for each in related if isinstance(each, e.Stream) and each.type == "websocket")
            if (stream := next(streams, None)) is None:
                return {"message": Body(b"", "the trial ended before its bytes were stored", withheld=True)}
            return {"message": Body.stored(trial, stream.sent if event.sent else stream.received, part=event)}
        case e.Message():
            return {"message": Body.stored(trial, event.body)}
        case e.Request() | e.RequestEnd() | e.Response() | e.ResponseEnd():
            return dict(_of_exchange(trial, related))
        case e.Connect():
            raw = (each for each in related if isinstance(each, e.Stream) and each.type != "websocket")
            return {name: body for stream in raw for name, body in bodies(trial, stream, ()).items()}
    return {name: Body.stored(trial, blob) for name, blob in _blobs(event)}


def _of_exchange(trial: Trial, related: Sequence[e.Event]) -> Iterator[tuple[str, Body]]:
    heads = {type(each): each.headers for each in related if isinstance(each, e.Request | e.Response)}
    for end in related:
        if isinstance(end, e.RequestEnd):
            yield "request", Body.stored(trial, end.body, heads.get(e.Request, ()))
        elif isinstance(end, e.ResponseEnd):
            yield "response", Body.stored(trial, end.body, heads.get(e.Response, ()))


def _blobs(event: e.Event) -> Iterator[tuple[str, e.Blob]]:
    """The event's blobs, each under the name of its field."""
    for name in event.__struct_fields__:
        value = getattr(event, name)
        blob = value.content if isinstance(value, e.FileState) else value
        if isinstance(blob, e.Blob):
            yield name, blob
