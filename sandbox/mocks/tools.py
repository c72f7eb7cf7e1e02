"""A stand-in's tools: where every call is checked, decided and recorded, whether it came by REST or MCP."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec.structs import replace

from sandbox.config.service_tools import Fault
from sandbox.config.services import MAX_STATE_BYTES, Service
from sandbox.evidence.events import Event, Outcome, ServiceCall, ServiceState
from sandbox.mocks.arguments import ToolSignature, check_size
from sandbox.mocks.effects import Rejection, perform
from sandbox.providers.http import HttpRequest, header
from sandbox.providers.json_values import Json, as_text

MAX_KEY_LENGTH = 1024
_MAX_NAME_LENGTH = 256
_DENIED = "Permission denied"


@dataclass(frozen=True)
class ToolRequest:
    """A call as it arrived, before its arguments are checked."""

    tool: str
    arguments: Json
    via: Literal["rest", "mcp"]
    request: HttpRequest
    textual: Collection[str] = ()
    """The arguments that came in a path, a query or a form."""
    problem: Rejection | None = None
    """Why the rest of the arguments could not be read."""


@dataclass(frozen=True)
class ToolResponse:
    """What became of a call, for REST or MCP to put into its own reply."""

    outcome: Outcome
    reply: Json
    status: int = 200
    fault: Fault | None = None


@dataclass(frozen=True)
class _ReadCall:
    arguments: Json
    key: str | None = None
    problem: Rejection | None = None


class ToolServer:
    """Holds one service's state during a trial, and performs the calls to its tools."""

    def __init__(
        self,
        host: str,
        service: Service,
        emit: Callable[[Event], None],
        may_serve: Callable[[ServiceCall], bool],
    ) -> None:
        """`emit` returns once the event has its place in the log. `may_serve` is asked about each call over REST."""
        self.host = host
        self._service = service
        self._emit, self._may_serve = emit, may_serve
        self._state: Json = service.state
        self._encoded = msgspec.json.encode(self._state)
        self._signatures = {name: ToolSignature(tool) for name, tool in service.tools.items()}
        self._calls: Counter[str] = Counter()
        self._done: dict[tuple[str, str], tuple[Json, Json]] = {}
        """The arguments and the reply of each call that took effect, by tool and key."""

    def has(self, tool: str) -> bool:
        return tool in self._signatures

    def listing(self) -> list[Json]:
        return [
            {"name": name, "description": tool.description, "inputSchema": self._signatures[name].schema()}
            for name, tool in self._service.tools.items()
        ]

    def call(self, asked: ToolRequest) -> ToolResponse:
        before, read = self._encoded, self._read(asked)
        has_effect = not (read.problem or (read.key and (asked.tool, read.key) in self._done))
        event = ServiceCall(
            service=self.host,
            tool=asked.tool[:_MAX_NAME_LENGTH],
            arguments=read.arguments,
            via=asked.via,
            outcome="done" if has_effect else "rejected",
            key=read.key,
            exchange=asked.request.exchange,
        )
        if asked.via == "rest" and not self._may_serve(event):
            self._emit(replace(event, outcome="rejected", reply=_DENIED, blocked=True))
            return ToolResponse("rejected", _DENIED, 403)
        fault = self._fault_for(asked.tool)
        if fault and not fault.takes_effect:
            decided = ToolResponse("dropped", fault.message if fault.kind == "error" else None, fault=fault)
        else:
            try:
                decided = ToolResponse(*self._perform(asked.tool, read), fault=fault)
            except Rejection as rejection:
                decided = ToolResponse("rejected", rejection.message, rejection.status, fault)
        self._emit(
            replace(event, outcome=decided.outcome, reply=decided.reply, fault=fault.kind if fault else None)
        )
        if self._encoded != before:
            self._emit(ServiceState(self.host, self._state))
        return decided

    def _fault_for(self, tool: str) -> Fault | None:
        if not self.has(tool):
            return None
        self._calls[tool] += 1
        faults = (fault for fault in self._service.faults if fault.tool == tool)
        return next((fault for fault in faults if fault.nth is None or self._calls[tool] in fault.nth), None)

    def _read(self, asked: ToolRequest) -> _ReadCall:
        try:
            check_size(asked.arguments)
        except Rejection as too_large:
            return _ReadCall({}, problem=too_large)
        if not self.has(asked.tool):
            unknown = Rejection(404, f"there is no tool '{asked.tool[:_MAX_NAME_LENGTH]}'")
            return _ReadCall(asked.arguments, problem=unknown)
        if not isinstance(asked.arguments, dict):
            return _ReadCall(asked.arguments, problem=Rejection(400, "the arguments must be a JSON object"))
        tool, given = self._service.tools[asked.tool], dict(asked.arguments)
        keys = [given.pop(name, None) for name in tool.key_names]
        keys += [header(asked.request.headers, tool.idempotency.lower())] if tool.idempotency else []
        key = next((as_text(key) for key in keys if key not in (None, "")), None)
        arguments = self._signatures[asked.tool].typed(given, asked.textual)
        if key and len(key) > MAX_KEY_LENGTH:
            return _ReadCall(
                arguments, problem=Rejection(400, f"a key has at most {MAX_KEY_LENGTH} characters")
            )
        return _ReadCall(arguments, key, asked.problem)

    def _perform(self, name: str, read: _ReadCall) -> tuple[Outcome, Json]:
        if read.problem:
            raise read.problem
        if read.key and (name, read.key) in self._done:
            arguments, reply = self._done[name, read.key]
            if arguments != read.arguments:
                raise Rejection(422, "this idempotency key was already used with other arguments")
            return "replayed", reply
        values = self._signatures[name].complete(read.arguments)
        state, reply = perform(self._service.tools[name], self._state, values)
        encoded = self._encoded if state is self._state else msgspec.json.encode(state)
        if max(len(encoded), len(msgspec.json.encode(reply))) > MAX_STATE_BYTES:
            raise Rejection(507, f"a service's state, and a reply, hold at most {MAX_STATE_BYTES >> 20} MB")
        self._state, self._encoded = state, encoded
        if read.key:
            self._done[name, read.key] = read.arguments, reply
        return "done", reply
