"""Which API a request speaks."""

import re

from sandbox.wire import anthropic, chat
from sandbox.wire.exchange import Api

APIS: tuple[Api, ...] = (anthropic, chat)

# An endpoint is known by how its path ends, since gateways put their own prefix before it. A path that
# a server could read as another one, such as /v1/files;/v1/messages, is therefore no endpoint.
_PLAIN_PATH = re.compile(r"(/(?!\.\.?(/|$))([\w.:@~-]|%3[Aa])+)+", re.ASCII)


def _plain_path(target: str) -> str:
    path = target.partition("?")[0]
    return path if _PLAIN_PATH.fullmatch(path) else ""


def api_for(method: str, target: str) -> Api | None:
    path = _plain_path(target)
    return next((api for api in APIS if api.infers(method, path)), None)


def counts_tokens(method: str, target: str) -> bool:
    path = _plain_path(target)
    return any(api.counts_tokens(method, path) for api in APIS)


def is_inference(method: str, target: str) -> bool:
    """Whether declaring a model allows this request to its host."""
    return api_for(method, target) is not None or counts_tokens(method, target)
