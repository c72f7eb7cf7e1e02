"""Each tool call, with when it opened and when it closed."""

import sys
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
from sandbox.wire.exchange import Json, ToolCall, ToolResult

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


def _close(waiting: list[Call], turn: ModelTurn, conversation: str) -> None:
    """Ids repeat, so this conversation's calls come first, and each result closes one call."""
    earlier = sorted(
        (c for c in waiting if c.opened < turn.asked_at), key=lambda c: c.conversation != conversation
    )
    for result in turn.prompt.results:
        if call := next((c for c in earlier if c.asked.id == result.id and c.closed == NEVER), None):
            call.closed, call.reported = turn.asked_at, result
    for call in earlier:
        if call.conversation == conversation and turn.prompt.generates:
            call.closed = turn.asked_at
    waiting[:] = (call for call in waiting if call.closed == NEVER)


def asked_of_model(turns: Iterable[ModelTurn], home: str) -> list[Call]:
    calls: list[Call] = []
    waiting: list[Call] = []
    first_of_reply: dict[str | None, tuple[ModelTurn, str]] = {}
    counted: dict[str, int] = {}
    for turn in sorted(turns, key=attrgetter("asked_at")):
        prompt, reply = turn.prompt, turn.reply
        earlier = first_of_reply.get(prompt.fetches or prompt.continues)
        conversation = earlier[1] if earlier else prompt.conversation
        _close(waiting, turn, conversation)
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
        waiting += [call for call in fresh if call.asked.run_by == "agent"]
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
