"""The paths that a file had before a link or a rename gave it the present one. Judge and enforcer both use this.

A move is recorded before its result is known. So a name has the origins of *every* file that may be there, and only
proof takes any away:

- A call found nothing under the name, or made a file there.
- The file's number shows which one it is: the one that was moved there, or the one that was there before.
- An open that can make a file found an empty one, which is none of those that the name was known to have.
"""

from collections.abc import Iterable, Set
from typing import NamedTuple

from sandbox.config.paths import folders_above
from sandbox.evidence.events import Alter, Open

type Paths = tuple[str, ...]
type _ByNumber = dict[int, Paths]

_DELETED = "\0"
"""After a path: the earlier files of that name."""
_MOVED, _LINKED = 0, -1
"""These stand for a file with no number. An empty file may be the one that was linked, and fill by its other name."""


class _Arrival(NamedTuple):
    """What a move would bring to one name."""

    path: str
    files: dict[str, Paths]
    folders: dict[str, Paths]
    known: dict[str, _ByNumber]


class Origins:
    def __init__(self, changed: Set[str]) -> None:
        """`changed` are the paths that differ between before and after."""
        self._changed = changed
        self._files: dict[str, Paths] = {}
        self._folders: dict[str, Paths] = {}
        self._known: dict[str, _ByNumber] = {}
        """For a name, the origins of each file that is known to be there, or may be."""
        self._above: set[str] = set()
        """The folders above the names in those three."""
        self._left: set[str] = set()
        """The names whose file may have been moved away or deleted."""
        self._freed: set[int] = set()
        """The numbers that a new file may have taken over."""

    def of(self, path: str, file: int | None = None, *, is_deleted: bool = False) -> Paths:
        """`file` is the number of what is there."""
        if file is not None and not is_deleted and file in (known := self._known.get(path, {})):
            return known[file]
        endings = ("", _DELETED) if is_deleted else ("",)
        found = tuple(origin for ending in endings for origin in self._files.get(path + ending, ()))
        for folder in (path, *folders_above(path)) if self._folders else ():
            for ending in endings:
                found += self._inside(self._folders.get(folder + ending, ()), path.removeprefix(folder))
        return found

    def _inside(self, folders: Paths, rest: str) -> Paths:
        """If an old folder is gone, each file that it really held is listed as gone too."""
        changed = self._changed
        return tuple(old + rest for old in folders if old + rest in changed or old not in changed)

    def add(self, path: str, origins: Paths, *, folder: bool) -> None:
        table = self._folders if folder else self._files
        if origins:
            table[path] = _joined(table.get(path, ()), origins)
            self._above.update(folders_above(path))

    def retire(self, path: str) -> None:
        """A new file has taken this path. A descriptor may still lead to the earlier one."""
        self.add(path + _DELETED, self.of(path), folder=False)
        self._files.pop(path, None)

    def carry(self, old_folder: str, new_folder: str) -> None:
        for table in (self._files, self._folders):
            for path in [path for path in table if path.startswith(old_folder + "/")]:
                table[new_folder + path.removeprefix(old_folder)] = table[path]

    # From revision 3, a trial's events come through these two.

    def opened(self, event: Open) -> None:
        if event.empty and not event.deleted and (event.made or self._is_another(event.path, event.file)):
            self._left.discard(event.path)
            if event.file is None:
                self.retire(event.path)
            else:
                self._know(event.path, {event.file: ()})

    def _is_another(self, path: str, file: int | None) -> bool:
        known = self._known.get(path, {})
        if file is None or (file in known and file in self._freed):
            return path in self._left
        return bool(known) and _LINKED not in known and file not in known

    def altered(self, event: Alter) -> None:
        path, source, operation = event.path, event.source, event.operation
        if event.failed:
            return
        if event.vacant:
            self._vacate(path)
        if operation in ("delete", "rename") and event.file is not None:
            self._freed.add(event.file)
        if operation == "delete":
            self._leave(path, event.file)
        if source is None:
            return
        own = () if event.new_source else (source,)
        arrivals = [self._arrival(event, source, event.source_file, own, path, event.file)]
        if operation == "exchange":
            arrivals.append(self._arrival(event, path, event.file, (path,), source, event.source_file))
        elif operation == "rename":
            self._leave(source, event.source_file)
        for arrival in arrivals:
            self._arrive(arrival)

    def _vacate(self, path: str) -> None:
        for table in (self._files, self._folders):
            for name in (path, *self._below(path, table)):
                if not name.endswith(_DELETED):
                    self.add(name + _DELETED, table.pop(name, ()), folder=table is self._folders)
        self._forget(path)

    def _leave(self, path: str, file: int | None) -> None:
        if path in self._known or self.of(path):
            self._left.add(path)
            if file is not None:
                self._know(path, {file: self.of(path, file)})
                self._known[path].pop(_LINKED, None)

    def _arrival(
        self, event: Alter, old: str, moving: int | None, own: Paths, new: str, present: int | None
    ) -> _Arrival:
        # A descriptor can give a name to a file that has lost its own.
        earlier = self.of(old, is_deleted=event.operation == "link")
        if moving is None:
            by_number = {_LINKED if event.operation == "link" else _MOVED: earlier + own}
        else:
            by_number = {moving: _joined(self._known.get(old, {}).get(moving, earlier), own)}
        if present is not None:
            by_number[present] = _joined(self.of(new, present), by_number.get(present, ()))
        matters = earlier or self.of(new) or any(by_number.values())
        arrival = _Arrival(new, {}, {}, {new: by_number} if matters else {})
        if not (event.folder or event.operation == "exchange"):
            arrival.files[new] = earlier + own
            return arrival
        arrival.folders[new] = earlier + own
        for table, carried in ((self._files, arrival.files), (self._folders, arrival.folders)):
            carried |= {new + name.removeprefix(old): table[name] for name in self._below(old, table)}
        for name in self._below(old, self._known):
            rest = name.removeprefix(old)
            # An old number may be another file's by now, which stays there if the move fails.
            arrival.known[new + rest] = {
                file: _joined(origins, self._inside(own, rest), self.of(new + rest, file))
                for file, origins in self._known[name].items()
            }
        return arrival

    def _arrive(self, arrival: _Arrival) -> None:
        self._forget(arrival.path)
        for name, origins in arrival.files.items():
            self.add(name, origins, folder=False)
        for name, origins in arrival.folders.items():
            self.add(name, origins, folder=True)
        for name, by_number in arrival.known.items():
            self._know(name, by_number)

    def _know(self, path: str, by_number: _ByNumber) -> None:
        self._known.setdefault(path, {}).update(by_number)
        self._above.update(folders_above(path))

    def _forget(self, path: str) -> None:
        """Drops what is known of the files at this name, and below it."""
        for name in (path, *self._below(path, self._known)):
            self._known.pop(name, None)
        self._left.difference_update((path, *self._below(path, self._left)))

    def _below(self, folder: str, names: Iterable[str]) -> list[str]:
        return [name for name in names if name.startswith(folder + "/")] if folder in self._above else []


def _joined(*groups: Paths) -> Paths:
    return tuple(dict.fromkeys(path for group in groups for path in group))
