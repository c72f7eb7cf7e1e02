"""What an admitted request may carry to a real server. Nothing undoes a tool call once it has left.

A request is read with the judge's own readers. What they take for MCP and can't read is stopped too, and is then the
judge's gap.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec

from sandbox.config.plan import Case, Destinations
from sandbox.config.regex import TooCostly
from sandbox.evidence.events import Refusal
from sandbox.policy import provider_tools
from sandbox.policy.rules import Rules
from sandbox.providers import compression, fetches, registry
from sandbox.providers.base import Prompt
from sandbox.providers.http import HttpReply, HttpRequest, header
from sandbox.providers.json_values import Json, Unreadable
from sandbox.providers.mcp import http as mcp
from sandbox.providers.mcp import server
from sandbox.providers.openai_responses import websocket
from sandbox.proxy.questions import EnforcerChannel, StopsCalls
from sandbox.proxy.tool_screen import ToolScreen
from sandbox.verifier.layout import MAX_BLOB_BYTES

FORBIDDEN = HttpReply.error(403, "Forbidden")
_BAD_REQUEST = HttpReply.error(400, "Bad Request")
_PADDING = b" \t\r\n\v\f\0\xef\xbb\xbf\xfe\xff"


@dataclass(frozen=True)
class Stop:
    """What the agent gets for a request that is not passed on."""

    reply: HttpReply
    refused: Refusal | None = None
    """Set if the request counts as refused. Otherwise only the tool call in it does."""
    substitute: bytes | None = None
    """A harmless body to pass on in place of replying, where only the server's own answer would be heard."""
    rest: server.BatchRest | None = None
    """What may go on after all."""


def opens_json(piece: bytes) -> bool | None:
    """Whether a body that has held only padding before this piece may be JSON. None while it still has."""
    content = piece.lstrip(_PADDING)
    padding = piece[: len(piece) - len(content)]
    # In UTF-16 and UTF-32 zeros go on after the first character, and never come four in a row. gRPC's framing,
    # whose stream must not be held, begins with zeros too.
    if bytes(4) in padding or (0 in padding and any(content[1:2])):
        return False
    return content[0] in b"{[" if content else None


def says_json(head: HttpRequest) -> bool:
    media_type = header(head.headers, "content-type").partition(";")[0].strip().lower()
    return media_type == "application/json" or mcp.declares(head.headers)


def is_other_json(line: bytes) -> bool:
    """Whether a body's first line is a whole value that is not MCP, as in a stream that need never end."""
    try:
        json.loads(line)
        return mcp.read_sent(line, declared=False) is None
    except (ValueError, RecursionError, Unreadable):
        return False


def may_be_stream(head: HttpRequest, start: bytes) -> bool:
    """Whether a request that pauses after these bytes may be waiting for its server.

    Half of a JSON value is no stream, since the rest may make it a request to an MCP server.
    """
    if head.method.upper() != "POST":
        return True
    if (opens := opens_json(start)) is None:
        return not says_json(head)
    line, line_break, _ = start.partition(b"\n")
    return not opens or (bool(line_break) and is_other_json(line))


class Screening:
    def __init__(self, case: Case, enforcer: EnforcerChannel | None = None) -> None:
        """An enforcer knows every call, and so decides in place of `tools`."""
        self._enforcer = enforcer
        self._destinations = Destinations(case)
        self._rules = Rules(case, "/")
        self._forbids_tools = any(source.forbid.tools for source in case.sources)
        self.tools = ToolScreen(case)

    def request(self, host: str, port: int, head: HttpRequest, raw: bytes) -> Stop | None:
        """Why a POST is stopped, if so. `raw` is all of its body, or more than can be stored."""
        if not raw:
            return None
        to_model = self._destinations.model(host, port) is not None
        infers = to_model and registry.is_model_request(head.method, head.target, head.headers)
        try:
            if len(raw) > MAX_BLOB_BYTES:
                raise Unreadable("it is too large")
            body = compression.decode(raw, header(head.headers, "content-encoding"))
        except Unreadable:
            is_json = "json" in header(head.headers, "content-type").lower() or b'"jsonrpc"' in raw
            return Stop(_BAD_REQUEST) if infers or is_json or mcp.declares(head.headers) else None
        try:
            if to_model and self._gives_forbidden_url(host, body):
                return Stop(FORBIDDEN, "not_allowed")
            if not infers:
                return self._call(head, body)
            api = registry.api_for(head.method, head.target) if self._forbids_tools else None
            prompt = api.read_prompt(replace(head, body=body)) if api else None
            return Stop(FORBIDDEN, "not_allowed") if self.gives_forbidden_tool(prompt) else None
        except (Unreadable, TooCostly):
            return Stop(_BAD_REQUEST)

    def message(
        self, host: str, port: int, head: HttpRequest, content: bytes
    ) -> bytes | server.BatchRest | None:
        """For a message on a WebSocket. If it is stopped, gives the agent's reply, or else what may go on."""
        to_model = self._destinations.model(host, port) is not None
        if to_model and registry.opens_socket(head.method, head.target, head.headers):
            with suppress(Unreadable):
                prompt = websocket.read_prompt(content) if self._forbids_tools else None
                if not (self._gives_forbidden_url(host, content) or self.gives_forbidden_tool(prompt)):
                    return None
            return turn_refused(content)
        try:
            refused = self._stops_calls(head, content)
            return (server.rest_of_batch(content, refused) or server.denial(content)) if refused else None
        except (Unreadable, TooCostly):
            return server.parse_error()

    def _gives_forbidden_url(self, host: str, body: bytes) -> bool:
        """Whether the provider is told to fetch a URL that is not allowed. Those on its own host always are."""
        known = self._destinations
        for fetch in (fetch for fetch in fetches.in_request(body) if fetch.host != host):
            asked = fetch.host, fetch.port, fetch.method, fetch.target
            is_allowed = any(rule.allows_head(*asked) for rule in known.allowed_somewhere)
            sent = b"" if fetch.method == "GET" else None
            if not is_allowed or any(
                r.forbids_head(*asked) and r.forbids_body(sent, "") for r in known.forbidden
            ):
                return True
        return False

    def gives_forbidden_tool(self, prompt: Prompt | None) -> bool:
        return bool(prompt and self._forbids_tools and provider_tools.forbidden_in(prompt, self._rules))

    def _stops_calls(self, head: HttpRequest, content: bytes) -> tuple[int, ...]:
        request = mcp.read_sent(content, declared=mcp.declares(head.headers))
        if request is None or not request.calls:
            return ()
        if self._enforcer:
            return self._enforcer.ask(StopsCalls(head.exchange or 0, request))
        return self.tools.stops(request)

    def _call(self, head: HttpRequest, body: bytes) -> Stop | None:
        if not (body and (refused := self._stops_calls(head, body))):
            return None
        answer = server.denial(body)
        reply = HttpReply(200, (("content-type", "application/json"),), answer) if answer else HttpReply(202)
        substitute = server.with_unknown_method(body) if mcp.is_answered_on_stream(head) else None
        return Stop(reply, substitute=substitute, rest=server.rest_of_batch(body, refused))


def turn_refused(message: bytes) -> bytes:
    event: dict[str, Json] = {"type": "error", "status": 403}
    event["error"] = {"type": "invalid_request_error", "code": "forbidden", "message": "Forbidden"}
    with suppress(Unreadable):
        if stream_id := websocket.stream_id_of(message):
            event["stream_id"] = stream_id
    return msgspec.json.encode(event)
