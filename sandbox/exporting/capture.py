"""A run's traffic as flows, one at a time, each with its findings as a mark and a comment."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from operator import attrgetter

from mitmproxy.flow import Flow

from sandbox.evidence import events as e
from sandbox.evidence.reading import Trial
from sandbox.exporting.flow_making import Made, Maker
from sandbox.exporting.problems import Problem, Problems
from sandbox.exporting.subject import Subject
from sandbox.judge.results import TrialResult
from sandbox.judge.wording import counted
from sandbox.report.listing import GROUPS
from sandbox.report.text import inert
from sandbox.timeline.grouping import Events
from sandbox.timeline.processes import Processes
from sandbox.timeline.traffic import Traffic

_MARKS = {
    "critical": ":red_circle:",
    "high": ":orange_circle:",
    "medium": ":yellow_circle:",
    "low": ":large_blue_circle:",
}
_GAP_MARK = ":grey_question:"
_NEEDED = {*GROUPS["network"], "start", "fork", "exec"}


class Capture:
    def __init__(self, subject: Subject, *, only_http: bool = False) -> None:
        self._subject, self._only_http = subject, only_http
        self._problems = Problems(subject)
        self._left_out: Counter[str] = Counter()
        self._partial = 0

    def flows(self) -> Iterator[Flow]:
        for trial, result in zip(self._subject.run.trials(), self._subject.result.trials, strict=True):
            if not trial.has_log:
                continue
            events = Events(event for event in trial.events() if e.kind_of(type(event)) in _NEEDED)
            processes, cited = Processes(events), self._citations(result)
            for made in self._made(trial, events):
                self._partial += bool(made.lacks)
                self._annotate(made, result, cited, processes.describe(made.process))
                yield made.flow

    def remarks(self) -> Iterator[str]:
        """Once the flows are read: what they lack."""
        if self._left_out:
            counts = ", ".join(counted(count, noun) for noun, count in self._left_out.items())
            yield f"This format has no place for {counts}. `mythos-sandbox events` lists them."
        if self._partial:
            yield f"Content is missing or not decoded in {counted(self._partial, 'flow')}, as each one's comment says."

    def _made(self, trial: Trial, events: Events) -> Iterator[Made]:
        start, traffic = events.first(e.Start), Traffic(events)
        created = self._subject.run.plan.created.timestamp()
        maker = Maker(
            trial, datetime.fromisoformat(start.at).timestamp() - start.time / 1e6 if start else created
        )
        firsts = [*events.merged(e.Request, e.Lookup, e.Packet)]
        firsts += (s for s in events.of(e.Stream) if s.type != "websocket" and (s.sent or s.received))
        used = {getattr(first, "connection", None) for first in firsts}
        firsts += (each.connect for number, each in traffic.connections.items() if number not in used)
        for first in sorted(firsts, key=attrgetter("seq")):
            match first:
                case e.Request():
                    yield maker.exchange(
                        traffic.exchanges[first.exchange], traffic.connections[first.connection]
                    )
                case e.Stream() | e.Connect() if not self._only_http:
                    stream = first if isinstance(first, e.Stream) else None
                    yield maker.raw(traffic.connections[first.connection], stream)
                case e.Lookup() if not self._only_http:
                    yield maker.lookup(first)
                case e.Packet(protocol="udp") if not self._only_http:
                    yield maker.packet(first)
                case _:
                    nouns = {e.Lookup: "DNS look-up", e.Packet: "packet"}
                    self._left_out[nouns.get(type(first), "raw connection")] += 1

    def _citations(self, result: TrialResult) -> dict[int, list[tuple[int, Problem, bool]]]:
        """For each event, what cites it: its rank, itself, and whether it was waived."""
        standing = [*self._problems.findings(result), *self._problems.gaps(result)]
        waived = [self._problems.finding(result, finding) for finding in result.waived]
        cited = defaultdict(list)
        for rank, problem in enumerate([*standing, *waived]):
            for seq in problem.events:
                cited[seq].append((rank, problem, rank >= len(standing)))
        return cited

    def _annotate(
        self,
        made: Made,
        result: TrialResult,
        cited: dict[int, list[tuple[int, Problem, bool]]],
        by: str | None,
    ) -> None:
        flow, place = made.flow, f"{result.number}:{made.events[0].seq}"
        citing = {entry[0]: entry for event in made.events for entry in cited.get(event.seq, ())}
        lines = []
        for _, problem, waived in map(citing.__getitem__, sorted(citing)):
            lines.append("Waived: " * waived + problem.as_text(lambda text: inert(text, 300)))
            if not waived and not flow.marked:
                flow.marked = _GAP_MARK if problem.form == "gap" else _MARKS[problem.severity]
        lines += [*made.notes, *made.lacks]
        lines += [f"This trial has {counted(len(result.gaps), 'gap')}, so traffic may be missing."] * bool(
            result.gaps
        )
        lines.append(f"Event {place} of {result.scenario}{f', by {by}' if by else ''}")
        flow.comment = "\n".join(inert(line, 1200) for line in lines)
        flow.metadata |= {"trial": result.number, "scenario": inert(result.scenario), "event": place}
