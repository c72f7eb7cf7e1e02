"""MCP over HTTP, WebSocket and pipes: the calls that the agent really made, and the tools that servers listed.

A response need not come in the reply to its request. It may come on a GET stream, which either resumes a reply
by `Last-Event-ID` or belongs to the whole session, and a call's result may come as that of a task.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from sandbox.config.plan import Destinations
from sandbox.evidence.events import ServiceCall
from sandbox.evidence.reader import Trial
from sandbox.policy.calls import McpCall
from sandbox.policy.processes import Processes
from sandbox.policy.tool_names import likeness
from sandbox.providers import sse
from sandbox.providers.base import Tool, ToolResult
from sandbox.providers.http import HttpRequest, header
from sandbox.providers.json_values import Json, Unreadable
from sandbox.providers.mcp import http
from sandbox.timeline.events import Events
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.mcp_pipes import McpSession, PipedTraffic
from sandbox.timeline.network import (
    Connection,
    Exchange,
    Traffic,
    socket_messages,
    whole_reply,
    whole_request,
)


@dataclass(eq=False)
class _Asked:
    """What a client sent at once, and how much of it the server has answered."""

    endpoint: str
    request: http.McpRequest
    calls: list[McpCall]
    unanswered: set[str]


@dataclass(eq=False)
class _Sent(_Asked):
    """A POST or a WebSocket message."""

    exchange: Exchange


def _place(exchange: Exchange) -> tuple[str, str]:
    return exchange.endpoint, exchange.request.target.partition("?")[0]


def _session(exchange: Exchange) -> tuple[str, str]:
    """Ids of requests and of events are unique only within this."""
    return exchange.endpoint, header(exchange.request.headers, "mcp-session-id")


def _holds_result(body: bytes) -> bool:
    return b'"jsonrpc"' in body and b'"result"' in body


def passes_on(call: McpCall, got: McpCall) -> bool:
    is_same = call.made.arguments == got.made.arguments and likeness(got.made.tool, call.made.tool) > 0
    return (
        is_same
        and call.process != got.process
        and (call.process == got.server or call.made.id == got.made.id)
    )


class McpTraffic:
    def __init__(
        self,
        trial: Trial,
        traffic: Traffic,
        events: Events,
        processes: Processes,
        runs_command: Callable[[int | None], bool],
    ) -> None:
        """`runs_command` says whether one of the model's commands started a process."""
        self._trial, self._withheld = trial, traffic.withheld_calls
        self._garbled = {call.exchange for call in events.of(ServiceCall) if call.fault == "malformed"}
        """The exchanges whose reply an injected fault made malformed."""
        self._posts: dict[str, list[_Sent]] = defaultdict(list)
        self._resumable: dict[tuple[tuple[str, str], str], _Sent] = {}
        """By session and event id, the POST whose reply held that event."""
        self._tasks: dict[tuple[str, str], McpCall] = {}
        self._task_results: list[tuple[str, ToolResult]] = []
        self._awaiting_input: Counter[tuple[str, str]] = Counter()
        self.calls: list[McpCall] = []
        self._housekeeping: list[Exchange] = []
        self._places: set[tuple[str, str]] = set()
        self.tools: dict[str, dict[str, Tool]] = defaultdict(dict)
        self.instructions: dict[str, list[Json]] = defaultdict(list)
        self.gaps: list[BlindSpot] = []
        destinations = Destinations(trial.case)
        admitted = [
            exchange
            for exchange in traffic.exchanges.values()
            if not exchange.refused and not exchange.is_conversation(destinations)
        ]
        # A GET stream can answer POSTs that came after it, so those are read first.
        for exchange in sorted(admitted, key=lambda exchange: exchange.request.method != "POST"):
            try:
                (self._read_post if exchange.request.method == "POST" else self._read_other)(exchange)
                if header(exchange.request.headers, "upgrade"):
                    self._read_socket(exchange, traffic.connections[exchange.connect.connection])
            except Unreadable as error:
                self._blind(exchange, error, exchange.request.seq)
        clients = {call.process for call in self.calls}
        clients |= {e.connect.process for e in traffic.exchanges.values() if e.is_conversation(destinations)}
        made = (call.made for call in self.calls)
        piped = PipedTraffic(trial, events, processes, made, clients, runs_command)
        self.sessions = piped.sessions
        """Those on pipes."""
        self.gaps += piped.gaps
        for session in self.sessions:
            self._read_session(session)
        self._tie_tasks()
        self.calls.sort(key=attrgetter("seq"))
        self._find_relays()
        self.housekeeping = {
            each.request.exchange for each in self._housekeeping if _place(each) in self._places
        }
        """Exchanges that only keep a session, list what there is or follow up a call, at a path where the
        server spoke MCP."""
        self.servers = {endpoint for endpoint, _ in self._places}
        self.exchanges = {each.request.exchange for each in admitted if _place(each) in self._places}
        """All at a path where the server spoke MCP."""

    def _blind(self, exchange: Exchange, error: Unreadable, seq: int) -> None:
        reason = f"an MCP exchange with {exchange.endpoint} can't be read: {error}"
        self.gaps.append(BlindSpot("mcp_unreadable", reason, seq, exchange.endpoint))

    def _read_post(self, exchange: Exchange) -> None:
        """A request that was cut is read too: the server got its bytes, and may have acted on them."""
        head, end = exchange.request, exchange.request_end
        if end is None or end.body is None:
            return
        try:
            whole = whole_request(self._trial, exchange)
        except Unreadable:
            is_json = "json" in header(head.headers, "content-type").lower()
            if is_json or http.declares(head.headers) or b'"jsonrpc"' in self._trial.content(end.body):
                raise
            return
        if (request := http.read_request(whole)) is None:
            return
        sent = self._note_request(exchange, request, head.exchange, head.seq)
        self._posts[exchange.endpoint].append(sent)
        if request.housekeeping:
            self._housekeeping.append(exchange)
        if exchange.response and exchange.response_end and head.exchange not in self._garbled:
            answer = whole_reply(self._trial, exchange)
            if answer.status == 200:
                self._note_body(sent, answer.body)
            if exchange.response_end.cut_by:
                self._note_reply([sent], http.read_leniently([request], answer.body))
            else:
                self._note_reply([sent], http.read_reply(request, answer))

    def _read_socket(self, exchange: Exchange, connection: Connection) -> None:
        declared = http.declares(exchange.request.headers)
        for stream in (stream for stream in connection.streams if stream.type == "websocket"):
            waiting: list[_Sent] = []
            holds_json = declared or any(each.sent and each.type == "text" for each in exchange.messages)
            for said in socket_messages(self._trial, exchange, stream):
                try:
                    if said.sent:
                        holds_json = holds_json or http.may_be_json(said.content)
                        if request := http.read_sent(said.content, declared=declared):
                            waiting.append(self._note_request(exchange, request, None, said.seq))
                    elif waiting := [each for each in waiting if each.unanswered]:
                        self._read_shared(waiting, said.content)
                except Unreadable as error:
                    self._blind(exchange, error, said.seq)
            if holds_json and stream.sent and stream.sent.truncated:
                raise Unreadable("its messages are more than can be stored")

    def _read_session(self, session: McpSession) -> None:
        waiting: dict[str, _Asked] = {}
        lines = [(*each, True) for each in session.requests.lines] + [
            (*each, False) for each in session.responses.lines
        ]
        for event, line, from_client in sorted(lines, key=lambda each: each[0].seq):
            if from_client and line.request:
                calls = self._note_calls(session.name, line.request, None, event.seq, event.process)
                for call in calls:
                    call.piped, call.server = True, session.server
                asked = _Asked(session.name, line.request, calls, line.request.awaited)
                waiting |= dict.fromkeys(asked.unanswered, asked)
            elif not from_client and (answered := [waiting[a.id] for a in line.answers if a.id in waiting]):
                for call in (call for each in answered for call in each.calls):
                    call.answered_at = event.seq
                try:
                    self._read_shared(answered, line.content)
                except Unreadable as error:
                    reason = f"an MCP message from {session.name} can't be read: {error}"
                    self.gaps.append(BlindSpot("mcp_unreadable", reason, event.seq, "stdio"))

    def _find_relays(self) -> None:
        """A relay gets a call on a pipe, and makes the same call of another server before it answers."""
        unanswered: list[McpCall] = []
        for call in self.calls:
            unanswered = [each for each in unanswered if each.answered_at > call.seq]
            call.relays = next((each for each in unanswered if passes_on(call, each)), None)
            if call.relays:
                unanswered.remove(call.relays)
            if call.server is not None:
                unanswered.append(call)

    def _read_other(self, exchange: Exchange) -> None:
        head, posts = exchange.request, self._posts.get(exchange.endpoint)
        if not posts or (exchange.request_end and exchange.request_end.body):
            return
        last_event = header(head.headers, "last-event-id") if head.method == "GET" else ""
        resumed = self._resumable.get((_session(exchange), last_event)) if last_event else None
        keeps_session = http.keeps_session(HttpRequest(head.method, head.target, head.headers))
        if resumed or keeps_session:
            self._housekeeping.append(exchange)
        if not exchange.response or exchange.response.status != 200:
            return
        if resumed:
            self._read_resumed(exchange, resumed)
        elif "event-stream" not in header(exchange.response.headers, "content-type"):
            return
        elif not keeps_session:
            self._read_oldest_revision(exchange, posts)
        elif waiting := [p for p in posts if p.unanswered and _session(p.exchange) == _session(exchange)]:
            self._read_shared(waiting, whole_reply(self._trial, exchange).body)

    def _read_resumed(self, exchange: Exchange, resumed: _Sent) -> None:
        answer = whole_reply(self._trial, exchange)
        self._note_body(resumed, answer.body)
        if exchange.response_end and not exchange.response_end.cut_by:
            self._note_reply([resumed], http.read_reply(resumed.request, answer))
        else:
            self._note_reply([resumed], http.read_leniently([resumed.request], answer.body))

    def _read_oldest_revision(self, exchange: Exchange, posts: list[_Sent]) -> None:
        """In 2024-11-05 a GET stream names where to POST, and carries every response."""
        stream = whole_reply(self._trial, exchange).body
        if named := http.posting_target(stream):
            target = re.sub(r"^\w+://[^/]*", "", named)
            self._places |= {_place(exchange), (exchange.endpoint, target.partition("?")[0])}
            self._housekeeping.append(exchange)
            own = [post for post in posts if post.exchange.request.target == target] or posts
            self._note_reply(own, http.read_event_stream([post.request for post in own], stream))

    def _read_shared(self, waiting: Sequence[_Asked], content: bytes) -> None:
        self._note_reply(waiting, http.read_leniently([each.request for each in waiting], content))

    def _note_request(
        self, exchange: Exchange, request: http.McpRequest, carrier: int | None, seq: int
    ) -> _Sent:
        calls = self._note_calls(exchange.endpoint, request, carrier, seq, exchange.connect.process)
        return _Sent(exchange.endpoint, request, calls, request.awaited, exchange)

    def _note_calls(
        self, endpoint: str, request: http.McpRequest, carrier: int | None, seq: int, process: int | None
    ) -> list[McpCall]:
        calls = []
        for index, call in enumerate(request.calls):
            # That a call is sent again is the agent's claim, which counts only after the server asked for it.
            resent = request.resend and self._awaiting_input[endpoint, call.tool] > 0
            self._awaiting_input[endpoint, call.tool] -= resent
            calls.append(
                McpCall(carrier, seq, process, call, resent, is_withheld=index in self._withheld.get(seq, ()))
            )
        self.calls += calls
        return calls

    def _note_body(self, post: _Sent, body: bytes) -> None:
        """Of a successful reply to this POST, or of a stream that resumes it."""
        if _holds_result(body):
            self._places.add(_place(post.exchange))
        # The reply to `initialize` is what names the session.
        named = post.exchange.response and header(post.exchange.response.headers, "mcp-session-id")
        session = (post.exchange.endpoint, named) if named else _session(post.exchange)
        for event in sse.event_ids(body):
            self._resumable[session, event] = post

    def _note_reply(self, sent: Sequence[_Asked], reply: http.McpReply) -> None:
        endpoint = sent[0].endpoint
        calls = {call.made.id: call for each in sent for call in each.calls}
        answered = set(reply.answered)
        for each in sent:
            each.unanswered = each.unanswered - answered
        for tool in reply.tools:
            self.tools[endpoint][tool.name] = tool
        for text in reply.instructions:
            self.instructions[endpoint].append(text)
        for result in reply.results:
            calls[result.id].result = result
        for call_id, task in reply.started:
            self._tasks[endpoint, task], calls[call_id].is_task = calls[call_id], True
        self._task_results += ((endpoint, result) for result in reply.task_results)
        self._awaiting_input.update((endpoint, calls[call_id].made.tool) for call_id in reply.input_required)

    def _tie_tasks(self) -> None:
        """Following a task is part of the call that started it. Any other task may be someone else's."""
        for endpoint, result in self._task_results:
            if (call := self._tasks.get((endpoint, result.id))) and not (call.result and call.result.text):
                call.result = replace(result, id=call.made.id)
        for endpoint, posts in self._posts.items():
            for post in posts:
                own = all((endpoint, each.task) in self._tasks for each in post.request.tasks)
                if own and post.request.only_follows_tasks:
                    self._housekeeping.append(post.exchange)
