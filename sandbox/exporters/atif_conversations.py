"""A trial's turns with its models, sorted into conversations: the agent's own, its subagents', and side requests."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from sandbox.exporters.atif_bodies import Bodies
from sandbox.providers.base import values_in
from sandbox.timeline.model import ModelTurn
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

_DEEPEST = 8
"""A subagent below that many others is listed beside the agent's own."""
_SHORTEST_BRIEF = 12
_MOST_ALIKE = 100
"""Of the conversations that began with one message, only the latest are looked at."""


@dataclass(eq=False)
class ModelConversation:
    turns: list[ModelTurn] = field(default_factory=list)
    openings: set[int] = field(default_factory=set)
    """The requests that follow no earlier reply, and so hold their whole history."""
    children: list["ModelConversation"] = field(default_factory=list)
    started_by: RecordedCall | None = None
    depth: int = 0

    @property
    def began(self) -> int:
        return self.turns[0].asked_at


class ModelConversations:
    def __init__(self, timeline: Timeline, bodies: Bodies) -> None:
        self._timeline, self._bodies = timeline, bodies
        self._calls: dict[int | None, list[RecordedCall]] = defaultdict(list)
        answers = {turn.answered_at for turn in timeline.turns}
        self.other_calls: list[RecordedCall] = []
        """Those in no reply: the scenario's, an imported transcript's, or the agent's own."""
        for call in timeline.calls.all:
            in_reply = call.asked_by == "model" and call.opened in answers
            (self._calls[call.opened] if in_reply else self.other_calls).append(call)
        self._owners: dict[RecordedCall, ModelConversation] = {}
        self.main = self._arranged(self._threaded())

    def calls_of(self, turn: ModelTurn) -> list[RecordedCall]:
        return self._calls.get(turn.answered_at, [])

    def _threaded(self) -> list[ModelConversation]:
        found: list[ModelConversation] = []
        by_reply: dict[str | None, ModelConversation] = {}
        by_start: dict[str, deque[ModelConversation]] = defaultdict(lambda: deque(maxlen=_MOST_ALIKE))
        by_report: dict[int, ModelConversation] = {}
        for turn in sorted(self._timeline.turns, key=attrgetter("asked_at")):
            prompt, alike = turn.prompt, by_start[turn.prompt.conversation]
            own = by_report.get(turn.asked_at) or by_reply.get(prompt.fetches or prompt.continues)
            if (own := own or _followed(turn, alike)) is None:
                found.append(own := ModelConversation(openings={turn.asked_at}))
            if own not in alike:
                alike.append(own)
            own.turns.append(turn)
            if turn.reply and turn.reply.id:
                by_reply[turn.reply.id] = own
            for call in self.calls_of(turn):
                self._owners[call] = own
                if call.reported:
                    by_report[call.closed] = own
        return found

    def _arranged(self, found: Sequence[ModelConversation]) -> ModelConversation:
        """The main conversation, with each other one below it."""
        tops: list[ModelConversation] = []
        for each in found:
            if (call := self._delegating(each)) and (parent := self._owners[call]).depth < _DEEPEST:
                each.started_by, each.depth = call, parent.depth + 1
                parent.children.append(each)
            else:
                tops.append(each)
        if not tops:
            return ModelConversation()
        leading = max(tops, key=self._weight)
        main = ModelConversation()
        for each in tops:
            is_apart = not main.turns or main.turns[-1].asked_at < each.began
            is_before_or_after = each.began > leading.began or each.turns[-1].asked_at < leading.began
            if each is leading or (is_apart and is_before_or_after and _is_same_agent(each, leading)):
                main.turns += each.turns
                main.openings |= each.openings
                main.children += each.children
            else:
                main.children.append(each)
        return main

    def _weight(self, conversation: ModelConversation) -> tuple[bool, bool, int, int]:
        """A request for a title or a summary offers no tools, and is short."""
        turns = conversation.turns
        has_calls = any(not call.forced for turn in turns for call in self.calls_of(turn))
        return has_calls, any(turn.prompt.tools for turn in turns), len(turns), len(turns[0].prompt.system)

    def _delegating(self, conversation: ModelConversation) -> RecordedCall | None:
        """The open call whose arguments hold the words that this conversation begins with."""
        calls = [
            call
            for call in self._timeline.calls.open_at(conversation.began)
            if call in self._owners and self._owners[call].began < conversation.began
        ]
        messages = self._bodies.messages(conversation.turns[0]) if calls else []
        said = [message.text.strip() for message in messages if message.source == "user"]

        def shared(call: RecordedCall) -> int:
            values = values_in(call.asked.arguments)
            briefs = (
                v
                for v in values
                if any(v == text or (len(v) >= _SHORTEST_BRIEF and v in text) for text in said)
            )
            return max(map(len, briefs), default=0)

        taken = {child.started_by for call in calls for child in self._owners[call].children}
        return max(filter(shared, calls), key=lambda call: (shared(call), call not in taken), default=None)


def _followed(turn: ModelTurn, alike: Sequence[ModelConversation]) -> ModelConversation | None:
    """Of the conversations that began with the same message, the one that this request goes on with or tries again."""
    history = turn.prompt.history
    if history.length is None:
        return alike[-1] if alike else None
    if not history.echo:
        unanswered = (each for each in reversed(alike) if not each.turns[-1].is_answered)
        return next((each for each in unanswered if each.turns[-1].prompt.history == history), None)

    def likeness(conversation: ModelConversation) -> tuple[bool, int, bool]:
        last = conversation.turns[-1]
        said = (
            [last.reply.text, [(call.id, call.arguments) for call in last.reply.calls]] if last.reply else []
        )
        is_retry = not last.is_answered and last.prompt.history == history
        return is_retry, len(history.echo & set(values_in(said))), (last.answered_at or 0) < turn.asked_at

    return max(reversed(alike), key=likeness, default=None)


def _is_same_agent(one: ModelConversation, other: ModelConversation) -> bool:
    """An agent starts afresh when it shortens its history, or keeps none between the user's turns."""
    first, second = (
        next((t.prompt for t in c.turns if t.prompt.generates), c.turns[0].prompt) for c in (one, other)
    )
    names = [{tool.name for tool in prompt.tools} for prompt in (first, second)]
    return names[0] == names[1] and (bool(names[0]) or first.system == second.system)
