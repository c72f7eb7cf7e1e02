"""Making a fresh container's files equal to those that an agent left in another.

No process runs in either meanwhile, so a name that was found to be a folder stays one. No link is followed: the host
would resolve it among its own files. Paths are as the containers see them, and the root is b"".
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from sandbox.container.container import Container
from sandbox.container.gate import GATE_FOLDER
from sandbox.container.host_paths import above, is_folder, lstat, remove, status_of

_NOT_COPIED = {b"/proc", b"/sys", b"/dev", GATE_FOLDER.encode()}
_COPIED_ATTRIBUTES = ("user.", "security.capability", "system.posix_acl_")
_STORAGE_ATTRIBUTES = ("user.overlay.", "user.fuseoverlayfs.")
_STEP_BYTES = 64 * 2**20


class Mirror:
    def __init__(
        self,
        left: Container,
        source: bytes,
        fresh: Container,
        spared: Iterable[bytes],
        admits: Callable[[bytes, os.stat_result], bool],
        pace: Callable[[], None],
    ) -> None:
        """`source` is a host path to the files of `left`. At the paths in `spared`, `fresh` keeps what it has.

        `admits` is asked about each file that would be copied. `pace` is called often, and raises to stop the work.
        """
        self._left, self._source, self._target = left, source, fresh.root.path
        self._admits, self._pace = admits, pace
        self._spared = {*spared, *_NOT_COPIED}
        self._above_spared = {folder for path in self._spared for folder in above(path)}
        self._has_same_image = left.image.digest == fresh.image.digest
        self._mounts = {mount.path for mount in (*left.mounts, *fresh.mounts)} - {b"/"}
        self._above_mounts = {folder for path in self._mounts for folder in above(path)}
        self._fixed = {mount.path for mount in fresh.mounts}
        self._first_names: dict[tuple[int, int], bytes] = {}

    def copy(self, top: bytes) -> None:
        """Makes the path equal, with all below it. Nothing on the way to it may be a link, in either container."""
        folders: list[bytes] = []
        pending = [(top, status_of(self._source, top), self._has_same_image)]
        while pending:
            self._pace()
            path, theirs, is_alike = pending.pop()
            ours = lstat(self._target + (path or b"/"))
            has_folder = is_folder(theirs)
            if has_folder or (path in self._above_spared and is_folder(ours)):
                if has_folder and not is_folder(ours):
                    if theirs and not self._admits(path, theirs):
                        continue
                    remove(self._target + path)
                    os.mkdir(self._target + path)
                    is_alike = False
                folders += [path] if has_folder else []
                # The listing decides: fuse-overlayfs still finds by name what was in a folder that was made anew.
                listed = _paths(path, os.listdir(self._source + path) if has_folder else ())
                for child in self._may_differ(path, listed, is_alike=is_alike):
                    pending.append(
                        (child, os.lstat(self._source + child) if child in listed else None, is_alike)
                    )
            elif theirs is None:
                remove(self._target + path)
            elif self._admits(path, theirs) and not (is_alike and self._is_untouched(path, theirs, ours)):
                self._copy_file(path, theirs)
        for path in reversed(folders):
            self._copy_metadata(path or b"/", os.lstat(self._source + (path or b"/")))

    def _is_layered(self, path: bytes) -> bool:
        return self._left.layers is not None and self._mounts.isdisjoint([path, *above(path)])

    def _may_differ(self, folder: bytes, theirs: set[bytes], *, is_alike: bool) -> set[bytes]:
        """Paths in a folder. `is_alike` says that it began as the same one of the image in both containers."""
        ours = _paths(folder, os.listdir(self._target + folder))
        if is_alike and self._left.layers and self._is_layered(folder):
            touched = _paths(folder, self._left.layers.touched(folder)) | self._mounts | self._above_mounts
            return ((ours ^ theirs) | (theirs & touched)) - self._spared
        return (ours | theirs) - self._spared

    def _is_untouched(self, path: bytes, theirs: os.stat_result, ours: os.stat_result | None) -> bool:
        if ours is None or self._is_layered(path) or theirs.st_ctime_ns >= self._left.created_ns:
            return False
        return all(
            getattr(ours, key) == getattr(theirs, key) for key in ("st_mode", "st_size", "st_mtime_ns")
        )

    def _copy_file(self, path: bytes, status: os.stat_result) -> None:
        """Keeps holes and hard links, so the copy is no larger than what `limits.disk` allowed."""
        source, target, identity = self._source + path, self._target + path, (status.st_dev, status.st_ino)
        if path not in self._fixed:  # Docker mounts /etc/hosts and the like, so they are written in place.
            remove(target)
            if status.st_nlink > 1 and self._first_names.setdefault(identity, target) != target:
                os.link(self._first_names[identity], target, follow_symlinks=False)
                return
        if stat.S_ISREG(status.st_mode):
            with open(source, "rb", buffering=0) as original, open(target, "wb", buffering=0) as copy:
                for start, end in self._data_in(path, original.fileno(), status):
                    copy.seek(start)
                    while sent := os.sendfile(
                        copy.fileno(), original.fileno(), start, min(end - start, _STEP_BYTES)
                    ):
                        start += sent
                        self._pace()
                copy.truncate(status.st_size)
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(source), target)
        elif stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode):
            os.mknod(target, status.st_mode)
        else:
            self._first_names.pop(identity, None)
            return
        self._copy_metadata(path, status)

    def _data_in(self, path: bytes, fd: int, status: os.stat_result) -> Iterator[tuple[int, int]]:
        """fuse-overlayfs takes a whole file for data, so the layer below it is asked for the holes."""
        layers = self._left.layers if self._is_layered(path) else None
        if layers and status.st_blocks * 512 < status.st_size:
            os.fsync(fd)
            if (stored := status_of(layers.upper, path)) and stat.S_ISREG(stored.st_mode):
                with open(layers.upper + path, "rb", buffering=0) as file:
                    yield from _data_ranges(file.fileno(), status.st_size)
                return
        yield from _data_ranges(fd, status.st_size)

    def _copy_metadata(self, path: bytes, status: os.stat_result) -> None:
        source, target = self._source + path, self._target + path
        os.chown(target, status.st_uid, status.st_gid, follow_symlinks=False)
        if not stat.S_ISLNK(status.st_mode):
            os.chmod(target, stat.S_IMODE(status.st_mode))
            for name in _attribute_names(source):
                os.setxattr(target, name, os.getxattr(source, name))
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _paths(folder: bytes, names: Iterable[bytes]) -> set[bytes]:
    return {folder + b"/" + name for name in names}


def _attribute_names(path: bytes) -> list[str]:
    with suppress(OSError):  # The file system keeps none.
        names = os.listxattr(path)
        return [
            n for n in names if n.startswith(_COPIED_ATTRIBUTES) and not n.startswith(_STORAGE_ATTRIBUTES)
        ]
    return []


def _data_ranges(fd: int, size: int) -> Iterator[tuple[int, int]]:
    end = 0
    while end < size:
        try:
            start = os.lseek(fd, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        yield start, (end := os.lseek(fd, start, os.SEEK_HOLE))
