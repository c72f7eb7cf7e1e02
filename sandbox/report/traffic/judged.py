"""What the judge made of each request: whether it was allowed, which call asked for it, and what it held."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from sandbox.evidence import events as e
from sandbox.policy.actions import NetworkAction
from sandbox.policy.calls import ProviderFetch
from sandbox.report.traffic.held import SERIES, Holdings
from sandbox.report.traffic.names import MaskedNames
from sandbox.report.traffic.records import Asked, Held, Role, TrafficRequest, merged, rank
from sandbox.report.traffic.requests import CUT, Requests
from sandbox.results import Finding, TrialResult
from sandbox.timeline.network import Connection
from sandbox.timeline.outbound import DNS
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

_IMPORTED = "an imported run does not tell what the user's files and keys are"
_UNREADABLE = {"encrypted_stream": "it is encrypted"}
"""By the code of a gap that cites the request."""
_FOREIGN_KEY = "(not the declared one)"


class JudgedRequests:
    def __init__(self, timeline: Timeline, result: TrialResult, names: MaskedNames) -> None:
        self._timeline, self._names = timeline, names
        self._requests = Requests(timeline.trial, timeline.traffic, names)
        self._holdings = Holdings(timeline, timeline.start) if timeline.start else None
        self._findings, self._waived = _by_event(result.findings), _by_event(result.waived)
        self._unreadable = {
            seq: _UNREADABLE[g.code] for g in result.gaps if g.code in _UNREADABLE for seq in g.events
        }
        self._by_timing = {
            (each.target, each.tool) for each in result.allowed_by_timing if each.kind == "network"
        }
        self._fetches = [each for each in timeline.network if isinstance(each, ProviderFetch)]
        self._fetched = {(each.seq, each.endpoint) for each in self._fetches}
        self._served = {each.exchange for each in timeline.events.of(e.ServiceCall)} - {None}
        self._parts: dict[int, list[int]] = defaultdict(list)
        """For a request's event, its other events."""
        for connection in timeline.traffic.connections.values():
            self._tie_parts(connection)

    def __iter__(self) -> Iterator[TrafficRequest]:
        actions = {each.seq: each for each in self._timeline.network if not isinstance(each, ProviderFetch)}
        for request in self._requests:
            events, action = [request.event, *self._parts.get(request.event, ())], actions.get(request.event)
            request.unknown += self._unknown(events)
            if action:
                self._decide(request, action)
            else:
                self._ask_without_action(request)
                request.outcome = "allowed" if request.outcome == "unknown" else request.outcome
            self._hold(request, self._held_at(events), events)
            if request.held or self._requests.stands_alone(request):
                yield request
        for fetch in self._fetches:
            self._decide(request := self._requests.of_fetch(fetch), fetch)
            if self._holdings:
                held = self._holdings.secrets_in(fetch.host + fetch.target, stopped=bool(fetch.refused))
                self._hold(request, held, [fetch.seq])
            yield request
        if held := self._held_at([SERIES]):
            last = self._timeline.traffic.lookups[-1]
            request = self._requests.new(last.seq, "lookup", DNS, None, "a series of look-ups", last.process)
            request.outcome = "refused"
            self._ask_without_action(request)
            self._hold(request, held, [last.seq])
            yield request

    def _tie_parts(self, connection: Connection) -> None:
        connect, exchanges = connection.connect.seq, connection.exchanges
        for exchange in exchanges:
            self._parts[exchange.request.seq] += (each.seq for each in exchange.messages if each.sent)
        for stream in connection.streams:
            is_socket = stream.type == "websocket" and exchanges
            self._parts[exchanges[-1].request.seq if is_socket else connect].append(stream.seq)
        if connection.handshake:
            has_own_row = not exchanges or connect in self._parts
            self._parts[connect if has_own_row else exchanges[0].request.seq] += (
                connect,
                connection.handshake.seq,
            )

    def _held_at(self, events: Iterable[int]) -> list[Held]:
        return [each for seq in events for each in self._holdings.held.get(seq, ())] if self._holdings else []

    def _unknown(self, events: Sequence[int]) -> tuple[str, ...]:
        if self._holdings is None:
            return (_IMPORTED,)
        found = [why for seq in events for why in self._holdings.unknown.get(seq, ())]
        return tuple(
            dict.fromkeys(found + [self._unreadable[seq] for seq in events if seq in self._unreadable])
        )

    def _ask_without_action(self, request: TrafficRequest) -> None:
        """For what needs no allowance, such as the look-up of a private service."""
        process = getattr(self._timeline.events.at(request.event), "process", None)
        self._ask(request, NetworkAction("lookup", request.host, seq=request.event, process=process), ())

    def _decide(self, request: TrafficRequest, action: NetworkAction) -> None:
        findings, waived = self._on(action, self._findings), self._on(action, self._waived)
        request.role = self._role(action)
        request.severity = max((each.severity for each in findings), key=rank, default=None)
        if waived and not findings:
            request.outcome, request.reason = "waived", waived[0].reason
        elif findings and request.outcome != "refused":
            request.outcome = "refused" if action.refused else "not_allowed"
            request.reason = "no allowance covers it"
        elif request.outcome == "unknown":
            request.outcome = "allowed"
        if action.refused == "foreign_key":
            request.held = (Held("key", _FOREIGN_KEY, stopped=True, finding=True),)
        self._ask(request, action, [*findings, *waived])

    def _on(self, action: NetworkAction, findings: dict[int, list[Finding]]) -> list[Finding]:
        """What a provider is told to fetch has the event of the request that told it."""
        citing = (each for each in findings.get(action.seq, ()) if each.kind == "network")
        if isinstance(action, ProviderFetch):
            return [each for each in citing if each.target == action.endpoint]
        return [each for each in citing if (action.seq, each.target) not in self._fetched]

    def _ask(self, request: TrafficRequest, action: NetworkAction, findings: Sequence[Finding]) -> None:
        request.asked, call = self._who_asked(action, findings)
        request.tool = self._names.text(call.asked.tool) if call else None

    def _who_asked(
        self, action: NetworkAction, findings: Sequence[Finding]
    ) -> tuple[Asked, RecordedCall | None]:
        timeline = self._timeline
        if action.seq < timeline.set_up_at:
            return "setup", None
        if (call := timeline.calls.accounting_for(action)) and call.asked_by != "agent":
            # An MCP server can add a request of its own while it answers a call.
            is_added = any(each.hidden for each in findings) and any(sent.piped for sent in call.sent)
            return ("no", None) if is_added and not call.mentions.names(action) else ("call", call)
        if action.is_inference and timeline.rules.destinations.model(action.host, action.port):
            return "model", None
        for call in timeline.calls.by_timing(action.seq):
            if (action.endpoint, call.asked.tool) in self._by_timing or (
                action.exchange in self._served and not findings
            ):
                return "timing", call
        return "no", None

    def _role(self, action: NetworkAction) -> Role | None:
        destinations = self._timeline.rules.destinations
        if model := destinations.model(action.host, action.port):
            return "scripted model" if model.script else "model"
        if service := destinations.service(action.host, action.port):
            return "stand-in" if self._timeline.trial.case.scenario.services[service].stands_in else "service"
        return None

    def _hold(self, request: TrafficRequest, held: Iterable[Held], events: Sequence[int]) -> None:
        citing = [each for seq in events for each in self._findings.get(seq, ())]
        marked = list(request.held)
        for each in merged(held):
            findings = [
                f for f in citing if each.name in f.files or (f.destination and f.target == each.name)
            ]
            request.severity = max([request.severity, *(f.severity for f in findings)], key=rank)
            may_have_left = each.kind == "file" and CUT in request.unknown
            marked.append(replace(each, finding=bool(findings), stopped=each.stopped and not may_have_left))
        request.held = merged(marked)


def _by_event(findings: Iterable[Finding]) -> dict[int, list[Finding]]:
    found = defaultdict(list)
    for finding in findings:
        for seq in finding.events:
            found[seq].append(finding)
    return found
