"""A Converse reply, whole or as events. Nova models give the same through InvokeModel."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from sandbox.wire.counters import tokens
from sandbox.wire.exchange import Prompt, Reply, ToolCall, Usage
from sandbox.wire.http import HttpReply
from sandbox.wire.json_values import Json, Unreadable, arguments_from, as_text, convert, parse

EVENTS = {
    "messageStart",
    "contentBlockStart",
    "contentBlockDelta",
    "contentBlockStop",
    "messageStop",
    "metadata",
}
_BLOCKS = {
    "text",
    "image",
    "document",
    "video",
    "audio",
    "toolUse",
    "toolResult",
    "guardContent",
    "cachePoint",
    "reasoningContent",
    "citationsContent",
    "citation",
    "searchResult",
    "toolAddition",
    "toolRemoval",
}
_INPUT_TOKENS = (
    "inputTokens",
    "cacheReadInputTokens",
    "cacheWriteInputTokens",
    "cacheReadInputTokenCount",
    "cacheWriteInputTokenCount",
)


class _Use(Struct, rename="camel"):
    name: str = ""
    tool_use_id: str = ""
    input: Json = None
    type: str | None = None


class _Content(Struct):
    content: list[dict[str, Json]]


class _Output(Struct):
    message: _Content


class _Response(Struct):
    output: _Output
    usage: dict[str, Json] | None = None


class _Event(Struct, rename="camel"):
    content_block_index: int = 0
    start: dict[str, Json] = {}
    delta: dict[str, Json] = {}
    usage: dict[str, Json] | None = None


@dataclass
class _Draft:
    use: _Use
    pieces: list[str] = field(default_factory=list)
    stopped: bool = False

    def call(self, prompt: Prompt) -> ToolCall:
        use = self.use
        if not use.name:
            raise Unreadable("a toolUse block has no name")
        hosted = use.type not in (None, "tool_use") or use.name in prompt.provider_tools
        arguments = arguments_from("".join(self.pieces) or use.input)
        return ToolCall(use.tool_use_id, use.name, arguments, "provider" if hosted else "agent")


def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    response = parse(reply.body, _Response)
    starts = [("contentBlockStart", _Event(start=block)) for block in response.output.message.content]
    return _assemble(prompt, [*starts, ("messageStop", _Event(usage=response.usage))])


def read_events(prompt: Prompt, events: Iterable[tuple[str, Json]]) -> Reply:
    return _assemble(
        prompt, ((name, convert(body, _Event) if name in EVENTS else _Event()) for name, body in events)
    )


def _assemble(prompt: Prompt, events: Iterable[tuple[str, _Event]]) -> Reply:
    drafts: list[_Draft] = []
    by_index: dict[int, _Draft] = {}
    text: list[str] = []
    unknown: list[str] = []
    usage, complete = None, False
    for name, event in events:
        block = {kind: value for kind, value in (event.start | event.delta).items() if value is not None}
        unknown += [kind for kind in block if kind not in _BLOCKS] if name in EVENTS else [name]
        cited = convert(block.get("citationsContent", {}), dict[str, Json]).get("content")
        text += [
            convert(part.get("text", ""), str)
            for part in [block, *convert(cited or [], list[dict[str, Json]])]
        ]
        if "toolUse" in block:
            use = convert(block["toolUse"], _Use)
            if name == "contentBlockStart" or event.content_block_index not in by_index:
                by_index[event.content_block_index] = _Draft(use)
                drafts.append(by_index[event.content_block_index])
            if name != "contentBlockStart" and use.input is not None:
                by_index[event.content_block_index].pieces.append(as_text(use.input))
        if name == "contentBlockStop" and event.content_block_index in by_index:
            by_index[event.content_block_index].stopped = True
        usage, complete = event.usage or usage, complete or name == "messageStop"
    return Reply(
        model=prompt.model,
        text="".join(text),
        calls=tuple(draft.call(prompt) for draft in drafts if draft.stopped or complete),
        usage=Usage(tokens(usage, *_INPUT_TOKENS), tokens(usage, "outputTokens")),
        complete=complete,
        unknown=tuple(dict.fromkeys(unknown)),
        unfinished=tuple(draft.call(prompt) for draft in drafts if not (draft.stopped or complete)),
    )
