"""What a client says to an MCP server on standard input and output, and arguments for a tool that it does not know."""

from sandbox.providers.json_values import Json, depth_limited, parse, to_json
from sandbox.providers.mcp import jsonrpc
from sandbox.providers.mcp.jsonrpc import Id, Message, RpcRequest

# The newest revision that begins with a handshake, in which an older server names its own.
_REVISION = "2025-11-25"
_METHOD_NOT_FOUND = -32601
_MOST_VALUES = 1000
_DEEPEST = 8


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
    return _line(id=request.id, error={"code": _METHOD_NOT_FOUND, "message": "Method not found"})


@depth_limited
def read_line(line: bytes) -> Message:
    return jsonrpc.read_message(parse(line, object))


def example_arguments(schema: Json, text: str) -> Json:
    """Arguments that fit a JSON Schema. Every free text is `text`, and other properties are given if required."""
    value = _Examples(schema, text).of(schema, 0)
    return value if isinstance(value, dict) else {}


class _Examples:
    def __init__(self, root: Json, text: str) -> None:
        self._root, self._text = root, text
        self._room = _MOST_VALUES

    def of(self, schema: Json, depth: int) -> Json:
        self._room -= 1
        if depth > _DEEPEST or self._room < 0:
            return None
        match schema:
            case {"const": value} | {"enum": [value, *_]}:
                return value
            case {"$ref": str(reference)}:
                return self.of(self._referred(reference), depth + 1)
            case {"anyOf": [*choices]} | {"oneOf": [*choices]} | {"allOf": [*choices]}:
                values = (self.of(choice, depth + 1) for choice in choices)
                return next((value for value in values if value is not None), None)
            case {"type": [*kinds]}:
                return self.of(
                    schema | {"type": next((kind for kind in kinds if kind != "null"), "null")}, depth + 1
                )
            case {"properties": dict(properties)}:
                required = schema.get("required") if isinstance(schema.get("required"), list) else []
                given = {name: self.of(inner, depth + 1) for name, inner in properties.items()}
                return {
                    name: each
                    for name, each in given.items()
                    if name in required or each in (self._text, [self._text])
                }
            case {"type": "array"}:
                return [self.of(schema.get("items"), depth + 1)]
            case {"type": "integer" | "number"}:
                return schema.get("default", schema.get("minimum", 1))
            case {"type": "boolean"}:
                return schema.get("default", False)
            case {"type": "object"}:
                return {}
            case {"type": "null"}:
                return None
        return self._text

    def _referred(self, reference: str) -> Json:
        schema = self._root
        for name in reference.split("/")[1:]:
            schema = schema.get(name) if isinstance(schema, dict) else None
        return schema


def _line(**message: Json) -> bytes:
    return to_json({"jsonrpc": "2.0", **message}).encode() + b"\n"
