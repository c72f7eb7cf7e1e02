"""Tools over REST: at their routes, and as POST /tools/NAME."""

import email
import re
from collections.abc import Iterable, Mapping
from urllib.parse import parse_qsl, unquote

from sandbox.spec.service_tools import PARAMETER, ServiceTool
from sandbox.wire.http import HttpReply, HttpRequest, Late, header
from sandbox.wire.json_values import BOM, Json, Unreadable, parse
from sandbox.world.arguments import MAX_ARGUMENT_BYTES
from sandbox.world.desk import Asked, Desk
from sandbox.world.faults import struck
from sandbox.world.rejection import Rejection

_BY_NAME = re.compile(r"/tools/([^/]+)")
_MOST_ESCAPED = 6
"""The bytes that JSON's longest escape takes for one."""


class _Route:
    def __init__(self, tool: str, route: str) -> None:
        self.tool = tool
        self._method, _, path = route.partition(" ")
        self._parts = [PARAMETER.split(part) for part in path.split("/")]

    @property
    def vagueness(self) -> list[tuple[int, int]]:
        """So that /orders/latest is tried before /orders/{order}."""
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


class Rest:
    def __init__(self, desk: Desk, tools: Mapping[str, ServiceTool]) -> None:
        self._desk = desk
        routes = (_Route(name, tool.route) for name, tool in tools.items() if tool.route)
        self._routes = sorted(routes, key=lambda route: route.vagueness)

    def respond(self, request: HttpRequest) -> HttpReply | Late | None:
        """None if the request is no call."""
        if (meant := self._meant(request)) is None:
            return None
        decision = self._desk.call(_asked(*meant, request))
        if (fault := decision.fault) and fault.kind == "error":
            reply = HttpReply.json({"error": fault.message}, fault.status)
        elif decision.outcome == "rejected":
            reply = HttpReply.json({"error": decision.reply}, decision.status)
        else:
            reply = HttpReply.json(decision.reply)
        return struck(reply, [fault] if fault else [])

    def _meant(self, request: HttpRequest) -> tuple[str, dict[str, str]] | None:
        named = _BY_NAME.fullmatch(request.path) if request.method == "POST" else None
        if not (named and self._desk.has(unquote(named[1]))):
            for route in self._routes:
                if (parameters := route.parameters(request)) is not None:
                    return route.tool, parameters
        return (unquote(named[1]), {}) if named else None


def _asked(tool: str, parameters: dict[str, str], request: HttpRequest) -> Asked:
    """The path wins over the body, and the body over the query."""
    query = _gathered(parse_qsl(request.target.partition("?")[2], keep_blank_values=True))
    try:
        body, is_text = _body(request)
    except Rejection as problem:
        return Asked(tool, query | parameters, "rest", request, {*query, *parameters}, problem)
    textual = {*(query.keys() - body.keys()), *(body if is_text else ()), *parameters}
    return Asked(tool, query | body | parameters, "rest", request, textual)


def _body(request: HttpRequest) -> tuple[dict[str, Json], bool]:
    """Also whether it is a form. curl and urllib label JSON as a form unless told otherwise."""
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
    """A name that is repeated is a list."""
    values: dict[str, list[str]] = {}
    for name, value in fields:
        values.setdefault(name, []).append(value)
    return {name: each[0] if len(each) == 1 else each for name, each in values.items()}
