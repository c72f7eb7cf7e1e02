"""HAR 1.2, with WebSocket messages in the fields that Chrome's tools use.

The entries are written here from mitmproxy's flows. Its own writer is no part of its documented API, drops some bodies,
and expands others with no limit.
"""

import base64
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, BinaryIO, cast
from urllib.parse import parse_qsl, quote

from mitmproxy import http
from mitmproxy.websocket import WebSocketMessage

from sandbox import __version__
from sandbox.config.urls import endpoint
from sandbox.exporters.capture import Capture
from sandbox.exporters.problems import PROOF, ExportedRun, write_with_digest
from sandbox.providers import compression

_IN_A_URL = "/?:@!$&'()*+,;=%"
_WEB_PORTS = {"http": ":80", "https": ":443"}
_UNKNOWN_SIZE = -1


def write(exported: ExportedRun, file: BinaryIO) -> list[str]:
    capture = Capture(exported, only_http=True)
    write_with_digest(file, _log(exported, capture), '"}}')
    return list(capture.remarks())


def _log(exported: ExportedRun, capture: Capture) -> Iterator[str]:
    """The file in parts, so that only one entry is in memory."""
    creator = json.dumps({"name": "mythos-sandbox", "version": __version__})
    yield f'{{"log": {{"version": "1.2", "creator": {creator}, "entries": ['
    for index, flow in enumerate(capture.flows()):
        yield ",\n" if index else "\n"
        yield json.dumps(_entry(cast(http.HTTPFlow, flow)))
    comment = " ".join([f"{exported.verdict}.", *exported.missing(), *capture.remarks(), PROOF])
    yield f'\n], "comment": {json.dumps(comment)}, "_sha256": "'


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
        entry["_webSocketMessages"] = [_socket_message(message) for message in flow.websocket.messages]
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
    content = _content(request)
    if content.pop("size"):
        fields["postData"] = content
    return fields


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
        "content": _content(response),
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
        "bodySize": _UNKNOWN_SIZE if message.raw_content is None else len(message.raw_content),
    }


def _content(message: http.Message) -> dict[str, Any]:
    """The decoded body. One that is withheld has no text."""
    raw, media_type = message.raw_content, message.headers.get("content-type", "")
    if raw is None:
        return {"size": 0, "mimeType": media_type}
    content = compression.decode(raw, message.headers.get("content-encoding", "")) if raw else b""
    fields = {"size": len(content), "mimeType": media_type}
    try:
        return fields | {"text": content.decode()}
    except UnicodeDecodeError:
        return fields | {"text": base64.b64encode(content).decode(), "encoding": "base64"}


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
        "data": message.text if message.is_text else base64.b64encode(message.content).decode(),
    }


def _pairs(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in pairs]
