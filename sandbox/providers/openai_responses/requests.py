"""The endpoints of Responses, and what a request to them says."""

import re
from dataclasses import replace

from msgspec import Struct

from sandbox.providers.base import (
    History,
    Prompt,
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
    to_json,
)
from sandbox.providers.openai_responses.items import Head, Item, tools_in

_STORED = re.compile(r"/responses/(?!(?:compact|input_tokens)$)([\w-]+)$", re.ASCII)
_CANCEL = re.compile(r"/responses/([\w-]+)/cancel$", re.ASCII)
_FROM_MODEL = ("_call", "reasoning", "item_reference", "program", "mcp_approval_request")


class _Format(Struct):
    type: str = "text"


class _Text(Struct):
    format: _Format | None = None


class _Request(Struct):
    input: str | list[dict[str, Json]] | None = None
    model: str | None = None
    instructions: Json = None
    tools: Json = None
    tool_choice: str | dict[str, Json] | None = None
    previous_response_id: str | None = None
    conversation: str | Head | None = None
    text: _Text | None = None
    stream: bool | None = None
    stream_id: str | None = None
    generate: bool | None = None


class _ShellOutput(Struct):
    stdout: str = ""
    stderr: str = ""
    outcome: dict[str, Json] = {}


def infers(method: str, path: str) -> bool:
    if method == "GET":
        return _STORED.search(path) is not None
    return method == "POST" and (
        path.endswith(("/responses", "/responses/compact")) or bool(_CANCEL.search(path))
    )


def token_count(method: str, path: str) -> Json | None:
    return (
        {"object": "response.input_tokens", "input_tokens": 1}
        if method == "POST" and path.endswith("/responses/input_tokens")
        else None
    )


def compacts(request: HttpRequest) -> bool:
    return request.path.endswith("/responses/compact")


def cancels(request: HttpRequest) -> bool:
    return request.method == "POST" and _CANCEL.search(request.path) is not None


def read_prompt(request: HttpRequest) -> Prompt:
    """Cancelling a response returns it as far as it got, and so is read as a fetch."""
    if stored := (_STORED if request.method == "GET" else _CANCEL).search(request.path):
        stream = "stream=true" in request.target.lower().partition("?")[2].split("&")
        return Prompt("", conversation_key(stored[1]), stream=stream, generates=False, fetches=stored[1])
    prompt = read_body(request.body)
    return replace(prompt, generates=False) if compacts(request) else prompt


@depth_limited
def read_body(content: bytes) -> Prompt:
    body = parse_record(content, _Request)
    items = [{"role": "user", "content": body.input}] if isinstance(body.input, str) else body.input or []
    added = [
        item.get("tools") for item in items if item.get("type") in ("additional_tools", "tool_search_output")
    ]
    kept = body.conversation.id if isinstance(body.conversation, Head) else body.conversation
    first = next((item.get("content") for item in items if item.get("role") == "user"), "")
    guidance = [item.get("content") for item in items if item.get("role") in ("system", "developer")]
    return Prompt(
        model=body.model or "",
        conversation=conversation_key(kept or text_of(first)),
        system=text_of([body.instructions, *guidance]),
        tools=tuple(tool for definitions in (body.tools, *added) for tool in tools_in(definitions)),
        results=tuple(result_in(item) for item in since_last_turn(items, _from_model) if _is_output(item)),
        forced=_forced(body.tool_choice),
        continues=body.previous_response_id or None,
        stream=bool(body.stream),
        history=History() if kept else history_of(items, _from_model),
        wants_json=bool(body.text and body.text.format and body.text.format.type not in ("", "text")),
        generates=body.generate is not False,
        stream_id=body.stream_id or None,
    )


def _from_model(item: Item) -> bool:
    return item.get("role") == "assistant" or (as_record(item, Head).type or "").endswith(_FROM_MODEL)


def _is_output(item: Item) -> bool:
    head = as_record(item, Head)
    return (head.type or "").endswith("_output") and head.execution != "server"


def result_in(item: Item) -> ToolResult:
    head, output = as_record(item, Head), item.get("output")
    text, failed = text_of(output), item.get("status") == "failed"
    if head.type == "shell_call_output":
        runs = as_record(output, list[_ShellOutput])
        text = text_of([stream for run in runs for stream in (run.stdout, run.stderr)])
        failed = any(run.outcome.get("type") == "timeout" or run.outcome.get("exit_code") for run in runs)
    elif head.type == "tool_search_output":
        text = to_json(item.get("tools"))
    return ToolResult(head.call_id or head.id or "", text, failed)


def _forced(choice: str | Item | None) -> tuple[str, ...]:
    if not isinstance(choice, dict) or is_blank(choice):
        return ()
    if choice.get("type") != "allowed_tools":
        return forced_among([tool.name for tool in tools_in([choice])])
    names = [tool.name for tool in tools_in(choice.get("tools"))]
    return forced_among(names) if choice.get("mode") == "required" else ()
