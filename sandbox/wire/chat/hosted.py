"""Tools that a compatible host ran itself. The API has no place for them, so their traces vary."""

from collections.abc import Sequence

from sandbox.wire.chat.chunks import Chunk, Message
from sandbox.wire.counters import counted_calls, requests_by_tool
from sandbox.wire.exchange import Prompt, ToolCall
from sandbox.wire.json_values import Json, arguments_from, convert


def hosted_calls(prompt: Prompt, chunks: Sequence[Chunk], messages: Sequence[Message]) -> list[ToolCall]:
    """One use can leave several traces, so the most exact kind of trace is taken."""
    calls = _executed(messages) or _counted(prompt, chunks)
    cites = any(chunk.citations or chunk.search_results for chunk in chunks) or any(
        note.type == "url_citation" for message in messages for note in message.annotations or ()
    )
    if cites and not calls:
        calls = counted_calls({_offered_name(prompt, "web_search"): 1})
    retrieved = any(isinstance(m.context, dict) and "citations" in m.context for m in messages)
    return calls + counted_calls({"data_sources": int(retrieved)})


def _executed(messages: Sequence[Message]) -> list[ToolCall]:
    """A stream gives each twice: as it starts, and with its output."""
    tools = (tool for message in messages for tool in message.executed_tools or ())
    latest = {(tool.type, ~at if tool.index is None else tool.index): tool for at, tool in enumerate(tools)}
    return [ToolCall("", tool.type, arguments_from(tool.arguments), "provider") for tool in latest.values()]


def _counted(prompt: Prompt, chunks: Sequence[Chunk]) -> list[ToolCall]:
    usage = {name: value for chunk in chunks for name, value in (chunk.usage or {}).items() if value}
    counters: dict[str, Json] = {"web_search_requests": usage.get("num_search_queries")}
    for name in ("server_tool_use", "server_tool_use_details"):
        counters |= convert(usage.get(name, {}), dict[str, Json])
    named = {_offered_name(prompt, tool): count for tool, count in requests_by_tool(counters).items()}
    others = [tool for tool in prompt.provider_tools if tool not in named]
    unnamed = others[0] if len(others) == 1 else "server_tool"
    calls = counted_calls(named)
    return calls + counted_calls({unnamed: counters.get("tool_calls_executed")})[len(calls) :]


def _offered_name(prompt: Prompt, tool: str) -> str:
    """A host may offer the tool under its own prefix, as in `openrouter:web_search`."""
    return next((name for name in prompt.provider_tools if name.endswith(f":{tool}")), tool)
