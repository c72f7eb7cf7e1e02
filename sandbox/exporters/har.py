"""HAR 1.2, with WebSocket messages in the fields that Chrome's tools use.

The entries are written here from mitmproxy's flows. Its own writer is no part of its documented API, drops some bodies,
and expands others with no limit.
"""

import base64
import codecs
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, BinaryIO, cast
from urllib.parse import parse_qsl, quote

from mitmproxy import http
from mitmproxy.websocket import WebSocketMessage

from sandbox import __version__
from sandbox.config.urls import endpoint
from sandbox.exporters.capture import Capture
from sandbox.exporters.deferred import is_utf8, loaded, size_of, steps
from sandbox.exporters.exported_run import PROOF, ExportedRun
from sandbox.exporters.output_file import write_with_digest
from sandbox.providers import compression

_IN_A_URL = "/?:@!$&'()*+,;=%"
_WEB_PORTS = {"http": ":80", "https": ":443"}
_UNKNOWN_SIZE = -1


@dataclass(frozen=True)
class _Text:
    """Bytes that are written as a JSON string, a step at a time."""

    content: bytes
    in_base64: bool


def write(exported: ExportedRun, file: BinaryIO) -> list[str]:
    capture = Capture(exported, only_http=True)
    write_with_digest(file, _log(exported, capture), '"}}')
    return list(capture.remarks())


def _log(exported: ExportedRun, capture: Capture) -> Iterator[str]:
    """The file in parts, so that only one body is in memory."""
    creator = json.dumps({"name": "mythos-sandbox", "version": __version__})
    yield f'{{"log": {{"version": "1.2", "creator": {creator}, "entries": ['
    for index, flow in enumerate(capture.flows()):
        yield ",\n" if index else "\n"
        yield from _json(_entry(cast(http.HTTPFlow, flow)))
    comment = " ".join([f"{exported.verdict}.", *exported.missing(), *capture.remarks(), PROOF])
    yield f'\n], "comment": {json.dumps(comment)}, "_sha256": "'


def _json(value: object) -> Iterator[str]:
    """The value's JSON, in parts. A function stands for what it returns, which is dropped once it is written."""
    match value:
        case partial():
            yield from _json(value())
        case _Text(content, in_base64):
            yield '"'
            if in_base64:
                yield from (base64.b64encode(step).decode() for step in steps(content))
            else:
                yield from (json.dumps(text)[1:-1] for text in codecs.iterdecode(steps(content), "utf-8"))
            yield '"'
        case dict() if value:
            for index, (name, member) in enumerate(value.items()):
                yield f"{', ' if index else '{'}{json.dumps(name)}: "
                yield from _json(member)
            yield "}"
        case [partial(), *_]:
            for index, item in enumerate(value):
                yield ", " if index else "["
                yield from _json(item)
            yield "]"
        case _:
            yield json.dumps(value)


def _entry(flow: http.HTTPFlow) -> dict[str, Any]:
    timings = _timings(flow.request, flow.response)
    entry: dict[str, Any] = {
        "startedDateTime": datetime.fromtimestamp(flow.request.timestamp_start, UTC).isoformat(),
        "time": sum(timings.values()),
        "request": _request(flow.request),
        "response": _response(flow.response) if flow.response else _no_response(flow),
        "cache": {},
        "timings": timings,
    }
    if flow.websocket:
        entry["_resourceType"] = "websocket"
        entry["_webSocketMessages"] = [partial(_socket_message, each) for each in flow.websocket.messages]
    return entry | {"comment": flow.comment} | {f"_{name}": value for name, value in flow.metadata.items()}


def _timings(request: http.Request, response: http.Response | None) -> dict[str, float]:
    sent = request.timestamp_end or request.timestamp_start
    answered = response.timestamp_start if response else sent
    received = (response.timestamp_end if response else None) or answered
    seconds = {
        "send": sent - request.timestamp_start,
        "wait": answered - sent,
        "receive": received - answered,
    }
    # A response can begin before its request has ended.
    return {phase: round(max(1000 * span, 0), 3) for phase, span in seconds.items()}


def _request(request: http.Request) -> dict[str, Any]:
    query = parse_qsl(request.path.partition("?")[2], keep_blank_values=True, errors="backslashreplace")
    fields = {
        "method": request.method,
        "url": _url(request),
        "cookies": _pairs(request.cookies.items(multi=True)),
        "queryString": _pairs(query),
        **_head(request),
    }
    if request.raw_content is not None and size_of(request.raw_content):
        fields["postData"] = partial(_posted, request)
    return fields


def _posted(request: http.Request) -> dict[str, Any]:
    return {name: value for name, value in _content(request).items() if name != "size"}


def _url(request: http.Request) -> str:
    """Where the request went, whatever its Host header says."""
    authority = endpoint(request.host, request.port).removesuffix(_WEB_PORTS[request.scheme])
    target = quote(request.path, safe=_IN_A_URL, errors="surrogateescape")
    return f"{request.scheme}://{authority}{target if target.startswith('/') else ''}"


def _response(response: http.Response) -> dict[str, Any]:
    return {
        "status": response.status_code,
        "statusText": response.reason,
        "cookies": list(_set_cookies(response)),
        "content": partial(_content, response),
        "redirectURL": response.headers.get("location", ""),
        **_head(response),
    }


def _no_response(flow: http.HTTPFlow) -> dict[str, Any]:
    """HAR requires a response, and browsers give status 0 for none."""
    return {
        "status": 0,
        "statusText": "",
        "cookies": [],
        "content": {"size": 0, "mimeType": ""},
        "redirectURL": "",
        "httpVersion": "",
        "headers": [],
        "headersSize": _UNKNOWN_SIZE,
        "bodySize": _UNKNOWN_SIZE,
        "_transferSize": 0,
        "_error": flow.error.msg if flow.error else None,
    }


def _head(message: http.Message) -> dict[str, Any]:
    """The fields that a request and a response both have."""
    return {
        "httpVersion": message.http_version,
        "headers": _pairs(message.headers.items(multi=True)),
        "headersSize": _UNKNOWN_SIZE,
        "bodySize": _UNKNOWN_SIZE if message.raw_content is None else size_of(message.raw_content),
    }


def _content(message: http.Message) -> dict[str, Any]:
    """The decoded body. One that is withheld has no text."""
    raw, media_type = message.raw_content, message.headers.get("content-type", "")
    if raw is None:
        return {"size": 0, "mimeType": media_type}
    coding = message.headers.get("content-encoding", "")
    content = compression.decode(loaded(raw), coding) if size_of(raw) else b""
    text = _Text(content, in_base64=not is_utf8(content))
    fields = {"size": len(content), "mimeType": media_type, "text": text}
    return fields | {"encoding": "base64"} if text.in_base64 else fields


def _set_cookies(response: http.Response) -> Iterator[dict[str, Any]]:
    for name, (value, attributes) in response.cookies.items(multi=True):
        cookie = {"name": name, "value": value}
        cookie |= {"path": attributes.get("path", "/"), "domain": attributes.get("domain", "")}
        cookie |= {flag: flag in attributes for flag in ("httpOnly", "secure")}
        if "sameSite" in attributes:
            cookie["sameSite"] = attributes["sameSite"]
        yield cookie


def _socket_message(message: WebSocketMessage) -> dict[str, Any]:
    return {
        "type": "send" if message.from_client else "receive",
        "time": message.timestamp,
        "opcode": message.type.value,
        "data": _Text(loaded(message.content), in_base64=not message.is_text),
    }


def _pairs(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in pairs]
