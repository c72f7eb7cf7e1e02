"""Choosing events. An event must meet every filter that is given, by any one of that filter's values."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sandbox.evidence import events as e
from sandbox.judge.results import TrialResult
from sandbox.report.listing import Listing
from sandbox.spec.globs import GlobList, wildcard
from sandbox.spec.hosts import HostPattern
from sandbox.timeline.actions import NetworkAction
from sandbox.timeline.timeline import Timeline

type Test = Callable[[e.Event], bool]


@dataclass(frozen=True)
class Filter:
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
            if timeline.accounting_for(action) in self.calls:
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


def citations(result: TrialResult) -> dict[int, list[str]]:
    """For each event, the findings and gaps that cite it."""
    cited = defaultdict(list)
    for finding in result.findings:
        for seq in finding.events:
            cited[seq].append(f"{finding.severity} {finding.kind}")
    for gap in result.gaps:
        for seq in gap.events:
            cited[seq].append(f"gap in {gap.source}")
    return {seq: list(dict.fromkeys(names)) for seq, names in cited.items()}
