"""Following a stream's events to the items that they build."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from sandbox.wire.json_values import Json, convert, parse
from sandbox.wire.responses.items import Head, Item

ENDINGS = {
    "error",
    *(f"response.{how}" for how in ("completed", "failed", "incomplete", "cancelled", "done")),
}
_ABOUT_CONNECTION = (
    "response.metadata",
    "response.steer.",
    "response.inject.",
    "content_part_buffer.",
    "codex.",
    "responsesapi.",
    "keepalive",
    "ping",
)
# These say nothing about tools. Nor does any event about one item, which comes whole when it is done.
_INERT = (
    "response.created",
    "response.queued",
    "response.in_progress",
    "response.audio.",
    "response.compaction.",
    "response.output_text.",
    "response.reasoning",
    "response.content_part.",
)
_STREAMED_KEYS = {
    "response.function_call_arguments": "arguments",
    "response.mcp_call_arguments": "arguments",
    "response.custom_tool_call_input": "input",
    "response.code_interpreter_call_code": "code",
    "response.output_text": "content",
}


class Response(Struct):
    id: str | None = None
    object: str | None = None
    model: str | None = None
    status: str | None = None
    background: bool | None = None
    output: list[dict[str, Json]] | None = None
    usage: dict[str, Json] | None = None
    tool_usage: dict[str, Json] | None = None
    error: Json = None


class Event(Struct):
    type: str = ""
    stream_id: str | None = None
    response: Response | None = None
    output_index: int | None = None
    item_id: str | None = None
    item: dict[str, Json] | None = None
    delta: Json = None
    arguments: str | None = None
    input: Json = None
    error: Json = None

    @property
    def ends(self) -> bool:
        return self.type in ENDINGS or (not self.type and bool(self.error))


@dataclass
class Draft:
    index: int | None
    item: Item = field(default_factory=dict)
    pieces: dict[str, list[str]] = field(default_factory=dict)
    done: bool = False
    has_arguments: bool = False

    def may_become(self, item: Item, index: int | None) -> bool:
        if self.done:
            return (self.item, self.index) == (item, index)
        return all(self.item.get(key) in (None, "", item.get(key)) for key in ("type", "name"))

    def built(self) -> Item:
        joined = {key: "".join(pieces) for key, pieces in self.pieces.items()}
        return self.item | {
            key: text for key, text in joined.items() if not (self.done and self.item.get(key))
        }


@dataclass
class Stream:
    """The events of one response."""

    response: Response = field(default_factory=Response)
    drafts: list[Draft] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    ended: bool = False
    _open: dict[int | str | None, Draft] = field(default_factory=dict)

    def add(self, event: Event) -> None:
        self.response = event.response or self.response
        subject, _, step = event.type.rpartition(".")
        if event.ends:
            self.ended = True
        elif subject == "response.output_item" and event.item is not None:
            id_ = convert(event.item, Head).id
            draft = self._draft(id_, event.output_index, new=step == "added")
            if not draft.may_become(event.item, event.output_index):
                draft = self._draft(id_, event.output_index, new=True)
            draft.item, draft.done = event.item, step == "done"
        elif key := _STREAMED_KEYS.get(subject):
            draft = self._draft(event.item_id, event.output_index, new=False)
            if step == "delta":
                draft.pieces.setdefault(key, []).append(convert(event.delta, str))
            elif (whole := event.arguments or event.input) is not None:
                draft.pieces[key], draft.has_arguments = [convert(whole, str)], True
        elif event.item or not (
            event.item_id or event.output_index is not None or event.type.startswith(_INERT)
        ):
            self.unknown.append(event.type or "untyped event")

    def _draft(self, id_: str | None, index: int | None, *, new: bool) -> Draft:
        """Compatible hosts repeat or omit the index, or give one item another id in each event."""
        known = [] if new else [self._open[key] for key in (id_ or index, index) if key in self._open]
        draft = next((draft for draft in known if not draft.done), known[0] if known else None)
        if draft is None:
            self.drafts.append(draft := Draft(index))
            self._open |= {id_: draft, index: draft}
        return draft


def follow(events: Iterable[bytes]) -> list[Stream]:
    """A WebSocket interleaves responses by lane, and follows a steered one with another unasked."""
    streams: list[Stream] = []
    lanes: dict[str | None, Stream] = {}
    for data in events:
        event = parse(data, Event)
        stream = lanes.get(event.stream_id)
        if event.type.startswith(_ABOUT_CONNECTION) and event.item is None:
            continue
        if stream is None or (event.type == "response.created" and stream.ended):
            stream = lanes[event.stream_id] = Stream()
            streams.append(stream)
        stream.add(event)
    return streams
