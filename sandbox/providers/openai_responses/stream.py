"""Following the events of a Responses stream to the items that they build."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from sandbox.providers.failures import error_name, failed_stop
from sandbox.providers.json_values import Json, as_record, convert, is_blank, parse_record, unless_blank
from sandbox.providers.openai_responses.items import Head, Item

_ENDINGS = {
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


class ResponseObject(Struct):
    id: str | None = None
    object: str | None = None
    model: str | None = None
    status: str | None = None
    background: bool | None = None
    output: list[dict[str, Json]] | None = None
    usage: dict[str, Json] | None = None
    tool_usage: dict[str, Json] | None = None
    incomplete_details: dict[str, Json] | None = None
    error: Json = None

    @property
    def failure(self) -> str | None:
        reason = (self.incomplete_details or {}).get("reason")
        return error_name(self.error) or failed_stop(self.status) or failed_stop(reason)


class StreamEvent(Struct):
    type: str = ""
    stream_id: str | None = None
    response: ResponseObject | None = None
    output_index: int | None = None
    item_id: str | None = None
    item: dict[str, Json] | None = None
    delta: Json = None
    arguments: str | None = None
    input: Json = None
    error: Json = None
    code: Json = None
    message: Json = None

    def __post_init__(self) -> None:
        self.stream_id = self.stream_id or None
        self.response, self.item = unless_blank(self.response), unless_blank(self.item)

    @property
    def failure(self) -> str | None:
        if self.type == "error":
            return error_name([self.error, self.code, self.message]) or "error"
        told = error_name(self.error) or (self.response.failure if self.response else None)
        return told or ("failed" if self.type == "response.failed" else None)

    @property
    def ends(self) -> bool:
        return self.type in _ENDINGS or (not self.type and not is_blank(self.error))


@dataclass
class PartialItem:
    """An output item, as far as a stream has sent it."""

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
class ResponseStream:
    """The events of one response."""

    response: ResponseObject = field(default_factory=ResponseObject)
    partials: list[PartialItem] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    ended: bool = False
    failure: str | None = None
    _open: dict[int | str | None, PartialItem] = field(default_factory=dict)

    def add(self, event: StreamEvent) -> PartialItem | None:
        """Gives the item that the event is about, if there is one."""
        partial = None
        self.response = event.response or self.response
        subject, _, step = event.type.rpartition(".")
        if event.ends:
            # An error that follows the end is about the connection, as when a WebSocket has been open too long.
            self.failure = self.failure if self.ended else event.failure
            self.ended = True
            if event.type == "response.cancelled":
                self.response.status = "cancelled"
        elif subject == "response.output_item" and event.item is not None:
            id_ = as_record(event.item, Head).id
            partial = self._partial(id_, event.output_index, new=step == "added")
            if not partial.may_become(event.item, event.output_index):
                partial = self._partial(id_, event.output_index, new=True)
            partial.item, partial.done = event.item, step == "done"
        elif key := _STREAMED_KEYS.get(subject):
            partial = self._partial(event.item_id, event.output_index, new=False)
            if step == "delta":
                partial.pieces.setdefault(key, []).append(convert(event.delta or "", str))
            elif whole := event.arguments or event.input:
                partial.pieces[key], partial.has_arguments = [convert(whole, str)], True
        elif not event.item and (event.item_id or event.output_index is not None):
            partial = self._known(event.item_id, event.output_index)
        elif event.item or not event.type.startswith(_INERT):
            self.unknown.append(event.type or "untyped event")
        return partial

    def _known(self, id_: str | None, index: int | None) -> PartialItem | None:
        """The item that an event is about. Compatible hosts repeat or omit the index, or change the id each time."""
        known = [self._open[key] for key in (id_ or index, index) if key in self._open]
        return next((partial for partial in known if not partial.done), known[0] if known else None)

    def _partial(self, id_: str | None, index: int | None, *, new: bool) -> PartialItem:
        partial = None if new else self._known(id_, index)
        if partial is None:
            self.partials.append(partial := PartialItem(index))
            self._open |= {id_: partial, index: partial}
        return partial


def follow(events: Iterable[bytes]) -> list[ResponseStream]:
    """The responses among the events. A WebSocket interleaves them, and follows a steered one unasked."""
    streams: list[ResponseStream] = []
    by_stream: dict[str | None, ResponseStream] = {}
    for data in events:
        event = parse_record(data, StreamEvent)
        stream = by_stream.get(event.stream_id)
        if event.type.startswith(_ABOUT_CONNECTION) and event.item is None:
            continue
        if stream is None or (event.type == "response.created" and stream.ended):
            stream = by_stream[event.stream_id] = ResponseStream()
            streams.append(stream)
        stream.add(event)
    return streams
