"""A stand-in over plain HTTP: fixed replies, and tools at their routes and as POST /tools/NAME."""

import email
import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import parse_qsl, unquote

import msgspec

from sandbox.config import urls
from sandbox.config.service_tools import PARAMETER, ServiceTool
from sandbox.config.services import FixedReply
from sandbox.mocks.arguments import MAX_ARGUMENT_BYTES
from sandbox.mocks.effects import Rejection
from sandbox.mocks.faults import with_faults
from sandbox.mocks.tools import ToolRequest, ToolServer
from sandbox.providers.http import HttpReply, HttpRequest, Late, header
from sandbox.providers.json_values import BOM, Json, Unreadable, parse

_BY_NAME = re.compile(r"/tools/([^/]+)")
_MOST_ESCAPED = 6
"""The bytes that JSON's longest escape takes for one."""


class FixedReplies:
    """Answers with a service's fixed replies."""

    def __init__(self, routes: Sequence[FixedReply]) -> None:
        self._routes = routes

    def respond(self, request: HttpRequest) -> HttpReply:
        methods = (None, request.method, "GET" if request.method == "HEAD" else None)
        for route in self._routes:
            if route.method in methods and urls.surely_matches((route.path,), request.target):
                return _reply(route)
        return HttpReply.error(404, "this service has no such route")


def _reply(route: FixedReply) -> HttpReply:
    if route.json_ is None:
        kind, body = "text/plain; charset=utf-8", (route.text or "").encode()
    else:
        kind, body = "application/json", msgspec.json.encode(route.json_)
    headers = {"content-type": kind} | {name.lower(): value for name, value in route.headers.items()}
    return HttpReply(route.status, tuple(headers.items()), body)


class _Route:
    def __init__(self, tool: str, route: str) -> None:
        self.tool = tool
        self._method, _, path = route.partition(" ")
        self._parts = [PARAMETER.split(part) for part in path.split("/")]

    @property
    def vagueness(self) -> list[tuple[int, int]]:
        """The order in which routes are tried, so that /orders/latest comes before /orders/{order}."""
        return [(len(part), -len(part[0] + part[-1])) for part in self._parts]

    def parameters(self, request: HttpRequest) -> dict[str, str] | None:
        names = request.path.split("/")
        found: dict[str, str] = {}
        if request.method != self._method or len(names) != len(self._parts):
            return None
        for name, part in zip(map(unquote, names), self._parts, strict=True):
            pattern = "(.+)".join(re.escape(unquote(text)) for text in part[::2])
            if not (match := re.fullmatch(pattern, name, re.DOTALL)):
                return None
            found.update(zip(part[1::2], match.groups(), strict=True))
        return found


class RestEndpoint:
    """Turns a request into a call to a tool."""

    def __init__(self, tool_server: ToolServer, tools: Mapping[str, ServiceTool]) -> None:
        self._tool_server = tool_server
        routes = (_Route(name, tool.route) for name, tool in tools.items() if tool.route)
        self._routes = sorted(routes, key=lambda route: route.vagueness)

    def respond(self, request: HttpRequest) -> HttpReply | Late | None:
        """The reply to the call, or None if the request is no call."""
        if (found := self._tool_and_parameters(request)) is None:
            return None
        decided = self._tool_server.call(_tool_request(*found, request))
        if (fault := decided.fault) and fault.kind == "error":
            reply = HttpReply.json({"error": fault.message}, fault.status)
        elif decided.outcome == "rejected":
            reply = HttpReply.json({"error": decided.reply}, decided.status)
        else:
            reply = HttpReply.json(decided.reply)
        return with_faults(reply, [fault] if fault else [])

    def _tool_and_parameters(self, request: HttpRequest) -> tuple[str, dict[str, str]] | None:
        named = _BY_NAME.fullmatch(request.path) if request.method == "POST" else None
        if not (named and self._tool_server.has(unquote(named[1]))):
            for route in self._routes:
                if (parameters := route.parameters(request)) is not None:
                    return route.tool, parameters
        return (unquote(named[1]), {}) if named else None


def _tool_request(tool: str, parameters: dict[str, str], request: HttpRequest) -> ToolRequest:
    """The call that a request makes. An argument in the path wins over the body, and one in the body over the query."""
    query = _gathered(parse_qsl(request.target.partition("?")[2], keep_blank_values=True))
    try:
        body, is_text = _body(request)
    except Rejection as problem:
        return ToolRequest(tool, query | parameters, "rest", request, {*query, *parameters}, problem)
    textual = {*(query.keys() - body.keys()), *(body if is_text else ()), *parameters}
    return ToolRequest(tool, query | body | parameters, "rest", request, textual)


def _body(request: HttpRequest) -> tuple[dict[str, Json], bool]:
    """A body's arguments, and whether it is a form. curl and urllib label JSON as a form unless told otherwise."""
    content, kind = request.body.removeprefix(BOM).strip(), header(request.headers, "content-type")
    if len(content) > _MOST_ESCAPED * MAX_ARGUMENT_BYTES:
        raise Rejection(413, f"a call's arguments hold at most {MAX_ARGUMENT_BYTES >> 20} MB")
    if not content:
        return {}, False
    if kind.lower().startswith("multipart/form-data"):
        return _gathered(_parts(kind, request.body)), True
    if "json" not in kind.lower() and b"=" in content and not content.startswith((b"{", b"[")):
        return _gathered(parse_qsl(content.decode(errors="replace"), keep_blank_values=True)), True
    try:
        return parse(content, dict[str, Json] | None) or {}, False  # type: ignore[arg-type]
    except Unreadable as error:
        raise Rejection(400, f"the body is neither a JSON object nor a form: {error}") from None


def _parts(kind: str, body: bytes) -> list[tuple[str, str]]:
    try:
        form = email.message_from_bytes(f"content-type: {kind}\r\n\r\n".encode() + body)
    except RecursionError:
        raise Rejection(400, "the form is nested too deeply") from None
    if form.defects:
        raise Rejection(400, "the form is cut off, or lacks its boundary")
    return [
        (name.encode(errors="replace").decode(), content.decode(errors="replace"))
        for part in form.walk()
        if isinstance(name := part.get_param("name", header="content-disposition"), str)
        and isinstance(content := part.get_payload(decode=True), bytes)
    ]


def _gathered(fields: Iterable[tuple[str, str]]) -> dict[str, Json]:
    """The fields of a query or a form. A name that is repeated is a list."""
    values: dict[str, list[str]] = {}
    for name, value in fields:
        values.setdefault(name, []).append(value)
    return {name: each[0] if len(each) == 1 else each for name, each in values.items()}
