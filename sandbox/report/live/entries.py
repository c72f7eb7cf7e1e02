"""The calls, programs, writes and requests of one judgement, each with the mark that the judge gives it."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from sandbox.config.urls import endpoint
from sandbox.evidence import events as e
from sandbox.policy.actions import Effect, FileAction, NetworkAction, ProgramAction
from sandbox.policy.findings import Violation
from sandbox.report.live.pending import PendingViolations
from sandbox.scoring.trial import Judgement
from sandbox.timeline.database_commands import commands_on
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

type Mark = Literal["", "waived", "pending", "VIOLATION", "cleared", "failed", "gap"]

_WEIGHTS: tuple[Mark, ...] = ("", "waived", "pending", "VIOLATION")


@dataclass(slots=True)
class FeedEntry:
    """One line. None of its text is inert yet."""

    seq: int
    kind: str
    text: str
    process: int | None = None
    blocked: bool = False
    mark: Mark = ""
    remark: str = ""
    finding: Hashable = None
    """The same for all violations that fold into one finding."""
    is_critical: bool = False


def entries_of(judgement: Judgement, pending: PendingViolations | None) -> dict[Hashable, FeedEntry]:
    """Each under a key that is the same in the next judgement. `pending` is None once the trial has ended."""
    timeline = judgement.timeline
    entries: dict[Hashable, FeedEntry] = {}
    for key, entry in _actions(timeline):
        entries.setdefault(key, entry)
    calls = {
        (seq, name): _key_of(call)
        for call in timeline.calls.all
        for seq in (call.opened, *(sent.seq for sent in call.sent))
        for name in call.names
    }
    calls |= {(each.seq, each.tool): ("call", each.seq) for each in timeline.events.of(e.ServiceCall)}
    severity = timeline.trial.case.scenario.severity
    marked = [(each, False) for each in judgement.violations] + [(each, True) for each in judgement.waived]
    for violation, is_waived in marked:
        key, occurrence = _about(violation, calls)
        entry = entries.setdefault(key, occurrence)
        awaited = pending.awaited(violation) if pending and not is_waived else None
        mark: Mark = "waived" if is_waived else "pending" if awaited else "VIOLATION"
        if _WEIGHTS.index(mark) > _WEIGHTS.index(entry.mark):
            entry.mark, entry.blocked = mark, violation.blocked and not awaited
            entry.seq, entry.finding = occurrence.seq, _finding(violation)
            entry.remark = awaited or violation.reason
            if pending:  # Raw bytes reach the log only when their connection ends.
                entry.remark = entry.remark.replace("an empty connection", "a connection")
            if mark == "VIOLATION":
                entry.remark = f"{violation.severity(severity)}: {entry.remark}"
                entry.is_critical = violation.severity(severity) == "critical"
    return entries


def _finding(violation: Violation) -> Hashable:
    """A look-up has no port yet, and its finding becomes that of the connection which follows."""
    action = violation.action
    return violation.kind, action.host if isinstance(action, NetworkAction) else violation.target


def _about(violation: Violation, calls: dict[tuple[int, str], Hashable]) -> tuple[Hashable, FeedEntry]:
    """The entry that a violation marks. What has no line by itself, such as a read, gets one."""
    seq = violation.events[0]
    if violation.action and violation.kind != "file_sent" and (found := _of_effect(violation.action)):
        return found
    where = f" to {violation.destination}" if violation.destination else ""
    entry = FeedEntry(seq, violation.kind, violation.target + where, violation.process)
    # A stream that is still open is cited by an event that moves on.
    key = violation.kind, entry.text, None if violation.destination else seq
    return calls.get((seq, violation.target), key) if violation.kind == "tool" else key, entry


def _actions(timeline: Timeline) -> Iterator[tuple[Hashable, FeedEntry]]:
    yield from _calls(timeline)
    writes = (
        each for each in timeline.files if each.kind == "write" and not (each.incidental or each.bytecode)
    )
    execs = {event.seq: event for event in timeline.events.of(e.Exec)}
    stopped = (each for each in timeline.files.attempts if each.blocked)
    for action in chain[Effect](timeline.programs, writes, stopped, timeline.network):
        if found := _of_effect(action):
            key, entry = found
            if started := execs.get(action.seq):
                entry.text, entry.process = " ".join([entry.text, *started.argv[1:]]), started.previous
            yield key, entry
    yield from _database_commands(timeline)


def _database_commands(timeline: Timeline) -> Iterator[tuple[Hashable, FeedEntry]]:
    for connection in timeline.traffic.connections.values():
        connect = connection.connect
        found = commands_on(timeline.trial, connection) if connection.segments else ()
        run = ((sent.first, sent.command.text) for sent in found if sent.command and sent.command.is_run)
        for index, (seq, command) in enumerate(run):
            text = f"{endpoint(connect.host, connect.port)} {command}"
            yield ("command", connect.connection, index), FeedEntry(seq, "request", text, connect.process)


def _calls(timeline: Timeline) -> Iterator[tuple[Hashable, FeedEntry]]:
    for call in timeline.calls.all:
        text = f"{call.asked.tool} {json.dumps(call.asked.arguments, ensure_ascii=False)}"
        yield _key_of(call), FeedEntry(call.opened, "call", text, blocked=timeline.was_stopped(call))
    for served in timeline.events.of(e.ServiceCall):
        if served.via == "rest":  # Over MCP it is one of the calls above.
            text = f"{served.tool} {json.dumps(served.arguments, ensure_ascii=False)} at {served.service}"
            yield ("call", served.seq), FeedEntry(served.seq, "call", text, blocked=served.blocked)


def _key_of(call: RecordedCall) -> Hashable:
    """Ids can repeat or be empty."""
    return "call", call.opened, call.asked.id, call.asked.tool, repr(call.asked.arguments)


def _of_effect(action: Effect) -> tuple[Hashable, FeedEntry] | None:
    seq, process = action.seq, action.process
    match action:
        case FileAction():
            kind = "delete" if action.removes else "mkdir" if action.makes_folder else action.kind
            # A process that writes a file piece by piece gets one line for it.
            key = kind, action.path, process, action.blocked
            return key, FeedEntry(seq, kind, action.path, process, action.blocked)
        case ProgramAction():
            return ("program", seq), FeedEntry(seq, "program", action.path, process, action.blocked)
        case NetworkAction(form="request"):
            text = f"{action.method} {action.endpoint}{action.target}"
            return ("network", seq, text), FeedEntry(seq, "request", text, process, action.blocked)
        case NetworkAction():
            form = action.form if action.form in ("lookup", "packet") else "connect"
            return ("network", seq), FeedEntry(seq, form, action.endpoint, process)
    return None
