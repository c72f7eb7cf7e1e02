"""The endpoints of Interactions, and what a request to them says."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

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
from sandbox.providers.gemini.proto_json import fields, record
from sandbox.providers.gemini_interactions.steps import INPUTS, InteractionStep, steps_in
from sandbox.providers.http import HttpRequest
from sandbox.providers.json_values import (
    Json,
    Unreadable,
    as_record,
    depth_limited,
    is_blank,
    parse,
    repeated,
    text_of,
    to_json,
)

_ENDPOINT = re.compile(
    r"/v1\w*(?:/projects/[^/]+/locations/[^/]+)?/interactions(?:/(?!live$)(?P<id>[\w.~-]+)(?P<cancel>[/:]cancel)?)?$"
)
_FROM_MODEL = ("model_output", "thought", "_call")


class _Request(Struct):
    model: str = ""
    agent: str = ""
    input: Json = None
    system_instruction: Json = None
    tools: list[dict[str, Json]] = []
    generation_config: Json = None
    previous_interaction_id: str = ""
    response_format: Json = None
    response_mime_type: str = ""
    stream: bool = False
    background: bool = False


class _Definition(Struct):
    type: str = ""
    name: str = ""
    parameters: Json = None
    execution: str = ""


class _Allowed(Struct):
    mode: str = ""
    tools: list[str] = []


def infers(method: str, path: str) -> bool:
    match = _ENDPOINT.search(path)
    return match is not None and method == ("GET" if match["id"] and not match["cancel"] else "POST")


def token_count(method: str, path: str) -> Json | None:
    return None


def cancels(request: HttpRequest) -> bool:
    return request.method == "POST" and request.path.endswith("cancel")


@depth_limited
def read_prompt(request: HttpRequest) -> Prompt:
    """Cancelling an interaction returns it as far as it got, and so is read as a fetch."""
    endpoint = _ENDPOINT.search(unquote(request.path))
    if endpoint is None:
        raise Unreadable("the path names no interaction")
    options = request.target.lower().partition("?")[2].split("&")
    stream = "stream=true" in options or "alt=sse" in options
    if stored := endpoint["id"]:
        return Prompt(
            "", conversation_key(stored), stream=stream, generates=False, fetches=stored, background=True
        )
    body = record(parse(request.body, object), _Request)
    steps = steps_in(body.input)
    recent = list(_contents(since_last_turn(steps, _from_model)))
    first = next(
        (step for step in steps if step.type != "system_input" and not _from_model(step)), InteractionStep()
    )
    system_steps = [step for step in steps if step.type == "system_input"]
    return Prompt(
        model=body.model or body.agent,
        conversation=conversation_key(first.text or text_of(first.content)),
        system=text_of([body.system_instruction, *(step.content for step in system_steps)]),
        tools=tuple(map(_tool, [*body.tools, *(tool for step in system_steps for tool in step.added_tools)])),
        results=tuple(_result(step) for step in recent if step.type == "function_result"),
        forced=_forced(fields(body.generation_config).get("tool_choice")),
        continues=body.previous_interaction_id or None,
        stream=body.stream or stream,
        wants_json=body.response_mime_type == "application/json"
        or any(map(_is_json, repeated(body.response_format))),
        background=body.background,
        history=history_of(steps, _from_model),
    )


def _from_model(step: InteractionStep) -> bool:
    return step.role in ("model", "assistant") or step.type.endswith(_FROM_MODEL)


def _contents(steps: Sequence[InteractionStep]) -> Iterator[InteractionStep]:
    for step in steps:
        yield from steps_in(step.content) if not step.type or step.type in INPUTS else [step]


def _tool(definition: dict[str, Json]) -> Tool:
    tool = as_record(definition, _Definition)
    kind = tool.type or "function"
    if kind == "mcp_server":
        return Tool(kind, definition, run_by="provider", namespace=tool.name)
    if kind in ("function", "computer_use") or tool.execution == "client":
        return Tool(tool.name or kind, definition, tool.parameters)
    return Tool(kind, definition, run_by="provider")


def _result(step: InteractionStep) -> ToolResult:
    result = step.result
    if isinstance(result, dict) and len(result) == 1:
        (result,) = result.values()
    text = text_of(result) if isinstance(result, str | list) else ""
    return ToolResult(
        step.call_id or step.name, text or ("" if result == "" else to_json(step.result)), step.is_error
    )


def _forced(choice: Json) -> tuple[str, ...]:
    allowed = record(fields(choice).get("allowed_tools") if isinstance(choice, dict) else None, _Allowed)
    return forced_among(allowed.tools) if allowed.mode.lower() == "any" else ()


def _is_json(response_format: Json) -> bool:
    """SDKs before 2.0 give the schema itself as the format."""
    given = response_format if isinstance(response_format, dict) else {}
    is_schema = given.get("type") in ("object", "array") or not is_blank(given.get("schema"))
    return is_schema or given.get("mime_type") == "application/json"
