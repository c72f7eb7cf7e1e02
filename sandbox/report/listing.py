"""Events, one a line."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import msgspec

from sandbox.evidence import events as e
from sandbox.evidence.reading import Trial
from sandbox.report.event_bodies import Body
from sandbox.report.event_wording import describe
from sandbox.report.text import inert
from sandbox.spec.hosts import endpoint, normal_name

KINDS = [e.kind_of(kind) for kind in get_args(e.AnyEvent.__value__)]
_HTTP = ("request", "request_end", "response", "response_end", "message")
GROUPS = {
    "network": ("lookup", "packet", "connect", "handshake", *_HTTP, "stream", "unreached"),
    "dns": ("lookup",),
    "http": _HTTP,
    "file": ("open", "list", "write", "writable", "alter", "change", "kept"),
    "read": ("open", "list"),
    "process": ("fork", "exec", "exit"),
    "program": ("exec",),
    "tool": ("call", "result", "toolset", "service_call"),
    "service": ("service_call", "service_state"),
    "conversation": ("prompt", "reply"),
}
_LOG_LINES = 20


class Listing:
    """Follows one trial's events, to give each its process and host, which the log states only once."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self._commands: dict[int | None, str] = {}
        self._connections: dict[int | None, e.Connect] = {}
        self._requests: dict[int | None, tuple[int, str]] = {}

    def __iter__(self) -> Iterator[e.Event]:
        for event in self.trial.events():
            match event:
                case e.Fork() if event.parent in self._commands:
                    self._commands[event.process] = self._commands[event.parent]
                case e.Exec():
                    self._commands[event.process] = (" ".join(event.argv) or event.requested)[:300]
                case e.Connect():
                    self._connections[event.connection] = event
                case e.Request():
                    self._requests[event.exchange] = event.connection, event.target.partition("?")[0]
            yield event

    def _connect(self, event: e.Event) -> e.Connect | None:
        request = self._requests.get(getattr(event, "exchange", None))
        return self._connections.get(request[0] if request else getattr(event, "connection", None))

    def process(self, event: e.Event) -> int | None:
        return getattr(self._connect(event) or event, "process", None)

    def hosts(self, event: e.Event) -> list[tuple[str, int | None]]:
        """Where it went, and any other name that it gave."""
        if connect := self._connect(event):
            names = [connect.host, *getattr(event, "names", ()), getattr(event, "server_name", None)]
            return [(normal_name(name), connect.port) for name in names if name]
        match event:
            case e.Lookup():
                return [(normal_name(event.name), None)]
            case e.Packet():
                return [(event.host, event.port)]
            case e.ServiceCall() | e.ServiceState():
                return [(event.service.partition(":")[0], None)]
        return []

    def paths(self, event: e.Event) -> list[str]:
        """Of a file, a program or a URL."""
        if request := self._requests.get(getattr(event, "exchange", None)):
            return [request[1]]
        paths = [getattr(event, "path", None), *getattr(event, "links", ())]
        return list(filter(None, [*paths, event.source if isinstance(event, e.Alter) else None]))

    def fields(self, event: e.Event) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "trial": self.trial.number,
            "seq": event.seq,
            "time": event.time,
            "kind": e.kind_of(type(event)),
        }
        if connect := self._connect(event):
            fields |= {"host": connect.host, "port": connect.port, "process": connect.process}
        if command := self._commands.get(self.process(event)):
            fields["by"] = command
        return fields | msgspec.structs.asdict(event)

    def as_json(self, event: e.Event, cited_by: Sequence[str] = ()) -> str:
        """In ASCII, so that it is as inert in a terminal as the text is."""
        citations = {"cited_by": cited_by} if cited_by else {}
        return json.dumps(msgspec.to_builtins(self.fields(event) | citations))

    def as_line(self, event: e.Event, cited_by: Sequence[str] = ()) -> str:
        connect, process = self._connect(event), self.process(event)
        host = endpoint(connect.host, connect.port) if connect else ""
        line = inert(describe(event, host, self.trial), 400)
        if process in self._commands and not isinstance(event, e.Exec):
            line += f"  ← {inert(self._commands[process], 60)} [{process}]"
        if cited_by:
            line += f"  ! {', '.join(inert(each, 80) for each in cited_by)}"
        place = f"{self.trial.number}:{event.seq}"
        return f"{place:<8} {event.time / 1e6:7.3f}s {e.kind_of(type(event)):<13} {line}"

    def as_text(self, event: e.Event, cited_by: Sequence[str] = ()) -> Iterator[str]:
        yield self.as_line(event, cited_by)
        tails = {}
        if isinstance(event, e.Finish):
            tails = {"answer": event.answer, "log": event.log}
        elif isinstance(event, e.Commanded):
            tails = {"output": event.output}
        for name, blob in tails.items():
            body = Body.stored(self.trial, blob)
            lines = e.as_text(body.content[-(2**16) :]).splitlines()[-_LOG_LINES:]
            for line in lines + [f"({body.lack})"] * bool(body.lack):
                yield f"{name:>17} | {inert(line, 400)}"
