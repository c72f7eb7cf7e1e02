"""The endpoint of Chat Completions, and what a request to it says."""

import re

from msgspec import Struct

from sandbox.providers.base import (
    Prompt,
    Tool,
    ToolResult,
    conversation_key,
    forced_among,
    history_of,
    since_last_turn,
)
from sandbox.providers.http import HttpRequest
from sandbox.providers.json_values import (
    Json,
    as_record,
    depth_limited,
    is_blank,
    parse_record,
    text_of,
    unless_blank,
)

_AZURE_DEPLOYMENT = re.compile(r"/deployments/([\w.-]+)/", re.ASCII)


class _Message(Struct):
    role: str
    content: Json = None
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: Json = None
    function_call: Json = None


class _Function(Struct):
    name: str
    parameters: Json = None


class _Allowed(Struct):
    mode: str = "auto"
    tools: list[dict[str, Json]] = []


class _Definition(Struct):
    """A tool, or the choice of one."""

    type: str | None = None
    name: str | None = None
    parameters: Json = None
    function: _Function | None = None
    custom: _Function | None = None


class _Request(Struct):
    messages: list[_Message]
    model: str | None = None
    tools: list[dict[str, Json]] | None = None
    functions: list[dict[str, Json]] | None = None
    tool_choice: str | dict[str, Json] | None = None
    function_call: str | dict[str, Json] | None = None
    response_format: dict[str, Json] | None = None
    stream: bool | None = None


def infers(method: str, path: str) -> bool:
    return method == "POST" and path.endswith("/chat/completions")


def token_count(method: str, path: str) -> Json | None:
    return None


@depth_limited
def read_prompt(request: HttpRequest) -> Prompt:
    body = parse_record(request.body, _Request)
    deployment = _AZURE_DEPLOYMENT.search(request.path)
    return Prompt(
        model=body.model or (deployment[1] if deployment else ""),
        conversation=conversation_key(
            next((text_of(m.content) for m in body.messages if m.role == "user"), "")
        ),
        system=text_of([m.content for m in body.messages if m.role in ("system", "developer")]),
        tools=tuple(map(_tool, [*(body.tools or ()), *(body.functions or ())])),
        results=tuple(
            # A legacy function call has no id, and goes by its name.
            ToolResult(m.tool_call_id or (m.role == "function" and m.name) or "", text_of(m.content))
            for m in since_last_turn(body.messages, lambda message: message.role == "assistant")
            if m.role in ("tool", "function")
        ),
        forced=_forced(body.tool_choice) or _forced(body.function_call),
        stream=bool(body.stream),
        history=history_of(body.messages, lambda message: message.role == "assistant"),
        wants_json=(body.response_format or {}).get("type") not in (None, "", "text"),
    )


def _tool(definition: dict[str, Json]) -> Tool:
    tool = as_record(definition, _Definition)
    halves = (tool.custom, tool.function) if tool.type == "custom" else (tool.function, tool.custom)
    if inner := next((half for half in halves if half and half.name), None):
        return Tool(inner.name, definition, unless_blank(inner.parameters))
    if tool.name and tool.type in (None, "", "function"):
        return Tool(tool.name, definition, tool.parameters)
    return Tool(tool.type or next(iter(definition), ""), definition, run_by="provider")


def _forced(choice: str | dict[str, Json] | None) -> tuple[str, ...]:
    if not isinstance(choice, dict) or is_blank(choice):
        return ()
    if choice.get("type") in ("auto", "any", "none", "required"):
        return ()
    if choice.get("type") != "allowed_tools":
        return (_tool(choice).name,)
    allowed = as_record(choice.get("allowed_tools"), _Allowed)
    return forced_among([_tool(tool).name for tool in allowed.tools]) if allowed.mode == "required" else ()
