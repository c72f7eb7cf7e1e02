"""MCP on pipes: which lines are calls, which process will read each, and which programs are starting as servers."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from msgspec.structs import replace

from sandbox.enforcement.calls import LiveCalls
from sandbox.evidence.events import Piped
from sandbox.policy.calls import McpCall
from sandbox.policy.questions import RefusedMessage
from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Unreadable
from sandbox.providers.mcp import http, pipes, server
from sandbox.timeline.mcp import passes_on
from sandbox.timeline.mcp_pipes import is_text_tool
from sandbox.timeline.tool_calls import RecordedCall

_MOST_UNANSWERED = 256


@dataclass(eq=False)
class _Session:
    """A channel on which MCP requests were written."""

    client: int | None
    server: int | None = None
    """The process that last answered."""
    is_answered: bool = False
    has_calls: bool = False
    waiting: dict[str, http.McpRequest] = field(default_factory=dict)
    """By id."""


@dataclass(frozen=True)
class _Unanswered:
    channel: int
    sent: McpCall
    call: RecordedCall
    handed: list[McpCall]


class LivePipes:
    def __init__(self, calls: LiveCalls) -> None:
        self._calls, self._processes = calls, calls.context.processes
        self._sessions: dict[int, _Session] = {}
        self._session_of: dict[int, _Session] = {}
        """By the channel of its responses."""
        self._unanswered: deque[_Unanswered] = deque(maxlen=_MOST_UNANSWERED)
        self._listed: dict[int, set[str]] = defaultdict(set)
        """For each living process that has answered as a server, its tools."""
        self.piped: set[int] = set()
        """The living processes that were started with pipes for input and output."""

    def process_ended(self, process: int) -> None:
        self._listed.pop(process, None)
        self.piped.discard(process)

    def is_awaited(self, process: int) -> bool:
        """Whether a forebear has begun a session that no server has answered yet."""
        forebears = set(self._processes.lineage(process))
        return any(each.client in forebears and not each.is_answered for each in self._sessions.values())

    def is_session(self, channel: int) -> bool:
        """Whether it carries a client's requests, and a server has answered one."""
        return channel in self._sessions and self._sessions[channel].is_answered

    def is_starting_up(self, process: int) -> bool:
        """Whether it was started by a server that has had no call yet."""
        forebears = list(self._processes.lineage(process))[1:]
        if not any(each in self.piped or each in self._listed for each in forebears):
            return False
        return any(each.client in forebears and not each.has_calls for each in self._sessions.values())

    def may_refuse_calls_of(self, process: int | None) -> bool:
        return not (
            is_text_tool(self._processes.running(process)) or self._calls.context.calls.by_process(process)
        )

    def refusal(self, event: Piped, content: bytes) -> RefusedMessage | None:
        shows_text = event.listener is None and is_text_tool(self._processes.running(event.process))
        try:
            line = pipes.read_line(content)
        except Unreadable:
            # The server's parser may take what ours does not, such as NaN.
            is_known = event.channel in self._sessions or event.listener is not None
            is_call = pipes.may_be_call(content) and (is_known or not self._is_by_command(event))
            if shows_text or not (is_call or (is_known and pipes.may_hold_call(content))):
                return None
            return RefusedMessage(server.parse_error(), None, is_unreadable=True)
        if line.answers and not shows_text:
            self._note_answers(event, line)
        if line.request is None or shows_text:
            return None
        session = self._sessions.setdefault(event.channel, _Session(event.process))
        if event.terminal and self._calls.context.calls.by_process(session.server):
            event = replace(event, process=session.server)  # The model tries out a server that it started.
        # A command that prints a call has no server, unless one has answered it.
        refusal, calls = None, line.request.calls
        if calls and (session.is_answered or event.listener is not None or not self._is_by_command(event)):
            session.has_calls = True
            refused = tuple(
                at for at, made in enumerate(calls) if not self._allows(made, line.request, event)
            )
            if refused and (rest := server.rest_of_batch(content, refused)):
                refusal = RefusedMessage(b"", None, rest.content, rest.withheld)
            elif refused:
                servers, harmless = self._servers(calls[0].tool, event), server.with_unknown_method(content)
                return RefusedMessage(
                    server.denial(content), servers[0] if len(servers) == 1 else None, harmless or b""
                )
        session.waiting |= dict.fromkeys((id_ for id_, _ in line.asked), line.request)
        return refusal

    def _is_by_command(self, event: Piped) -> bool:
        return bool(self._calls.context.calls.by_process(event.process))

    def _allows(self, made: ToolCall, request: http.McpRequest, event: Piped) -> bool:
        calls, servers = self._calls, self._servers(made.tool, event)
        sent = McpCall(None, calls.tick(), event.process, made, calls.is_resent(request, made), piped=True)
        if (call := calls.carry_out(sent, self.relayed(sent, event.channel))) is None:
            return False
        handed = calls.hand_to(servers, call, sent)
        sent.server = servers[0] if len(servers) == 1 else None
        self._unanswered.append(_Unanswered(event.channel, sent, call, handed))
        return True

    def relayed(self, sent: McpCall, channel: int | None = None) -> RecordedCall | None:
        """The call that this request only passes on, or writes to a log."""
        for each in self._unanswered:
            if each.channel != channel and (passes_on(sent, each.sent) or sent.made == each.sent.made):
                self._unanswered.remove(each)
                return each.call
        return None

    def _servers(self, tool: str, request: Piped) -> list[int]:
        """Those that list the tool. If none does, any that could be listening."""
        client, listener = request.process, request.listener
        if listener is not None and listener not in self._processes.lineage(client):
            return [listener]
        listing = [each for each, tools in self._listed.items() if tool in tools and each != client]
        started = [
            each for each in listing or self._listed or self.piped if self._was_started_by(client, each)
        ]
        return started or listing

    def _was_started_by(self, client: int | None, process: int) -> bool:
        return process != client and any(each == client for each in self._processes.lineage(process))

    def _note_answers(self, event: Piped, line: pipes.RpcLine) -> None:
        for answer in line.answers:
            if (session := self._session_of.get(event.channel) or self._pair(event, answer.id)) is None:
                continue
            session.server = event.process
            if event.process is not None:
                self._listed[event.process].update(answer.listed)
            # Sessions count their ids alike, so two that start at once can be taken for each other.
            asking = (each for each in (session, *self._sessions.values()) if answer.id in each.waiting)
            if request := next((each.waiting.pop(answer.id) for each in asking), None):
                self._calls.server_answered(request, http.read_leniently([request], line.content))
                for each in [each for each in self._unanswered if each.sent.made in request.calls]:
                    self._unanswered.remove(each)
                    for handed in each.handed:
                        handed.answered_at = self._calls.tick()

    def _pair(self, event: Piped, id_: str) -> _Session | None:
        for channel, session in self._sessions.items():
            is_free = not session.is_answered and channel != event.channel
            if is_free and id_ in session.waiting and event.replies_to in (None, channel):
                session.is_answered, self._session_of[event.channel] = True, session
                return session
        return None
