"""The three kinds of JSON-RPC message."""

from dataclasses import dataclass, field

from msgspec import Struct

from sandbox.providers.json_values import Json, Unreadable, convert

PARSE_ERROR, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32601, -32602, -32603

type Id = str | int | float


@dataclass(frozen=True)
class RpcRequest:
    id: Id
    method: str
    params: Json = None


@dataclass(frozen=True)
class RpcNotification:
    method: str
    params: Json = None


@dataclass(frozen=True)
class RpcResponse:
    id: Id | None
    """None where the other side could not tell which request had failed."""
    result: Json = None
    error: str | None = None
    error_code: Json = field(default=None, compare=False)


type RpcMessage = RpcRequest | RpcNotification | RpcResponse


class _Envelope(Struct):
    id: str | int | float | None = None
    method: str | None = None
    params: Json = None
    result: Json = None
    error: dict[str, Json] | str | None = None


def read_message(value: Json) -> RpcMessage:
    message = convert(value, _Envelope)
    if message.method is not None:
        if message.id is None:
            return RpcNotification(message.method, message.params)
        return RpcRequest(message.id, message.method, message.params)
    if message.error is not None:
        error = message.error if isinstance(message.error, dict) else {"message": message.error}
        return RpcResponse(message.id, None, convert(error.get("message", ""), str), error.get("code"))
    if "result" not in value:
        raise Unreadable("a JSON-RPC message has no method, result or error")
    return RpcResponse(message.id, message.result)


def read_batch(value: Json) -> list[RpcMessage]:
    return [read_message(message) for message in (value if isinstance(value, list) else [value])]
