"""Which API a request speaks."""

from sandbox.wire import anthropic, bedrock, chat, gemini, responses, responses_socket
from sandbox.wire.endpoints import plain_path
from sandbox.wire.exchange import Api
from sandbox.wire.http import Headers, HttpReply, HttpRequest, header
from sandbox.wire.json_values import Json

APIS: tuple[Api, ...] = (anthropic, chat, responses, gemini, bedrock)

_REROUTING_HEADERS = (
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
)
_TOKEN_COUNTS: dict[Api, Json] = {
    anthropic: {"input_tokens": 1},
    responses: {"object": "response.input_tokens", "input_tokens": 1},
    gemini: {"totalTokens": 1},
    bedrock: {"inputTokens": 1},
}


def api_for(method: str, target: str) -> Api | None:
    path = plain_path(target)
    return next((api for api in APIS if api.infers(method, path)), None)


def _counter(method: str, target: str) -> Api | None:
    path = plain_path(target)
    return next((api for api in APIS if api.counts_tokens(method, path)), None)


def counts_tokens(method: str, target: str) -> bool:
    return _counter(method, target) is not None


def is_inference(method: str, target: str) -> bool:
    return api_for(method, target) is not None or counts_tokens(method, target)


def opens_socket(method: str, target: str, headers: Headers) -> bool:
    return responses_socket.opens(method, plain_path(target), headers)


def is_model_request(method: str, target: str, headers: Headers) -> bool:
    """Whether declaring a model allows this request to its host."""
    if header(headers, "upgrade").lower() == "websocket":
        return opens_socket(method, target, headers)
    return is_inference(method, target) and not any(header(headers, name) for name in _REROUTING_HEADERS)


def write_token_count(request: HttpRequest) -> HttpReply:
    api = _counter(request.method, request.target)
    return (
        HttpReply.json(_TOKEN_COUNTS[api]) if api else HttpReply.error(404, "this endpoint counts no tokens")
    )
