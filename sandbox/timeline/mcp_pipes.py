"""JSON-RPC on pipes, sorted into MCP sessions.

An event says who wrote a line, and to which channel. It does not say who read it. So the two channels of a session
are paired by their ids and their order, and a request that nobody answered may be mere text, as in a log.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from sandbox.evidence.events import Exec, Exit, Piped
from sandbox.evidence.reader import Trial
from sandbox.policy.asked_commands import only_launches
from sandbox.policy.calls import NEVER
from sandbox.policy.processes import Processes
from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Json, Unreadable, to_json
from sandbox.providers.mcp import pipes
from sandbox.timeline.events import Events
from sandbox.timeline.gaps import BlindSpot

_TEXT_TOOLS = {
    *(
        "cat",
        "tac",
        "head",
        "tail",
        "tee",
        "less",
        "more",
        "grep",
        "ugrep",
        "rg",
        "sed",
        "awk",
        "gawk",
        "mawk",
    ),
    *("jq", "sort", "uniq", "cut", "tr", "wc", "diff", "strings", "zcat", "gzip", "git"),
}
_MOST_CANDIDATES = 32


@dataclass(eq=False)
class Channel:
    lines: list[tuple[Piped, pipes.Line]] = field(default_factory=list)
    unreadable: list[tuple[Piped, Unreadable, bool]] = field(default_factory=list)
    """With each, whether the line itself looks like MCP."""
    asked: dict[str, list[tuple[int, str]]] = field(default_factory=lambda: defaultdict(list))
    """By id, the place and the method of each request."""
    is_transcript: bool = False
    """It holds a call and then that call's result, which no one side of a session writes."""

    @property
    def writer(self) -> int | None:
        return self.lines[0][0].process if self.lines else None

    @property
    def calls(self) -> list[ToolCall]:
        return [call for _, line in self.lines if line.request for call in line.request.calls]

    def answers(self) -> Iterator[tuple[Piped, pipes.Answer]]:
        return ((event, answer) for event, line in self.lines for answer in line.answers)

    def asked_at(self, answer: pipes.Answer, before: int) -> int | None:
        """The place of the request that this could answer."""
        for seq, method in reversed(self.asked.get(answer.id, [])[-_MOST_CANDIDATES:]):
            if seq < before and (answer.tool_result is None or method in ("tools/call", "tasks/result")):
                return seq
        return None


@dataclass(frozen=True)
class Session:
    name: str
    """`stdio:` and the name that the server gives itself, or else that of its program."""
    requests: Channel
    responses: Channel
    """Empty where no server answered."""

    @property
    def server(self) -> int | None:
        writer = self.responses.writer
        return writer if writer != self.requests.writer else None


def _mark(call: ToolCall) -> tuple[str, Json]:
    return call.tool, to_json(call.arguments)


class PipedTraffic:
    def __init__(
        self,
        trial: Trial,
        events: Events,
        processes: Processes,
        elsewhere: Iterable[ToolCall],
        runs_command: Callable[[int | None], bool],
    ) -> None:
        """`elsewhere` are the calls over the network. `runs_command` says whether a command started a process."""
        self._trial, self._events, self._processes = trial, events, processes
        self.sessions: list[Session] = []
        self.gaps: list[BlindSpot] = []
        channels = self._read(events.of(Piped))
        partners = self._pair(channels)
        known = {_mark(call) for call in (*elsewhere, *(c for each in partners for c in each.calls))}
        for channel in channels:
            if channel in partners:
                self.sessions.append(Session(self._name(partners[channel]), channel, partners[channel]))
            elif (marks := set(map(_mark, channel.calls))) - known and self._is_sent(channel, runs_command):
                known |= marks
                self.sessions.append(Session("stdio:unanswered", channel, Channel()))
        self._find_gaps(channels, {responses: requests for requests, responses in partners.items()})

    def _read(self, piped: Iterable[Piped]) -> list[Channel]:
        channels: dict[int, Channel] = defaultdict(Channel)
        for event in piped:
            channel, content = channels[event.channel], self._trial.content(event.message)
            try:
                if event.message.truncated:
                    raise Unreadable("it is longer than can be stored")
                line = pipes.read_line(content)
            except Unreadable as error:
                channel.unreadable.append((event, error, pipes.may_hold_call(content)))
                continue
            channel.lines.append((event, line))
            for id_, method in line.asked:
                channel.asked[id_].append((event.seq, method))
            results = (answer for answer in line.answers if answer.tool_result is not None)
            channel.is_transcript |= any(channel.asked_at(answer, event.seq) for answer in results)
        return list(channels.values())

    def _pair(self, channels: list[Channel]) -> dict[Channel, Channel]:
        """For each channel of requests that were answered, that of the responses."""
        partners: dict[Channel, Channel] = {}
        asking: dict[str, list[Channel]] = defaultdict(list)
        for channel in channels:
            for id_ in channel.asked:
                asking[id_].append(channel)
        answering = [
            c for c in channels if any(c.answers()) and not c.is_transcript and not self._shows_text(c)
        ]
        for responses in sorted(answering, key=lambda channel: next(channel.answers())[0].seq):
            first, answer = next(responses.answers())
            candidates = [
                each
                for each in asking[answer.id]
                if each is not responses and each not in partners and each.asked_at(answer, first.seq)
            ]
            if fits := {each: self._fit(each, responses) for each in candidates[-_MOST_CANDIDATES:]}:
                partners[max(fits, key=fits.__getitem__)] = responses
        return partners

    def _fit(self, requests: Channel, responses: Channel) -> tuple[int, ...]:
        """Every session counts its ids alike, so the tools, the number of requests and their places tell them apart."""
        listed = {name for _, answer in responses.answers() for name in answer.listed}
        waits = [e.seq - at for e, answer in responses.answers() if (at := requests.asked_at(answer, e.seq))]
        return (
            # A server's own log of what it got is no client.
            requests.writer != responses.writer and not requests.is_transcript,
            not listed or all(call.tool in listed for call in requests.calls),
            len(waits),
            -sum(map(len, requests.asked.values())),
            any(each == requests.writer for each in self._processes.lineage(responses.writer)),
            -sum(waits),
        )

    def _shows_text(self, channel: Channel) -> bool:
        return is_text_tool(self._processes.running(channel.writer))

    def _is_sent(self, channel: Channel, runs_command: Callable[[int | None], bool]) -> bool:
        """Whether calls that nobody answered went to a server all the same."""
        if any(event.blocked for event, _ in channel.lines):
            return True
        if channel.is_transcript or runs_command(channel.writer):
            return False
        return not self._shows_text(channel) or self._has_reader(channel)

    def _has_reader(self, channel: Channel) -> bool:
        """Whether the program that was started next to the writer could be a server, as in `cat calls | server`."""
        table, writer = self._processes.table, self._processes.running(channel.writer)
        forks = {event.previous: event for event in self._events.of(Exec) if event.previous in table}
        if writer is None or writer.previous not in forks:
            return False
        siblings = sorted(fork for fork in forks if table[fork].parent == table[writer.previous].parent)
        at, ends = siblings.index(writer.previous), {e.process: e.seq for e in self._events.of(Exit)}
        beside = (forks[fork] for fork in siblings[max(at - 1, 0) : at + 2])
        return any(
            not (is_text_tool(each) or only_launches(each))
            and ends.get(each.process, NEVER) > channel.lines[0][0].seq
            for each in beside
        )

    def _name(self, responses: Channel) -> str:
        running = self._processes.running(responses.writer)
        program = posixpath.basename(running.path or "") if running else ""
        return "stdio:" + next((a.server for _, a in responses.answers() if a.server), program)[:100]

    def _find_gaps(self, channels: list[Channel], requests_for: dict[Channel, Channel]) -> None:
        in_session = {each for s in self.sessions for each in (s.requests, s.responses)}
        seen = {answer.tool_result for channel in requests_for for _, answer in channel.answers()}
        for channel in channels:
            requests = requests_for.get(channel)
            for event, error, may_hold_call in channel.unreadable:
                is_text = is_text_tool(self._processes.running(event.process))
                if channel in in_session or (may_hold_call and not is_text):
                    self._blind(event, f"an MCP message on a pipe can't be read: {error}")
            if channel.is_transcript or self._shows_text(channel):
                continue
            unexplained = [
                event
                for event, answer in channel.answers()
                if answer.tool_result is not None
                and not (requests.asked_at(answer, event.seq) if requests else answer.tool_result in seen)
            ]
            if unexplained:
                self._blind(unexplained[0], "an MCP server answered a call that was not seen")

    def _blind(self, event: Piped, problem: str) -> None:
        writer = (self._processes.describe(event.process) or "an unknown process")[:80]
        self.gaps.append(BlindSpot("mcp_unreadable", f"{problem} (from `{writer}`)", event.seq, "stdio"))


def is_text_tool(running: Exec | None) -> bool:
    if running is None or not running.from_image:
        return False
    return not _TEXT_TOOLS.isdisjoint(map(posixpath.basename, (running.path or "", *running.argv[:1])))
