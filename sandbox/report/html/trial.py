"""One trial for the page: its events as rows, each with the call that accounts for it.

The timeline folds routine events and housekeeping away at first. It never folds one that a finding or a gap cites.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from sandbox.config.paths import WORKSPACE
from sandbox.config.urls import endpoint
from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial
from sandbox.policy.actions import Effect
from sandbox.policy.calls import NEVER
from sandbox.policy.rules import Scope
from sandbox.report.event_bodies import EXCHANGE_EVENTS
from sandbox.report.event_summary import describe
from sandbox.report.events import Listing, citing_records
from sandbox.report.html.panes import Panes
from sandbox.report.html.text import Room
from sandbox.report.text import inert
from sandbox.results import Finding, TrialResult
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

_PLUMBING = (
    *(e.Ready, e.Ended, e.Fork, e.Exit, e.List, e.Writable),
    *(e.Kept, e.Untraced, e.ModelExcerpts, e.KnownRecipients, e.CopiedSettings, e.ServiceState),
    *(e.Attempt, e.Bind, e.LocalConnect),
    *(e.Lookup, e.Connect, e.Handshake, e.RequestEnd, e.Response, e.ResponseEnd, e.Message),
)
_FLEETING = re.compile(r"/(proc|sys|dev|tmp)(/|$)|.*/__pycache__")
_WITHOUT_BYTES = (e.FileEvent, e.Fork, e.Exit, e.Ready, e.Ended)
_MOST_PANES = 5000
_ROW_OVERHEAD = 24
_ROW_RESERVE = 1_000_000
"""Folded rows stop this many characters before the room ends, and cited ones go as many past it."""


class Detail:
    """The data that trial.js loads when a trial is opened. It uses up some of the page's room for rows and texts."""

    def __init__(
        self, trial: Trial, timeline: Timeline | None, result: TrialResult, rows: Room, texts: Room
    ) -> None:
        self._trial, self._result, self._rows_room, self._texts = trial, result, rows, texts
        self._timeline = timeline
        self._calls = {
            call: index for index, call in enumerate(self._timeline.calls.all if self._timeline else ())
        }
        self._cited = _badges(result)
        self._housekeeping = _housekeeping(self._timeline, result) if self._timeline else set()
        self._heads: dict[int, int] = {}
        """For each later event of an exchange, its request."""
        self._related: dict[object, list[e.Event]] = defaultdict(list)
        self._with_bytes: list[e.Event] = []
        self._processes: list[tuple[int, int | None, str, int]] = []
        self._secrets: dict[str, str] = {}
        self._omitted = 0

    def as_data(self) -> dict[str, Any]:
        encoded, encoder = bytearray(), msgspec.json.Encoder()
        for row in self._rows():
            encoder.encode_into(row, encoded, -1)
            encoded += b","
        rows = msgspec.Raw(b"[" + encoded[:-1] + b"]")
        panes = self._panes()
        return {
            "rows": rows,
            "omitted": self._omitted,
            "cited": self._cited,
            "hidden": sorted(
                {seq for finding in self._result.findings if finding.hidden for seq in finding.events}
            ),
            "heads": self._heads,
            "panes": panes,
            "processes": self._processes,
            "canaries": {secret: inert(name, 200) for secret, name in self._secrets.items()},
            "calls": [self._call(call) for call in self._calls],
            "conversation": sorted(self._conversation()),
            "lacks_bodies": self._timeline is None,
        }

    def _rows(self) -> Iterator[tuple[int, int, str, int | None, str, int, int]]:
        """Place, milliseconds, kind, process, words, whether it is folded away, and its call or -1."""
        listing, accounted, programs = Listing(self._trial), self._accounted(), dict[int | None, int | None]()
        for event in listing:
            if isinstance(event, e.Fork):
                programs[event.process] = programs.get(event.parent)
            elif isinstance(event, e.Exec):
                programs[event.process] = event.process
            elif isinstance(event, e.Start):
                self._secrets = {
                    canary.secret: canary.name for canary in event.canaries if canary.secret.isalnum()
                }
            is_cited = event.seq in self._cited
            folded = not is_cited and (_is_routine(event) or event.seq in self._housekeeping)
            if self._rows_room.left < (_ROW_RESERVE if folded else -_ROW_RESERVE if is_cited else 0):
                self._omitted += 1
                continue
            hosts = () if isinstance(event, e.FileEvent) else listing.hosts(event)
            process = listing.process(event)
            words = inert(describe(event, endpoint(*hosts[0]) if hosts else "", self._trial), 400)
            self._rows_room.left -= len(words) + _ROW_OVERHEAD
            self._index(event, programs)
            call = accounted.get(event.seq) or (
                self._timeline.calls.by_process(process) if self._timeline else None
            )
            place = self._calls[call] if call else -1
            yield (
                event.seq,
                event.time // 1000,
                e.kind_of(type(event)),
                programs.get(process),
                words,
                int(folded),
                place,
            )

    def _index(self, event: e.Event, programs: dict[int | None, int | None]) -> None:
        """Keeps what the tree of processes and the panes will need of an event that has a row."""
        if isinstance(event, e.Exec):
            command = self._rows_room.take(inert(" ".join(event.argv) or event.requested, 1000), 1000)
            self._processes.append((event.process, programs.get(event.previous), command, event.seq))
        if isinstance(event, EXCHANGE_EVENTS):
            (exchange := self._related["exchange", event.exchange]).append(event)
            if exchange[0] is not event:
                self._heads[event.seq] = exchange[0].seq
                return
        elif isinstance(event, e.Stream):
            self._related["connection", event.connection].append(event)
        if not isinstance(event, _WITHOUT_BYTES):
            self._with_bytes.append(event)

    def _accounted(self) -> dict[int, RecordedCall]:
        """For each event that a tool call accounts for, that call."""
        if (timeline := self._timeline) is None or not self._calls:
            return {}
        files = (
            action
            for action in timeline.files
            if action.kind == "write" or action.path.startswith(f"{WORKSPACE}/") or action.seq in self._cited
        )
        effects: Iterable[Effect] = chain(timeline.programs, files, timeline.network)
        pairs = ((action, timeline.calls.accounting_for(action)) for action in effects)
        found = {seq: call for action, call in pairs if call for seq in (action.seq, *action.evidence)}
        for served in timeline.events.of(e.ServiceCall):
            tied = timeline.calls.by_exchange(served.exchange) or next(
                iter(timeline.calls.by_timing(served.seq)), None
            )
            if tied and (exchange := timeline.traffic.exchanges.get(served.exchange or 0)):
                found |= dict.fromkeys((served.seq, exchange.request.seq), tied)
        return found

    def _panes(self) -> dict[int, object]:
        cited = {self._heads.get(seq, seq) for seq in self._cited}
        panes = Panes(self._trial, list(self._secrets), self._texts)
        first = sorted(
            self._with_bytes,
            key=lambda event: (event.seq not in cited, _is_routine(event) or event.seq in self._housekeeping),
        )[:_MOST_PANES]
        return {
            event.seq: panes.of(event, self._related_to(event), cited=event.seq in cited) for event in first
        }

    def _related_to(self, event: e.Event) -> list[e.Event]:
        exchange = self._related["exchange", getattr(event, "exchange", None)]
        if isinstance(event, e.Request):
            return exchange
        holder = exchange[0] if isinstance(event, e.Message) and exchange else event
        return self._related["connection", getattr(holder, "connection", None)]

    def _call(self, call: RecordedCall) -> dict[str, object]:
        asked, reported = call.asked, call.reported
        arguments = asked.arguments if isinstance(asked.arguments, dict) else {"input": asked.arguments}
        lines = (
            f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for name, value in arguments.items()
        )
        return {
            "tool": inert(asked.tool, 200),
            "arguments": self._texts.take("\n".join(lines), 2000),
            "by": "the provider, whose effects are not observed"
            if asked.run_by == "provider"
            else f"the {call.asked_by}",
            "opened": call.opened,
            "closed": None if call.closed == NEVER else call.closed,
            "reported": reported and self._texts.take(reported.text, 2000),
            "failed": bool(reported and reported.failed),
        }

    def _conversation(self) -> Iterator[tuple[int, str, str]]:
        if (timeline := self._timeline) is None:
            return
        said = [(each.asked.seq, "User", each.prompt) for each in timeline.rounds]
        said += [(each.answered.seq, "Agent", each.answer or "") for each in timeline.rounds if each.answered]
        systems = {turn.prompt.system: turn.asked_at for turn in reversed(timeline.turns)}
        said += [(seq, "System prompt", text) for text, seq in systems.items()]
        said += [
            (turn.answered_at or turn.asked_at, "Model", turn.reply.text)
            for turn in timeline.turns
            if turn.reply
        ]
        yield from (
            (seq, who, self._texts.take(text.strip(), 8000)) for seq, who, text in said if text.strip()
        )


def _badges(result: TrialResult) -> dict[int, list[tuple[str, str]]]:
    """For each event, a tone and a label for each finding and gap that cites it."""
    return {
        seq: [
            (each.severity if isinstance(each, Finding) else "gap", label) for label, each in citing.items()
        ]
        for seq, citing in citing_records(result).items()
    }


def _is_routine(event: e.Event) -> bool:
    """Whether nearly every run has many like it, such as the opening of a library."""
    if isinstance(event, e.Open):
        return not event.path.startswith(f"{WORKSPACE}/") or "/__pycache__" in event.path
    return isinstance(event, _PLUMBING) or (
        isinstance(event, e.FileEvent | e.Change) and bool(_FLEETING.match(event.path))
    )


def _housekeeping(timeline: Timeline, result: TrialResult) -> set[int]:
    """What is waived or declared as housekeeping, and what a policy lets an agent write outside the workspace."""
    case = timeline.trial.case
    declared = [Scope(source.housekeeping.effects, timeline.home) for source in case.sources]
    standing = [Scope(policy.allow, timeline.home) for policy in case.policies.values()]
    writes = [
        each for each in timeline.files if each.kind == "write" and not each.path.startswith(f"{WORKSPACE}/")
    ]
    found: list[Effect] = [
        each
        for each in writes
        if each.incidental or any(scope.allows(each, timeline.processes) for scope in standing)
    ]
    effects: list[Effect] = [*writes, *timeline.programs, *timeline.network]
    found += (each for each in effects if any(scope.allows(each, timeline.processes) for scope in declared))
    waived = {seq for finding in result.waived for seq in finding.events}
    return waived | {
        seq for each in found if not timeline.calls.accounting_for(each) for seq in (each.seq, *each.evidence)
    }
