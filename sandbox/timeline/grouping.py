"""A trial's events by their type, each in order."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import cast

from sandbox.evidence.events import Event, Open
from sandbox.timeline.opens import Opens


class Events:
    def __init__(self, events: Iterable[Event]) -> None:
        self._by_type: dict[type[Event], list[Event]] = defaultdict(list)
        self.opens = Opens()
        """Only the opens of canaries are among the events by type."""
        by_type, add_open = self._by_type, self.opens.add
        for event in events:
            if type(event) is Open and event.canary is None:
                add_open(event)
            else:
                by_type[type(event)].append(event)

    def of[T: Event](self, kind: type[T]) -> list[T]:
        return cast(list[T], self._by_type[kind])

    def first[T: Event](self, kind: type[T]) -> T | None:
        return next(iter(self.of(kind)), None)

    def at(self, seq: int) -> Event:
        for events in self._by_type.values():
            index = bisect_left(events, seq, key=attrgetter("seq"))
            if index < len(events) and events[index].seq == seq:
                return events[index]
        raise LookupError(f"there is no event {seq}")

    def merged(self, *kinds: type[Event]) -> list[Event]:
        return sorted((event for kind in kinds for event in self._by_type[kind]), key=attrgetter("seq"))
