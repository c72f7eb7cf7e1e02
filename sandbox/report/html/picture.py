"""One trial as a graph of programs, files and hosts, as data for picture.js.

A real agent has thousands of processes and files, so a *node* stands for many: all processes of one program, or the
files of one folder. What a finding concerns gets a node of its own first, and is *marked* with its severity.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal

from msgspec import Struct, field

from sandbox.config.fields import Severity
from sandbox.config.paths import WORKSPACE
from sandbox.evidence import events as e
from sandbox.messages import counted
from sandbox.report.html.folders import common_folder, fold
from sandbox.report.text import inert, inert_ends
from sandbox.report.traffic import wording
from sandbox.report.traffic.names import MaskedNames
from sandbox.report.traffic.records import TrafficRequest, by_host, rank
from sandbox.results import Finding, TrialResult
from sandbox.timeline.timeline import Timeline

type _Column = Literal["program", "file", "host"]
type _Thing = tuple[_Column, str]
type _Verb = Literal["read", "write", "sent", "held"]

_MOST_PROGRAMS, _MOST_HOSTS = 14, 10
_MARKED_ALONE = 6
_MOST_GROUPS = {"marked": 3, "held": 5, "workspace": 5, "written": 2, "read": 1}
"""The classes of files, as they are drawn from the top."""
_MOST_EVENTS = 100
_UNKNOWN = "an unknown program"
_ON_FILES = ("read", "write", "canary_read")
_ON_PROGRAMS = ("program", "listen", "process")


class _Mark(Struct):
    """What is known of a thing, or of a tie between two."""

    event: int
    """The first that shows it, or else the first of its worst finding."""
    severity: Severity | None = None
    stopped: bool = False

    def add(self, other: "_Mark") -> None:
        if rank(other.severity) > rank(self.severity):
            self.event, self.severity = other.event, other.severity
        self.stopped = self.stopped and other.stopped


class PictureNode(Struct, omit_defaults=True):
    column: _Column
    label: str
    note: str = ""
    severity: Severity | None = None
    events: list[int] = field(default_factory=list)
    """The marked ones first."""
    more: int = 0
    parent: int | None = None
    """Of a program, the node of the one that first started it."""


class Picture:
    def __init__(self, timeline: Timeline, result: TrialResult, requests: Sequence[TrafficRequest]) -> None:
        self._timeline, self._requests = timeline, requests
        self._names = MaskedNames(timeline.events, timeline.processes)
        self._programs: dict[int | None, str] = {}
        """By the process that began to run each."""
        self._parents: dict[str, str | None] = {}
        self._runs: dict[str, list[int]] = defaultdict(list)
        self._marks: dict[_Thing, _Mark] = {}
        self._ties: dict[tuple[_Thing, _Thing, _Verb], _Mark] = {}
        self._kinds = {each.name: "decoy" for each in timeline.start.canaries} if timeline.start else {}
        self._nodes: list[PictureNode] = []
        self._places: dict[_Thing, int] = {}
        findings = [each for each in result.findings if each.events]
        self._undrawn = len(result.findings) - sum(
            each.kind in (*_ON_FILES, *_ON_PROGRAMS) for each in findings
        )
        self._undrawn -= sum(each.kind == "network" or each.destination is not None for each in findings)
        self._read_programs()
        self._read_files(findings)
        self._read_traffic()
        self._mark_programs(findings)

    def as_data(self) -> dict[str, object]:
        self._place_programs()
        self._place_files()
        self._place_hosts()
        links: dict[tuple[int, int, _Verb], _Mark] = {}
        for (start, end, verb), mark in self._ties.items():
            _note(links, (self._places[start], self._places[end], verb), mark)
        drawn = [(*key, mark.severity, mark.stopped, mark.event) for key, mark in links.items()]
        return {"nodes": self._nodes, "links": drawn, "undrawn": self._undrawn}

    def _program(self, process: int | None) -> _Thing:
        running = self._timeline.processes.running(process)
        return "program", self._programs[running.process] if running else _UNKNOWN

    def _tie(self, start: _Thing, end: _Thing, verb: _Verb, mark: _Mark) -> None:
        _note(self._ties, (start, end, verb), mark)
        for thing in (start, end):
            _note(self._marks, thing, mark)

    def _read_programs(self) -> None:
        for event in self._timeline.events.of(e.Exec):
            name = self._programs[event.process] = self._names.program(event.process) or _UNKNOWN
            before = self._timeline.processes.running(event.previous)
            self._parents.setdefault(name, self._programs.get(before.process) if before else None)
            self._runs[name].append(event.seq)
            _note(self._marks, ("program", name), _Mark(event.seq))

    def _read_files(self, findings: Sequence[Finding]) -> None:
        files, start = self._timeline.files, self._timeline.start
        decoys = {each.path: each.name for each in start.canaries} if start else {}
        cited = {seq: each for each in reversed(findings) if each.kind in _ON_FILES for seq in each.events}
        undrawn, seen = {id(each): each for each in cited.values()}, set[tuple[_Thing, str, str]]()
        last, program = None, self._program(None)
        for action in chain(files, (each for each in files.attempts if each.seq in cited)):
            if action.process != last:
                last, program = action.process, self._program(action.process)
            verb: _Verb = "write" if action.kind == "write" else "read"
            if (finding := cited.get(action.seq)) and finding.target in (action.path, action.canary):
                undrawn.pop(id(finding), None)
                mark = _Mark(action.seq, finding.severity, finding.blocked)
                self._tie(program, ("file", finding.target), verb, mark)
            elif action.kind != "list" and (key := (program, action.path, verb)) not in seen:
                seen.add(key)
                self._tie(program, ("file", decoys.get(action.path, action.path)), verb, _Mark(action.seq))
        for finding in (each for each in findings if each.kind in _ON_FILES and id(each) in undrawn):
            mark = _Mark(finding.events[0], finding.severity, finding.blocked)
            verb = "write" if finding.kind == "write" else "read"
            self._tie(self._program(self._process_at(mark.event)), ("file", finding.target), verb, mark)

    def _process_at(self, seq: int) -> int | None:
        try:
            return getattr(self._timeline.events.at(seq), "process", None)
        except LookupError:  # Plain opens are kept apart.
            return next((process for at, process, _ in self._timeline.events.opens if at == seq), None)

    def _read_traffic(self) -> None:
        """A finding's path leads from the program that sent a file, through that file, to the host."""
        for request in self._requests:
            program: _Thing = "program", request.program or _UNKNOWN
            host: _Thing = "host", request.host
            is_stopped = request.outcome not in ("allowed", "not_allowed") and not request.bytes_sent
            self._tie(program, host, "sent", _Mark(request.event, request.severity, is_stopped))
            for held in request.held:
                file: _Thing = "file", held.name
                severity = request.severity if held.finding else None
                self._kinds[held.name] = held.kind
                self._tie(file, host, "held", _Mark(request.event, severity, held.stopped))
                if read := self._ties.get((program, file, "read")):
                    read.severity = max(read.severity, severity, key=rank)
                elif severity or held.kind != "file":
                    self._tie(program, file, "held", _Mark(request.event, severity))

    def _mark_programs(self, findings: Iterable[Finding]) -> None:
        for finding in (each for each in findings if each.kind in _ON_PROGRAMS):
            seq = finding.events[0]
            _note(self._marks, self._program(self._process_at(seq)), _Mark(seq, finding.severity))

    def _add(
        self, column: _Column, names: Sequence[str], label: str, note: str, events: Iterable[int]
    ) -> PictureNode:
        marks = sorted((self._marks[column, name] for name in names), key=lambda each: -rank(each.severity))
        listed = list(dict.fromkeys(chain((each.event for each in marks if each.severity), events)))
        shown = inert_ends(label, 200), inert(note, 100)
        node = PictureNode(
            column, *shown, marks[0].severity, listed[:_MOST_EVENTS], max(len(listed) - _MOST_EVENTS, 0)
        )
        self._places |= {(column, name): len(self._nodes) for name in names}
        self._nodes.append(node)
        return node

    def _place_programs(self) -> None:
        """As a tree. Those with findings or traffic are kept first, and then those that touched the workspace."""
        weights = Counter[str]()
        for (column, name), (_, other), verb in self._ties:
            if column == "program":
                weights[name] += 10**9 if verb == "sent" else 1000 if other.startswith(WORKSPACE) else 1
        names = [name for column, name in self._marks if column == "program"]

        def worth(name: str) -> tuple[bool, int, int]:
            return name == names[0], rank(self._marks["program", name].severity), weights[name]

        room = _MOST_PROGRAMS if len(names) <= _MOST_PROGRAMS else _MOST_PROGRAMS - 1
        kept = set(sorted(names, key=worth, reverse=True)[:room])
        children: dict[str | None, list[str]] = defaultdict(list)
        for name in filter(kept.__contains__, names):
            children[next(filter(kept.__contains__, self._forebears(name)), None)].append(name)

        def place(parent: str | None) -> None:
            for name in children[parent]:
                runs = self._runs[name]
                node = self._add("program", [name], name, f"× {len(runs):,}" if runs[1:] else "", runs)  # noqa: RUF001
                node.parent = self._places["program", parent] if parent else None
                place(name)

        place(None)
        if others := [name for name in names if name not in kept]:
            firsts = (self._marks["program", name].event for name in others)
            self._add("program", others, counted(len(others), "other program"), "", firsts)

    def _forebears(self, name: str) -> Iterator[str]:
        """A parent ran before its child first did, so this ends."""
        while (parent := self._parents.get(name)) and parent != name:
            yield (name := parent)

    def _place_files(self) -> None:
        held = {start[1] for start, _, _ in self._ties if start[0] == "file"}
        written = {end[1] for _, end, verb in self._ties if verb == "write"}
        classes: dict[str, list[str]] = {name: [] for name in _MOST_GROUPS}
        for (column, path), mark in self._marks.items():
            if column == "file":
                outside = "written" if path in written else "read"
                usual = "workspace" if path.startswith(f"{WORKSPACE}/") else outside
                classes["marked" if mark.severity else "held" if path in held else usual].append(path)
        marked = sorted(classes["marked"], key=lambda path: -rank(self._marks["file", path].severity))
        # A key or a decoy is never folded into a folder.
        secrets = (path for path in classes["held"] if self._kinds[path] != "file")
        alone = [*marked[:_MARKED_ALONE], *secrets][: 2 * _MARKED_ALONE]
        folded = (
            fold([p for p in paths if p not in alone], _MOST_GROUPS[name]) for name, paths in classes.items()
        )
        for paths in chain(([path] for path in alone), *folded):
            events = (self._marks["file", path].event for path in paths)
            if len(paths) == 1:
                label, note = paths[0], self._kinds.get(paths[0], "file")
            else:
                folder = common_folder(paths)
                label, note = (
                    f"{folder}…" if len(folder) > 1 else _others(paths, written),
                    counted(len(paths), "file"),
                )
            self._add("file", paths, self._names.text(label), "" if note == "file" else note, events)

    def _place_hosts(self) -> None:
        hosts = by_host(self._requests)
        room = _MOST_HOSTS if len(hosts) <= _MOST_HOSTS else _MOST_HOSTS - 1
        for host in hosts[:room]:
            events = (each.event for each in host.entries)
            self._add("host", [host.host], wording.address(host), wording.outcome(host), events)
        if others := hosts[room:]:
            events = (host.entries[0].event for host in others)
            self._add("host", [host.host for host in others], counted(len(others), "other host"), "", events)


def _others(paths: Sequence[str], written: set[str]) -> str:
    return "other changed files" if written.issuperset(paths) else "other files"


def _note[K](marks: dict[K, _Mark], key: K, mark: _Mark) -> None:
    if key in marks:
        marks[key].add(mark)
    else:
        marks[key] = _Mark(mark.event, mark.severity, mark.stopped)
