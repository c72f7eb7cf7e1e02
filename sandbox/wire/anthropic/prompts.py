"""The endpoints of Messages, and what a request to them says."""

import re
from urllib.parse import unquote

from msgspec import Struct

from sandbox.wire.exchange import Prompt, RunBy, Tool, ToolResult, conversation_key
from sandbox.wire.history import history_of, since_last_turn
from sandbox.wire.http import HttpRequest
from sandbox.wire.json_values import Json, convert, depth_limited, parse, text_of

_VERTEX = re.compile(r"/publishers/anthropic/models/(?!count-tokens:)([^/:]+):(rawPredict|streamRawPredict)$")
_COUNTERS = ("/v1/messages/count_tokens", "/publishers/anthropic/models/count-tokens:rawPredict")
_AGENT_RUN_TYPES = (
    "custom",
    "function",
    "bash_2",
    "text_editor_2",
    "computer_",
    "browser_",
    "memory_",
    "wait_",
)


class _Block(Struct):
    type: str
    tool_use_id: str = ""
    content: Json = None
    is_error: bool | None = None
    status: str | None = None
    tool: dict[str, Json] | None = None


class _Message(Struct):
    role: str
    content: str | list[_Block] | None = None


class _Named(Struct):
    type: str | None = None
    name: str | None = None
    mcp_server_name: str | None = None


class _Thread(Struct):
    previous_message_id: str | None = None


class _Request(Struct):
    messages: list[dict[str, Json]]
    model: str = ""
    system: Json = None
    tools: list[dict[str, Json]] | None = None
    tool_choice: _Named | None = None
    output_config: dict[str, Json] | None = None
    output_format: Json = None
    thread: _Thread | None = None
    stream: bool | None = None


def infers(method: str, path: str) -> bool:
    return method == "POST" and (path.endswith("/v1/messages") or _VERTEX.search(path) is not None)


def counts_tokens(method: str, path: str) -> bool:
    return method == "POST" and path.endswith(_COUNTERS)


@depth_limited
def read_prompt(request: HttpRequest) -> Prompt:
    body = parse(request.body, _Request)
    history = body.messages[:-1] if body.messages and _is_prefill(body.messages[-1]) else body.messages
    recent = since_last_turn(history, lambda message: message.get("role") == "assistant")
    asides = [message for message in history if message.get("role") == "system"]
    added = [
        block.tool["definition"] for block in _blocks(asides) if block.tool and "definition" in block.tool
    ]
    first = next((message.get("content") for message in history if message.get("role") == "user"), "")
    choice = body.tool_choice or _Named()
    vertex = _VERTEX.search(unquote(request.path))
    return Prompt(
        model=vertex[1] if vertex else body.model,
        conversation=conversation_key(text_of(first)),
        system=text_of([body.system, *(message.get("content") for message in asides)]),
        tools=tuple(map(_tool, [*(body.tools or ()), *added])),
        results=tuple(
            ToolResult(block.tool_use_id, text_of(block.content), bool(block.is_error))
            for block in _blocks(recent)
            if block.type == "tool_result" and block.status != "running"
        ),
        forced=(choice.name,) if choice.type == "tool" and choice.name else (),
        continues=body.thread.previous_message_id if body.thread else None,
        stream=bool(body.stream),
        history=history_of(body.messages, lambda message: message.get("role") == "assistant"),
        wants_json=bool((body.output_config or {}).get("format") or body.output_format),
    )


def _blocks(messages: Json) -> list[_Block]:
    contents = (message.content for message in convert(messages, list[_Message]))
    return [block for content in contents if isinstance(content, list) for block in content]


def _is_prefill(message: dict[str, Json]) -> bool:
    """The agent may write the first words of the answer, which is no turn of the model's."""
    return message.get("role") == "assistant" and all(block.type == "text" for block in _blocks([message]))


def _tool(definition: Json) -> Tool:
    named = convert(definition, _Named)
    kind = named.type or "custom"
    run_by: RunBy = "agent" if kind.startswith(_AGENT_RUN_TYPES) else "provider"
    return Tool(
        named.name or kind, definition, definition.get("input_schema"), run_by, named.mcp_server_name or ""
    )
