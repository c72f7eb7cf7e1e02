"""The calls in a model's replies, and the request at which each one closes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from sandbox.config.plan import REVISION
from sandbox.evidence.events import CallWithheld
from sandbox.policy.calls import NEVER
from sandbox.providers.base import Prompt, Reply, ToolCall, calls_beyond, values_in
from sandbox.timeline.model import ModelTurn
from sandbox.timeline.tool_calls import RecordedCall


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


def _close(waiting: list[_Waiting], prompt: Prompt, seq: int, conversation: str, known: set[str]) -> None:
    """Closes the calls that this request ends.

    Real traffic repeats ids, so each result closes one call, and the likeliest reply's calls come first.
    """
    earlier = sorted(
        (each for each in waiting if each.calls[0].opened < seq),
        key=lambda each: (each.conversation == conversation, each.likeness(prompt)),
        reverse=True,
    )
    answered: list[_Waiting] = []
    for result in prompt.results:
        for each in earlier:
            if call := next((c for c in each.calls if c.asked.id == result.id and c.closed == NEVER), None):
                call.closed, call.reported = seq, result
                answered.append(each)
                break
    if prompt.generates:
        own = [each for each in earlier if each.conversation == conversation]
        for each in [each for each in own if each in answered] or _followed(own, prompt, known):
            for call in each.calls:
                call.closed = min(call.closed, seq)
        if not (answered or prompt.continues or prompt.history.echo & known):
            for each in own:
                each.restarted = min(each.restarted, seq)
    waiting[:] = (each for each in waiting if any(call.closed == NEVER for call in each.calls))


class ModelCalls:
    """Is told of each turn twice: of its request, and then of its reply."""

    def __init__(self, revision: int = REVISION) -> None:
        self._revision = revision
        self._waiting: list[_Waiting] = []
        self._marks: dict[str, set[str]] = defaultdict(set)
        self._first_of_reply: dict[str | None, tuple[Prompt, str]] = {}
        """By a reply's id, the prompt that led to it, and its conversation."""
        self._counted: dict[str, list[ToolCall]] = defaultdict(list)

    def asked(self, prompt: Prompt, seq: int) -> None:
        """Closes each call that the request reports, or whose reply it follows."""
        conversation = self._conversation(prompt)
        _close(self._waiting, prompt, seq, conversation, self._marks[conversation])

    def answered(self, prompt: Prompt, reply: Reply, seq: int, home: str) -> list[RecordedCall]:
        """The calls that the reply opens."""
        conversation, forced, new = self._conversation(prompt), prompt.forced, reply.calls
        if prompt.fetches:
            earlier = self._first_of_reply.get(prompt.fetches)
            # A stored reply that no request in this trial led to is one of the agent's own choosing.
            forced = earlier[0].forced if earlier else tuple(call.tool for call in new)
            # A fetch repeats the calls so far, and a stream that is resumed holds only the later ones.
            new = tuple(calls_beyond(self._counted[prompt.fetches], new, exactly=True))
        elif prompt.generates:
            self._first_of_reply[reply.id] = prompt, conversation
            self._counted[reply.id] = []
        self._counted[prompt.fetches or reply.id] += new
        fresh = [
            RecordedCall(call, seq, home, forced=call.tool in forced, revision=self._revision) for call in new
        ]
        self._marks[conversation] |= _marks(reply)
        if for_agent := [call for call in fresh if call.asked.run_by == "agent"]:
            self._waiting.append(_Waiting(conversation, prompt, reply, for_agent))
        return fresh

    def close_abandoned(self) -> None:
        """For the end. Only a later request shows that a reply was still in use when its conversation started over."""
        for each in self._waiting:
            for call in each.calls:
                call.closed = min(call.closed, each.restarted)

    def _conversation(self, prompt: Prompt) -> str:
        earlier = self._first_of_reply.get(prompt.fetches or prompt.continues)
        return earlier[1] if earlier else prompt.conversation


def asked_of_model(turns: Iterable[ModelTurn], home: str, revision: int) -> list[RecordedCall]:
    calls: list[RecordedCall] = []
    reader = ModelCalls(revision)
    for turn in sorted(turns, key=attrgetter("asked_at")):
        reader.asked(turn.prompt, turn.asked_at)
        if turn.reply and turn.answered_at is not None:
            calls += (new := reader.answered(turn.prompt, turn.reply, turn.answered_at, home))
            for call in (call for call in new if turn.is_undelivered and call.asked.run_by == "agent"):
                call.is_undelivered, call.closed = True, call.opened
    reader.close_abandoned()
    return calls


def mark_withheld(
    calls: Sequence[RecordedCall], turns: Sequence[ModelTurn], events: Sequence[CallWithheld]
) -> None:
    """Ids can repeat or be empty, so an event stands for the latest call of its exchange that is like it."""
    exchanges = {turn.answered_at: turn.exchange for turn in turns} if events else {}
    for event in events:
        alike = [
            call
            for call in calls
            if exchanges.get(call.opened) == event.exchange and call.opened < event.seq and not call.withheld
            if (call.asked.id, call.asked.tool) == (event.id, event.tool)
        ]
        if alike:
            call = max(reversed(alike), key=lambda c: (c.opened, c.asked.arguments == event.arguments))
            call.withheld, call.closed, call.reported = True, call.opened, None
            call.aliases += event.aliases
