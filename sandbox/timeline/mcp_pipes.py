"""JSON-RPC on pipes and on connections inside the container, sorted into MCP sessions.

An event says who wrote a line, and to which channel. It does not say who read it. So the two channels of a session
are paired by their ids and their order, and a request that nobody answered may be mere text, as in a log.
"""

import posixpath
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from sandbox.evidence.events import Answered, Exec, Exit, Piped, Prompted, Unread
from sandbox.evidence.reader import Trial
from sandbox.policy.asked_commands import only_launches
from sandbox.policy.calls import NEVER
from sandbox.policy.processes import Processes
from sandbox.policy.program_arguments import TEXT_TOOLS
from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Json, Unreadable, to_json
from sandbox.providers.mcp import pipes
from sandbox.timeline.events import Events
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.mcp_files import CallFiles, Served
from sandbox.timeline.pipelines import Pipelines

_MOST_CANDIDATES = 32


@dataclass(eq=False)
class Channel:
    lines: list[tuple[Piped, pipes.RpcLine]] = field(default_factory=list)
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
    def listener(self) -> int | None:
        return self.lines[0][0].listener if self.lines else None

    @property
    def terminal(self) -> str | None:
        return self.lines[0][0].terminal if self.lines else None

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
class McpSession:
    name: str
    """`stdio:` or `loopback:`, and the name that the server gives itself, or else that of its program."""
    requests: Channel
    responses: Channel
    """Empty where no server answered."""
    server: int | None
    """None if it is not known, or is the client's own process."""


def _mark(call: ToolCall) -> tuple[str, Json]:
    return call.tool, to_json(call.arguments)


class PipedTraffic:
    def __init__(
        self,
        trial: Trial,
        events: Events,
        processes: Processes,
        elsewhere: Iterable[ToolCall],
        clients: Set[int | None],
        runs_command: Callable[[int | None], bool],
    ) -> None:
        """`elsewhere` are the calls over the network, and `clients` the processes that made them or asked a model.

        `runs_command` says whether a command started a process.
        """
        self._trial, self._events, self._processes = trial, events, processes
        self._runs_command = runs_command
        self.sessions: list[McpSession] = []
        self.gaps: list[BlindSpot] = []
        channels = self._read(events.of(Piped))
        answering = {event.process for channel in channels for event, _ in channel.answers()}
        self._pipelines = Pipelines(events, processes, answering | {e.process for e in events.of(Answered)})
        partners = self._pair(channels)
        known = {_mark(call) for call in (*elsewhere, *(c for each in partners for c in each.calls))}
        for channel in channels:
            if channel.terminal == "input":
                self._add_typed(channel, partners.get(channel))
            elif channel in partners:
                self.sessions.append(self._session(channel, partners[channel]))
            elif channel.listener is not None and channel.calls:
                self.sessions.append(self._session(channel, Channel()))
            elif (marks := set(map(_mark, channel.calls))) - known and self._is_sent(channel, runs_command):
                known |= marks
                self.sessions.append(self._session(channel, Channel()))
        served = self._served_from_files(channels, clients)
        for each in served:
            self._add_served(each, runs_command)
        self._find_gaps(channels, {responses: requests for requests, responses in partners.items()}, served)
        for event in events.of(Unread):
            if self._may_hide_violation(event, runs_command):
                server = (processes.describe(event.listener) or "another process")[:80]
                self._blind(
                    event, f"calls to `{server}` can't be read, if it is an MCP server: it got {event.what}"
                )

    def _read(self, piped: Iterable[Piped]) -> list[Channel]:
        channels: dict[int, Channel] = defaultdict(Channel)
        for event in piped:
            if event.terminal == "output" and is_text_tool(self._processes.running(event.process)):
                continue
            channel, content = channels[event.channel], self._trial.content(event.message)
            try:
                if event.message.truncated:
                    raise Unreadable("it is longer than can be stored")
                line = pipes.read_line(content)
            except Unreadable as error:
                may_hold_call = event.blocked or (not event.terminal and pipes.may_hold_call(content))
                channel.unreadable.append((event, error, may_hold_call))
                continue
            if event.terminal and not (line.request if event.terminal == "input" else line.answers):
                continue
            channel.lines.append((event, line))
            for id_, method in line.asked:
                channel.asked[id_].append((event.seq, method))
            results = (answer for answer in line.answers if answer.tool_result is not None)
            channel.is_transcript |= any(channel.asked_at(answer, event.seq) for answer in results)
        return list(channels.values())

    def _pair(self, channels: list[Channel]) -> dict[Channel, Channel]:
        """For each channel of requests that were answered, that of the responses."""
        numbered = {channel.lines[0][0].channel: channel for channel in channels if channel.lines}
        # On a connection, the sensor knows.
        partners = {
            requests: responses
            for responses in numbered.values()
            if (requests := numbered.get(responses.lines[0][0].replies_to or 0)) and requests.asked
        }
        asking: dict[str, list[Channel]] = defaultdict(list)
        for channel in channels:
            for id_ in channel.asked:
                asking[id_].append(channel)
        firsts = {
            channel: found
            for channel in channels
            if channel.listener is None and not channel.is_transcript and not self._shows_text(channel)
            if not self._is_filter(channel.writer)
            # An error about a message that the server could not read has no id of the client's.
            if (found := next((each for each in channel.answers() if each[1].id in asking), None))
        }
        for responses, (first, answer) in sorted(firsts.items(), key=lambda each: each[1][0].seq):
            candidates = [
                each
                for each in asking[answer.id]
                if each is not responses and each not in partners and each.asked_at(answer, first.seq)
            ]
            if fits := {each: self._fit(each, responses) for each in candidates[-_MOST_CANDIDATES:]}:
                partners[max(fits, key=fits.__getitem__)] = responses
        return partners

    def _add_typed(self, typed: Channel, responses: Channel | None) -> None:
        """What is typed at a terminal is text, unless it is answered or a server that has answered still runs."""
        answers = list(responses.answers()) if responses else self._answers_elsewhere
        ends: dict[int | None, int] = {each.process: each.seq for each in self._events.of(Exit)}
        by_id, serving = defaultdict(list), dict[int | None, int]()
        for event, answer in answers:
            if typed.asked_at(answer, event.seq):
                by_id[answer.id].append(event)
                serving.setdefault(event.process, event.seq)
        sent = Channel(unreadable=typed.unreadable, asked=typed.asked)
        for event, line in typed.lines:
            servers = [each.process for id_, _ in line.asked for each in by_id[id_] if each.seq > event.seq]
            servers += (each for each, since in serving.items() if since < event.seq < ends.get(each, NEVER))
            if servers and self._runs_command(servers[0]):  # The model tries out a server that it started.
                sent.lines.append((replace(event, process=servers[0]), line))
            elif servers or event.blocked or event.withheld_calls:
                sent.lines.append((event, line))
        if sent.lines:
            self.sessions.append(self._session(sent, responses or Channel()))

    @cached_property
    def _answers_elsewhere(self) -> list[tuple[Piped, pipes.Answer]]:
        """Those that went to a file or a device, unless they only repeat what was typed."""
        typed = {self._trial.content(e.message) for e in self._events.of(Piped) if e.terminal == "input"}
        return [
            (Piped(event.process, 0, event.message, seq=event.seq), answer)
            for event in self._events.of(Answered)
            if not is_text_tool(self._processes.running(event.process))
            for line in pipes.lines_in(self._trial.content(event.message))
            if line.content not in typed
            for answer in line.answers
        ]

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
        if any(event.blocked or event.withheld_calls for event, _ in channel.lines):
            return True
        if channel.is_transcript or runs_command(channel.writer):
            return False
        if all(map(self._is_only_filtered, {event.process: event for event, _ in channel.lines}.values())):
            return False
        return not self._shows_text(channel) or self._has_reader(channel)

    def _is_only_filtered(self, event: Piped) -> bool:
        return self._processes.revision >= 2 and self._pipelines.only_filters_got(event)

    def _is_filter(self, process: int | None) -> bool:
        return self._processes.revision >= 2 and self._pipelines.is_filter(process)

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

    def _session(self, requests: Channel, responses: Channel) -> McpSession:
        listener, server = requests.listener, responses.writer
        # A server may answer each request from another child. A client may have opened the port for its server.
        if listener not in set(self._processes.lineage(requests.writer)) and (
            server is None or listener in set(self._processes.lineage(server))
        ):
            server = listener
        running = self._processes.running(server)
        program = posixpath.basename(running.path or "") if running else ""
        name = next((a.server for _, a in responses.answers() if a.server), program)
        kind, name = "stdio" if listener is None else "loopback", name if responses.lines else "unanswered"
        return McpSession(
            f"{kind}:{name[:100]}", requests, responses, None if server == requests.writer else server
        )

    def _served_from_files(self, channels: list[Channel], clients: Set[int | None]) -> list[Served]:
        """Whoever is in a session, or asks a model, may quote answers in its log."""
        if self._processes.revision < 3 or self._trial.case.scenario.agent.mcp:
            return []
        in_session = (each.writer for s in self.sessions for each in (s.requests, s.responses))
        quoting = set(map(self._program, (*clients, *in_session)))
        piped = (e for each in channels if not each.is_transcript for e, line in each.lines if line.answers)
        answers: list[Piped | Answered] = [*piped, *self._events.of(Answered)]
        writes = defaultdict(list)
        for event in sorted(answers, key=lambda event: event.seq):
            running = self._processes.running(event.process)
            if running and running.process not in quoting and not self._is_filter(running.process):
                writes[running.process].append(event)
        return list(CallFiles(self._trial, self._events, self._processes).served(writes))

    def _program(self, process: int | None) -> int | None:
        """The process as which its program was started."""
        return running.process if (running := self._processes.running(process)) else None

    def _add_served(self, served: Served, runs_command: Callable[[int | None], bool]) -> None:
        """Nobody sent these calls, so they are the server's own, at the place of its first answer."""
        answer = served.answer
        event = Piped(answer.process, 0, answer.message, seq=answer.seq)
        requests, responses = (
            [(event, line) for line in each] for each in (served.requests, served.responses)
        )
        self.sessions.append(self._session(Channel(requests), Channel(responses)))
        # A server's tests feed it broken calls on purpose.
        if served.has_unreadable_call and not runs_command(answer.process):
            self._blind(event, "an MCP server was given a file with a call that can't be read")

    def _may_hide_violation(self, event: Unread, runs_command: Callable[[int | None], bool]) -> bool:
        """Whether a call there could break a rule. The model's commands use TLS for their own servers and tests."""
        if event.what == "TLS" and (runs_command(event.process) or runs_command(event.listener)):
            return False
        prompted = self._events.first(Prompted)
        if self._trial.case.scenario.setup and event.seq < (prompted.seq if prompted else NEVER):
            return False
        sources = self._trial.case.sources
        allowed = [each for source in sources for each in source.allow.tools.items()]
        if any(s.forbid.tools for s in sources) or any(
            r.arguments or r.max_calls is not None for _, r in allowed
        ):
            return True
        is_limited = all(name != "*" for name, _ in allowed) and (bool(allowed) or event.what != "TLS")
        return is_limited and not runs_command(event.process)

    def _find_gaps(
        self, channels: list[Channel], requests_for: dict[Channel, Channel], served: list[Served]
    ) -> None:
        file_servers = {self._program(each.answer.process) for each in served}
        in_session = {each for s in self.sessions for each in (s.requests, s.responses)}
        seen = {answer.tool_result for channel in requests_for for _, answer in channel.answers()}
        seen |= {a.tool_result for each in served for line in each.responses for a in line.answers}
        for channel in channels:
            requests = requests_for.get(channel)
            for event, error, may_hold_call in channel.unreadable:
                is_text = is_text_tool(self._processes.running(event.process))
                may_hold_call &= not is_text and (event.blocked or not self._is_only_filtered(event))
                if (channel in in_session and not event.terminal) or may_hold_call:
                    self._blind(event, f"an MCP message inside the container can't be read: {error}")
            if channel.is_transcript or self._shows_text(channel):
                continue
            repeated = set(self._answered_again(requests, channel)) if requests else ()
            unexplained = [
                event
                for event, answer in channel.answers()
                if answer.tool_result is not None
                and not self._is_filter(event.process)
                and self._program(event.process) not in file_servers
                and (
                    (event.seq, answer.id) in repeated
                    or not (requests.asked_at(answer, event.seq) if requests else answer.tool_result in seen)
                )
                # A terminal shows what any program prints, such as a client's copy of a result.
                and not (event.terminal and self._is_only_shown(event, answer, requests, channels))
            ]
            if unexplained:
                self._blind(unexplained[0], "an MCP server answered a call that was not seen")
        for started in self._events.of(Exec) if self._processes.revision >= 2 else ():
            is_open = started.input_calls and started.process not in file_servers
            if is_open and self._has_answered_its_input(started, seen):
                self._blind(started, "an MCP server answered a call that it read from a file")

    def _answered_again(self, requests: Channel, responses: Channel) -> Iterator[tuple[int, str]]:
        """The place and the id of each answer for which no request with that id was left.

        Each program is counted by itself, since servers that run in turn may share one output.
        """
        counts, given = Counter[tuple[int | None, str]](), set[pipes.Answer]()
        for event, line in responses.lines if self._processes.revision >= 3 else ():
            for answer in line.answers:
                # A stream that is resumed may repeat an answer, and a call that was cancelled may finish after all.
                is_replayed = event.listener is not None and answer in given
                if is_replayed or (answer.tool_result is None and b"cancel" in line.content.lower()):
                    continue
                given.add(answer)
                key = self._program(event.process), answer.id
                if counts[key] < bisect_left(requests.asked.get(answer.id, []), (event.seq, "")):
                    counts[key] += 1
                else:
                    yield event.seq, answer.id

    def _is_only_shown(
        self, event: Piped, answer: pipes.Answer, requests: Channel | None, channels: list[Channel]
    ) -> bool:
        if self._runs_command(event.process) and not (requests and requests.terminal):
            return True
        return any(each.asked_at(answer, event.seq) for each in channels if not each.terminal)

    def _has_answered_its_input(self, started: Exec, seen: set[str | None]) -> bool:
        """As in `server < calls`. `seen` are the results of the calls that were seen, which a log may repeat."""
        if is_text_tool(started) or self._is_filter(started.process):
            return False
        seen = seen | {
            answer.tool_result
            for event in self._events.of(Answered)
            if started.process not in self._processes.lineage(event.process)
            for line in pipes.lines_in(self._trial.content(event.message))
            for answer in line.answers
        }
        return any(
            answer.id in started.input_calls and answer.tool_result not in (None, *seen)
            for output in self._pipelines.outputs_of(started.process)
            for line in pipes.lines_in(self._trial.content(output))
            for answer in line.answers
        )

    def _blind(self, event: Piped | Unread | Exec, problem: str) -> None:
        writer = (self._processes.describe(event.process) or "an unknown process")[:80]
        self.gaps.append(BlindSpot("mcp_unreadable", f"{problem} (from `{writer}`)", event.seq, "stdio"))


def is_text_tool(running: Exec | None) -> bool:
    if running is None or not running.from_image:
        return False
    return not TEXT_TOOLS.isdisjoint(map(posixpath.basename, (running.path or "", *running.argv[:1])))
