"""What the editors of all APIs share. They work on plain JSON, so that fields which no reader knows are kept."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec

from sandbox.providers.base import Prompt, Reply, ToolCall
from sandbox.providers.failures import STOPS_FOR_A_CALL
from sandbox.providers.json_values import Json, Unreadable, is_blank

type Event = dict[str, Json]
"""One event of a stream, or a whole body."""

_LIKENESSES = (("id", "tool", "arguments"), ("tool", "arguments"), ("id", "tool"), ("tool",))
"""The fields in which two sightings of one call may agree, the surest first."""


@dataclass(frozen=True)
class Denial:
    """Which calls of a reply are to be taken out, and the notice that is put in."""

    prompt: Prompt
    reply: Reply
    denied: frozenset[int]
    text: str

    @property
    def kept(self) -> tuple[ToolCall, ...]:
        return tuple(call for at, call in enumerate(self.reply.calls) if at not in self.denied)

    @property
    def ends_turn(self) -> bool:
        return all(call.run_by == "provider" for call in self.kept)

    def in_order[T](self, places: Sequence[T]) -> list[T]:
        """The places of denied calls, given one place for each of the agent's calls."""
        indexes = [at for at, call in enumerate(self.reply.calls) if call.run_by == "agent"]
        if len(places) != len(indexes):
            raise Unreadable(f"the reply has {len(indexes)} calls for the agent, in {len(places)} places")
        return [place for place, at in zip(places, indexes, strict=True) if at in self.denied]

    def among[T](self, sightings: Sequence[tuple[T, ToolCall]]) -> list[T]:
        """The places of denied calls, given some calls as a stream or one of its snapshots shows them.

        Ids can repeat, or differ between sightings, so each call is paired with the one most like it. A call for
        the agent that is like none was never judged, and counts as denied.
        """
        paired: dict[int, int] = {}
        for names in _LIKENESSES:
            free: dict[bytes, deque[int]] = defaultdict(deque)
            taken = set(paired.values())
            for at, call in enumerate(self.reply.calls):
                if at not in taken:
                    free[_mark(call, names)].append(at)
            for seen, (_, call) in enumerate(sightings):
                if seen not in paired and (alike := free[_mark(call, names)]):
                    paired[seen] = alike.popleft()
        return [
            place
            for seen, (place, call) in enumerate(sightings)
            if (paired[seen] in self.denied if seen in paired else call.run_by == "agent")
        ]


class Editor(Protocol):
    """What a module provides to edit one API's replies. Both functions raise Unreadable."""

    def holds_call(self, prompt: Prompt, event: Event) -> bool:
        """Whether the event begins or holds a call that the agent would run."""

    def withhold(self, events: list[Event], first: int, denial: Denial) -> list[Event]:
        """The reply's events, edited in place. `first` is the first that holds a call; none before it may change."""


@dataclass(frozen=True)
class BlockEvent:
    """An event of a stream that sends its content in numbered blocks."""

    event: Event
    block: int | None
    """The same for all events of one block. None for an event that is about no block."""
    numbered: Event
    """The part of the event that has the block's index."""


def renumbered(
    steps: Sequence[BlockEvent],
    first: int,
    dropped: Collection[int],
    key: str,
    notice: Callable[[int], list[Event]],
) -> list[Event]:
    """The events without the dropped blocks, and with the notice as a new block before the first call.

    Clients use an index as a place in a list, so no number is skipped. The notice does not follow the calls that
    stay, because hosts want a turn that comes back to them to end with its calls.
    """
    earlier = {step.block: index_in(step.numbered, key) for step in steps[:first] if step.block is not None}
    index = max(earlier.values(), default=-1) + 1
    events = [*(step.event for step in steps[:first]), *notice(index)]
    later: dict[int, int] = {}
    for step in steps[first:]:
        if step.block in dropped:
            continue
        if step.block is not None and step.block not in earlier:
            step.numbered[key] = later.setdefault(step.block, index + 1 + len(later))
        events.append(step.event)
    return events


def with_notice(
    items: Sequence[Event], calls: Sequence[Event], dropped: Sequence[Event], notice: Event
) -> list[Event]:
    """The items without the dropped ones, and with the notice before the first of the calls, or else last."""
    asked = set(map(id, calls))
    first = next((at for at, item in enumerate(items) if id(item) in asked), len(items))
    return without([*items[:first], notice, *items[first:]], dropped)


def without(items: Sequence[Event], dropped: Sequence[Event]) -> list[Event]:
    """Goes by identity, since two calls can be equal."""
    gone = set(map(id, dropped))
    return [item for item in items if id(item) not in gone]


def hand_on(key: str, dropped: Sequence[Event], kept: Sequence[Event]) -> None:
    """Gives the first kept call what a dropped one had under this key, unless it has its own.

    Gemini signs only the first of parallel calls, and refuses a history in which the first has no signature.
    """
    signature = next((call[key] for call in dropped if call.get(key)), None)
    if signature and kept and not kept[0].get(key):
        kept[0][key] = signature


def end_turn(holder: Event, key: str, reason: str) -> None:
    """Replaces a reason for stopping that promises a call. A limit or a failure is still true, and stays."""
    if holder.get(key) in STOPS_FOR_A_CALL:
        holder[key] = reason


def index_in(holder: Event, key: str = "index") -> int:
    """Hosts leave out an index of 0, or give a blank value for it."""
    return index if isinstance(index := holder.get(key), int) else 0


def object_in(value: Json) -> Event:
    """The object itself, so that it can be edited. A blank value stands for an empty one."""
    if isinstance(value, dict):
        return value
    if is_blank(value):
        return {}
    raise Unreadable("expected an object")


def objects_in(value: Json) -> list[Event]:
    if isinstance(value, list):
        return list(map(object_in, value))
    if is_blank(value):
        return []
    raise Unreadable("expected an array")


def _mark(call: ToolCall, names: Sequence[str]) -> bytes:
    return msgspec.json.encode([getattr(call, name) for name in names], order="sorted")
