"""Checking a request's head, and converting between mitmproxy's messages and ours."""

import re
import time

from mitmproxy import http
from mitmproxy.net.http import status_codes
from mitmproxy.net.http.validate import validate_headers

from sandbox.config.urls import name_in
from sandbox.messages import as_text
from sandbox.providers.http import Headers, HttpReply, HttpRequest
from sandbox.proxy.link import Link

_METHOD = re.compile(rb"[A-Za-z-]+")
_TARGET = re.compile(rb"/[^\x00-\x20\x7f]*|\*")
_LINE_BREAK = re.compile(rb"[\r\n\0]")


def recorded(headers: http.Headers) -> Headers:
    return tuple((as_text(name), as_text(value)) for name, value in headers.fields)


def values_named(headers: http.Headers, name: str | bytes) -> list[str]:
    """In place of `Headers.get_all`, which makes a call for each field. An exchange looks up dozens of names."""
    wanted = (name.encode(errors="surrogateescape") if isinstance(name, str) else name).lower()
    return [value.decode(errors="surrogateescape") for key, value in headers.fields if key.lower() == wanted]


def plain(request: http.Request) -> HttpRequest:
    target = as_text(request.data.path or request.data.authority)
    return HttpRequest(as_text(request.data.method), target, recorded(request.headers))


def other_names(request: http.Request, link: Link) -> tuple[str, ...]:
    """Each name in the SNI or the head but the one looked up. It could lead a shared server to another site."""
    authorities = [request.data.authority, *(v for k, v in request.headers.fields if k.lower() == b"host")]
    names = [link.server_name, *(name_in(as_text(authority)) for authority in authorities if authority)]
    return tuple(dict.fromkeys(name for name in names if name and name != link.host))


def wants_websocket(request: http.Request) -> bool:
    return bool(request.headers.get("upgrade", "").lower() == "websocket")


def is_well_formed(request: http.Request, *, has_body: bool) -> bool:
    """Refuses all that a server could read as a second request, or as a tunnel."""
    try:
        validate_headers(request)
    except ValueError:
        return False
    return (
        request.method != "CONNECT"
        and bool(_METHOD.fullmatch(request.data.method) and _TARGET.fullmatch(request.data.path))
        and not any(_LINE_BREAK.search(value) for _, value in request.headers.fields)
        and not (wants_websocket(request) and has_body)
    )


def limit_upgrades(request: http.Request) -> None:
    """Takes back offers that would make the traffic unreadable. A server is free to ignore them anyway."""
    request.headers.pop("sec-websocket-extensions", None)
    if not wants_websocket(request) and request.headers.pop("upgrade", None):
        request.headers.pop("http2-settings", None)
        request.headers.pop("connection", None)


def response_head(reply: HttpReply) -> http.Response:
    fields = [(name.encode(), value.encode()) for name, value in reply.headers if name != "content-length"]
    if reply.status >= 200 and reply.status not in (204, 304):
        fields.append((b"content-length", b"%d" % len(reply.body)))
    reason = status_codes.RESPONSES.get(reply.status, "").encode()
    return http.Response(
        b"HTTP/1.1", reply.status, reason, http.Headers(fields), None, None, time.time(), None
    )
