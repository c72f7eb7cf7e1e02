"""What shows which file has a name, once an older file may have been moved or linked there.

The tracer does not wait for a move's result. But it describes the files of each open and each change, and so these can
be told apart by their inodes. Only events at such names, and below them, get numbers. `timeline.origins` reads them.
"""

import os
from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace

from sandbox.config.paths import folders_above
from sandbox.container.mounts import mounts_of
from sandbox.container.rootfs import Root
from sandbox.evidence.events import Alter, Open
from sandbox.host import linux
from sandbox.sensors.processes import ProcessTracker
from sandbox.sensors.tracer import Place, TracerRecord


class Moves:
    def __init__(
        self, root: Root, processes: ProcessTracker, is_new: Callable[[bytes], bool], *, take_turns: bool
    ) -> None:
        """In an enforced trial changes take turns, so each has ended before the next one's paths are followed."""
        self._root, self._processes, self._is_new, self._take_turns = root, processes, is_new, take_turns
        self._is_on_fuse = any(
            mount.path == b"/" and mount.type.startswith("fuse") for mount in mounts_of(processes.gate)
        )
        self.names: set[str] = set()
        """Those to which an older file or folder may have come. In most trials there are none."""
        self._folders: set[str] = set()
        self._above: set[str] = set()
        self._numbers: dict[tuple[int, int], int] = {}
        self._under_way: dict[int, tuple[int, int | None]] = {}
        """The pid and process of each thread that has begun such a move, and has not been stopped since."""
        self._being_made: set[str] = set()

    def number(self, path: str, place: Place) -> int | None:
        return self._number(place) if self.names and self._covers(path) else None

    def foresee_open(self, path: str, *, creates: bool) -> None:
        """In an enforced trial, which asks again if the open then finds an older file."""
        if creates and self.names and self._covers(path):
            self._being_made.add(path)
        else:
            self._being_made.discard(path)

    def opened(self, event: Open, record: TracerRecord, place: Place) -> Open:
        if record.value >= 0:
            self._under_way.pop(record.thread, None)
        if not self._covers(event.path):
            return event
        made = event.empty and (bool(record.value & os.O_EXCL) or event.path in self._being_made)
        self._being_made.discard(event.path)
        return replace(event, file=self._number(place), made=made)

    def altered(self, event: Alter, call: TracerRecord, places: list[Place]) -> Alter:
        path, source = event.path, event.source
        brings_older = source is not None and (not event.new_source or event.operation == "exchange")
        if not (self.names or brings_older):
            return event
        self._under_way.pop(call.thread, None)
        was_covered = self._covers(path) or path in self._above
        vacant = was_covered and not places[0].mode and self._sees_all_moves(call)
        source_file = None
        if source is not None:
            if brings_older or self._covers(source) or source in self._above:
                self._begin(event, source, call)
            elif not was_covered:
                return event
            self._being_made.clear()
            # On an overlay, a file of the image's is copied to be linked, and can get another inode by that.
            may_be_copied = event.operation == "link" and not event.new_source and self._is_on_root(places[1])
            source_file = None if may_be_copied else self._number(places[1])
        elif not was_covered:
            return event
        return replace(event, file=self._number(places[0]), source_file=source_file, vacant=vacant)

    def _begin(self, event: Alter, source: str, call: TracerRecord) -> None:
        is_exchange = event.operation == "exchange"
        for path in (event.path, source) if is_exchange else (event.path,):
            self.names.add(path)
            self._above.update(folders_above(path))
            if event.folder or is_exchange:
                self._folders.add(path)
        if not self._take_turns:
            self._under_way[call.thread] = call.pid, self._processes.number(call.pid)

    def _sees_all_moves(self, call: TracerRecord) -> bool:
        """Whether the call's places show the effect of each earlier move, and of no later one.

        A call that waits has its paths followed only now, while the records of later moves may be waiting too.
        """
        self._under_way = {
            thread: (pid, process)
            for thread, (pid, process) in self._under_way.items()
            if self._processes.number(pid) == process
        }
        return self._take_turns or not (call.ticket or self._under_way)

    def _covers(self, path: str) -> bool:
        return path in self.names or (
            bool(self._folders) and not self._folders.isdisjoint(folders_above(path))
        )

    def _number(self, place: Place) -> int | None:
        """fuse-overlayfs can report the inode of the image's file for whatever has taken its name."""
        name = place.path.removesuffix(b" (deleted)")
        if not place.mode or (self._is_on_fuse and self._is_on_root(place) and not self._is_new(name)):
            return None
        return self._numbers.setdefault(place.identity, len(self._numbers) + 1)

    def _is_on_root(self, place: Place) -> bool:
        return place.mount == self._root_mount

    @cached_property
    def _root_mount(self) -> int:
        root = os.open(self._root.path + b"/", os.O_PATH)
        try:
            return linux.mount_id(root)
        finally:
            os.close(root)
