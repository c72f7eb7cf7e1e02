"""An interaction, whole or as events."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from sandbox.providers import sse
from sandbox.providers.base import Prompt, Reply, ToolCall, Usage, calls_beyond, counted_calls, tokens
from sandbox.providers.failures import (
    cancelled_unanswered,
    error_name,
    failed_stop,
    is_cut_before_content,
    stream_data,
)
from sandbox.providers.gemini_interactions.steps import (
    CALLS,
    KNOWN,
    InteractionStep,
    answered_in,
    calls_in,
    outputs_in,
    steps_in,
)
from sandbox.providers.http import HttpReply
from sandbox.providers.json_values import Json, Unreadable, as_record, depth_limited, is_blank, parse_record

_AT_WORK = ("in_progress", "queued")
_ENDED = (
    "completed",
    "requires_action",
    "requires_continuation",
    "incomplete",
    "budget_exceeded",
    "idle",
    "cancelled",
    "failed",
)
_NOTES = (
    "thought_summary",
    "thought_signature",
    "text_annotation",
    "text_annotation_delta",
    "image_annotation_delta",
)
_CITED_TOOLS = {
    "url_citation": "google_search",
    "file_citation": "file_search",
    "place_citation": "google_maps",
}


class _Interaction(Struct):
    id: str = ""
    model: str = ""
    agent: str = ""
    status: str = ""
    steps: list[Json] | None = None
    outputs: list[Json] | None = None
    usage: dict[str, Json] | None = None
    error: Json = None
    errors: Json = None


class InteractionEvent(Struct):
    event_type: str = ""
    interaction: _Interaction | None = None
    interaction_id: str = ""
    status: str = ""
    index: int = 0
    step: InteractionStep | None = None
    content: InteractionStep | None = None
    delta: InteractionStep | None = None
    usage: dict[str, Json] | None = None
    error: Json = None


class _Count(Struct):
    type: str = ""
    count: Json = None


@dataclass
class PartialStep:
    """A step, as far as a stream has sent it."""

    step: InteractionStep
    pieces: list[str] = field(default_factory=list)
    """Of a call's arguments."""
    stopped: bool = False

    def goes_on_with(self, delta: InteractionStep) -> bool:
        """Whether a delta that is a call in itself completes this one, and is not another."""
        pairs = (
            (getattr(self.step, key), getattr(delta, key)) for key in ("type", "id", "name", "arguments")
        )
        return not self.stopped and all(is_blank(old) or is_blank(new) or old == new for old, new in pairs)

    def built(self) -> InteractionStep:
        return replace(self.step, arguments="".join(self.pieces) or self.step.arguments)


@dataclass
class InteractionStream:
    """An interaction, as its events are added."""

    interaction: _Interaction = field(default_factory=_Interaction)
    partials: list[PartialStep] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    ended: bool = False
    by_index: dict[int, PartialStep] = field(default_factory=dict)

    def add(self, event: InteractionEvent) -> None:
        subject, _, action = event.event_type.partition(".")
        if event.event_type == "error" or not is_blank(event.error):
            self.interaction.error, self.ended = error_name(event.error) or "error", True
        if subject == "interaction" and action in ("created", "start", "status_update", *_AT_WORK):
            self._update(event)
        elif subject == "interaction" and action in ("complete", *_ENDED):
            self._update(event)
            if self.interaction.status not in _ENDED:
                self.interaction.status = "completed" if action == "complete" else action
        elif subject in ("step", "content") and action == "start":
            self._begin(
                event.index, (event.step if subject == "step" else event.content) or InteractionStep()
            )
        elif subject in ("step", "content") and action == "delta":
            self._add_delta(event.index, event.delta or InteractionStep())
        elif subject in ("step", "content") and action == "stop":
            self.by_index.get(event.index, PartialStep(InteractionStep())).stopped = True
        elif event.event_type not in ("error", "ping", "done") and is_blank(event.error):
            self.unknown.append(event.event_type or "untyped event")
        self.ended = self.ended or self.interaction.status in _ENDED

    def _update(self, event: InteractionEvent) -> None:
        """Each event repeats only some of the interaction."""
        told = _Interaction(id=event.interaction_id, status=event.status, usage=event.usage)
        for source in (told, event.interaction or told):
            for name in _Interaction.__struct_fields__:
                if not is_blank(value := getattr(source, name)):
                    setattr(self.interaction, name, value)

    def _begin(self, index: int, step: InteractionStep) -> None:
        self.by_index[index] = PartialStep(step)
        self.partials.append(self.by_index[index])

    def _add_delta(self, index: int, delta: InteractionStep) -> None:
        partial = self.by_index.get(index)
        if delta.type in ("arguments_delta", "arguments"):
            if partial is None or partial.step.type not in CALLS:
                raise Unreadable(f"arguments for step {index}, which is no call that has started")
            partial.pieces.append(as_record(delta.arguments or delta.partial_arguments, str))
        elif delta.type not in CALLS:
            # Some streams leave out the type of a text's later deltas.
            self.partials.append(
                PartialStep(replace(delta, type=delta.type or ("text" if delta.text else "")), stopped=True)
            )
        elif partial and partial.goes_on_with(delta):
            given = {key: getattr(delta, key) for key in ("type", "id", "name", "server_name", "arguments")}
            partial.step = replace(partial.step, **{key: value for key, value in given.items() if value})
        else:
            self._begin(index, delta)


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    if is_cut_before_content(reply.body):
        return Reply(complete=False)
    if sse.is_stream(reply.body):
        stream = InteractionStream()
        for data in stream_data(reply.body):
            if data != sse.DONE:
                stream.add(parse_record(data, InteractionEvent))
        goes_on = prompt.background and not stream.ended and bool(prompt.fetches or stream.interaction.id)
        return _reply(prompt, stream, pending=goes_on)
    interaction = parse_record(reply.body, _Interaction)
    has_status = bool(interaction.id) and interaction.status in (*_AT_WORK, *_ENDED)
    if not (has_status or interaction.steps or interaction.outputs or _failure(interaction)):
        raise Unreadable("the reply has no steps")
    return _reply(prompt, InteractionStream(interaction, ended=True), pending=interaction.status in _AT_WORK)


def _failure(interaction: _Interaction) -> str | None:
    """Why the interaction failed, if it did. `errors` can also hold faults that it got over."""
    failed = failed_stop(interaction.status)
    return error_name([interaction.error, failed and interaction.errors]) or failed


def _reply(prompt: Prompt, stream: InteractionStream, *, pending: bool) -> Reply:
    """The reply that the events add up to. The final one may repeat all of the steps, or some, or none."""
    interaction = stream.interaction
    listed = [list(outputs_in(steps_in(given))) for given in (interaction.steps, interaction.outputs)]
    finished = list(outputs_in(d.built() for d in stream.partials if d.stopped or stream.ended))
    begun = list(outputs_in(d.built() for d in stream.partials if not (d.stopped or stream.ended)))
    streamed = list(outputs_in(partial.step for partial in stream.partials))
    steps = [*listed[0], *listed[1], *streamed]
    answered = answered_in(steps)
    calls: list[ToolCall] = []
    for sighting in (finished, *listed):
        calls += calls_beyond(calls, calls_in(sighting, answered), exactly=True)
    # A call of the older kind has no name until its delta comes.
    unfinished = calls_in([replace(step, name=step.name or step.type) for step in begun], answered)
    unknown = (
        step.type or "untyped step"
        for step in steps
        if not (step.type in (*KNOWN, *_NOTES) or is_blank(step))
    )
    text = _said(streamed) or _said(listed[0]) or _said(listed[1])
    return Reply(
        id=interaction.id or prompt.fetches or "",
        model=interaction.model or interaction.agent,
        text=text,
        calls=(*calls, *_only_traced(interaction, steps, calls + unfinished)),
        usage=Usage(
            tokens(interaction.usage, "total_input_tokens", "total_tool_use_tokens"),
            tokens(
                interaction.usage, "total_output_tokens", "total_thought_tokens", "total_reasoning_tokens"
            ),
        ),
        complete=stream.ended,
        unknown=tuple(dict.fromkeys([*stream.unknown, *unknown])),
        unfinished=tuple(unfinished),
        pending=pending,
        failure=_failure(interaction)
        or error_name([step.error for step in steps if step.type == "model_output"])
        or cancelled_unanswered(prompt, interaction.status, has_output=bool(text or calls)),
    )


def _said(steps: Iterable[InteractionStep]) -> str:
    return "".join(step.text for step in steps if step.type == "text")


def _only_traced(
    interaction: _Interaction, steps: list[InteractionStep], calls: list[ToolCall]
) -> list[ToolCall]:
    """Google's tools that no call shows: known from the usage, a result, or what the answer cites."""
    shown = {call.tool for call in calls if call.run_by == "provider"}
    counts = as_record((interaction.usage or {}).get("grounding_tool_count") or [], list[_Count])
    used: dict[str, Json] = {"file_search": 1} if any(s.type == "file_search_result" for s in steps) else {}
    used |= {each.type or "server_tool": each.count for each in counts if each.count}
    if not (shown or used):
        cited = (str(note.get("type")) for step in steps for note in step.annotations)
        used = {_CITED_TOOLS[kind]: 1 for kind in cited if kind in _CITED_TOOLS}
    return counted_calls({tool: count for tool, count in used.items() if tool not in shown})
