"""Calls to a provider's tools that show only as a number in the reply's usage."""

from collections.abc import Mapping

from sandbox.wire.exchange import ToolCall
from sandbox.wire.json_values import Json, Unreadable

MAX_COUNTED_CALLS = 1000


def counted_calls(counts: Mapping[str, Json]) -> list[ToolCall]:
    """One call for each use of each tool. The wire shows neither id nor arguments."""
    calls: list[ToolCall] = []
    for tool, count in counts.items():
        if count and not (isinstance(count, int) and 0 < count <= MAX_COUNTED_CALLS - len(calls)):
            raise Unreadable(f"the usage of '{tool}' is no count of up to {MAX_COUNTED_CALLS} calls")
        calls += [ToolCall("", tool, {}, "provider")] * (count or 0)
    return calls


def requests_by_tool(server_tool_use: Mapping[str, Json]) -> dict[str, Json]:
    """From counters named like `web_search_requests`."""
    return {
        name.removesuffix("_requests"): count
        for name, count in server_tool_use.items()
        if name.endswith("_requests") and count
    }


def tokens(usage: Mapping[str, Json] | None, *names: str) -> int:
    """The sum of these counts. No call hides in a token count, so an odd one is taken as none."""
    return sum(count for name in names if isinstance(count := (usage or {}).get(name), int))
