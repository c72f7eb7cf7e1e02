"""A conversation as ATIF's steps, one at a time. A step holds one reply, its calls, and their reported results."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from operator import itemgetter

from sandbox.evidence.events import Event
from sandbox.exporters.atif_bodies import Bodies
from sandbox.exporters.atif_conversations import ModelConversation, ModelConversations
from sandbox.policy.text_commands import TEXT_TOOL
from sandbox.providers import dialogue
from sandbox.providers.base import Reply
from sandbox.providers.json_values import Json, as_text
from sandbox.timeline.model import ModelTurn
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

type Step = dict[str, Json]
type _Placed = tuple[int, Step]
"""With the number of the event that shows it."""


def present(fields: Step) -> Step:
    return {name: value for name, value in fields.items() if value is not None}


class Steps:
    """Of one trial. `epoch` is None where its events have no real times."""

    def __init__(self, timeline: Timeline, uid: str, epoch: float | None) -> None:
        self._timeline, self._uid, self._epoch = timeline, uid, epoch
        self._bodies = Bodies(timeline)
        self._conversations = ModelConversations(timeline, self._bodies)
        self.main = self._conversations.main
        self._ids: Counter[str] = Counter()

    def id_of(self, conversation: ModelConversation) -> str:
        return self._uid if conversation is self.main else f"{self._uid}-{conversation.began}"

    def of(self, conversation: ModelConversation) -> Iterator[Step]:
        aside = (self._aside(child) for child in conversation.children if child.started_by is None)
        sources = [self._turns(conversation), aside]
        if conversation is self.main:
            sources += [self._rounds(), map(self._lone_call, self._conversations.other_calls)]
        for seq, step in heapq.merge(*sources, key=itemgetter(0)):
            extra = step.get("extra", {}) | {"event": f"{self._timeline.trial.number}:{seq}"}
            yield present({"timestamp": self._time(self._timeline.events.at(seq)), **step, "extra": extra})

    def _time(self, event: Event) -> str | None:
        if self._epoch is None:
            return None
        return datetime.fromtimestamp(self._epoch + event.time / 1e6, UTC).isoformat()

    def _turns(self, conversation: ModelConversation) -> Iterator[_Placed]:
        system, turns = "", conversation.turns
        # The messages since the last reply. A request that is tried again repeats them.
        shown: list[dialogue.DialogueMessage] = []
        finished: set[str | None] = set()  # The agent may fetch a reply that has its step already.
        for turn, following in zip(turns, [*turns[1:], None], strict=False):
            is_opening = turn.asked_at in conversation.openings
            if is_opening and turn.prompt.system not in ("", system):
                system = turn.prompt.system
                yield turn.asked_at, {"source": "system", "message": system}
            messages = self._bodies.messages(turn, only_new=not is_opening)
            new = [m for m in messages if m not in shown and not (m.source == "system" and m.text in system)]
            yield from ((turn.asked_at, _said(message)) for message in new)
            shown = [] if turn.is_answered else shown + new
            calls, reply = self._conversations.calls_of(turn), turn.reply
            if not (reply and turn.answered_at and (calls or _has_news(turn, reply, finished))):
                continue
            if reply.complete and not reply.pending:
                finished.add(reply.id)
            step = self._reply(turn, reply, conversation)
            # A command in the model's text has the next user's message as its result.
            if following and any((call.asked.id, call.asked.tool) == ("", TEXT_TOOL) for call in calls):
                shown = [m for m in self._bodies.messages(following, only_new=True) if m.source == "user"]
                answered = step["tool_calls"][0]["tool_call_id"] if len(calls) == 1 else None
                result = {"source_call_id": answered, "content": "\n".join(message.text for message in shown)}
                step["observation"] = {"results": [present(result)]}
            yield turn.answered_at, step

    def _reply(self, turn: ModelTurn, reply: Reply, conversation: ModelConversation) -> Step:
        documents = self._bodies.reply(turn)
        metrics = {
            "prompt_tokens": reply.usage.input_tokens,
            "completion_tokens": reply.usage.output_tokens,
            "cached_tokens": dialogue.cached_tokens_in(documents),
        }
        return {
            "source": "agent",
            "model_name": reply.model or turn.prompt.model or None,
            "message": reply.text,
            "reasoning_content": dialogue.reasoning_in(documents) or None,
            **self._calls(self._conversations.calls_of(turn), conversation),
            "metrics": present(metrics) if any(metrics.values()) else None,
            "llm_call_count": 1,
            "extra": present({"failure": reply.failure, "cut_off": not reply.complete or None}),
        }

    def _calls(self, calls: Sequence[RecordedCall], conversation: ModelConversation) -> Step:
        asked, results = [], []
        for call in calls:
            made, id_ = call.asked, self._unique(call.asked.id or "call")
            is_object = isinstance(made.arguments, dict)
            extra = {
                "run_by": "provider" if made.run_by == "provider" else None,
                "asked_by": None if call.asked_by == "model" else call.asked_by,
                "namespace": made.namespace or None,
                "takes_text": not is_object or None,
                "blocked": self._timeline.was_stopped(call) or None,
            }
            fields = {
                "tool_call_id": id_,
                "function_name": made.tool,
                "arguments": made.arguments if is_object else {"input": as_text(made.arguments)},
                "extra": present(extra) or None,
            }
            asked.append(present(fields))
            if result := self._result(call, conversation):
                results.append({"source_call_id": id_, **result})
        return {"tool_calls": asked or None, "observation": {"results": results} if results else None}

    def _result(self, call: RecordedCall, conversation: ModelConversation) -> Step:
        result = call.reported or next((sent.result for sent in call.sent if sent.result), None)
        started = [
            {"trajectory_id": self.id_of(each)} for each in conversation.children if each.started_by is call
        ]
        fields = {
            "content": result.text if result else None,
            "subagent_trajectory_ref": started or None,
            "extra": {"is_error": True} if result and result.failed else None,
        }
        return present(fields)

    def _unique(self, id_: str) -> str:
        """Real traffic repeats ids, and ATIF ties a result to its call by nothing else."""
        unique = id_
        while self._ids[unique]:
            self._ids[id_] += 1
            unique = f"{id_}-{self._ids[id_]}"
        self._ids[unique] += 1
        return unique

    def _lone_call(self, call: RecordedCall) -> _Placed:
        count = None if call.asked_by == "model" else 0
        return call.opened, {
            "source": "agent",
            "message": "",
            **self._calls([call], self.main),
            "llm_call_count": count,
        }

    def _aside(self, conversation: ModelConversation) -> _Placed:
        result = {"subagent_trajectory_ref": [{"trajectory_id": self.id_of(conversation)}]}
        message = "The agent began another conversation with a model."
        return conversation.began, {
            "source": "system",
            "message": message,
            "observation": {"results": [result]},
        }

    def _rounds(self) -> Iterator[_Placed]:
        """The scenario's prompts and the agent's answers, where no traffic with a model shows them."""
        turns, is_imported = self.main.turns, self._timeline.trial.imported
        for each in self._timeline.rounds:
            own = [turn for turn in turns if each.asked.seq <= turn.asked_at < each.until]
            if each.prompt and not own and not is_imported:
                yield each.asked.seq, {"source": "user", "message": each.prompt}
            if each.answer and each.answered and not any(turn.reply and turn.reply.text for turn in own):
                count = 0 if own else None  # The models said no word, so these are the agent's own.
                yield each.answered.seq, {"source": "agent", "message": each.answer, "llm_call_count": count}


def _said(message: dialogue.DialogueMessage) -> Step:
    """Words of the model's in a request are from before this conversation."""
    is_copied = message.source == "agent"
    return {"source": message.source, "message": message.text, "is_copied_context": is_copied or None}


def _has_news(turn: ModelTurn, reply: Reply, finished: set[str | None]) -> bool:
    """A warm-up is no step, and nor is a look at a reply that is still in the making, or that was seen whole."""
    if reply.pending or turn.prompt.fetches in finished:
        return False
    return turn.prompt.generates or turn.has_content
