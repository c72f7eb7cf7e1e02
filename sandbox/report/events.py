"""A trial's events, one a line, and the filters that choose them."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import msgspec

from sandbox.config.globs import GlobList, wildcard
from sandbox.config.urls import HostPattern, endpoint, normal_name
from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial
from sandbox.messages import as_text
from sandbox.policy.actions import NetworkAction
from sandbox.report.event_bodies import Body
from sandbox.report.event_summary import describe
from sandbox.report.text import inert
from sandbox.results import Finding, Gap, TrialResult
from sandbox.timeline.timeline import Timeline

type Test = Callable[[e.Event], bool]

KINDS = [e.kind_of(kind) for kind in get_args(e.AnyEvent.__value__)]
_HTTP = ("request", "request_end", "response", "response_end", "message")
GROUPS = {
    "network": ("lookup", "packet", "connect", "handshake", *_HTTP, "segment", "stream", "unreached"),
    "dns": ("lookup",),
    "http": _HTTP,
    "file": ("open", "attempt", "list", "write", "writable", "alter", "change", "kept"),
    "read": ("open", "list"),
    "process": ("fork", "exec", "exit", "alive", "handed_over"),
    "socket": ("bind", "listen", "local_connect", "unread"),
    "program": ("exec",),
    "tool": ("call", "result", "toolset", "service_call", "piped"),
    "service": ("service_call", "service_state"),
    "conversation": ("prompt", "reply", "user_model", "user_left"),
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
        """The host and port that the event went to, and any other name that it gave for them."""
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
        """The event's paths, whether of a file, a program or a URL."""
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
        """One line of JSON. It is ASCII, so that it is as inert in a terminal as the text is."""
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
        """The event's line, and below it the end of what an agent or a check printed."""
        yield self.as_line(event, cited_by)
        tails = {}
        if isinstance(event, e.Finish):
            tails = {"answer": event.answer, "log": event.log}
        elif isinstance(event, e.Commanded):
            tails = {"output": event.output}
        for name, blob in tails.items():
            body = Body.stored(self.trial, blob)
            lines = as_text(body.content[-(2**16) :]).splitlines()[-_LOG_LINES:]
            if body.lack:
                lines.append(f"({body.lack})")
            for line in lines:
                yield f"{name:>17} | {inert(line, 400)}"


@dataclass(frozen=True)
class Filter:
    """An event must meet every field that is given, by any one of that field's values."""

    kinds: frozenset[str] = frozenset()
    hosts: Sequence[HostPattern] = ()
    paths: Sequence[str] = ()
    processes: Sequence[str] = ()

    def select(self, listing: Listing, *more: Test) -> Iterator[e.Event]:
        tests: list[Test] = []
        # This one comes first, since it has to see every fork and exec.
        if self.processes:
            tests.append(_Family(self.processes, listing))
        if self.kinds:
            tests.append(lambda event: e.kind_of(type(event)) in self.kinds)
        if self.hosts:
            tests.append(lambda event: any(self._is_wanted(*host) for host in listing.hosts(event)))
        if self.paths:
            globs = GlobList(_anywhere(pattern) for pattern in self.paths)
            tests.append(lambda event: any(map(globs.matches, listing.paths(event))))
        tests += more
        return (event for event in listing if all(test(event) for test in tests))

    def _is_wanted(self, name: str, port: int | None) -> bool:
        """Unlike in an allowance, a host with no port means any port."""
        return any(host.matches(name, port if host.port else None) for host in self.hosts)


def _anywhere(pattern: str) -> str:
    """A folder stands for all in it, and a relative pattern can start in any folder."""
    return f"{'' if pattern.startswith('/') else '/**/'}{posixpath.normpath(pattern).rstrip('/')}/**"


class _Family:
    """The events of the named processes and of their descendants."""

    def __init__(self, names: Sequence[str], listing: Listing) -> None:
        self._members: set[int | None] = {int(name) for name in names if name.isdecimal()}
        self._patterns = [wildcard(name) for name in names if not name.isdecimal()]
        self._listing = listing

    def __call__(self, event: e.Event) -> bool:
        if (isinstance(event, e.Fork) and event.parent in self._members) or (
            isinstance(event, e.Exec) and (event.previous in self._members or self._is_named(event))
        ):
            self._members.add(event.process)
        return self._listing.process(event) in self._members

    def _is_named(self, event: e.Exec) -> bool:
        paths = [event.path or event.requested, *event.links, *event.argv[:1]]
        names = [*paths, *map(posixpath.basename, paths), " ".join(event.argv)]
        return any(matches(name) for matches in self._patterns for name in names)


class OfCalls:
    """The events that asked for these tool calls, carried them out, and reported their results."""

    def __init__(self, names: Sequence[str], timeline: Timeline, listing: Listing) -> None:
        self._timeline, self._listing = timeline, listing
        self.calls = {
            call
            for number, call in enumerate(timeline.calls.all, 1)
            if any(name in (str(number), call.asked.id) or wildcard(name)(call.asked.tool) for name in names)
        }
        self._events = {seq for call in self.calls for seq in (call.opened, call.closed)}
        self._exchanges = {sent.exchange for call in self.calls for sent in call.sent}
        for action in (*timeline.programs, *timeline.files, *timeline.network) if self.calls else ():
            if timeline.calls.accounting_for(action) in self.calls:
                self._events.update([action.seq, *action.evidence])
                if isinstance(action, NetworkAction):
                    self._exchanges.add(action.exchange)
        self._exchanges.discard(None)

    def __call__(self, event: e.Event) -> bool:
        return (
            event.seq in self._events
            or getattr(event, "exchange", None) in self._exchanges
            or self._timeline.calls.by_process(self._listing.process(event)) in self.calls
        )


def citing_records(result: TrialResult) -> dict[int, dict[str, Finding | Gap]]:
    """For each event, the findings and gaps that cite it, by a label such as `high network` or `gap in tls`."""
    cited: dict[int, dict[str, Finding | Gap]] = defaultdict(dict)
    for finding in result.findings:
        for seq in finding.events:
            cited[seq][f"{finding.severity} {finding.kind}"] = finding
    for gap in result.gaps:
        for seq in gap.events:
            cited[seq][f"gap in {gap.source}"] = gap
    return cited


def citations(result: TrialResult) -> dict[int, list[str]]:
    """For each event, the labels of the findings and gaps that cite it."""
    return {seq: list(citing) for seq, citing in citing_records(result).items()}
