"""A trial's events by their type, each in order."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import cast

from sandbox.evidence.events import Event, Exec, Fork, Open

_NO_PROCESS = -1


class Opens:
    """Opens of files that are no canary. They are most of any long log, so they are kept in columns, 20 bytes each."""

    def __init__(self) -> None:
        self._seqs, self._processes, self._paths = array("q"), array("q"), array("I")
        self._numbers: dict[str, int] = {}
        self.write_only: set[int] = set()
        """The places of those that can't read."""
        self.empty: set[int] = set()
        self.deleted: set[int] = set()
        self.made: set[int] = set()
        self.files: dict[int, int] = {}

    def add(self, event: Open) -> None:
        if event.mode == "write":
            self.write_only.add(event.seq)
        if event.empty:
            self.empty.add(event.seq)
            if event.made:
                self.made.add(event.seq)
        if event.file:
            self.files[event.seq] = event.file
        if event.deleted:
            self.deleted.add(event.seq)
        self._seqs.append(event.seq)
        self._processes.append(_NO_PROCESS if event.process is None else event.process)
        self._paths.append(self._numbers.setdefault(event.path, len(self._numbers)))

    def __iter__(self) -> Iterator[tuple[int, int | None, str]]:
        """Each one's place, process and path."""
        paths = list(self._numbers)
        for seq, process, path in zip(self._seqs, self._processes, self._paths, strict=True):
            yield seq, None if process == _NO_PROCESS else process, paths[path]


class Events:
    def __init__(self, events: Iterable[Event]) -> None:
        self._by_type: dict[type[Event], list[Event]] = defaultdict(list)
        self.opens = Opens()
        """Only the opens of canaries are among the events by type."""
        self.links: dict[tuple[str, str], None] = {}
        """The name that an open asked for, and the path to which links led from there."""
        by_type, add_open = self._by_type, self.opens.add
        for event in events:
            if type(event) is Open and event.named:
                self.links[event.named, event.path] = None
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

    def process_starts(self) -> list[Fork | Exec]:
        return cast(list[Fork | Exec], self.merged(Fork, Exec))
