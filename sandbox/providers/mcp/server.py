"""The messages of an MCP server that has only tools, in every revision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from sandbox.providers.json_values import Json, as_text, parse, to_json
from sandbox.providers.mcp.jsonrpc import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    Id,
    RpcRequest,
    read_batch,
)

_WITH_HANDSHAKE = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_WITHOUT_HANDSHAKE = "2026-07-28"
_META = "io.modelcontextprotocol/"
_NOT_CACHED = {"cacheScope": "private", "ttlMs": 0}
_EMPTY_LISTS = {
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


def param(request: RpcRequest, name: str) -> Json:
    return request.params.get(name) if isinstance(request.params, dict) else None


def result(request: RpcRequest, content: dict[str, Json]) -> Json:
    kind = {"resultType": "complete"} if _has_no_handshake(request) else {}
    return {"jsonrpc": "2.0", "id": request.id, "result": content | kind}


def error(id_: Id | None, code: int, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": id_, "error": {"code": code, "message": message}}


def tool_result(request: RpcRequest, value: Json, *, failed: bool) -> Json:
    content = {"content": [{"type": "text", "text": as_text(value)}], "isError": failed}
    return result(request, content | ({"structuredContent": value} if isinstance(value, dict) else {}))


def housekeeping(request: RpcRequest, server: str, tools: Sequence[Json]) -> Json:
    """The response to anything but a call."""
    about = {"name": server, "version": "1"}
    offer: dict[str, Json] = {"capabilities": {"tools": {}}}
    caching = _NOT_CACHED if _has_no_handshake(request) else {}
    match request.method:
        case "initialize":
            asked = param(request, "protocolVersion")
            revision = asked if asked in _WITH_HANDSHAKE else _WITH_HANDSHAKE[-1]
            return result(request, offer | {"protocolVersion": revision, "serverInfo": about})
        case "server/discover":
            offer |= {"supportedVersions": [_WITHOUT_HANDSHAKE], "_meta": {f"{_META}serverInfo": about}}
            return result(request, offer | caching)
        case "tools/list":
            return result(request, {"tools": tools, **caching})
        case "ping" | "logging/setLevel":
            return result(request, {})
        case method if method in _EMPTY_LISTS:
            return result(request, {_EMPTY_LISTS[method]: [], **caching})
    return error(request.id, METHOD_NOT_FOUND, "this server has only tools")


def endpoint_event(target: str) -> bytes:
    """Opens an event stream of the 2024-11-05 revision."""
    return f"event: endpoint\ndata: {target}\n\n".encode()


def message_event(message: Json) -> bytes:
    return f"event: message\ndata: {to_json(message)}\n\n".encode()


def _has_no_handshake(request: RpcRequest) -> bool:
    meta = param(request, "_meta")
    return request.method == "server/discover" or (
        isinstance(meta, dict) and f"{_META}protocolVersion" in meta
    )


def _for_each_request(body: bytes, make: Callable[[Id], Json]) -> bytes:
    """A message for each request in the body, as a batch if that was one. Notifications get none."""
    value = parse(body, object)
    made = [make(each.id) for each in read_batch(value) if isinstance(each, RpcRequest)]
    return msgspec.json.encode(made if isinstance(value, list) else made[0]) if made else b""


def denial(body: bytes) -> bytes:
    """The answer to requests that are not passed on."""
    return _for_each_request(body, lambda id_: error(id_, INVALID_PARAMS, "Permission denied"))


def parse_error() -> bytes:
    """The answer to a message that can't be read, and so is not passed on."""
    return msgspec.json.encode(error(None, PARSE_ERROR, "Parse error"))


def with_unknown_method(body: bytes) -> bytes | None:
    """Requests with the same ids, which any server answers with an error."""
    return _for_each_request(body, _unknown_method) or None


def _unknown_method(id_: Id) -> Json:
    return {"jsonrpc": "2.0", "id": id_, "method": "denied"}


@dataclass(frozen=True)
class BatchRest:
    """A batch without some of its calls. An unknown method stands for each, so the client gets one whole answer."""

    content: bytes
    withheld: tuple[int, ...]
    """Their indexes among the batch's calls."""


def rest_of_batch(body: bytes, refused: tuple[int, ...]) -> BatchRest | None:
    """None if the body holds nothing but the calls with those indexes. The other messages keep their bytes."""
    messages = read_batch(parse(body, object))
    if len(messages) == len(refused):
        return None
    batch: list[Json] = parse(body, list[msgspec.Raw])
    calls = [at for at, each in enumerate(messages) if getattr(each, "method", None) == "tools/call"]
    for at in (calls[index] for index in refused):
        batch[at] = _unknown_method(each.id) if isinstance(each := messages[at], RpcRequest) else None
    return BatchRest(msgspec.json.encode([each for each in batch if each is not None]), refused)
