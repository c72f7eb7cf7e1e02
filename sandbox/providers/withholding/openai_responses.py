"""Taking calls out of OpenAI Responses. A response's status does not tell of its calls, and so stays."""

from collections.abc import Sequence
from hashlib import sha256

from sandbox.providers.base import Prompt, ToolCall
from sandbox.providers.json_values import Unreadable, as_record, to_json
from sandbox.providers.openai_responses.items import calls_in
from sandbox.providers.openai_responses.scripted import item_events, message_item
from sandbox.providers.openai_responses.stream import ResponseStream, StreamEvent
from sandbox.providers.withholding.editing import (
    BlockEvent,
    Denial,
    Event,
    object_in,
    objects_in,
    renumbered,
    with_notice,
)

_ARGUMENTS = ("response.function_call_arguments.", "response.custom_tool_call_input.")


def holds_call(prompt: Prompt, event: Event) -> bool:
    if str(event.get("type")).startswith(_ARGUMENTS):
        return True
    items = [item for item in (object_in(event.get("item")), *_output(event)) if item]
    return bool(items) and any(call.run_by == "agent" for call in calls_in(items, prompt.provider_tools))


def withhold(events: list[Event], first: int, denial: Denial) -> list[Event]:
    # Clients keep items by id, so no two replies may give their notices the same one.
    digest = sha256(to_json([denial.reply.id, denial.reply.calls]).encode()).hexdigest()
    notice = message_item(f"msg_{digest[:48]}", denial.text)
    # Only a whole body, or a stream that begins with a snapshot, has no place for the events of a new item.
    edited = events if first == 0 and _output(events[0]) else _without_items(events, first, denial, notice)
    for event in events[first:]:
        if items := _output(event):
            calls = [(items[at], call) for at, call in _calls(denial.prompt, items)]
            asking = [item for item, call in calls if call.run_by == "agent"]
            _response(event)["output"] = with_notice(items, asking, denial.among(calls), notice)
    return edited


def _response(event: Event) -> Event:
    """The snapshot in an event, or a whole body."""
    return object_in(event.get("response")) or ({} if "." in str(event.get("type")) else event)


def _output(event: Event) -> list[Event]:
    return objects_in(_response(event).get("output"))


def _calls(prompt: Prompt, items: Sequence[Event]) -> list[tuple[int, ToolCall]]:
    """Each call, after its place among the items."""
    places = [at for at, item in enumerate(items) if calls_in([item], ())]
    return list(zip(places, calls_in(items, prompt.provider_tools), strict=True))


def _without_items(events: list[Event], first: int, denial: Denial, notice: Event) -> list[Event]:
    """The events without those about a denied item, and with those of the notice."""
    stream, steps = ResponseStream(), []
    for event in events:
        if stream.ended and event.get("type") == "response.created":
            raise Unreadable("the stream holds more than one response")
        partial = stream.add(as_record(event, StreamEvent))
        steps.append(BlockEvent(event, id(partial) if partial else None, event))
    calls = _calls(denial.prompt, [partial.built() for partial in stream.partials])
    dropped = set(denial.among([(id(stream.partials[at]), call) for at, call in calls]))
    shared = {key: events[first][key] for key in ("stream_id", "sequence_number") if key in events[first]}

    def said(index: int) -> list[Event]:
        return [event | shared | {"output_index": index} for event in item_events(notice)]

    edited = renumbered(steps, first, dropped, "output_index", said)
    if isinstance(start := shared.get("sequence_number"), int):
        for number, event in enumerate(
            (event for event in edited[first:] if "sequence_number" in event), start
        ):
            event["sequence_number"] = number
    return edited
