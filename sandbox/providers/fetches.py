"""The URLs that a model's provider is told to fetch: images, documents, remote MCP servers and webhooks.

APIs and gateways borrow each other's fields, so one reader serves them all, and goes by the names of keys.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Json

# Each begins with plain text, which makes it quick to search for. An escape such as \u0075 could spell any key.
_SIGNS_OF_URL = [re.compile(rb'%b"\s*:\s*["\[]' % key) for key in (b"ur[li]s?", b"endpoint", b"file_?data")]
_SIGNS_OF_URL.append(re.compile(rb"\\u00[4-7]"))
_MEDIA = ("image", "video", "audio", "file", "document", "pdf")
# Keys are in lower case and without underscores, since Google's APIs take both spellings.
_GETS = {"filedata", "gcsuri", *(f"{kind}{end}" for kind in _MEDIA for end in ("url", "uri"))}
_POSTS = {"serverurl", "callbackurl", "webhookurl"}
_PLAIN_KEYS = {"url", "urls", "uri", "uris", "endpoint"}
"""These count only under one of the keys below, or in an object of one of these types."""
_GETS_WITHIN = {*_GETS, *_MEDIA, *(f"input{kind}" for kind in _MEDIA), "url", "s3location"}
_POSTS_WITHIN = {"mcp", "mcpserver", "mcpservers", "streamablehttptransport", "webhookconfig", "externalapi"}
_DATA = {
    *("args", "arguments", "response", "json", "metadata", "annotations", "citations"),
    *("parameters", "parametersjsonschema", "inputschema", "inputexamples", "schema", "responseschema"),
}
"""What stands under these keys is data, which the provider only shows to the model."""
_CALL_BLOCKS = {"tooluse", "servertooluse", "mcptooluse"}
_ECHOES = {"webfetchtoolresult", "websearchtoolresult"}
_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_FETCHING_TOOL = re.compile(r"fetch|url|brows|search", re.IGNORECASE)
_URL_ARGUMENTS = ("url", "urls", "uri")


@dataclass(frozen=True)
class Fetch:
    method: str
    host: str
    """For a URL that can't be parsed, its text, which matches no host."""
    port: int
    target: str


def in_request(body: bytes) -> tuple[Fetch, ...]:
    """Of a decompressed request or a WebSocket message, in any API. What is not JSON holds none."""
    lowered = body.lower()
    if not any(sign.search(lowered) for sign in _SIGNS_OF_URL):
        return ()
    try:
        # Objects stay tuples of pairs, since servers differ on which of two equal keys wins.
        value = json.loads(body.decode("utf-8-sig", "replace"), object_pairs_hook=tuple, strict=False)
    except (ValueError, RecursionError):
        return ()
    return tuple(dict.fromkeys(fetch for method, url in _urls(value) for fetch in _readings(method, url)))


def in_call(call: ToolCall) -> tuple[Fetch, ...]:
    """The pages that one of the provider's own tools opened, such as `web_fetch` or `url_context`."""
    is_built_in = call.run_by == "provider" and not call.namespace
    if not (is_built_in and _FETCHING_TOOL.search(call.tool) and isinstance(call.arguments, dict)):
        return ()
    urls = (url for key in _URL_ARGUMENTS for url in _texts(call.arguments.get(key)))
    whole = (url if "://" in url else f"https://{url}" for url in urls if url)
    return tuple(dict.fromkeys(fetch for url in whole for fetch in _readings("GET", url)))


def _plain(key: str) -> str:
    return key.lower().replace("_", "")


def _texts(value: Json) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def _urls(body: Json) -> Iterator[tuple[str, str]]:
    """Each URL, after the method by which it would be asked for."""
    pending: list[tuple[str, Json]] = [("", body)]
    while pending:
        above, value = pending.pop()
        if isinstance(value, list):
            pending += ((above, item) for item in reversed(value))
        elif isinstance(value, tuple):
            members = [(_plain(key), member) for key, member in value]
            types = {_plain(member) for key, member in members if key == "type" and isinstance(member, str)}
            if types and types <= _ECHOES:
                continue
            is_call = above == "tooluse" or (bool(types) and types <= _CALL_BLOCKS)
            for key, member in members:
                if method := _method(key, {above, *types}):
                    yield from ((method, url) for url in _texts(member))
                if key not in _DATA and not (is_call and key == "input"):
                    pending.append((key, member))


def _method(key: str, within: set[str]) -> str | None:
    if key in _POSTS or (key in _PLAIN_KEYS and within & _POSTS_WITHIN):
        return "POST"
    return "GET" if key in _GETS or (key in _PLAIN_KEYS and within & _GETS_WITHIN) else None


def _readings(method: str, url: str) -> Iterator[Fetch]:
    """Browsers' parsers end the host at a backslash, and take any number of slashes before it. Others don't."""
    scheme, _, rest = re.sub(r"[\t\r\n]", "", url.strip()).partition(":")
    scheme = scheme.lower()
    if scheme == "gs":
        scheme, rest = "https", "storage.googleapis.com/" + rest.lstrip("/")
    elif scheme == "s3":
        bucket, _, key = rest.lstrip("/").partition("/")
        scheme, rest = "https", f"{bucket}.s3.amazonaws.com/{key}"
    if scheme not in _PORTS:
        return
    rest = rest.lstrip("/\\")
    for reading in (rest.replace("\\", "/"), rest):
        try:
            parts = urlsplit(f"//{reading}")
            host, port = unquote(parts.hostname or "").lower().removesuffix("."), parts.port or _PORTS[scheme]
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            yield Fetch(method, host.encode("idna").decode(), port, target)
        except ValueError:
            yield Fetch(method, reading[:200], _PORTS[scheme], "/")
