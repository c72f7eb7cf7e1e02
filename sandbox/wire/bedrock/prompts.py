"""What a Converse request says. Nova models take the same body through InvokeModel."""

from msgspec import Struct

from sandbox.wire.exchange import Prompt, Tool, ToolResult, conversation_key
from sandbox.wire.history import history_of, since_last_turn
from sandbox.wire.http import HttpRequest
from sandbox.wire.json_values import Json, convert, depth_limited, parse, text_of, to_json


class _Message(Struct):
    role: str
    content: list[dict[str, Json]] = []


class _Result(Struct, rename="camel"):
    tool_use_id: str
    content: list[dict[str, Json]] = []
    status: str | None = None


class _Named(Struct, rename="camel"):
    name: str
    input_schema: dict[str, Json] = {}


class _Choice(Struct):
    tool: _Named | None = None


class _ToolConfig(Struct, rename="camel"):
    tools: list[dict[str, Json]] = []
    tool_choice: _Choice | None = None


class _Request(Struct, rename="camel"):
    messages: list[_Message] = []
    """A stored prompt needs none."""
    system: Json = None
    tool_config: _ToolConfig | None = None
    output_config: dict[str, Json] | None = None


@depth_limited
def read_prompt(request: HttpRequest) -> Prompt:
    body = parse(request.body, _Request)
    recent = since_last_turn(body.messages, lambda message: message.role == "assistant")
    config = body.tool_config or _ToolConfig()
    forced = config.tool_choice.tool if config.tool_choice else None
    return Prompt(
        model="",
        conversation=conversation_key(
            next((text_of(m.content) for m in body.messages if m.role == "user"), "")
        ),
        system=text_of(body.system),
        tools=tuple(_tool(kind, entry) for entry in config.tools for kind in entry if kind != "cachePoint"),
        results=tuple(
            _result(block["toolResult"]) for m in recent for block in m.content if "toolResult" in block
        ),
        forced=(forced.name,) if forced else (),
        history=history_of(body.messages, lambda message: message.role == "assistant"),
        wants_json=bool((body.output_config or {}).get("textFormat")),
    )


def _tool(kind: str, definition: dict[str, Json]) -> Tool:
    named = convert(definition[kind], _Named)
    run_by_agent = kind == "toolSpec"
    return Tool(
        named.name, definition, named.input_schema.get("json"), "agent" if run_by_agent else "provider"
    )


def _result(given: Json) -> ToolResult:
    result = convert(given, _Result)
    parts = [to_json(part["json"]) if "json" in part else part for part in result.content]
    return ToolResult(result.tool_use_id, text_of(parts), result.status == "error")
