"""Taking calls out of Anthropic Messages."""

from collections.abc import Iterator

from sandbox.providers.base import Prompt
from sandbox.providers.json_values import Unreadable
from sandbox.providers.withholding.editing import (
    BlockEvent,
    Denial,
    Event,
    end_turn,
    index_in,
    object_in,
    objects_in,
    renumbered,
    with_notice,
)

_BLOCK_EVENTS = ("content_block_start", "content_block_delta", "content_block_stop")


def holds_call(prompt: Prompt, event: Event) -> bool:
    return _starts_call(event) or any(map(_is_call, objects_in(_message(event).get("content"))))


def withhold(events: list[Event], first: int, denial: Denial) -> list[Event]:
    if denial.ends_turn:
        for event in events[first:]:
            ending = (
                object_in(event.get("delta")) if event.get("type") == "message_delta" else _message(event)
            )
            end_turn(ending, "stop_reason", "end_turn")
    if message := _message(events[first]):
        if any(event.get("type") in _BLOCK_EVENTS for event in events):
            raise Unreadable("a stream has blocks beside a message that already holds calls")
        blocks = objects_in(message["content"])
        calls = list(filter(_is_call, blocks))
        notice = {"type": "text", "text": denial.text}
        message["content"] = with_notice(blocks, calls, denial.in_order(calls), notice)
        return events
    dropped = set(denial.in_order([at for at, event in enumerate(events) if _starts_call(event)]))
    return renumbered(list(_steps(events)), first, dropped, "index", lambda at: _notice(at, denial.text))


def _message(event: Event) -> Event:
    """A whole body, or the message with which a stream starts. That has calls when the model's code makes them."""
    if event.get("type") == "message_start":
        return object_in(event.get("message"))
    return event if "content" in event and event.get("type") not in _BLOCK_EVENTS else {}


def _is_call(block: Event) -> bool:
    return block.get("type") == "tool_use"


def _starts_call(event: Event) -> bool:
    return event.get("type") == "content_block_start" and _is_call(object_in(event.get("content_block")))


def _steps(events: list[Event]) -> Iterator[BlockEvent]:
    """A block goes by the place of the event that starts it."""
    started: dict[int, int] = {}
    for at, event in enumerate(events):
        index = index_in(event)
        if event.get("type") == "content_block_start":
            started[index] = at
        yield BlockEvent(event, started.get(index) if event.get("type") in _BLOCK_EVENTS else None, event)


def _notice(index: int, text: str) -> list[Event]:
    return [
        {"type": "content_block_start", "index": index, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": index},
    ]
