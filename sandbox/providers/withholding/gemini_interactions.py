"""Taking calls out of Gemini's Interactions, in steps or in the contents that SDKs before 2.0 get."""

from collections import defaultdict
from collections.abc import Iterator

from sandbox.providers.base import Prompt
from sandbox.providers.gemini_interactions.replies import InteractionEvent, InteractionStream
from sandbox.providers.gemini_interactions.steps import calls_in, steps_in
from sandbox.providers.json_values import Json, as_record, repeated
from sandbox.providers.withholding.editing import (
    BlockEvent,
    Denial,
    Event,
    hand_on,
    object_in,
    renumbered,
    with_notice,
    without,
)

_LISTS = ("steps", "outputs")
_CARRIERS = ("step", "content", "delta")


def holds_call(prompt: Prompt, event: Event) -> bool:
    given = [*map(event.get, _CARRIERS), *map(_interaction(event).get, _LISTS)]
    return any(_is_call(step) for value in given for step in _nested(value))


def withhold(events: list[Event], first: int, denial: Denial) -> list[Event]:
    edited = _without_steps(events, first, denial) if "event_type" in events[first] else events
    for event in events[first:]:
        interaction = _interaction(event)
        for key in filter(interaction.get, _LISTS):
            interaction[key] = _listed(repeated(interaction[key]), key, denial)
        if denial.ends_turn:
            for holder in (event, interaction):
                if holder.get("status") == "requires_action":
                    holder["status"] = "completed"
            if event.get("event_type") == "interaction.requires_action":
                event["event_type"] = "interaction.completed"
    return edited


def _interaction(event: Event) -> Event:
    """The snapshot in an event, or a whole body."""
    return object_in(event.get("interaction")) or event


def _is_call(step: Event) -> bool:
    return step.get("type") == "function_call"


def _nested(value: Json) -> Iterator[Event]:
    """Each step, and after a model's output its contents."""
    for step in repeated(value):
        if isinstance(step, dict):
            yield step
            if step.get("type") == "model_output":
                yield from _nested(step.get("content"))


def _listed(steps: list[Json], key: str, denial: Denial) -> list[Event]:
    """A snapshot's steps or outputs, edited."""
    calls = list(filter(_is_call, _nested(steps)))
    dropped = denial.among(list(zip(calls, calls_in(steps_in(calls), set()), strict=True)))
    hand_on("signature", dropped, without(calls, dropped))
    for step in list(_nested(steps)):
        if step.get("type") == "model_output" and step.get("content"):
            step["content"] = without(repeated(step["content"]), dropped)
    text = {"type": "text", "text": denial.text}
    return with_notice(
        steps, calls, dropped, {"type": "model_output", "content": [text]} if key == "steps" else text
    )


def _without_steps(events: list[Event], first: int, denial: Denial) -> list[Event]:
    """The events without those of a denied call, and with those of the notice.

    A delta can be a call in itself, so a block can hold several calls. It is dropped only if it has nothing else.
    """
    stream, started = InteractionStream(), dict[int, int]()
    steps: list[BlockEvent] = []
    owners: list[int | None] = []
    for at, event in enumerate(events):
        stream.add(read := as_record(event, InteractionEvent))
        in_block = read.event_type.startswith(("step.", "content."))
        if in_block and read.event_type.endswith(".start"):
            started[read.index] = at
        steps.append(BlockEvent(event, started.setdefault(read.index, at) if in_block else None, event))
        owners.append(id(stream.by_index.get(read.index)) if in_block else None)
    asking = [partial for partial in stream.partials if partial.step.type == "function_call"]
    calls = calls_in([partial.built() for partial in asking], set())
    denied = set(denial.among(list(zip(map(id, asking), calls, strict=True))))
    staying = {s.block for at, s in enumerate(steps) if at < first or owners[at] not in denied}
    dropped = {step.block for step in steps if step.block is not None and step.block not in staying}
    carried: dict[bool, list[Event]] = defaultdict(list)
    for event, owner in zip(events, owners, strict=True):
        carried[owner in denied] += [
            c for c in _nested(list(map(event.get, _CARRIERS))) if c.get("name") and _is_call(c)
        ]
    hand_on("signature", carried[True], carried[False])
    kept = [
        step
        for at, step in enumerate(steps)
        if at < first or not (owners[at] in denied and step.event["event_type"].endswith(".delta"))
    ]
    in_steps = not any(
        str(event.get("event_type")).startswith(("content.", "interaction.start")) for event in events
    )
    return renumbered(kept, first, dropped, "index", lambda at: _notice(at, denial.text, in_steps=in_steps))


def _notice(index: int, text: str, *, in_steps: bool) -> list[Event]:
    subject, kind = ("step", "model_output") if in_steps else ("content", "text")
    return [
        {"event_type": f"{subject}.start", "index": index, subject: {"type": kind}},
        {"event_type": f"{subject}.delta", "index": index, "delta": {"type": "text", "text": text}},
        {"event_type": f"{subject}.stop", "index": index},
    ]
