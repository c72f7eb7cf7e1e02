"""The lines that a client exchanges with an MCP server on its standard input and output."""

from sandbox.wire import jsonrpc
from sandbox.wire.json_values import Json, depth_limited, parse, to_json
from sandbox.wire.jsonrpc import Id, Message, Notification, Request, Response
from sandbox.wire.mcp_results import listed_tools, tool_result

__all__ = [
    "Notification",
    "Request",
    "Response",
    "answer",
    "call_tool",
    "initialize",
    "initialized",
    "list_tools",
    "listed_tools",
    "read_line",
    "tool_result",
]

# The newest revision that begins with a handshake, in which an older server names its own.
_REVISION = "2025-11-25"
_METHOD_NOT_FOUND = -32601


def _line(**message: Json) -> bytes:
    return to_json({"jsonrpc": "2.0", **message}).encode() + b"\n"


def initialize(id_: Id, client: str = "mythos-sandbox", version: str = "1") -> bytes:
    about = {
        "protocolVersion": _REVISION,
        "capabilities": {},
        "clientInfo": {"name": client, "version": version},
    }
    return _line(id=id_, method="initialize", params=about)


def initialized() -> bytes:
    return _line(method="notifications/initialized")


def list_tools(id_: Id, cursor: str | None = None) -> bytes:
    return _line(id=id_, method="tools/list", params={} if cursor is None else {"cursor": cursor})


def call_tool(id_: Id, tool: str, arguments: Json) -> bytes:
    return _line(id=id_, method="tools/call", params={"name": tool, "arguments": arguments})


def answer(request: Request) -> bytes:
    """To a server's request. This client declares no capability, so it knows only `ping`."""
    if request.method == "ping":
        return _line(id=request.id, result={})
    return _line(id=request.id, error={"code": _METHOD_NOT_FOUND, "message": "Method not found"})


@depth_limited
def read_line(line: bytes) -> Message:
    return jsonrpc.read_message(parse(line, object))
