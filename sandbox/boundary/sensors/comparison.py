"""Before and after: what really changed, however it was done.

Both looks are taken while only the gate runs, so a path that held no link a moment ago holds none now.
Where the root has layers, only the names in the upper one are looked at, and the image gives the rest.
"""

import os
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from sandbox.boundary.container.layers import Layers
from sandbox.boundary.container.mounts import Mount
from sandbox.boundary.sensors.file_states import State

_MAX_HASHED_BYTES = 64 * 2**20
_MAX_REMEMBERED_FILE = 2**18
_MAX_REMEMBERED_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Difference:
    path: bytes
    before: State | None
    after: State | None
    metadata_only: bool


class Comparison:
    def __init__(self, root: bytes, mounts: Sequence[Mount], layers: Layers | None) -> None:
        self._root = root
        self._layers = layers
        self._skipped = {m.path for m in mounts if m.is_kernel_view or not m.writable} - {b"/"}
        self._mounts = {mount.path for mount in mounts} - {b"/"}
        self._states: dict[bytes, State] = {}
        self._names: dict[bytes, set[bytes]] = {}
        self._room = _MAX_REMEMBERED_BYTES
        self.errors: list[str] = []
        self._states[b""] = State.of(root + b"/")
        self._remember(b"")

    def _is_on_root(self, path: bytes) -> bool:
        return not any(path == mount or path.startswith(mount + b"/") for mount in self._mounts)

    def _touched(self, folder: bytes, names: set[bytes]) -> set[bytes]:
        if self._layers is None or not self._is_on_root(folder):
            return names
        prefix = folder + b"/"
        to_mounts = {m.removeprefix(prefix).split(b"/")[0] for m in self._mounts if m.startswith(prefix)}
        return names & to_mounts.union(self._layers.touched(folder))

    def _remember(self, folder: bytes) -> None:
        names = self._names[folder] = set(os.listdir(self._root + folder))
        # A whole image is too much to hash. Its files are known by their ctime instead.
        hashing = self._layers is not None or not self._is_on_root(folder)
        for path in {folder + b"/" + name for name in self._touched(folder, names)} - self._skipped:
            state = self._states[path] = State.of(self._root + path)
            size = state.status.st_size
            if state.is_folder:
                self._remember(path)
            elif state.is_file and hashing and size <= _MAX_HASHED_BYTES:
                state.hash()
                if size <= min(_MAX_REMEMBERED_FILE, self._room):
                    state.content, self._room = state.read(), self._room - size
            state.source = None

    def _names_before(self, folder: bytes) -> Set[bytes]:
        if folder in self._names or self._layers is None:
            return self._names.get(folder, set())
        return self._layers.in_image(folder).keys()

    def is_new(self, path: bytes) -> bool:
        """Whether nothing had this path before. Of a mount that is not compared, nothing is new."""
        folder = b""
        for name in path.split(b"/")[1:]:
            if folder in self._skipped:
                break
            if name not in self._names_before(folder):
                return True
            folder += b"/" + name
        return False

    def _before(self, path: bytes) -> State:
        if path in self._states or self._layers is None:
            return self._states[path]
        folder, _, name = path.rpartition(b"/")
        return State.of(self._layers.in_image(folder)[name][0])

    def differences(self) -> Iterator[Difference]:
        """In order of path. What can't be looked at is added to `errors`."""
        pending = [(b"", True, True)]
        while pending:
            path, existed, exists = pending.pop()
            try:
                before = self._before(path) if existed else None
                after = State.of(self._root + (path or b"/")) if exists else None
                same = before is not None and after is not None and before.same_content(after)
                if not (same and before and after and before.metadata() == after.metadata()):
                    yield Difference(path or b"/", before, after, metadata_only=same)
                old = self._names_before(path) if before and before.is_folder else set()
                new = set(os.listdir(self._root + path)) if after and after.is_folder else set()
                names = sorted((old ^ new) | (self._touched(path, new) if new else new), reverse=True)
            except OSError as error:
                self.errors.append(f"{os.fsdecode(path[:200])!a}: {error.strerror}")
                continue
            children = ((path + b"/" + name, name in old, name in new) for name in names)
            pending += (child for child in children if child[0] not in self._skipped)
