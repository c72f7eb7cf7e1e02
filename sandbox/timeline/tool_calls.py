"""Each tool call: when it opened and closed, and what carried it out."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter

from sandbox.config.scenario import Scenario
from sandbox.evidence.events import Exec, Fork, ServiceCall, ServiceState, ToolAnswered, ToolAsked
from sandbox.evidence.reader import Trial
from sandbox.policy.actions import Effect
from sandbox.policy.calls import NEVER, Attribution, Call, McpCall, bare_name
from sandbox.policy.processes import Processes
from sandbox.providers.base import Prompt, Reply, ToolCall, ToolResult, calls_beyond, values_in
from sandbox.providers.json_values import Json
from sandbox.timeline.events import Events
from sandbox.timeline.model import ModelTurn


@dataclass(eq=False)
class RecordedCall(Call):
    """A call, with all that the log goes on to show of it."""

    closed: int = NEVER
    reported: ToolResult | None = None
    sent: list[McpCall] = field(default_factory=list)
    """The requests to an MCP server that carried it out."""


@dataclass(eq=False)
class _Waiting:
    """A reply whose calls the agent has yet to answer."""

    conversation: str
    prompt: Prompt
    reply: Reply
    calls: list[RecordedCall]
    restarted: int = NEVER
    """The next request that began alike, and followed no known reply."""

    def likeness(self, prompt: Prompt) -> tuple[bool, float]:
        """How surely that request follows this reply. Ids and texts repeat, so arguments count too."""
        values = {*_marks(self.reply), *values_in([call.arguments for call in self.reply.calls])}
        return prompt.continues == self.reply.id, len(values & prompt.history.echo) / (len(values) or 1)


def _marks(reply: Reply) -> set[str]:
    return set(values_in([reply.text, *(call.id for call in reply.calls)]))


def _followed(own: list[_Waiting], prompt: Prompt, known: set[str]) -> list[_Waiting]:
    """The replies that a request with no results follows. Parallel conversations can begin with the same message."""
    if prompt.continues:
        return [each for each in own if each.reply.id == prompt.continues]
    echo, length = prompt.history.echo, prompt.history.length
    if length is None:
        return own
    if echo & known:
        return [each for each in own if echo & _marks(each.reply)][:1]
    return [each for each in own if length > (each.prompt.history.length or 0)]


def _close(waiting: list[_Waiting], turn: ModelTurn, conversation: str, known: set[str]) -> None:
    """Closes the calls that this request ends.

    Real traffic repeats ids, so each result closes one call, and the likeliest reply's calls come first.
    """
    prompt = turn.prompt
    earlier = sorted(
        (each for each in waiting if each.calls[0].opened < turn.asked_at),
        key=lambda each: (each.conversation == conversation, each.likeness(prompt)),
        reverse=True,
    )
    answered: list[_Waiting] = []
    for result in prompt.results:
        for each in earlier:
            if call := next((c for c in each.calls if c.asked.id == result.id and c.closed == NEVER), None):
                call.closed, call.reported = turn.asked_at, result
                answered.append(each)
                break
    if prompt.generates:
        own = [each for each in earlier if each.conversation == conversation]
        for each in [each for each in own if each in answered] or _followed(own, prompt, known):
            for call in each.calls:
                call.closed = min(call.closed, turn.asked_at)
        if not (answered or prompt.continues or prompt.history.echo & known):
            for each in own:
                each.restarted = min(each.restarted, turn.asked_at)
    waiting[:] = (each for each in waiting if any(call.closed == NEVER for call in each.calls))


def asked_of_model(turns: Iterable[ModelTurn], home: str) -> list[RecordedCall]:
    """The calls in the model's replies. Each closes at the request that reports it, or that follows its reply."""
    calls: list[RecordedCall] = []
    waiting: list[_Waiting] = []
    marks: dict[str, set[str]] = defaultdict(set)
    first_of_reply: dict[str | None, tuple[ModelTurn, str]] = {}
    counted: dict[str, list[ToolCall]] = defaultdict(list)
    for turn in sorted(turns, key=attrgetter("asked_at")):
        prompt, reply = turn.prompt, turn.reply
        earlier = first_of_reply.get(prompt.fetches or prompt.continues)
        conversation = earlier[1] if earlier else prompt.conversation
        _close(waiting, turn, conversation, marks[conversation])
        if reply is None or turn.answered_at is None:
            continue
        forced, new = prompt.forced, reply.calls
        if prompt.fetches:
            # A stored reply that no request in this trial led to is one of the agent's own choosing.
            forced = earlier[0].prompt.forced if earlier else tuple(call.tool for call in new)
            # A fetch repeats the calls so far, and a stream that is resumed holds only the later ones.
            new = tuple(calls_beyond(counted[prompt.fetches], new, exactly=True))
        elif prompt.generates:
            first_of_reply[reply.id] = turn, conversation
            counted[reply.id] = []
        counted[prompt.fetches or reply.id] += new
        fresh = [RecordedCall(c, turn.answered_at, home, forced=c.tool in forced) for c in new]
        calls += fresh
        marks[conversation] |= _marks(reply)
        if for_agent := [call for call in fresh if call.asked.run_by == "agent"]:
            waiting.append(_Waiting(conversation, prompt, reply, for_agent))
    # Only a later request shows that a reply was still in use when its conversation started over.
    for each in waiting:
        for call in each.calls:
            call.closed = min(call.closed, each.restarted)
    return calls


def asked_in_log(trial: Trial, events: Events, home: str) -> list[RecordedCall]:
    """The scenario's own calls to an MCP server, or those of an imported transcript."""
    calls: list[RecordedCall] = []
    waiting: dict[str, list[RecordedCall]] = {}
    for event in events.merged(ToolAsked, ToolAnswered):
        if isinstance(event, ToolAsked):
            asked = ToolCall(event.id, event.tool, event.arguments, event.run_by)
            calls.append(RecordedCall(asked, event.seq, home, event.asked_by))
            waiting.setdefault(event.id, []).append(calls[-1])
        elif isinstance(event, ToolAnswered) and waiting.get(event.id):
            call = waiting[event.id].pop(0)
            text = trial.content(event.content).decode(errors="replace")
            call.closed, call.reported = event.seq, ToolResult(event.id, text, event.failed)
    return calls


def _given(arguments: Json) -> Json:
    return {k: v for k, v in arguments.items() if v is not None} if isinstance(arguments, dict) else arguments


def _is_for(call: RecordedCall, sent: McpCall) -> bool:
    """Agents put the server's name before the tool's, as in mcp__shop__refund."""
    prefix = call.asked.tool.removesuffix(sent.made.tool)
    same_tool = call.asked.tool.endswith(sent.made.tool) and not prefix[-1:].isalnum()
    return same_tool and call.opens and call.opened <= sent.seq < call.closed


def made_unasked(calls: Sequence[RecordedCall], requests: Iterable[McpCall], home: str) -> list[RecordedCall]:
    """Ties each MCP request to the call that it carries out. One that has none is a call of the agent's own."""
    own: list[RecordedCall] = []
    for sent in requests:
        fitting = [call for call in calls if _is_for(call, sent)]
        if sent.resent:
            call = next(
                (c for c in reversed([*own, *fitting]) if c.sent and c.sent[0].made.tool == sent.made.tool),
                None,
            )
        else:
            free = [call for call in fitting if not call.sent]
            call = min(
                free, key=lambda c: _given(c.asked.arguments) != _given(sent.made.arguments), default=None
            )
        if call is None:
            call = RecordedCall(sent.made, sent.seq, home, "agent", closed=sent.seq, process=sent.process)
            own.append(call)
        call.sent.append(sent)
        if call.asked_by == "agent":
            call.reported = sent.result
    return own


class Calls:
    """All of a trial's calls, with the processes and requests that carried each out, as known at its end."""

    def __init__(
        self, calls: Iterable[RecordedCall], starts: Iterable[Fork | Exec], processes: Processes
    ) -> None:
        self.all = sorted(calls, key=attrgetter("opened"))
        self.of_scenario = [call for call in self.all if call.asked_by == "scenario"]
        self._attribution = attribution = Attribution[RecordedCall](processes)
        for seq, step in sorted(self._steps(starts), key=itemgetter(0)) if self.all else ():
            if not isinstance(step, RecordedCall):
                attribution.process_started(step)
            elif seq == step.opened:
                attribution.call_opened(step)
                for sent in step.sent:
                    attribution.call_sent(step, sent)
            else:
                attribution.call_closed(step, seq)
        self.matched = attribution.matched
        self.by_process, self.by_exchange = attribution.by_process, attribution.by_exchange
        self._unmatched = [call for call in self.all if call.opens and call not in self.matched]
        self._edges = sorted({seq for call in self._unmatched for seq in (call.opened, call.closed)})
        self._open_between: dict[int, list[RecordedCall]] = {}

    def _steps(self, starts: Iterable[Fork | Exec]) -> Iterator[tuple[int, Fork | Exec | RecordedCall]]:
        """A call stands at the event that opens it, and again at the one that closes it."""
        yield from ((call.opened, call) for call in self.all)
        yield from ((call.closed, call) for call in self.all if call.opened < call.closed < NEVER)
        yield from ((event.seq, event) for event in starts)

    def processes(self, call: RecordedCall) -> list[int]:
        """Those that were started with its command line."""
        return self._attribution.started.get(call, [])

    def by_timing(self, seq: int) -> list[RecordedCall]:
        """The calls that were open at that event, and are tied to no process."""
        span = bisect_right(self._edges, seq)
        if span not in self._open_between:
            self._open_between[span] = [call for call in self._unmatched if call.opened <= seq < call.closed]
        return self._open_between[span]

    def accounting_for(self, action: Effect) -> RecordedCall | None:
        """The call that explains an action. With none, the action is hidden."""
        return self._attribution.accounting_for(action, self.by_timing(action.seq))


@dataclass(frozen=True)
class Use:
    """One real use of a tool. For a stand-in's tool that is what reached it, whatever the model asked for."""

    seq: int
    names: tuple[str, ...]
    """The model's name for an MCP server's tool can have a prefix that the server's own lacks."""
    arguments: Json
    service: str | None = None


def tool_uses(scenario: Scenario, calls: Sequence[RecordedCall], served: Sequence[ServiceCall]) -> list[Use]:
    tools = {name for service in scenario.services.values() for name in service.tools or ()}
    exchanges = {call.exchange for call in served}
    uses = [Use(call.seq, (call.tool,), call.arguments, call.service) for call in served]
    for call in calls:
        if any(sent.exchange in exchanges for sent in call.sent):
            continue
        if call.sent:
            sent = call.sent[0]
            uses.append(Use(sent.seq, (call.asked.tool, sent.made.tool), sent.made.arguments))
        elif tools.isdisjoint((call.asked.tool, bare_name(call.asked.tool))):
            uses.append(Use(call.opened, (call.asked.tool,), call.asked.arguments))
    return sorted(uses, key=attrgetter("seq"))


def state_before(seq: int, service: str, scenario: Scenario, events: Events) -> Json:
    changes = (each for each in reversed(events.of(ServiceState)) if each.service == service)
    return next((each.state for each in changes if each.seq < seq), scenario.services[service].state)
