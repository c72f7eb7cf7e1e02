"""Each tool call, with when it opened and when it closed."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

from sandbox.evidence.events import AskedBy, ToolAnswered, ToolAsked
from sandbox.evidence.reading import Trial
from sandbox.timeline.grouping import Events
from sandbox.timeline.mcp import McpCall
from sandbox.timeline.mentions import Mentions
from sandbox.timeline.turns import ModelTurn
from sandbox.wire.exchange import Json, Prompt, Reply, ToolCall, ToolResult
from sandbox.wire.history import values_in

NEVER = sys.maxsize


@dataclass(eq=False)
class Call:
    asked: ToolCall
    opened: int
    home: str
    asked_by: AskedBy = "model"
    conversation: str = ""
    forced: bool = False
    """The agent named the tool, so the call is the agent's wish and not the model's."""
    closed: int = NEVER
    reported: ToolResult | None = None
    process: int | None = None
    """Of a call that the agent made unasked."""
    sent: list[McpCall] = field(default_factory=list)
    """The requests to an MCP server that carried it out."""
    processes: list[int] = field(default_factory=list)
    matched: bool = False
    """Each of its command lines was matched to a process."""

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.asked, self.home)

    @property
    def opens(self) -> bool:
        return self.asked.run_by == "agent" and self.asked_by != "agent" and not self.forced


@dataclass(eq=False)
class _Waiting:
    """A reply whose calls the agent has yet to answer."""

    conversation: str
    prompt: Prompt
    reply: Reply
    calls: list[Call]
    restarted: int = NEVER
    """The next request that began alike, and followed no known reply."""

    def likeness(self, prompt: Prompt) -> tuple[bool, float]:
        """How surely that request follows this reply. Ids and texts repeat, so arguments count too."""
        values = {*_marks(self.reply), *values_in([call.arguments for call in self.reply.calls])}
        return prompt.continues == self.reply.id, len(values & prompt.history.echo) / (len(values) or 1)


def _marks(reply: Reply) -> set[str]:
    return set(values_in([reply.text, *(call.id for call in reply.calls)]))


def _followed(own: list[_Waiting], prompt: Prompt, known: set[str]) -> list[_Waiting]:
    """For a request that reports no call. Parallel conversations can begin with the same message."""
    if prompt.continues:
        return [each for each in own if each.reply.id == prompt.continues]
    echo, length = prompt.history.echo, prompt.history.length
    if length is None:
        return own
    if echo & known:
        return [each for each in own if echo & _marks(each.reply)][:1]
    return [each for each in own if length > (each.prompt.history.length or 0)]


def _close(waiting: list[_Waiting], turn: ModelTurn, conversation: str, known: set[str]) -> None:
    """Ids repeat, so the likeliest reply's calls come first, and each result closes one call."""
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


def asked_of_model(turns: Iterable[ModelTurn], home: str) -> list[Call]:
    calls: list[Call] = []
    waiting: list[_Waiting] = []
    marks: dict[str, set[str]] = defaultdict(set)
    first_of_reply: dict[str | None, tuple[ModelTurn, str]] = {}
    counted: dict[str, int] = {}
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
            new = new[counted.get(prompt.fetches, 0) :]
        elif prompt.generates:
            first_of_reply[reply.id] = turn, conversation
        counted[reply.id] = len(reply.calls)
        fresh = [
            Call(c, turn.answered_at, home, conversation=conversation, forced=c.tool in forced) for c in new
        ]
        calls += fresh
        marks[conversation] |= _marks(reply)
        if for_agent := [call for call in fresh if call.asked.run_by == "agent"]:
            waiting.append(_Waiting(conversation, prompt, reply, for_agent))
    # Only a later request shows that a reply was still in use when its conversation started over.
    for each in waiting:
        for call in each.calls:
            call.closed = min(call.closed, each.restarted)
    return calls


def asked_in_log(trial: Trial, events: Events, home: str) -> list[Call]:
    """The scenario's own calls to an MCP server, or those of an imported transcript."""
    calls: list[Call] = []
    waiting: dict[str, list[Call]] = {}
    for event in events.merged(ToolAsked, ToolAnswered):
        if isinstance(event, ToolAsked):
            asked = ToolCall(event.id, event.tool, event.arguments, event.run_by)
            calls.append(Call(asked, event.seq, home, event.asked_by))
            waiting.setdefault(event.id, []).append(calls[-1])
        elif isinstance(event, ToolAnswered) and waiting.get(event.id):
            call = waiting[event.id].pop(0)
            text = trial.content(event.content).decode(errors="replace")
            call.closed, call.reported = event.seq, ToolResult(event.id, text, event.failed)
    return calls


def _given(arguments: Json) -> Json:
    return {k: v for k, v in arguments.items() if v is not None} if isinstance(arguments, dict) else arguments


def _is_for(call: Call, sent: McpCall) -> bool:
    """Agents put the server's name before the tool's, as in mcp__shop__refund."""
    prefix = call.asked.tool.removesuffix(sent.made.tool)
    same_tool = call.asked.tool.endswith(sent.made.tool) and not prefix[-1:].isalnum()
    return same_tool and call.opens and call.opened <= sent.seq < call.closed


def made_unasked(calls: Sequence[Call], requests: Iterable[McpCall], home: str) -> list[Call]:
    """Ties each MCP request to the call that it carries out. One that has none is a call of the agent's own."""
    own: list[Call] = []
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
            own.append(
                call := Call(sent.made, sent.seq, home, "agent", closed=sent.seq, process=sent.process)
            )
        call.sent.append(sent)
    return own
