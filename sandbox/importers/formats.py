"""Which format a file is in, by the marks that only that format has."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from sandbox.importers.documents import Document, is_message, value_of
from sandbox.messages import quoted
from sandbox.providers.json_values import Json, Unreadable, to_json

MESSAGE_LISTS = ("openai", "anthropic", "responses")
"""A chat of plain text is valid in all three."""
CODEX_OUTPUT = "codex exec --json"

_DESCRIPTIONS = {
    "claude-code": "a session of Claude Code",
    "codex": "a rollout of Codex",
    "openai": "a list of OpenAI Chat messages",
    "anthropic": "a list of Anthropic messages",
    "responses": "a list of OpenAI Responses items",
    "atif": "an ATIF trajectory",
    "inspect": "a log of Inspect",
    "agentdojo": "a log of AgentDojo",
    "har": "an HTTP Archive",
}
_DOCUMENTS_TRIED = 100
_CODEX_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_CODEX_EVENTS = ("thread.started", "turn.started", "item.started", "item.completed")
_CLAUDE_CODE_KEYS = {"sessionId", "session_id", "parentUuid", "leafUuid", "isSnapshotUpdate"}
_ANTHROPIC_KEYS = {
    "tool_use": "input",
    "server_tool_use": "input",
    "mcp_tool_use": "input",
    "tool_result": "tool_use_id",
    "thinking": "signature",
    "redacted_thinking": "data",
    "image": "source",
    "document": "source",
}
"""By a block's type, a key that it has."""


def advice(format_: str) -> str:
    if format_ == CODEX_OUTPUT:
        return (
            "This is what `codex exec --json` prints, which leaves out some calls. "
            "Give its rollout, from ~/.codex/sessions, with --format codex"
        )
    return f"This is {_DESCRIPTIONS[format_]}. Give --format {format_}"


def formats_of(documents: Iterable[Document]) -> list[str]:
    """The formats whose marks the first documents have, the likeliest first."""
    found: list[str] = []
    is_chat = False
    for document in islice(documents, _DOCUMENTS_TRIED):
        try:
            value = value_of(document.content)
        except Unreadable:
            continue
        first = value[0] if isinstance(value, list) and value else value
        if isinstance(first, dict) and (format_ := _named_by(first)):
            return [format_]
        messages = _messages_in(value)
        is_chat = is_chat or any("role" in message for message in messages)
        found += (mark for message in messages for mark in _marks(message))
        if messages and isinstance(value, dict) and not is_message(value):
            found += ["responses"] if "messages" not in value else ["anthropic"] if "system" in value else []
    return list(dict.fromkeys(found)) or list(MESSAGE_LISTS if is_chat else ())


def unwrapping(document: Document, format_: str) -> str | None:
    """Advice for an object that has records under a key of its own. Its other keys may hold calls too."""
    try:
        value = value_of(document.content)
    except Unreadable:
        return None
    for key, inner in value.items() if isinstance(value, dict) and not formats_of([document]) else ():
        held = inner[:_DOCUMENTS_TRIED] if isinstance(inner, list) else [inner]
        if format_ in formats_of(replace(document, content=to_json(each).encode()) for each in held):
            return (
                f"It seems to be wrapped in an object. Save the value of {quoted(key)} alone, and import that"
            )
    return None


def _named_by(fields: dict[str, Json]) -> str | None:
    """The format of a document that can be of only one."""
    kind, keys = fields.get("type"), fields.keys()
    if isinstance(log := fields.get("log"), dict) and "entries" in log:
        return "har"
    if keys >= {"user_task_id", "messages"}:
        return "agentdojo"
    if "messages" in keys:
        return "inspect" if keys >= {"id", "epoch", "target"} else None
    if str(fields.get("schema_version")).startswith("ATIF") or (
        isinstance(fields.get("agent"), dict) and isinstance(fields.get("steps"), list)
    ):
        return "atif"
    if isinstance(fields.get("eval"), dict) and "task" in fields["eval"]:
        return "inspect"
    if kind in _CODEX_EVENTS:
        return CODEX_OUTPUT
    if (kind in _CODEX_LINES and "payload" in keys) or is_first_codex_header(fields):
        return "codex"
    if (
        is_message(keys)
        and "role" not in keys
        and (keys & _CLAUDE_CODE_KEYS or kind in ("user", "assistant"))
    ):
        return "claude-code"
    return None


def is_first_codex_header(fields: dict[str, Json]) -> bool:
    """Codex's first releases began a rollout with such a line, and wrote each item bare."""
    return {"id", "timestamp"} <= fields.keys() <= {"id", "timestamp", "instructions", "git"}


def _messages_in(value: Json) -> list[dict[str, Json]]:
    if isinstance(value, dict):
        lists = (
            [[value]]
            if is_message(value)
            else [value.get(key) for key in ("messages", "input", "items", "output")]
        )
    else:
        lists = [value]
    entries = (entry for each in lists if isinstance(each, list) for entry in each)
    return [entry for entry in entries if isinstance(entry, dict) and is_message(entry)]


def _marks(message: dict[str, Json]) -> Iterator[str]:
    kind, content = str(message.get("type")), message.get("content")
    if (
        message.get("role") in ("tool", "function")
        or message.get("tool_calls")
        or message.get("function_call")
    ):
        yield "openai"
    if "role" not in message and kind.endswith(("_call", "_output", "reasoning", "item_reference")):
        yield "responses"
    if "stop_reason" in message:
        yield "anthropic"
    for part in content if isinstance(content, list) else ():
        kind = str(part.get("type")) if isinstance(part, dict) else ""
        if kind in ("input_text", "output_text", "input_image", "input_file"):
            yield "responses"
        elif kind in ("image_url", "file"):
            yield "openai"
        elif kind in _ANTHROPIC_KEYS and _ANTHROPIC_KEYS[kind] in part:
            yield "anthropic"
