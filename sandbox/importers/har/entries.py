"""One entry of a HAR, checked and decoded, and what it leaves unknown."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import SplitResult, urlencode, urlsplit

from sandbox.config.urls import endpoint, host_pattern, name_in
from sandbox.evidence.events import GapEvent, MessageType
from sandbox.importers.har import format
from sandbox.importers.recorded import gap
from sandbox.providers import registry
from sandbox.providers.http import Headers, HttpReply, HttpRequest, asks_for_websocket, header
from sandbox.providers.json_values import Unreadable

PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
# A HAR's bodies are decoded, so these headers no longer describe them.
_OF_THE_WIRE = ("content-encoding", "content-length", "transfer-encoding")
_MESSAGE_TYPES: dict[int, MessageType] = {1: "text", 2: "binary"}


@dataclass(frozen=True)
class DecodedMessage:
    time: float
    sent: bool
    type: MessageType
    content: bytes


@dataclass(frozen=True)
class DecodedEntry:
    host: str
    port: int
    protocol: str
    request: HttpRequest
    reply: HttpReply
    """Its status is below 100 where none came."""
    lacks_request_body: bool
    messages: tuple[DecodedMessage, ...]
    asked_at: float
    answered_at: float
    ended_at: float
    cookies: tuple[str, ...]

    @property
    def is_socket(self) -> bool:
        return asks_for_websocket(self.request.headers)

    @property
    def asks_model(self) -> bool:
        """Whether its reply can hold tool calls."""
        head = self.request
        return bool(registry.api_for(head.method, head.target)) or registry.opens_socket(
            head.method, head.target, head.headers
        )


def decode(entry: format.HarEntry) -> DecodedEntry:
    request, response = entry.request, entry.response or format.HarResponse()
    url, host, port = _address(request.url)
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    implied = {"upgrade": "websocket"} if entry.messages or url.scheme in ("ws", "wss") else {}
    if login := url.netloc.rpartition("@")[0]:
        implied["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    sent = _content(request.post_data)
    asked_at = _seconds(entry.started_date_time)
    # Writers disagree on whether connecting comes before or after the start, so that time is left out.
    timings = entry.timings or format.HarTimings()
    sending, waiting, receiving = (
        max(t or 0, 0) / 1000 for t in (timings.send, timings.wait, timings.receive)
    )
    return DecodedEntry(
        host=host,
        port=port,
        protocol=request.http_version or "",
        request=HttpRequest(
            request.method.upper(), target, _headers(request.headers, request.post_data, implied), sent
        ),
        reply=HttpReply(
            response.status, _headers(response.headers, response.content, {}), _content(response.content)
        ),
        lacks_request_body=not sent and _had_body(request),
        messages=tuple(map(_message, entry.messages or ())),
        asked_at=asked_at,
        answered_at=asked_at + sending + waiting,
        ended_at=asked_at + sending + waiting + receiving,
        cookies=tuple(cookie.value for cookie in (*request.cookies, *response.cookies)),
    )


def omissions(entry: DecodedEntry, stored: DecodedEntry) -> Iterator[GapEvent]:
    """A gap for each thing that an entry leaves unknown, and that could hide a tool call or a destination.

    `stored` is the entry once its secrets are replaced.
    """
    where, request, status = endpoint(entry.host, entry.port), entry.request, entry.reply.status
    if request.method == "CONNECT":
        yield gap("har_tunnel", f"what passed through a tunnel to {where} is unknown")
    if (named := header(request.headers, "host")) and name_in(named.split(",")[0]) != entry.host:
        yield gap("har_other_host", f"a request to {where} names another host in its Host header")
    if entry.lacks_request_body and (entry.asks_model or _may_be_mcp(entry)):
        yield gap(
            "har_lacks_request", f"the HAR lacks the body of a request to {where}. Export it with content"
        )
    if _judged_content(entry) != _judged_content(stored):
        yield gap(
            "har_secret_replaced",
            f"a key or a cookie in an exchange with {where} was replaced, so its tool calls may read differently",
        )
    if not entry.asks_model or status >= 300:
        return
    if entry.is_socket:
        if not entry.messages:
            yield gap("har_lacks_reply", f"the HAR lacks the messages of a WebSocket to the model at {where}")
    elif status < 200 or not entry.reply.body:
        yield gap("har_lacks_reply", f"the HAR lacks a reply of the model at {where}. Export it with content")


def _address(text: str) -> tuple[SplitResult, str, int]:
    """A URL with its host and port. The error leaves out the URL, which may hold a key."""
    try:
        url = urlsplit(text)
        port = PORTS[url.scheme] if url.port is None else url.port
        host = host_pattern(endpoint(url.hostname or "", port)).name
    except (ValueError, KeyError):
        raise Unreadable("its URL has no valid scheme, host and port") from None
    # Browsers end the host at a backslash, and other clients don't.
    if "*" in host or "\\" in url.netloc:
        raise Unreadable("its URL names no single host")
    return url, host, port


def _seconds(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise Unreadable(f"startedDateTime '{text[:40]}' is not a time like 2030-06-01T12:00:00Z") from None


def _headers(pairs: list[format.HarPair], body: format.HarBody | None, implied: dict[str, str]) -> Headers:
    """The headers as HTTP/1 has them. HTTP/2's pseudo-headers repeat the URL, but for the one that stands for Host."""
    named = [("host" if pair.name == ":authority" else pair.name, pair.value) for pair in pairs]
    kept = tuple((n, v) for n, v in named if not n.startswith(":") and n.lower() not in _OF_THE_WIRE)
    implied = implied | ({"content-type": body.mime_type} if body and body.mime_type else {})
    return kept + tuple((name, value) for name, value in implied.items() if not header(kept, name))


def _had_body(request: format.HarRequest) -> bool:
    """Whether the request was sent with a body. Where the record gives no length, the method has to tell."""
    lengths = [pair.value.strip() for pair in request.headers if pair.name.lower() == "content-length"]
    if lengths:
        return lengths != ["0"]
    if request.body_size is not None and request.body_size >= 0:
        return request.body_size > 0
    return request.method.upper() in ("POST", "PUT", "PATCH")


def _content(body: format.HarBody | None) -> bytes:
    if body is None:
        return b""
    if body.text:
        return _from_base64(body.text) if body.encoding else body.text.encode()
    is_form = "x-www-form-urlencoded" in (body.mime_type or "")
    return urlencode([(p.name, p.value) for p in body.params or ()]).encode() if is_form else b""


def _from_base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise Unreadable("a body or a binary message is not valid base64") from None


def _message(message: format.HarSocketMessage) -> DecodedMessage:
    kind = _MESSAGE_TYPES.get(message.opcode, "control")
    content = _from_base64(message.data) if kind == "binary" else message.data.encode()
    return DecodedMessage(message.time, message.type == "send", kind, content)


def _may_be_mcp(entry: DecodedEntry) -> bool:
    kind = header(entry.request.headers, "content-type").lower()
    return entry.request.method == "POST" and (not kind or "json" in kind)


def _judged_content(entry: DecodedEntry) -> list[bytes] | None:
    """The bodies that hold its calls. An agent could hide a call by also sending its text as a cookie."""
    if entry.asks_model and entry.reply.status < 300:
        return [entry.reply.body, *(message.content for message in entry.messages if not message.sent)]
    return [entry.request.body] if b'"jsonrpc"' in entry.request.body else None
