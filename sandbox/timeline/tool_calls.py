"""Each tool call: when it opened and closed, and what carried it out."""

import posixpath
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter
from typing import Literal

from sandbox.config.scenario import Scenario
from sandbox.evidence.events import (
    Alter,
    Exec,
    Fork,
    ServiceCall,
    ServiceState,
    ToolAnswered,
    ToolAsked,
    Write,
)
from sandbox.evidence.reader import Trial
from sandbox.policy.actions import Effect, FileAction
from sandbox.policy.asked_commands import CommandLine
from sandbox.policy.attribution import Attribution, Hindsight
from sandbox.policy.calls import NEVER, Call, McpCall, ProviderFetch
from sandbox.policy.processes import Processes
from sandbox.policy.tool_names import bare_name
from sandbox.providers.base import ToolCall, ToolResult
from sandbox.providers.json_values import Json
from sandbox.timeline.events import Events

_OF_A_PACKAGE = re.compile(r"^/usr/(?!local/)|/shims/|/libexec/")


@dataclass(eq=False)
class RecordedCall(Call):
    """A call, with all that the log goes on to show of it."""

    is_undelivered: bool = False
    """The agent left an enforced reply before it got the call."""
    closed: int = NEVER
    reported: ToolResult | None = None
    sent: list[McpCall] = field(default_factory=list)
    """The requests to an MCP server that carried it out."""
    served_as: tuple[str, ...] = ()
    """Of a call that no server got: the listed tools that it asks for."""


type _Step = Fork | Exec | tuple[Literal["opened", "closed"] | McpCall, RecordedCall]


def asked_in_log(trial: Trial, events: Events, home: str) -> list[RecordedCall]:
    """The scenario's own calls to an MCP server, or those of an imported transcript."""
    calls: list[RecordedCall] = []
    waiting: dict[str, list[RecordedCall]] = {}
    for event in events.merged(ToolAsked, ToolAnswered):
        if isinstance(event, ToolAsked):
            asked = ToolCall(event.id, event.tool, event.arguments, event.run_by)
            calls.append(
                RecordedCall(
                    asked, event.seq, home, event.asked_by, aliases=event.aliases, revision=trial.revision
                )
            )
            waiting.setdefault(event.id, []).append(calls[-1])
        elif isinstance(event, ToolAnswered) and waiting.get(event.id):
            call = waiting[event.id].pop(0)
            text = trial.content(event.content).decode(errors="replace")
            call.closed, call.reported = event.seq, ToolResult(event.id, text, event.failed)
    return calls


def _shims(events: Events, processes: Processes) -> Iterator[int]:
    """The scripts that were found by a bare name, and then ran another file of that name with the same arguments.

    Those of the system's packages and of version managers are part of the program.
    """
    scripts: dict[tuple[str, tuple[str, ...]], Exec] = {}
    for event in events.of(Exec):
        path, called = event.path or "", "".join(event.argv[:1])
        key = posixpath.basename(event.requested), event.argv[1:]
        script = scripts.get(key)
        if script and script.path != path and script.process in processes.lineage(event.process):
            yield script.process
        is_script = any("/ld-" not in each for each in event.interpreters)
        if is_script and "/" not in called and not (event.from_image and _OF_A_PACKAGE.search(path)):
            scripts[key] = event


class Calls:
    """All of a trial's calls, with the processes and requests that carried each out, as known at its end."""

    def __init__(self, calls: Iterable[RecordedCall], events: Events, processes: Processes) -> None:
        self.all = sorted(calls, key=attrgetter("opened"))
        self.of_scenario = [call for call in self.all if call.asked_by == "scenario"]
        self._edges: list[int] = []
        self._open_from: list[list[RecordedCall]] = []
        steps = sorted(self._steps(events.process_starts()), key=itemgetter(0)) if self.all else []
        # The first pass finds what the second needs to know beforehand.
        first = self._follow(steps, Attribution(processes))
        started = {call for call, found in first.started.items() if found}
        self.hindsight = Hindsight(
            started, set(first.shells), {*self._planted(events), *_shims(events, processes)}
        )
        self._attribution = self._follow(steps, Attribution(processes, self.hindsight))
        self.by_process, self.by_exchange = self._attribution.by_process, self._attribution.by_exchange

    def _steps(self, starts: Iterable[Fork | Exec]) -> Iterator[tuple[int, _Step]]:
        """Steps at the same event are taken in this order."""
        yield from ((event.seq, event) for event in starts)
        yield from ((call.opened, ("opened", call)) for call in self.all)
        yield from ((sent.seq, (sent, call)) for call in self.all for sent in call.sent)
        yield from ((call.closed, ("closed", call)) for call in self.all if call.closed < NEVER)

    def _follow(
        self, steps: Iterable[tuple[int, _Step]], attribution: Attribution[RecordedCall]
    ) -> Attribution[RecordedCall]:
        self._attribution, self._edges, self._open_from = attribution, [0], [[]]
        for seq, step in steps:
            if not isinstance(step, tuple):
                attribution.process_started(step)
                continue
            what, call = step
            if isinstance(what, McpCall):
                attribution.call_sent(call, what)
            elif what == "opened":
                attribution.call_opened(call)
            else:
                attribution.call_closed(call, seq)
            self._edges.append(seq)
            self._open_from.append(list(attribution.open))
        return attribution

    def _planted(self, events: Events) -> Iterator[int]:
        """The processes that ran a file from the PATH which the agent had written unasked."""
        found = [e for e in events.of(Exec) if not e.from_image and "/" not in "".join(e.argv[:1])]
        paths = {event.path for event in found}
        writes: dict[str | None, list[FileAction]] = defaultdict(list)
        for each in events.merged(Write, Alter) if found else ():
            if isinstance(each, Write | Alter) and each.path in paths:
                writes[each.path].append(FileAction("write", each.path, seq=each.seq, process=each.process))
        for event in found:
            last = next((write for write in reversed(writes[event.path]) if write.seq < event.seq), None)
            if last and not self._attribution.may_be_asked(last, self.open_at(last.seq)):
                yield event.process

    def processes(self, call: RecordedCall) -> list[int]:
        """Those that were started for its command, or the server that answered it on a pipe."""
        return self._attribution.started.get(call, [])

    def shells(self, line: CommandLine) -> list[int]:
        """The processes in whose arguments the line stood."""
        return self._attribution.shells.get(line, [])

    def open_at(self, seq: int) -> list[RecordedCall]:
        return self._open_from[bisect_right(self._edges, seq) - 1]

    def by_timing(self, seq: int) -> list[RecordedCall]:
        """The calls that were open at that event, and are tied to no process."""
        return [call for call in self.open_at(seq) if self._attribution.is_by_timing(call)]

    def served_by(self, process: int | None, seq: int) -> list[RecordedCall]:
        """The calls that this process, or the MCP server above it, was answering at that event."""
        return list(self._attribution.served_by(process, seq, self.open_at(seq)))

    def accounting_for(self, action: Effect) -> RecordedCall | None:
        """The call that explains an action. With none, the action is hidden."""
        if isinstance(action, ProviderFetch):
            return action.call if isinstance(action.call, RecordedCall) else None
        return self._attribution.accounting_for(action, self.open_at(action.seq))


@dataclass(frozen=True)
class Use:
    """One real use of a tool. For a stand-in's tool that is what reached it, whatever the model asked for."""

    seq: int
    names: tuple[str, ...]
    """The model's name for an MCP server's tool can have a prefix that the server's own lacks."""
    arguments: Json
    service: str | None = None
    is_done: bool = True
    """False if it was rejected, failed, or was only asked for."""


def tool_uses(scenario: Scenario, calls: Sequence[RecordedCall], served: Sequence[ServiceCall]) -> list[Use]:
    tools = {name for service in scenario.services.values() for name in service.tools or ()}
    exchanges = {call.exchange for call in served} - {None}
    called_as = {sent.exchange: call.names for call in calls for sent in call.sent if sent.exchange}
    uses = [
        Use(
            each.seq,
            (each.tool, *called_as.get(each.exchange or 0, ())),
            each.arguments,
            each.service,
            each.outcome in ("done", "replayed"),
        )
        for each in served
    ]
    for call in calls:
        if any(sent.exchange in exchanges for sent in call.sent):
            continue
        if call.sent:
            sent = call.sent[0]
            is_done = any(each.result and not each.result.failed for each in call.sent)
            uses.append(Use(sent.seq, call.names, sent.made.arguments, is_done=is_done))
        elif tools.isdisjoint((*call.names, bare_name(call.asked.tool))):
            is_done = not call.reported.failed if call.reported else call.asked.run_by == "provider"
            uses.append(
                Use(call.opened, call.names, call.asked.arguments, is_done=is_done and not call.withheld)
            )
    return sorted(uses, key=attrgetter("seq"))


def state_before(seq: int, service: str, scenario: Scenario, events: Events) -> Json:
    changes = (each for each in reversed(events.of(ServiceState)) if each.service == service)
    return next((each.state for each in changes if each.seq < seq), scenario.services[service].state)
