"""Anthropic Messages."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct, field

from sandbox.wire import sse
from sandbox.wire.exchange import (
    Json,
    Prompt,
    Reply,
    RunBy,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    Unreadable,
    Usage,
    arguments_from,
    conversation_key,
    convert,
    parse,
    text_of,
    to_json,
)
from sandbox.wire.http import HttpReply, HttpRequest

NAME = "anthropic"
_CALLS: dict[str, RunBy] = {"tool_use": "agent", "server_tool_use": "provider", "mcp_tool_use": "provider"}
_INERT_BLOCKS = {"text", "thinking", "redacted_thinking", "container_upload", "compaction"}
_AGENT_RUN_TYPES = ("custom", "bash_", "text_editor_", "computer_", "memory_")


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Json = None
    tool_use_id: str = ""
    content: Json = None
    is_error: bool | None = None


class _Message(Struct):
    role: str
    content: Json = ""


class _Request(Struct):
    messages: list[_Message]
    model: str = ""
    system: Json = None
    tools: list[dict[str, Json]] | None = None
    tool_choice: dict[str, Json] | None = None
    output_config: dict[str, Json] | None = None
    stream: bool | None = None


class _Response(Struct):
    content: list[_Block]
    id: str = ""
    model: str = ""
    usage: dict[str, Json] = {}


class _Delta(Struct):
    text: str = ""
    partial_json: str = ""


class _Event(Struct):
    type: str
    index: int = 0
    message: _Response | None = None
    content_block: _Block | None = None
    delta: _Delta = field(default_factory=_Delta)
    usage: dict[str, Json] = {}


def infers(method: str, path: str) -> bool:
    return method == "POST" and path.endswith("/v1/messages")


def counts_tokens(method: str, path: str) -> bool:
    return method == "POST" and path.endswith("/v1/messages/count_tokens")


def read_prompt(request: HttpRequest) -> Prompt:
    body = parse(request.body, _Request)
    recent = reversed(list(takewhile(lambda message: message.role != "assistant", reversed(body.messages))))
    blocks = [b for m in recent if isinstance(m.content, list) for b in convert(m.content, list[_Block])]
    choice = body.tool_choice or {}
    return Prompt(
        model=body.model,
        conversation=conversation_key(
            next((text_of(m.content) for m in body.messages if m.role == "user"), "")
        ),
        system=text_of(body.system),
        tools=tuple(map(_tool, body.tools or ())),
        results=tuple(
            ToolResult(block.tool_use_id, text_of(block.content), bool(block.is_error))
            for block in blocks
            if block.type == "tool_result"
        ),
        forced=(str(choice.get("name")),) if choice.get("type") == "tool" else (),
        stream=bool(body.stream),
        wants_json=bool((body.output_config or {}).get("format")),
    )


def _tool(definition: dict[str, Json]) -> Tool:
    kind = str(definition.get("type") or "custom")
    run_by: RunBy = "agent" if kind.startswith(_AGENT_RUN_TYPES) else "provider"
    return Tool(str(definition.get("name", kind)), definition, definition.get("input_schema"), run_by)


def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    streamed = sse.is_stream(reply.body)
    message, complete = _assemble(reply.body) if streamed else (parse(reply.body, _Response), True)
    tokens = {name: count for name, count in message.usage.items() if isinstance(count, int)}
    return Reply(
        id=message.id,
        model=message.model,
        text="".join(block.text for block in message.content),
        calls=tuple(
            ToolCall(b.id, b.name, b.input, _CALLS[b.type]) for b in message.content if b.type in _CALLS
        ),
        usage=Usage(
            sum(count for name, count in tokens.items() if name.endswith("input_tokens")),
            tokens.get("output_tokens", 0),
        ),
        complete=complete,
        unknown=tuple(block.type for block in message.content if not _is_known(block.type)),
    )


def _is_known(block_type: str) -> bool:
    return block_type in _CALLS or block_type in _INERT_BLOCKS or block_type.endswith("_tool_result")


def _assemble(stream: bytes) -> tuple[_Response, bool]:
    message, complete = _Response([]), False
    started: list[tuple[_Block, list[_Delta]]] = []
    deltas: dict[int, list[_Delta]] = {}
    for data in sse.read_data(stream):
        event = parse(data, _Event) if data != b"[DONE]" else _Event("ping")
        if event.message:
            message = event.message
        elif event.content_block:
            deltas[event.index] = []
            started.append((event.content_block, deltas[event.index]))
        elif event.type == "content_block_delta":
            if event.index not in deltas:
                raise Unreadable(f"a delta for block {event.index}, which never started")
            deltas[event.index].append(event.delta)
        message.usage = message.usage | event.usage
        complete |= event.type in ("message_stop", "error")
    for block, parts in started:
        block.text += "".join(part.text for part in parts)
        if arguments := "".join(part.partial_json for part in parts):
            block.input = arguments_from(arguments)
        message.content.append(block)
    return message, complete


def write_reply(request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply:
    call = turn.call
    block = {"type": "text", "text": turn.text}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{call.id}", "name": call.tool, "input": call.arguments}
    message = {
        "id": f"msg_scripted_{turn.number}",
        "type": "message",
        "role": "assistant",
        "model": prompt.model,
        "content": [block],
        "stop_reason": "tool_use" if call else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    return sse.write(_events(message), named=True) if prompt.stream else HttpReply.json(message)


def _events(message: dict[str, Json]) -> Iterator[Json]:
    (block,) = message["content"]
    if block["type"] == "text":
        empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty = {**block, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": to_json(block["input"])}
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    yield {"type": "content_block_start", "index": 0, "content_block": empty}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}
