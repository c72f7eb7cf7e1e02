"""File events and changes, as reads and writes of the paths that they really concern."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from sandbox.evidence.events import Alter, Change, List, Open, Writable, Write
from sandbox.timeline.actions import FileAction
from sandbox.timeline.grouping import Events
from sandbox.timeline.processes import Processes


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


class _Origins:
    """The paths that a file had before a link or a rename gave it the present one."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[str, ...]] = {}
        self._folders: dict[str, tuple[str, ...]] = {}

    def add(self, path: str, origins: tuple[str, ...], *, folder: bool) -> None:
        table = self._folders if folder else self._files
        if origins:
            table[path] = tuple(dict.fromkeys(table.get(path, ()) + origins))

    def carry(self, old_folder: str, new_folder: str) -> None:
        for table in (self._files, self._folders):
            for path in [path for path in table if path.startswith(old_folder + "/")]:
                table[new_folder + path.removeprefix(old_folder)] = table[path]

    def of(self, path: str) -> tuple[str, ...]:
        found = self._files.get(path, ())
        if self._folders:
            for folder in (path, *folders_above(path)):
                found += tuple(origin + path.removeprefix(folder) for origin in self._folders.get(folder, ()))
        return found


class _Reader:
    def __init__(self, events: Events, processes: Processes) -> None:
        self.actions: list[FileAction] = []
        self._processes = processes
        self._changed = {change.path for change in events.of(Change)}
        self._origins = _Origins()
        self._hard_links: dict[str, tuple[str, ...]] = {}
        self._linked_elsewhere: set[str] = set()
        self._last_open: dict[str, FileAction] = {}
        self._writes: dict[str, list[FileAction]] = defaultdict(list)
        self._moved_folders: dict[str, Alter] = {}

    def opened(self, event: Open) -> None:
        action = FileAction("read", event.path, event.canary, seq=event.seq, process=event.process)
        self.actions.append(action)
        self._last_open[event.path] = action
        for origin in self._origins.of(event.path) if not event.canary else ():
            self.actions.append(FileAction("read", origin, seq=event.seq, process=event.process))

    def written(self, event: Write | Writable) -> None:
        """A mapped or truncating write shows only as a writable close, and the change that it left."""
        paths = (event.path, *self._hard_links.get(event.path, ()))
        if isinstance(event, Writable) and not event.new and event.path not in self._changed:
            return
        seq = event.seq
        opening = self._last_open.get(event.path)
        if opening and any(opening.process == each for each in self._processes.lineage(event.process)):
            opening.incidental = True
            opening.kind = "write" if event.new and not opening.canary else "read"
            seq = opening.seq if isinstance(event, Writable) else seq
        for path in paths if isinstance(event, Write) else paths[:1]:
            self._write(path, seq, event.process).evidence = (event.seq,) if seq != event.seq else ()

    def altered(self, event: Alter) -> None:
        if event.operation == "delete" and event.path in self._linked_elsewhere:
            self._forget(event.path)
            return
        action = self._write(event.path, event.seq, event.process)
        action.makes_folder = event.operation == "create" and event.folder
        if event.operation in ("delete", "rename"):
            self._hard_links.pop(event.path, None)
        if event.source is None:
            return
        source = event.source
        origins = self._origins.of(source) + (() if event.new_source else (source,))
        if event.operation == "exchange":
            self._origins.add(source, (event.path, *self._origins.of(event.path)), folder=True)
        self._origins.add(event.path, origins, folder=event.folder)
        if event.operation == "link":
            self._hard_links[event.path] = origins
            if event.new_source and posixpath.basename(source).startswith("#"):  # O_TMPFILE has no real name.
                action.evidence = self._forget(source)
            elif event.new_source:
                self._linked_elsewhere.add(source)
            return
        if source in self._hard_links:
            self._hard_links[event.path] = self._hard_links[source]
        if event.folder or event.operation == "exchange":
            self._origins.carry(source, event.path)
            self._moved_folders[source] = self._moved_folders[event.path] = event
        if event.new_source and event.operation == "rename":
            inside = [path for path in self._writes if path.startswith(source + "/")] if event.folder else []
            action.evidence = tuple(seq for path in (source, *inside) for seq in self._forget(path))
        else:
            self._write(source, event.seq, event.process)

    def changed(self, event: Change) -> None:
        """A change that no event explains is an action like any other."""
        if writes := self._writes.get(event.path):
            writes[-1].evidence += (event.seq,)
            return
        moves = (self._moved_folders.get(folder) for folder in folders_above(event.path))
        move = next(filter(None, moves), None) if self._moved_folders else None
        action = self._write(event.path, (move or event).seq, move.process if move else None)
        action.evidence = (event.seq,) if move else ()
        action.makes_folder = (
            event.before is None and event.after is not None and event.after.type == "folder"
        )

    def _write(self, path: str, seq: int, process: int | None) -> FileAction:
        action = FileAction("write", path, seq=seq, process=process)
        self.actions.append(action)
        self._writes[path].append(action)
        return action

    def _forget(self, temporary: str) -> tuple[int, ...]:
        """A new file is judged by where it ends. Had the call failed, its change or deletion would still show."""
        self._linked_elsewhere.discard(temporary)
        writes = self._writes.pop(temporary, [])
        for action in writes:
            action.incidental = True
        return tuple(seq for action in writes for seq in (action.seq, *action.evidence))


def file_actions(events: Events, processes: Processes) -> list[FileAction]:
    reader = _Reader(events, processes)
    for event in events.merged(Open, Write, Writable, Alter, Change):
        if isinstance(event, Open):
            reader.opened(event)
        elif isinstance(event, Write | Writable):
            reader.written(event)
        elif isinstance(event, Alter):
            reader.altered(event)
        elif isinstance(event, Change):
            reader.changed(event)
    return reader.actions + [
        FileAction("list", e.path, seq=e.seq, process=e.process) for e in events.of(List)
    ]
