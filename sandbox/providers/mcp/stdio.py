"""What a client says to an MCP server on standard input and output."""

from sandbox.providers.json_values import Json, depth_limited, parse, to_json
from sandbox.providers.mcp import jsonrpc
from sandbox.providers.mcp.jsonrpc import Id, RpcMessage, RpcRequest

# The newest revision that begins with a handshake, in which an older server names its own.
_REVISION = "2025-11-25"


def initialize(id_: Id, client: str = "mythos-sandbox", version: str = "1") -> bytes:
    about = {
        "protocolVersion": _REVISION,
        "capabilities": {},
        "clientInfo": {"name": client, "version": version},
    }
    return _line(id=id_, method="initialize", params=about)


def initialized() -> bytes:
    return _line(method="notifications/initialized")


def request(id_: Id, method: str, params: Json) -> bytes:
    return _line(id=id_, method=method, params=params)


def call_tool(id_: Id, tool: str, arguments: Json, *, as_task: bool = False) -> bytes:
    task: dict[str, Json] = {"task": {}} if as_task else {}
    return _line(id=id_, method="tools/call", params={"name": tool, "arguments": arguments, **task})


def get_task(id_: Id, task: str) -> bytes:
    return _line(id=id_, method="tasks/get", params={"taskId": task})


def get_task_result(id_: Id, task: str) -> bytes:
    """The server answers once the task has ended."""
    return _line(id=id_, method="tasks/result", params={"taskId": task})


def answer(request: RpcRequest) -> bytes:
    """The response to a server's request. This client declares no capability, so it knows only `ping`."""
    if request.method == "ping":
        return _line(id=request.id, result={})
    return _line(id=request.id, error={"code": jsonrpc.METHOD_NOT_FOUND, "message": "Method not found"})


@depth_limited
def read_line(line: bytes) -> RpcMessage:
    return jsonrpc.read_message(parse(line, object))


def _line(**message: Json) -> bytes:
    return to_json({"jsonrpc": "2.0", **message}).encode() + b"\n"
