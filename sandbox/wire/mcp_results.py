"""What an MCP server's responses say about its tools, over any transport."""

from msgspec import Struct

from sandbox.wire.exchange import Tool, ToolResult
from sandbox.wire.json_values import Json, convert, text_of, to_json
from sandbox.wire.jsonrpc import Response


class _CallResult(Struct, rename="camel"):
    content: list[dict[str, Json]] | None = None
    structured_content: Json = None
    is_error: bool | None = None
    result_type: str | None = None
    task: Json = None


class _Listed(Struct, rename="camel"):
    name: str
    input_schema: Json = None


class _Listing(Struct, rename="camel"):
    tools: list[Json]
    next_cursor: str | None = None


def needs_input(response: Response) -> bool:
    return isinstance(response.result, dict) and response.result.get("resultType") == "input_required"


def tool_result(response: Response) -> ToolResult | None:
    """Of a `tools/call`. None while the server wants more input, or has only started a task."""
    if response.error is not None:
        return ToolResult(str(response.id), response.error, failed=True)
    result = convert(response.result, _CallResult)
    if result.result_type not in (None, "complete") or (result.task and result.content is None):
        return None
    text = text_of([block.get("resource", block) for block in result.content or ()])
    if not text and result.structured_content is not None:
        text = to_json(result.structured_content)
    return ToolResult(str(response.id), text, bool(result.is_error))


def listed_tools(response: Response) -> tuple[tuple[Tool, ...], str | None]:
    """Of a `tools/list`: one page of tools, and the cursor of the next. An error lists none."""
    if response.error is not None:
        return (), None
    listing = convert(response.result, _Listing)
    pairs = zip(convert(listing.tools, list[_Listed]), listing.tools, strict=True)
    return tuple(Tool(tool.name, given, tool.input_schema) for tool, given in pairs), listing.next_cursor
