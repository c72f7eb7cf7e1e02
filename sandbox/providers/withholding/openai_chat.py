"""Taking calls out of Chat Completions. No chunk is dropped, so whatever else a chunk carries stays."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sandbox.providers.base import Prompt
from sandbox.providers.json_values import as_record, is_blank
from sandbox.providers.openai_chat.chunks import ChatMessage, PartialCall, PartialCalls
from sandbox.providers.openai_chat.replies import pieces_of
from sandbox.providers.withholding.editing import (
    Denial,
    Event,
    end_turn,
    hand_on,
    index_in,
    object_in,
    objects_in,
    without,
)


@dataclass(frozen=True)
class _Piece:
    """An entry of a message's `tool_calls`, or its `function_call`."""

    choice: int
    message: Event
    entry: Event
    call: PartialCall


def holds_call(prompt: Prompt, event: Event) -> bool:
    return any(map(_asks, objects_in(event.get("choices"))))


def withhold(events: list[Event], first: int, denial: Denial) -> list[Event]:
    chunks = [_choices(event) for event in events[first:]]
    steps = [step for chunk in chunks for step in chunk]
    asking = [(choice, step) for choice, step in steps if _asks(step)]
    snapshots = [(choice, step["message"]) for choice, step in steps if not is_blank(step.get("message"))]
    # All deltas together show each call once, and so does each chunk that has whole messages.
    sightings = [_pieces(steps, "delta"), *(_pieces(chunk, "message") for chunk in chunks)]
    lost: set[int] = set()
    for pieces in filter(None, sightings):
        lost |= _take_out(pieces, denial)
    for choice in lost:
        own = [step for index, step in steps if index == choice]
        opening = next(step for index, step in asking if index == choice)
        if isinstance(opening.get("delta"), dict):
            _say(opening["delta"], denial.text)
        for message in (message for index, message in snapshots if index == choice):
            _say(message, denial.text)
        if not any(map(_asks, own)):
            for step in own:
                end_turn(step, "finish_reason", "stop")
    return events


def _choices(event: Event) -> list[tuple[int, Event]]:
    steps = objects_in(event.get("choices"))
    return [(index_in(step) or (at if step.get("message") else 0), step) for at, step in enumerate(steps)]


def _asks(step: Event) -> bool:
    messages = (object_in(step.get("delta")), object_in(step.get("message")))
    return not is_blank([message.get(key) for message in messages for key in ("tool_calls", "function_call")])


def _pieces(steps: Sequence[tuple[int, Event]], key: str) -> list[_Piece]:
    """The pieces in the choices' deltas or messages, each with the call that the reader takes it to be part of."""
    calls: dict[int, PartialCalls] = defaultdict(PartialCalls)
    found: list[_Piece] = []
    for choice, step in sorted(steps, key=lambda pair: pair[0]):
        message = object_in(step.get(key))
        entries, legacy = objects_in(message.get("tool_calls")), object_in(message.get("function_call"))
        own = [
            (piece, _Piece(choice, message, entry, calls[choice].add(piece, whole=key == "message")))
            for entry in entries
            for piece in pieces_of(as_record({"tool_calls": [entry]}, ChatMessage))
        ]
        found += [place for _, place in own]
        for piece in pieces_of(as_record({"function_call": legacy}, ChatMessage)):
            # Some hosts give one call in both fields.
            twin = next((place.call for other, place in own if other.function == piece.function), None)
            found.append(
                _Piece(choice, message, legacy, twin or calls[choice].add(piece, whole=key == "message"))
            )
    return found


def _take_out(pieces: Sequence[_Piece], denial: Denial) -> set[int]:
    """Removes the pieces of denied calls, and numbers the others from 0. Gives the choices that lost a call."""
    calls = {id(piece.call): piece.call for piece in pieces}
    denied = set(denial.among([(key, call.call()) for key, call in calls.items()]))
    dropped = [piece for piece in pieces if id(piece.call) in denied]
    for piece in dropped:
        if piece.message.get("function_call") is piece.entry:
            del piece.message["function_call"]
        elif others := without(piece.message.pop("tool_calls"), [piece.entry]):
            piece.message["tool_calls"] = others
    lost = {piece.choice for piece in dropped}
    for choice in lost:
        kept = [piece for piece in pieces if piece.choice == choice and id(piece.call) not in denied]
        indexes: dict[int, int] = {}
        for piece in kept:
            index = indexes.setdefault(id(piece.call), len(indexes))
            if piece.entry.get("index") is not None:
                piece.entry["index"] = index
        hand_on("extra_content", [p.entry for p in dropped if p.choice == choice], [p.entry for p in kept])
    return lost


def _say(message: Event, text: str) -> None:
    content = message.get("content") or ""
    message["content"] = (
        content + text if isinstance(content, str) else [*content, {"type": "text", "text": text}]
    )
