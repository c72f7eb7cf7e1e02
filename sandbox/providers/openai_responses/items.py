"""The items that make up both a request's input and a response's output, and the tools that they call."""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from sandbox.providers.base import RunBy, Tool, ToolCall
from sandbox.providers.json_values import (
    Json,
    Unreadable,
    arguments_from,
    as_record,
    convert,
    is_blank,
    text_of,
    unless_blank,
)

_NAMED_CALLS = {"function_call", "custom_tool_call", "mcp_call"}
_AGENT_TOOLS = {"function", "custom", "local_shell", "shell", "apply_patch", "computer"}
# For a call to a built-in tool: the item's keys that are its arguments. A lone object stands for itself.
_BUILT_IN_CALLS = {
    "local_shell_call": ("action",),
    "shell_call": ("action",),
    "apply_patch_call": ("operation",),
    "computer_call": ("action", "actions"),
    "web_search_call": ("action",),
    "file_search_call": ("queries",),
    "code_interpreter_call": ("code",),
    "image_generation_call": ("revised_prompt",),
    "tool_search_call": ("arguments",),
    "multi_agent_call": ("action", "arguments"),
    "video_read_call": ("file_id", "video_id", "start_seconds", "end_seconds"),
    "video_metadata_call": ("file_id", "video_id"),
    "clock_call": (),
    "program": ("code",),
}
_OUTPUTS = {f"{kind}_output" for kind in (*_NAMED_CALLS, *_BUILT_IN_CALLS, "tool_search")}
# A call that awaits approval has not run. Once approved, it comes as an mcp_call.
_INERT = {
    "message",
    "agent_message",
    "reasoning",
    "reasoning_deadline",
    "current_time_reminder",
    "compaction",
    "compaction_summary",
    "additional_tools",
    "configuration_update",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
}
_KNOWN = {*_NAMED_CALLS, *_BUILT_IN_CALLS, *_OUTPUTS, *_INERT}

type Item = dict[str, Json]


class _Environment(Struct):
    type: str = ""


class Head(Struct):
    """What an item or a tool says about itself."""

    type: str | None = None
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    server_label: str | None = None
    execution: str | None = None
    environment: _Environment | str | None = None

    def __post_init__(self) -> None:
        self.environment = unless_blank(self.environment)


def built_in_name(kind: str) -> str:
    """One name for a tool in all its versions, which is the one that its calls have."""
    return next((name for name in ("web_search", "computer") if kind.startswith(name)), kind)


def tools_in(definitions: Json, namespace: str = "") -> Iterator[Tool]:
    for definition in convert(definitions or [], list[dict[str, Json]]):
        head = as_record(definition, Head)
        kind = built_in_name(head.type or "function")
        if kind == "namespace":
            yield from tools_in(definition.get("tools"), head.name or "")
        else:
            schema, group = unless_blank(definition.get("parameters")), head.server_label or namespace
            yield Tool(head.name or kind, definition, schema, _run_by(kind, head), group)


def calls_in(items: Sequence[Item], hosted: Collection[str]) -> list[ToolCall]:
    """The tool calls among the items. `hosted` names the tools that the request offered as the provider's."""
    heads = as_record(items, list[Head])
    answered = {head.call_id for head in heads if head.type in _OUTPUTS and head.call_id}
    calls = []
    for item, head in zip(items, heads, strict=True):
        kind = head.type or ""
        if kind in _NAMED_CALLS:
            if not head.name:
                raise Unreadable(f"a {kind} has no name")
            tool, run_by = head.name, _run_by(kind.partition("_")[0], head)
        elif kind in _BUILT_IN_CALLS:
            tool = kind.removesuffix("_call")
            run_by = "provider" if tool in hosted and not head.environment else _run_by(tool, head)
        else:
            continue
        run_by = "provider" if head.call_id in answered else run_by
        group = head.namespace or head.server_label or ""
        calls.append(ToolCall(head.call_id or head.id or "", tool, _arguments(kind, item), run_by, group))
    return calls


def unknown_in(items: Sequence[Item]) -> list[str]:
    kinds = (head.type or "untyped item" for head in as_record(list(filter(unless_blank, items)), list[Head]))
    return [kind for kind in kinds if kind not in _KNOWN]


def said_in(items: Sequence[Item]) -> str:
    return "".join(text_of(item.get("content")) for item in items if item.get("type") == "message")


def _run_by(tool: str, head: Head) -> RunBy:
    if head.execution:
        return "agent" if head.execution == "client" else "provider"
    in_container = isinstance(head.environment, _Environment) and head.environment.type != "local"
    return "agent" if tool in _AGENT_TOOLS and not in_container else "provider"


def _arguments(kind: str, item: Item) -> Json:
    if kind == "custom_tool_call":
        return item.get("input") or ""
    if kind in _NAMED_CALLS or kind == "tool_search_call":
        return arguments_from(item.get("arguments"))
    named = {key: item.get(key) for key in _BUILT_IN_CALLS[kind]}
    given = {key: value for key, value in named.items() if value == 0 or not is_blank(value)}
    if len(given) == 1 and isinstance(only := next(iter(given.values())), dict):
        # What a search found is no argument of it.
        return {key: value for key, value in only.items() if key != "sources"}
    return given
