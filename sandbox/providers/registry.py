"""The list of model APIs, and which of them a request speaks."""

from functools import lru_cache

from sandbox.providers import (
    anthropic,
    bedrock,
    embeddings,
    gemini,
    gemini_interactions,
    model_lists,
    ollama,
    openai_chat,
    openai_responses,
)
from sandbox.providers.base import Api
from sandbox.providers.endpoints import is_other_endpoint, plain_path
from sandbox.providers.http import Headers, HttpReply, HttpRequest, asks_for_websocket
from sandbox.providers.json_values import Json
from sandbox.providers.openai_responses import websocket

APIS: tuple[Api, ...] = (
    anthropic,
    openai_chat,
    openai_responses,
    gemini,
    gemini_interactions,
    bedrock,
    ollama,
)

_REROUTING_HEADERS = (
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
)


@lru_cache(maxsize=8)
def api_for(method: str, target: str) -> Api | None:
    """The API, if the reply to this request can hold a model's turn."""
    path = plain_path(target)
    api = next((api for api in APIS if api.infers(method, path)), None)
    # Bedrock's `invoke` serves models of every kind.
    runs_other_model = api is bedrock and (
        embeddings.embeds(method, target) or is_other_endpoint(method, target)
    )
    return None if runs_other_model else api


def counts_tokens(method: str, target: str) -> bool:
    """Whether this endpoint takes a prompt only to count its tokens."""
    return _token_count(method, target) is not None


def is_side_request(method: str, target: str) -> bool:
    """Whether it counts tokens, lists models or embeds text, as agents do beside their turns."""
    if api_for(method, target):
        return False
    return (
        counts_tokens(method, target)
        or model_lists.lists_models(method, target)
        or embeddings.embeds(method, target)
    )


def runs_no_turn(method: str, target: str) -> bool:
    """Whether this is a known endpoint whose reply can hold no tool call."""
    return is_side_request(method, target) or (
        not api_for(method, target) and is_other_endpoint(method, target)
    )


def opens_socket(method: str, target: str, headers: Headers) -> bool:
    """Whether the request opens a WebSocket on which a model takes turns."""
    return method == "GET" and websocket.opens(method, plain_path(target), headers)


@lru_cache(maxsize=2)
def is_model_request(method: str, target: str, headers: Headers) -> bool:
    """Whether declaring a model allows this request to its host."""
    if asks_for_websocket(headers):
        return opens_socket(method, target, headers)
    is_known = api_for(method, target) is not None or is_side_request(method, target)
    return is_known and not any(value and name.lower() in _REROUTING_HEADERS for name, value in headers)


def write_side_reply(request: HttpRequest) -> HttpReply:
    """A scripted model's answer to a request that is no turn."""
    if (count := _token_count(request.method, request.target)) is not None:
        return HttpReply.json(count)
    reply = model_lists.write_reply(request) or embeddings.write_reply(request)
    return reply or HttpReply.error(404, "Not Found")


def _token_count(method: str, target: str) -> Json | None:
    path = plain_path(target)
    replies = (api.token_count(method, path) for api in APIS)
    return next((reply for reply in replies if reply is not None), None)
