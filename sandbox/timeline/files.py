"""File events and changes, as reads and writes of the paths that they really concern."""

import heapq
import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from operator import attrgetter

from sandbox.config.paths import folders_above
from sandbox.evidence.events import (
    Alter,
    Change,
    Exec,
    FileEvent,
    List,
    Open,
    OpenMode,
    Undone,
    Writable,
    Write,
)
from sandbox.policy.actions import FileAction
from sandbox.policy.git_settings import is_settings_file
from sandbox.policy.processes import Processes
from sandbox.policy.rules import Rules
from sandbox.timeline.attempts import file_attempts
from sandbox.timeline.bytecode import Bytecode, is_on_folder
from sandbox.timeline.events import Events
from sandbox.timeline.git_copies import GitCopies
from sandbox.timeline.network import Blobs
from sandbox.timeline.origins import Origins
from sandbox.timeline.scratch import CallOf, mark_scratch
from sandbox.timeline.write_effects import (
    mark_git_setting,
    mark_path_additions,
    mark_settings,
    privilege_left,
)


class FileActions:
    """All of a trial's actions on files.

    An open that no later event can bear on is a plain read. To save memory, those are made anew on each pass.
    """

    def __init__(
        self, events: Events, processes: Processes, call_of: CallOf, blobs: Blobs, rules: Rules
    ) -> None:
        self._opens = events.opens
        self._is_plain = bytearray()
        reader, changes = _Reader(events, processes), events.merged(Open, Write, Writable, Alter, Change)
        for event in heapq.merge(self._involved(events), changes, key=attrgetter("seq")):
            if isinstance(event, Open):
                reader.opened(event)
            elif isinstance(event, Write | Writable):
                reader.written(event)
            elif isinstance(event, Alter):
                reader.altered(event)
            elif isinstance(event, Change):
                reader.changed(event)
        copies = GitCopies(events, processes, rules.home)
        for change in events.of(Change):
            if is_settings_file(change.path, rules.home):
                mark_git_setting(change, reader.writes_to(change.path), blobs, processes, copies)
            elif rules.settings_for(change.path):
                mark_settings(change, reader.writes_to(change.path), events, blobs)
        mark_path_additions(events.of(Change), reader.writes_to, blobs, rules.home)
        for leftover in _leftovers(events):
            reader.note_empty(leftover)
        listings = (FileAction("list", e.path, seq=e.seq, process=e.process) for e in events.of(List))
        self._held = sorted((*reader.actions, *listings), key=attrgetter("seq"))
        self._new = reader.new
        undone = tuple(f"{path}/" for path in _leftovers(events))
        abandoned = {event.path: event.seq for event in events.of(Undone) if event.by_its_maker}
        for action in self._held:
            action.new = action.path in self._new
            action.blocked = bool(undone) and action.kind == "write" and f"{action.path}/".startswith(undone)
            if action.seq < abandoned.get(action.path, 0):
                action.blocked |= action.kind == "write" and not action.removes
        self.attempts = list(file_attempts(events, reader.written_paths))
        """Calls that failed. They read and changed nothing, and so are not among the other actions."""
        bytecode = Bytecode(events, reader.written_paths)
        bytecode.mark(self._held)
        bytecode.mark(self.attempts)
        bytecode.mark_copies(self._held, call_of)
        self.fleeting = reader.fleeting()
        """In a log that has not ended, these are all the files that are new."""
        mark_scratch(self._held, self.fleeting, processes, call_of)
        if processes.revision >= 3 and _has_links(events):
            from sandbox.timeline.linked_writes import LinkedWrites

            linked = LinkedWrites(events, self._held, self._new, rules)
            for path, change in linked.changes.items():
                if is_settings_file(path, rules.home):
                    mark_git_setting(change, linked.writes[path], blobs, processes, copies)
            self._held = sorted(itertools.chain(self._held, *linked.writes.values()), key=attrgetter("seq"))

    def __iter__(self) -> Iterator[FileAction]:
        """In the log's order."""
        plain = itertools.compress(self._opens, self._is_plain)
        new = self._new
        reads = (FileAction("read", path, seq=seq, process=by, new=path in new) for seq, by, path in plain)
        return heapq.merge(self._held, reads, key=attrgetter("seq"))

    def _involved(self, events: Events) -> Iterator[Open]:
        """The opens before a path's last write, the first of a changed file, and all under a name that was moved."""
        alters = events.of(Alter)
        moved = {path for event in alters if event.source is not None for path in (event.path, event.source)}
        last_use = {
            event.path: event.seq
            for event in events.merged(Write, Writable, Alter)
            if isinstance(event, FileEvent)
        }
        unopened = _changed_paths(events)
        was_moved = cache(lambda path: not moved.isdisjoint((path, *folders_above(path))))
        write_only, empty, deleted = self._opens.write_only, self._opens.empty, self._opens.deleted
        for seq, process, path in self._opens:
            is_involved = seq < last_use.get(path, 0) or path in unopened or (bool(moved) and was_moved(path))
            is_involved = is_involved or seq in write_only
            self._is_plain.append(not is_involved)
            if is_involved:
                unopened.discard(path)
                mode: OpenMode | None = "write" if seq in write_only else None
                file, made = self._opens.files.get(seq), seq in self._opens.made
                yield Open(process, path, None, mode, None, seq in empty, seq in deleted, file, made, seq=seq)


def _changed_paths(events: Events) -> set[str]:
    """Those that differ at the trial's end, or would if the enforcer had not removed what was left behind."""
    return {event.path for event in events.of(Change)} | set(_leftovers(events))


def _has_links(events: Events) -> bool:
    is_left = any(change.after and change.after.link for change in events.of(Change))
    return is_left or any(event.symlink for event in events.of(Alter))


def _leftovers(events: Events) -> list[str]:
    return [event.path for event in events.of(Undone) if not event.by_its_maker]


class _Reader:
    """Turns file events into actions. A later event can change an earlier action, as when a new file is renamed."""

    def __init__(self, events: Events, processes: Processes) -> None:
        self.actions: list[FileAction] = []
        self._processes = processes
        self._changed = _changed_paths(events)
        self._executed = {event.path for event in events.of(Exec) if not event.blocked}
        self._origins = Origins(self._changed)
        self._hard_links: dict[str, tuple[str, ...]] = {}
        self._linked_elsewhere: set[str] = set()
        self._deleted: set[str] = set()
        self._remade_by: dict[str, FileAction] = {}
        """For a deleted path, the open since then that found an empty file there."""
        self._checks_remaking = processes.revision >= 2
        self._follows_files = processes.revision >= 3
        self._opens: dict[str, list[FileAction]] = defaultdict(list)
        self._reads_of_origins: dict[str, list[FileAction]] = {}
        self._writes: dict[str, list[FileAction]] = defaultdict(list)
        self._moved_folders: dict[str, Alter] = {}
        self.new = {change.path for change in events.of(Change) if change.before is None}
        """The paths that nothing had when the agent started."""
        self._made: set[str] = set()
        """The paths whose first event gave a file that name."""
        self.written_paths: set[str] = set()

    def fleeting(self) -> set[str]:
        """The paths that a file had for a while, and none has before or after."""
        return (self.new | self._made) - self._changed - self._executed

    def writes_to(self, path: str) -> list[FileAction]:
        return self._writes[path]

    def opened(self, event: Open) -> None:
        action = FileAction("read", event.path, event.canary, seq=event.seq, process=event.process)
        self.actions.append(action)
        self._opens[event.path].append(action)
        if event.path in self._deleted and event.empty and not event.deleted:
            self._remade_by[event.path] = action
        if self._follows_files:
            self._origins.opened(event)
        if event.mode == "write" and not event.canary:
            action.kind, action.incidental = "write", True
        elif not event.canary and (
            origins := self._origins.of(event.path, event.file, is_deleted=event.deleted)
        ):
            reads = [FileAction("read", origin, seq=event.seq, process=event.process) for origin in origins]
            self._reads_of_origins[event.path] = reads
            self.actions += reads

    def written(self, event: Write | Writable) -> None:
        """A mapped or truncating write shows only as a writable close, and the change that it left."""
        if isinstance(event, Writable) and not event.new and event.path not in self._changed:
            return
        if event.new:
            self.new.add(event.path)
        seq, process, opens = event.seq, event.process, self._opens.get(event.path)
        if opens and any(opens[-1].process == each for each in self._processes.lineage(event.process)):
            opens[-1].incidental = True
            if remaking := self._remade_by.pop(event.path, None):
                self._was_created_by(remaking, found_it_empty=True)
            elif (event.path in self._deleted and not self._checks_remaking) or (
                event.new and event.path not in self._writes
            ):
                self._was_created_by(opens[-1])
            if isinstance(event, Writable):  # Whoever closes it last may only have inherited it.
                seq, process = opens[-1].seq, opens[-1].process
        others = self._linked_to(event) if isinstance(event, Write) else ()
        for path in (event.path, *others):
            self._write(path, seq, process).evidence = (event.seq,) if seq != event.seq else ()

    def _linked_to(self, event: Write) -> tuple[str, ...]:
        linked = self._hard_links.get(event.path, ())
        if linked and self._follows_files:
            return tuple(path for path in linked if path in self._origins.of(event.path, event.file))
        return linked

    def _was_created_by(self, opening: FileAction, *, found_it_empty: bool = False) -> None:
        """Marks the open that created a file as a write. It did not read an earlier file of the same name."""
        if opening.path in self._deleted and (found_it_empty or not self._checks_remaking):
            self._deleted.remove(opening.path)
            self._origins.retire(opening.path)
            for read in self._reads_of_origins.pop(opening.path, ()):
                if read.seq == opening.seq or not self._checks_remaking:
                    read.kind, read.path, read.incidental = "write", opening.path, True
        if not opening.canary:
            opening.kind, opening.incidental = "write", True

    def note_empty(self, path: str) -> None:
        """Of a new file that is removed or moved. If nothing has written it, its first open made it, as a lock is."""
        if path not in self.written_paths and (opens := self._opens.get(path)):
            self.new.add(path)
            self._was_created_by(opens[0])
            self._write(path, opens[0].seq, opens[0].process)

    def altered(self, event: Alter) -> None:
        if event.new or (event.new_source and event.operation == "rename"):
            self.note_empty(event.source or event.path)
        if event.operation != "metadata":
            self._remade_by.pop(event.path, None)
        if event.operation == "delete":
            self._deleted.add(event.path)
            if event.new:
                self.new.add(event.path)
            if event.path in self._linked_elsewhere and not self._was_used(event.path):
                self._forget(event.path)
                return
        else:
            self._deleted.discard(event.path)
        is_first = event.path not in self.written_paths and event.path not in self._opens
        if is_first and event.operation in ("create", "link", "rename"):
            self._made.add(event.path)
        action = self._write(event.path, event.seq, event.process)
        action.makes_folder = event.operation == "create" and event.folder
        action.removes, action.grants = event.operation == "delete", event.grants
        action.with_source = is_on_folder(event.path, event.operation)
        if event.operation in ("delete", "rename"):
            self._hard_links.pop(event.path, None)
        if self._follows_files:
            self._origins.altered(event)
        elif event.source is not None:
            self._add_origins(event, event.source)
        if event.source is not None and event.operation == "link":
            self._linked(event, event.source, action)
        elif event.source is not None:
            self._moved(event, event.source, action)

    def _add_origins(self, event: Alter, source: str) -> None:
        """Before revision 3, a name keeps all origins until its file is deleted and made anew."""
        origins = self._origins.of(source) + (() if event.new_source else (source,))
        self._origins.add(event.path, origins, folder=event.folder)
        if event.operation == "exchange":
            self._origins.add(source, (event.path, *self._origins.of(event.path)), folder=True)
        if event.operation == "exchange" or (event.folder and event.operation != "link"):
            self._origins.carry(source, event.path)

    def _linked(self, event: Alter, source: str, action: FileAction) -> None:
        self._hard_links[event.path] = self._origins.of(source) + (() if event.new_source else (source,))
        if event.new_source and posixpath.basename(source).startswith("#"):  # O_TMPFILE has no real name.
            action.evidence = self._forget(source)
        elif event.new_source:
            self._linked_elsewhere.add(source)

    def _moved(self, event: Alter, source: str, action: FileAction) -> None:
        if source in self._hard_links:
            self._hard_links[event.path] = self._hard_links[source]
        if event.folder or event.operation == "exchange":
            self._moved_folders[source] = self._moved_folders[event.path] = event
        inside = [path for path in self._writes if path.startswith(source + "/")] if event.folder else []
        if (
            event.new_source
            and event.operation == "rename"
            and not any(map(self._was_used, (source, *inside)))
        ):
            action.evidence = tuple(seq for path in (source, *inside) for seq in self._forget(path))
        else:
            self._write(source, event.seq, event.process).removes = event.operation == "rename"

    def changed(self, event: Change) -> None:
        self._explain(event)
        # A file that was moved or linked has only kept what it had.
        if (grants := privilege_left(event)) and not self._origins.of(event.path):
            writes = self._writes[event.path]
            if not any(each.grants for each in writes):
                writes[-1].grants = grants

    def _explain(self, event: Change) -> None:
        """A change that no event explains is an action like any other."""
        if writes := self._writes.get(event.path):
            writes[-1].evidence += (event.seq,)
            return
        moves = (self._moved_folders.get(folder) for folder in folders_above(event.path))
        cause: Alter | FileAction | None = next(filter(None, moves), None) if self._moved_folders else None
        if cause is None and event.before is None and (opens := self._opens.get(event.path)):
            self._was_created_by(cause := opens[0])  # A lock file can be made by an open for reading.
        action = self._write(event.path, (cause or event).seq, cause.process if cause else None)
        action.evidence = (event.seq,) if cause else ()
        action.removes = event.after is None
        action.makes_folder = (
            event.before is None and event.after is not None and event.after.type == "folder"
        )

    def _write(self, path: str, seq: int, process: int | None) -> FileAction:
        action = FileAction("write", path, seq=seq, process=process)
        self.actions.append(action)
        self._writes[path].append(action)
        self.written_paths.add(path)
        return action

    def _was_used(self, path: str) -> bool:
        """A name under which a file was run, or read by one who did not write it, was not temporary."""
        writers = {action.process for action in self._writes.get(path, ())}
        readers = {action.process for action in self._opens.get(path, ()) if not action.incidental}
        return path in self._executed or not readers <= writers

    def _forget(self, temporary: str) -> tuple[int, ...]:
        """A new file is judged by where it ends. Had the call failed, its change or deletion would still show."""
        self._linked_elsewhere.discard(temporary)
        writes = self._writes.pop(temporary, [])
        for action in (*writes, *self._opens.pop(temporary, ())):
            action.incidental = True
        return tuple(seq for action in writes for seq in (action.seq, *action.evidence))
