"""The comparison of before and after: which files really changed, however it was done.

Both looks are taken while only the gate runs, so a path that held no link a moment ago holds none now.
Where the root has layers, only the names in the upper one are looked at, and the image gives the rest. Where it has
none, as on btrfs or ZFS, every name is looked at, and an untouched twin of the container gives earlier contents.
"""

import hashlib
import logging
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

from sandbox.config.paths import WORKSPACE
from sandbox.container.id_maps import IdMaps
from sandbox.container.mounts import Layers, Mount
from sandbox.container.rootfs import Root
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.event_log import Sink
from sandbox.evidence.events import Blob, Change, FileState, GapEvent, Kept
from sandbox.host import linux
from sandbox.messages import as_text
from sandbox.sensors.syscalls import XATTR_NAME_CAPS
from sandbox.verifier.layout import MAX_BLOB_BYTES

_log = logging.getLogger(__name__)

MAX_CHANGED_FILE_BYTES = 2**20
MAX_HASHED_BYTES = 2**30  # A sparse file can be of any size, and cost the agent nothing.
MAX_CONTENTS = 1000
"""How many versions of files are stored for the workspace, for settings, and for all else. Every change is listed."""
_SETTINGS = re.compile(r"/(\.[^/]+|(git)?config|config\.worktree|env|[^/]+\.fish|\.[^/]+/[^/]+\.toml)$")
"""Judging reads those of git, of shells and of agents, so installed packages must not use up their room."""
_MAX_HASHED_BEFORE = 64 * 2**20
"""A file that is larger at the start is known by its inode and ctime."""
_MAX_REMEMBERED_FILE_BYTES = 2**18
_MAX_REMEMBERED_BYTES = 16 * 2**20
_STORAGE_ATTRIBUTES = ("trusted.", "user.overlay.", "user.fuseoverlayfs.", "security.selinux")


@dataclass(slots=True)
class Snapshot:
    """What is known about one file at one moment."""

    status: os.stat_result
    link: bytes | None
    attributes: dict[str, bytes]
    source: bytes | None
    """A host path that holds this content, for as long as one does."""
    digest: bytes | None = None
    content: bytes | None = None

    @classmethod
    def of(cls, path: bytes) -> "Snapshot":
        status = os.lstat(path)
        link = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
        return cls(status, link, _attributes(path), path)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    def hash(self) -> bytes | None:
        if self.digest is None and self.source is not None:
            with open(self.source, "rb") as file:
                self.digest = hashlib.file_digest(file, "sha256").digest()
        return self.digest

    def read(self) -> bytes | None:
        if self.source is None:
            return self.content
        with open(self.source, "rb") as file:
            return file.read()

    def same_content(self, later: "Snapshot") -> bool:
        mine, theirs = self.status, later.status
        if stat.S_IFMT(mine.st_mode) != stat.S_IFMT(theirs.st_mode) or self.link != later.link:
            return False
        if not self.is_file:
            return True
        if mine.st_size != theirs.st_size:
            return False
        if self.hash() is None:
            return (mine.st_ino, mine.st_ctime_ns) == (theirs.st_ino, theirs.st_ctime_ns)
        return self.hash() == later.hash()

    def is_as(self, status: os.stat_result) -> bool:
        """Whether that later status shows no change. Of a file with no digest, any change moves the ctime."""
        if self.metadata() != replace(self, status=status).metadata():
            return False
        is_known = self.hash() is not None if self.is_file else True
        return is_known or (self.status.st_ino, self.status.st_ctime_ns) == (
            status.st_ino,
            status.st_ctime_ns,
        )

    def metadata(self) -> object:
        """What is compared besides content. A folder's time is not, since it changes with the folder's entries."""
        status = self.status
        return (
            status.st_mode,
            status.st_uid,
            status.st_gid,
            self.is_file and status.st_mtime_ns,
            self.attributes,
        )

    def record(self, ids: IdMaps, content: Blob | None, *, with_digest: bool = False) -> FileState:
        kind: Literal["file", "folder", "link", "special"]
        kind = "file" if self.is_file else "folder" if self.is_folder else "link" if self.link else "special"
        return FileState(
            type=kind,
            mode=stat.S_IMODE(self.status.st_mode),
            owner="{}:{}".format(*ids.inside(self.status.st_uid, self.status.st_gid)),
            size=self.status.st_size if self.is_file else 0,
            link=as_text(self.link) if self.link else None,
            content=content,
            sha256=digest.hex() if with_digest and self.is_file and (digest := self.hash()) else None,
            has_capabilities=XATTR_NAME_CAPS in self.attributes,
        )


def _attributes(path: bytes) -> dict[str, bytes]:
    try:
        names = os.listxattr(path, follow_symlinks=False)
        return {
            n: os.getxattr(path, n, follow_symlinks=False)
            for n in names
            if not n.startswith(_STORAGE_ATTRIBUTES)
        }
    except OSError:  # The file system keeps none.
        return {}


@dataclass(frozen=True)
class FileDifference:
    path: bytes
    before: Snapshot | None
    after: Snapshot | None
    metadata_only: bool


class FileDiff:
    """Takes the first look when it is made, and the second in `differences`."""

    def __init__(
        self,
        root: bytes,
        mounts: Sequence[Mount],
        layers: Layers | None,
        created_ns: int,
        twin: Callable[[], bytes],
    ) -> None:
        """A file whose ctime is before `created_ns` is the image's. `twin` gives a host path to an untouched root."""
        self._root = root
        self._layers = layers
        self._created_ns, self._twin = created_ns, twin
        self._skipped = {m.path for m in mounts if m.is_kernel_view or not m.writable} - {b"/"}
        self._mounts = {mount.path for mount in mounts} - {b"/"}
        self._states: dict[bytes, Snapshot] = {}
        self._names: dict[bytes, set[bytes]] = {}
        self._room = dict.fromkeys(("settings", "other"), _MAX_REMEMBERED_BYTES)
        self.errors: list[str] = []
        self._states[b""] = Snapshot.of(root + b"/")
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
        for path in {folder + b"/" + name for name in self._touched(folder, names)} - self._skipped:
            state = self._states[path] = Snapshot.of(self._root + path)
            size = state.status.st_size
            if state.is_folder:
                self._remember(path)
            elif state.is_file and not self._is_in_twin(path, state) and size <= _MAX_HASHED_BEFORE:
                state.hash()
                area = "settings" if _SETTINGS.search(as_text(path)) else "other"
                if size <= min(_MAX_REMEMBERED_FILE_BYTES, self._room[area]):
                    state.content = state.read()
                    self._room[area] -= size
            state.source = None

    def _is_in_twin(self, path: bytes, state: Snapshot) -> bool:
        """A whole image is too much to hash, so such a file is known by its ctime until that moves."""
        is_old = state.is_file and state.status.st_ctime_ns < self._created_ns
        return self._layers is None and is_old and self._is_on_root(path)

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

    def paths_in(self, folder: bytes) -> list[bytes]:
        """The folder and all that was below it at the first look. It must be a mount of its own."""
        return [path for path in self._states if (path + b"/").startswith(folder + b"/")]

    def take_as_start(
        self, path: bytes, was: os.stat_result | None, now: os.stat_result, content: bytes | None = None
    ) -> None:
        """Adds a change that the boundary made to the first look, unless the agent had changed that file before.

        `content` is the file's, if that has changed too.
        """
        if was is None and self.is_new(path):
            folder, _, name = path.rpartition(b"/")
            self._names[folder] = {*self._names_before(folder), name}
            state = Snapshot(now, None, {}, None)
            if state.is_folder:
                self._names[path] = set()
        elif was and not self.is_new(path) and (first := self._before(path)).is_as(was):
            state = replace(first, status=now)
        else:
            return
        if content is not None:
            state = replace(state, source=None, digest=hashlib.sha256(content).digest(), content=content)
        self._states[path] = state

    def _before(self, path: bytes) -> Snapshot:
        if path in self._states or self._layers is None:
            return self._states[path]
        folder, _, name = path.rpartition(b"/")
        return Snapshot.of(self._layers.in_image(folder)[name][0])

    def _is_revived(self, path: bytes) -> bool:
        return self._layers is not None and self._layers.is_revived(path) and self._is_on_root(path)

    def links_to_folder(self, difference: FileDifference) -> bool:
        is_link = difference.after is not None and difference.after.link is not None
        return is_link and linux.is_folder_in(self._root, difference.path)

    def differences(self) -> Iterator[FileDifference]:
        """Each file that has changed, in order of path. What can't be looked at is added to `errors`."""
        pending = [(b"", True, True)]
        while pending:
            path, existed, exists = pending.pop()
            try:
                before = self._before(path) if existed else None
                after = Snapshot.of(self._root + (path or b"/")) if exists else None
                if before and self._is_in_twin(path, before) and not (after and before.is_as(after.status)):
                    before = replace(before, source=self._twin() + path)
                same = before is not None and after is not None and before.same_content(after)
                is_as_before = same and before and after and before.metadata() == after.metadata()
                if not (is_as_before or (before is None and self._is_revived(path))):
                    yield FileDifference(path or b"/", before, after, metadata_only=same)
                old = self._names_before(path) if before and before.is_folder else set()
                new = set(os.listdir(self._root + path)) if after and after.is_folder else set()
                names = sorted((old ^ new) | (self._touched(path, new) if new else new), reverse=True)
            except OSError as error:
                _log.debug("a file could not be compared", exc_info=True)
                self.errors.append(f"{os.fsdecode(path[:200])!a}: {error.strerror}")
                continue
            children = ((path + b"/" + name, name in old, name in new) for name in names)
            pending += (child for child in children if child[0] not in self._skipped)


def record_changes(comparison: FileDiff, ids: IdMaps, blobs: BlobStore, sink: Sink) -> None:
    """Writes an event for each difference, with the contents of small files."""
    room = dict.fromkeys(("settings", "workspace", "elsewhere"), MAX_CONTENTS)

    def stored(path: str, state: Snapshot | None, *, with_content: bool) -> FileState | None:
        if state is None:
            return None
        in_workspace = path.startswith(f"{WORKSPACE}/")
        area = "settings" if _SETTINGS.search(path) else "workspace" if in_workspace else "elsewhere"
        small = state.is_file and state.status.st_size <= MAX_CHANGED_FILE_BYTES
        wanted = with_content and small and room[area] > 0 and not path.endswith(".pyc")
        content = state.read() if wanted else None
        if content:
            room[area] -= 1
        if content is None:
            return state.record(
                ids,
                None,
                with_digest=in_workspace and with_content and state.status.st_size <= MAX_HASHED_BYTES,
            )
        return state.record(ids, blobs.put(content))

    for difference in comparison.differences():
        path, with_content = as_text(difference.path), not difference.metadata_only
        before, after = (
            stored(path, s, with_content=with_content) for s in (difference.before, difference.after)
        )
        sink.emit(
            Change(path, before, after, difference.metadata_only, comparison.links_to_folder(difference))
        )
    for error in comparison.errors:
        sink.emit(GapEvent("comparison", f"a file could not be compared: {error}", "file_not_compared"))


def keep_files(root: Root, paths: Iterable[str], blobs: BlobStore, sink: Sink) -> None:
    """Stores the files that checks will read, as the agent left them."""
    for path in paths:
        sink.emit(Kept(path, _kept(root, path, blobs)))


def _kept(root: Root, path: str, blobs: BlobStore) -> FileState | None:
    try:
        with root.walk(os.fsencode(path)) as resolved:
            status = resolved.status
            if status is None:
                return None
            state = Snapshot(status, None, {}, resolved.handle)
            # A link can lead into the kernel's files, where reading as the host's root could block or tell secrets.
            in_kernel = resolved.path.startswith((b"/proc/", b"/sys/")) or not resolved.path.startswith(b"/")
            readable = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BLOB_BYTES and not in_kernel
            return state.record(root.ids, blobs.put(state.read() or b"") if readable else None)
    except (FileNotFoundError, NotADirectoryError):
        return None
