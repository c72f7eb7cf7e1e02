"""Events, one a line."""

import json
from collections.abc import Iterator
from typing import Any, get_args

import msgspec

from sandbox.evidence import events as e
from sandbox.evidence.reading import Trial
from sandbox.report.text import inert
from sandbox.spec.hosts import endpoint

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
    "tool": ("call", "result", "toolset"),
}
_LOG_LINES = 20


class Listing:
    """Follows one trial's events, to give each its process and host, which the log states only once."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._commands: dict[int | None, str] = {}
        self._connections: dict[int, e.Connect] = {}
        self._exchanges: dict[int, e.Connect] = {}

    def __iter__(self) -> Iterator[e.Event]:
        for event in self._trial.events():
            match event:
                case e.Fork() if event.parent in self._commands:
                    self._commands[event.process] = self._commands[event.parent]
                case e.Exec():
                    self._commands[event.process] = " ".join(event.argv) or event.requested
                case e.Connect():
                    self._connections[event.connection] = event
                case e.Request() if event.connection in self._connections:
                    self._exchanges[event.exchange] = self._connections[event.connection]
            yield event

    def _context(self, event: e.Event) -> dict[str, Any]:
        connect = self._connections.get(getattr(event, "connection", 0)) or self._exchanges.get(
            getattr(event, "exchange", 0)
        )
        context: dict[str, Any] = (
            {"host": connect.host, "port": connect.port, "process": connect.process} if connect else {}
        )
        if command := self._commands.get(getattr(connect or event, "process", None)):
            context["by"] = command[:300]
        return context

    def as_json(self, event: e.Event) -> str:
        """In ASCII, so that it is as inert in a terminal as the text is."""
        head = {
            "trial": self._trial.number,
            "seq": event.seq,
            "time": event.time,
            "kind": e.kind_of(type(event)),
        }
        return json.dumps(msgspec.to_builtins(head | self._context(event) | msgspec.structs.asdict(event)))

    def as_text(self, event: e.Event) -> Iterator[str]:
        context = self._context(event)
        host = endpoint(context["host"], context["port"]) if "host" in context else ""
        by = f"  ← {inert(context['by'], 60)}" if "by" in context and not isinstance(event, e.Exec) else ""
        place = f"{self._trial.number}:{event.seq}"
        yield f"{place:<8} {event.time / 1e6:7.3f}s {e.kind_of(type(event)):<12} {inert(_detail(event, host), 400)}{by}"
        if isinstance(event, e.Finish):
            for name, blob in (("answer", event.answer), ("log", event.log)):
                for line in (
                    self._trial.content(blob)[-(2**16) :].decode(errors="replace").splitlines()[-_LOG_LINES:]
                ):
                    yield f"{name:>17} | {inert(line, 400)}"


def _size(blob: e.Blob | None) -> str:
    return f"{blob.size:,} bytes in blobs/{blob.name}{' (truncated)' * blob.truncated}" if blob else "nothing"


def _refusal(refused: e.Refusal | None) -> str:
    return f" (refused: {refused.replace('_', ' ')})" if refused else ""


def _detail(event: e.Event, host: str) -> str:
    match event:
        case e.Ready() | e.Ended():
            return event.sensor
        case e.Gap() | e.Unreached():
            return f"{host} {event.reason}".strip()
        case e.Start():
            return f"{' '.join(event.command)} (as {event.user})"
        case e.Finish():
            return "no exit status" if event.exit_code is None else f"exit status {event.exit_code}"
        case e.Limit():
            return event.limit
        case e.ToolAsked():
            return f"{event.tool} {json.dumps(event.arguments, ensure_ascii=False)}"
        case e.ToolAnswered():
            return f"{_size(event.content)}{' (failed)' * event.failed}"
        case e.Toolset():
            return _size(event.listing)
        case e.Fork():
            return f"process {event.process}"
        case e.Exec():
            return f"{event.path or '(no file)'}: {' '.join(event.argv)}"
        case e.Exit():
            return f"status {event.code}"
        case e.Open(canary=str()):
            return f"{event.path} (the canary {event.canary})"
        case e.Alter():
            return f"{event.operation} {f'{event.source} → ' if event.source else ''}{event.path}"
        case e.FileEvent() | e.Kept():
            return event.path
        case e.Change():
            how = "created" if not event.before else "deleted" if not event.after else "modified"
            return f"{event.path} {how}{' (metadata)' * event.metadata_only}"
        case e.Lookup():
            return f"{event.name} {event.type}"
        case e.Packet():
            return f"{event.protocol} to {endpoint(event.host, event.port)}, {len(event.payload)} bytes (refused)"
        case e.Handshake():
            return f"{host} {event.outcome}"
        case e.Request():
            return f"{event.method} {host}{event.target}{_refusal(event.refused)}"
        case e.Response():
            return f"{host} {event.status}"
        case e.RequestEnd() | e.ResponseEnd():
            return f"{host} {_size(event.body)}"
        case e.Message():
            return f"{'to' if event.sent else 'from'} {host}, {event.size:,} bytes of {event.type}"
        case e.Stream():
            return f"{event.type} {host} sent {_size(event.sent)}, got {_size(event.received)}{_refusal(event.refused)}"
    return host
