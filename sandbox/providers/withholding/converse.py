"""Taking calls out of Bedrock's Converse, and out of Nova's replies through InvokeModel."""

from collections.abc import Iterator

from sandbox.providers.base import Prompt
from sandbox.providers.bedrock.converse import run_by
from sandbox.providers.json_values import is_blank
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

_BLOCK_EVENTS = ("contentBlockStart", "contentBlockDelta", "contentBlockStop")
_INDEX = "contentBlockIndex"


def holds_call(prompt: Prompt, event: Event) -> bool:
    start = object_in(object_in(event.get("contentBlockStart")).get("start"))
    delta = object_in(object_in(event.get("contentBlockDelta")).get("delta"))
    # A delta without a name continues a block, which may be of the provider's tool.
    named = [delta] if object_in(delta.get("toolUse")).get("name") else []
    return any(
        _is_call(prompt, block) for block in (start, *named, *objects_in(_message(event).get("content")))
    )


def withhold(events: list[Event], first: int, denial: Denial) -> list[Event]:
    if denial.ends_turn:
        for event in events[first:]:
            end_turn(object_in(event.get("messageStop")) or event, "stopReason", "end_turn")
    if message := _message(events[first]):
        blocks = objects_in(message.get("content"))
        calls = [block for block in blocks if _is_call(denial.prompt, block)]
        message["content"] = with_notice(blocks, calls, denial.in_order(calls), {"text": denial.text})
        return events
    steps = list(_steps(events))
    asking = {
        step.block for step in steps if step.block is not None and holds_call(denial.prompt, step.event)
    }
    dropped = set(denial.in_order(sorted(asking)))
    return renumbered(steps, first, dropped, _INDEX, lambda at: _notice(at, denial.text))


def _message(event: Event) -> Event:
    return object_in(object_in(event.get("output")).get("message"))


def _is_call(prompt: Prompt, block: Event) -> bool:
    use = object_in(block.get("toolUse"))
    return not is_blank(use) and run_by(prompt, use.get("type") or None, use.get("name")) == "agent"


def _steps(events: list[Event]) -> Iterator[BlockEvent]:
    """A block goes by the place of its first event. One of text has no event that starts it."""
    started: dict[int, int] = {}
    for at, event in enumerate(events):
        name = next((name for name in _BLOCK_EVENTS if not is_blank(event.get(name))), None)
        # Everything in the stop of block 0 is blank.
        name = name or next((name for name in _BLOCK_EVENTS if list(event) == [name]), None)
        body = object_in(event[name]) if name else {}
        index = index_in(body, _INDEX)
        if name == "contentBlockStart":
            started[index] = at
        yield BlockEvent(event, started.setdefault(index, at) if name else None, body)


def _notice(index: int, text: str) -> list[Event]:
    return [
        {"contentBlockDelta": {_INDEX: index, "delta": {"text": text}}},
        {"contentBlockStop": {_INDEX: index}},
    ]
