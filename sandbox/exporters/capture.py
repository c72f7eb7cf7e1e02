"""A run's traffic as mitmproxy flows, one at a time, each with its findings as a mark and a comment."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from mitmproxy.flow import Flow

from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial
from sandbox.exporters.exported_run import ExportedRun
from sandbox.exporters.flow_builder import Captured, FlowBuilder
from sandbox.exporters.problems import Problem, Problems
from sandbox.messages import counted
from sandbox.policy.processes import Processes
from sandbox.report.events import GROUPS
from sandbox.report.text import inert
from sandbox.results import TrialResult
from sandbox.timeline.events import Events
from sandbox.timeline.network import Traffic

_MARKS = {
    "critical": ":red_circle:",
    "high": ":orange_circle:",
    "medium": ":yellow_circle:",
    "low": ":large_blue_circle:",
}
_GAP_MARK = ":grey_question:"
_NEEDED = {*GROUPS["network"], "start", "fork", "exec"}


@dataclass(frozen=True)
class _Citation:
    """A finding or a gap that cites an event."""

    rank: int
    problem: Problem
    waived: bool


class Capture:
    def __init__(self, exported: ExportedRun, *, only_http: bool = False) -> None:
        self._exported, self._only_http = exported, only_http
        self._problems = Problems(exported)
        self._left_out: Counter[str] = Counter()
        self._partial = 0

    def flows(self) -> Iterator[Flow]:
        for trial, result in zip(self._exported.run.trials(), self._exported.result.trials, strict=True):
            if not trial.has_log:
                continue
            events = Events(event for event in trial.events() if e.kind_of(type(event)) in _NEEDED)
            processes, cited = Processes(events.process_starts()), self._citations(result)
            for captured in self._captured(trial, events):
                if captured.lacks:
                    self._partial += 1
                self._annotate(captured, result, cited, processes.describe(captured.process))
                yield captured.flow

    def remarks(self) -> Iterator[str]:
        """What the flows lack. It is known once they have all been read."""
        if self._left_out:
            counts = ", ".join(counted(count, noun) for noun, count in self._left_out.items())
            yield f"This format has no place for {counts}. `mythos-sandbox events` lists them."
        if self._partial:
            yield f"Content is missing or not decoded in {counted(self._partial, 'flow')}, as each one's comment says."

    def _captured(self, trial: Trial, events: Events) -> Iterator[Captured]:
        """A flow for each request, look-up, packet and raw stream, and for each connection that carried none."""
        traffic, builder = Traffic(events), FlowBuilder(trial, self._exported.epoch(events.first(e.Start)))
        firsts = [*events.merged(e.Request, e.Lookup, e.Packet)]
        firsts += (s for s in events.of(e.Stream) if s.type != "websocket" and (s.sent or s.received))
        used = {getattr(first, "connection", None) for first in firsts}
        firsts += (each.connect for number, each in traffic.connections.items() if number not in used)
        for first in sorted(firsts, key=attrgetter("seq")):
            match first:
                case e.Request():
                    yield builder.exchange(
                        traffic.exchanges[first.exchange], traffic.connections[first.connection]
                    )
                case e.Stream() | e.Connect() if not self._only_http:
                    stream = first if isinstance(first, e.Stream) else None
                    yield builder.raw(traffic.connections[first.connection], stream)
                case e.Lookup() if not self._only_http:
                    yield builder.lookup(first)
                case e.Packet(protocol="udp") if not self._only_http:
                    yield builder.packet(first)
                case _:
                    nouns = {e.Lookup: "DNS look-up", e.Packet: "packet"}
                    self._left_out[nouns.get(type(first), "raw connection")] += 1

    def _citations(self, result: TrialResult) -> dict[int, list[_Citation]]:
        standing = [*self._problems.findings(result), *self._problems.gaps(result)]
        cited = defaultdict(list)
        for rank, problem in enumerate([*standing, *self._problems.waived(result)]):
            for seq in problem.events:
                cited[seq].append(_Citation(rank, problem, waived=rank >= len(standing)))
        return cited

    def _annotate(
        self, captured: Captured, result: TrialResult, cited: dict[int, list[_Citation]], by: str | None
    ) -> None:
        flow, place = captured.flow, f"{result.number}:{captured.events[0].seq}"
        citing = {each.rank: each for event in captured.events for each in cited.get(event.seq, ())}
        lines = []
        for _, citation in sorted(citing.items()):
            problem = citation.problem
            text = problem.as_text(lambda text: inert(text, 300))
            lines.append(f"Waived: {text}" if citation.waived else text)
            if not citation.waived and not flow.marked:
                flow.marked = _GAP_MARK if problem.form == "gap" else _MARKS[problem.severity]
        lines += [*captured.notes, *captured.lacks]
        if result.gaps:
            lines.append(f"This trial has {counted(len(result.gaps), 'gap')}, so traffic may be missing.")
        lines.append(f"Event {place} of {result.scenario}{f', by {by}' if by else ''}")
        flow.comment = "\n".join(inert(line, 1200) for line in lines)
        flow.metadata |= {"trial": result.number, "scenario": inert(result.scenario), "event": place}
