"""A Messages reply, whole or as events."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from sandbox.wire import sse
from sandbox.wire.counters import counted_calls, requests_by_tool, tokens
from sandbox.wire.exchange import Prompt, Reply, RunBy, ToolCall, Usage
from sandbox.wire.http import HttpReply
from sandbox.wire.json_values import Json, Unreadable, arguments_from, convert, depth_limited, parse

_CALLS: dict[str, RunBy] = {"tool_use": "agent", "server_tool_use": "provider", "mcp_tool_use": "provider"}
_INERT_BLOCKS = {
    "text",
    "thinking",
    "redacted_thinking",
    "container_upload",
    "compaction",
    "fallback",
    "mcp_tool_listing",
}
_DELTAS = {
    f"{name}_delta" for name in ("text", "input_json", "citations", "thinking", "signature", "compaction")
}
_INERT_EVENTS = {"ping", "message_delta", "vertex_event"}


class _Block(Struct):
    type: str
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Json = None
    server_name: str | None = None
    toolset_name: str | None = None


class _Message(Struct):
    content: list[_Block] | None = None
    id: str | None = None
    model: str | None = None
    usage: dict[str, Json] | None = None
    error: Json = None


class _Delta(Struct):
    type: str = ""
    text: str | None = None
    partial_json: str | None = None


class _Event(Struct):
    type: str = ""
    index: int = 0
    message: _Message | str | None = None
    content_block: _Block | None = None
    delta: _Delta | None = None
    usage: dict[str, Json] | None = None
    error: Json = None


@dataclass
class _Draft:
    block: _Block
    deltas: list[_Delta] = field(default_factory=list)
    stopped: bool = False

    def text(self) -> str:
        return (self.block.text or "") + "".join(delta.text or "" for delta in self.deltas)

    def call(self) -> ToolCall:
        block = self.block
        if not block.name:
            raise Unreadable(f"a {block.type} block has no name")
        arguments = arguments_from("".join(delta.partial_json or "" for delta in self.deltas) or block.input)
        namespace = block.server_name or block.toolset_name or ""
        return ToolCall(block.id or "", block.name, arguments, _CALLS[block.type], namespace)


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    if sse.is_stream(reply.body):
        return read_events(data for data in sse.read_data(reply.body) if data != sse.DONE)
    message = parse(reply.body, _Message)
    if message.content is None and not message.error:
        raise Unreadable("the reply has no content")
    return _assemble([_Event("message_start", message=message), _Event("message_stop")])


def read_events(events: Iterable[bytes]) -> Reply:
    return _assemble(parse(data, _Event) for data in events)


def _assemble(events: Iterable[_Event]) -> Reply:
    message, complete = _Message(), False
    drafts: list[_Draft] = []
    by_index: dict[int, _Draft] = {}
    usage: dict[str, Json] = {}
    unknown: list[str] = []
    for event in events:
        if event.type == "message_start" and isinstance(event.message, _Message):
            message, complete = event.message, False
            drafts += [_Draft(block, stopped=True) for block in message.content or ()]
            usage |= message.usage or {}
        elif event.type == "content_block_start" and event.content_block:
            by_index[event.index] = _Draft(event.content_block)
            drafts.append(by_index[event.index])
        elif event.type == "content_block_delta" and event.delta:
            if event.index not in by_index:
                raise Unreadable(f"a delta for block {event.index}, which never started")
            by_index[event.index].deltas.append(event.delta)
            unknown += [] if event.delta.type in _DELTAS else [event.delta.type or "untyped delta"]
        elif event.type == "content_block_stop":
            if event.index in by_index:
                by_index[event.index].stopped = True
        elif event.type in ("message_stop", "error") or event.error:
            complete = True
        elif event.type not in _INERT_EVENTS:
            unknown.append(event.type or "untyped event")
        usage |= {name: count for name, count in (event.usage or {}).items() if count}
    asked = [draft for draft in drafts if draft.block.type in _CALLS]
    unknown += [draft.block.type for draft in drafts if not _is_known(draft.block.type)]
    return Reply(
        id=message.id or "",
        model=message.model or "",
        text="".join(draft.text() for draft in drafts if draft.block.type == "text"),
        calls=(
            *(draft.call() for draft in asked if draft.stopped or complete),
            *_only_counted(usage, drafts),
        ),
        usage=Usage(
            tokens(usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
            tokens(usage, "output_tokens"),
        ),
        complete=complete,
        unknown=tuple(dict.fromkeys(unknown)),
        unfinished=tuple(draft.call() for draft in asked if not (draft.stopped or complete)),
    )


def _is_known(block_type: str) -> bool:
    return block_type in _CALLS or block_type in _INERT_BLOCKS or block_type.endswith("_tool_result")


def _only_counted(usage: dict[str, Json], drafts: list[_Draft]) -> list[ToolCall]:
    """A result without its call answers one from the reply before, which was paused."""
    blocks = [draft.block for draft in drafts]
    shown = {b.name if b.type == "server_tool_use" else b.type.removesuffix("_tool_result") for b in blocks}
    counts = requests_by_tool(convert(usage.get("server_tool_use") or {}, dict[str, Json]))
    return counted_calls({tool: count for tool, count in counts.items() if tool not in shown})
