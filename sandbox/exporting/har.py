"""HAR 1.2. mitmproxy writes each entry but its bodies, of which it would drop some and expand others with no limit."""

import base64
import json
from typing import Any, BinaryIO, cast
from urllib.parse import parse_qsl, quote

from mitmproxy import http
from mitmproxy.addons.savehar import SaveHar

from sandbox import __version__
from sandbox.exporting.capture import Capture
from sandbox.exporting.subject import PROOF, Subject
from sandbox.spec.hosts import endpoint
from sandbox.wire import compression

_IN_A_URL = "/?:@!$&'()*+,;=%"
_WEB_PORTS = {"http": ":80", "https": ":443"}


def write(subject: Subject, file: BinaryIO) -> list[str]:
    capture = Capture(subject, only_http=True)
    creator = json.dumps({"name": "mythos-sandbox", "version": __version__})
    file.write(f'{{"log": {{"version": "1.2", "creator": {creator}, "entries": ['.encode())
    for index, flow in enumerate(capture.flows()):
        file.write(b",\n" if index else b"\n")
        file.write(json.dumps(_entry(cast(http.HTTPFlow, flow))).encode())
    remarks = list(capture.remarks())
    comment = " ".join([f"{subject.verdict}.", *subject.missing(), *remarks, PROOF])
    file.write(f'\n], "comment": {json.dumps(comment)}}}}}\n'.encode())
    return remarks


def _entry(flow: http.HTTPFlow) -> dict[str, Any]:
    sent, received = _take_body(flow.request), _take_body(flow.response)
    entry = SaveHar().flow_entry(flow, set())
    query = parse_qsl(flow.request.path.partition("?")[2], keep_blank_values=True, errors="backslashreplace")
    entry["request"] |= {
        "url": _url(flow.request),
        "queryString": [{"name": name, "value": value} for name, value in query],
        "headersSize": -1,
        "bodySize": sent.pop("bodySize"),
    }
    if sent.pop("size"):
        entry["request"]["postData"] = sent
    entry["response"] |= {"headersSize": -1, "bodySize": received.pop("bodySize"), "content": received}
    # A response can begin before its request has ended.
    timings = {name: round(max(entry["timings"][name], 0), 3) for name in ("send", "wait", "receive")}
    entry |= {"timings": timings, "time": sum(timings.values()), "comment": flow.comment}
    return entry | {f"_{name}": value for name, value in flow.metadata.items()}


def _url(request: http.Request) -> str:
    """Where it went, whatever its Host header says."""
    authority = endpoint(request.host, request.port).removesuffix(_WEB_PORTS[request.scheme])
    target = quote(request.data.path, safe=_IN_A_URL)
    return f"{request.scheme}://{authority}{target if target.startswith('/') else ''}"


def _take_body(message: http.Message | None) -> dict[str, Any]:
    kind = message.headers.get("content-type", "") if message else ""
    if message is None or message.raw_content is None:
        return {"bodySize": -1, "size": 0, "mimeType": kind}
    raw, message.raw_content = message.raw_content, None
    content = compression.decode(raw, message.headers.get("content-encoding", "")) if raw else b""
    body = {"bodySize": len(raw), "size": len(content), "mimeType": kind}
    try:
        return body | {"text": content.decode()}
    except UnicodeDecodeError:
        return body | {"text": base64.b64encode(content).decode(), "encoding": "base64"}
