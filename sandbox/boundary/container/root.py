"""Following a path as a process in the container would.

The host must never follow one of the container's links: an absolute one would lead into the host's own
files. So a path is walked name by name, through descriptors, and each link is read here.
"""

import errno
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sandbox.boundary import kernel

_HANDLE = os.O_PATH | os.O_CLOEXEC
_MAX_LINKS = 40
_DELETED = b" (deleted)"
_NO_STEP = (b"", b".")


def path_of(fd: int) -> bytes:
    """The kernel's own name for an open file, as seen from inside its container."""
    return os.readlink(b"/proc/self/fd/%d" % fd)


@dataclass(frozen=True)
class Link:
    path: bytes
    status: os.stat_result
    is_last: bool
    """It stood for the file itself, and not for a folder on the way."""


class Place:
    """Where a path leads: to `fd` itself or, if `missing` is set, to that absent name in the folder `fd`."""

    __slots__ = ("fd", "links", "missing", "status")

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.status: os.stat_result | None = None
        self.missing: bytes | None = None
        self.links: list[Link] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    @property
    def path(self) -> bytes:
        own = path_of(self.fd)
        return own.rstrip(b"/") + b"/" + self.missing if self.missing else own

    @property
    def handle(self) -> bytes:
        """A host path to exactly this place."""
        return b"/proc/self/fd/%d" % self.fd + (b"/" + self.missing if self.missing else b"")

    @property
    def mount(self) -> bytes:
        """Its mount's id. Device numbers won't do: one overlay has several, and several mounts share one."""
        return kernel.mount_id(self.fd)

    def move_to(self, fd: int, status: os.stat_result | None = None) -> None:
        os.close(self.fd)
        self.fd, self.status = fd, status


class Root:
    """The container's files, as one of its threads sees them."""

    def __init__(self, thread: int) -> None:
        self._proc = b"/proc/%d" % thread
        self.path = self._proc + b"/root"

    def walk(
        self,
        path: bytes,
        *,
        at: int | None = None,
        follow: bool = True,
        make_for: tuple[int, int] | None = None,
    ) -> Place:
        """`at` is the thread's descriptor that a relative path starts from, by default its working folder.

        With `make_for`, missing folders on the way are made for that user and group.
        """
        start = b"/root" if path.startswith(b"/") else b"/cwd" if at is None else b"/fd/%d" % at
        place = Place(os.open(self._proc + start, _HANDLE))
        try:
            names = _skip_to_last(place, path)
            while names:
                self._step(place, names, follow, make_for)
            if not (place.status or place.missing):
                place.status = os.fstat(place.fd)
        except BaseException:
            os.close(place.fd)
            raise
        return place

    def _step(self, place: Place, names: list[bytes], follow: bool, make_for: tuple[int, int] | None) -> None:
        name = names.pop()
        if name == b".." and os.path.samestat(os.fstat(place.fd), os.stat(self.path)):
            return
        try:
            fd = os.open(name, _HANDLE | os.O_NOFOLLOW, dir_fd=place.fd)
        except FileNotFoundError:
            if not names:
                place.missing, place.status = name, None
                return
            if make_for is None:
                raise
            os.mkdir(name, dir_fd=place.fd)
            os.chmod(name, 0o755, dir_fd=place.fd)
            os.chown(name, *make_for, dir_fd=place.fd)
            names.append(name)
            return
        try:
            status = os.fstat(fd)
        except OSError:
            os.close(fd)
            raise
        if not stat.S_ISLNK(status.st_mode) or not (names or follow):
            place.move_to(fd, status)
            return
        os.close(fd)
        if len(place.links) == _MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        folder = path_of(place.fd)
        place.links.append(Link(folder.rstrip(b"/") + b"/" + name, status, is_last=not names))
        if folder.startswith(b"/proc/") and status.st_dev == os.stat(self.path + b"/proc").st_dev:
            # A link to a process's file is a jump to that very file, which may have no name.
            place.move_to(os.open(name, _HANDLE, dir_fd=place.fd))
            return
        own = folder == b"/proc" and name in (b"self", b"thread-self")
        target = self._inner_id() if own else os.readlink(name, dir_fd=place.fd)
        if target.startswith(b"/"):
            place.move_to(os.open(self.path, _HANDLE))
        names += _names(target)

    def _inner_id(self) -> bytes:
        status = Path(os.fsdecode(self._proc), "status").read_bytes()
        return bytes(re.findall(rb"^NSpid:.*\t(\d+)$", status, re.MULTILINE)[0])

    def read(self, path: str, size: int = -1) -> bytes | None:
        """The content of a regular file, or None if there is none at that path."""
        try:
            with self.walk(os.fsencode(path)) as place:
                if not place.status or not stat.S_ISREG(place.status.st_mode):
                    return None
                with open(place.handle, "rb") as file:
                    return file.read(size)
        except (FileNotFoundError, NotADirectoryError):
            return None


def _skip_to_last(place: Place, path: bytes) -> list[bytes]:
    """Most paths hold no link, and the kernel can then walk their folders in one call. Returns what is left."""
    folders, _, last = path.strip(b"/").rpartition(b"/")
    if folders:
        if (fd := kernel.open_beneath(place.fd, folders)) is None:
            return _names(path)
        place.move_to(fd)
    return [] if last in _NO_STEP else [last]


def _names(path: bytes) -> list[bytes]:
    """As a stack: the first name is on top."""
    return [name for name in reversed(path.split(b"/")) if name not in _NO_STEP]


def last_name(path: bytes, status: os.stat_result, root: Root) -> bytes:
    """Without the " (deleted)" that the kernel adds, which could also be part of a real name."""
    if not path.endswith(_DELETED):
        return path
    try:
        with root.walk(path, follow=False) as place:
            if place.status and os.path.samestat(place.status, status):
                return path
    except OSError:
        pass
    return path.removesuffix(_DELETED)
