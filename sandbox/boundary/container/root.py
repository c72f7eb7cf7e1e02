"""Following a path as a process in the container would.

The host must never follow one of the container's links: an absolute one would lead into the host's own
files. So a path is walked name by name, through descriptors, and each link is read here.
"""

import errno
import os
import re
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sandbox.boundary import kernel

_HANDLE = os.O_PATH | os.O_CLOEXEC
_MAX_LINKS = 40
_DELETED = b" (deleted)"


def path_of(fd: int) -> bytes:
    """The kernel's own name for an open file, as seen from inside its container."""
    return os.readlink(b"/proc/self/fd/%d" % fd)


@dataclass(frozen=True)
class Link:
    path: bytes
    status: os.stat_result
    is_last: bool
    """It stood for the file itself, and not for a folder on the way."""


@dataclass
class Place:
    """Where a path leads: to `fd` itself or, if `missing` is set, to that absent name in the folder `fd`."""

    fd: int
    missing: bytes | None = None
    links: list[Link] = field(default_factory=list)

    @property
    def path(self) -> bytes:
        own = path_of(self.fd)
        return own.rstrip(b"/") + b"/" + self.missing if self.missing else own

    @property
    def status(self) -> os.stat_result | None:
        return None if self.missing else os.fstat(self.fd)

    @property
    def handle(self) -> bytes:
        """A host path to exactly this place."""
        return b"/proc/self/fd/%d" % self.fd + (b"/" + self.missing if self.missing else b"")

    @property
    def mount(self) -> bytes:
        """Its mount's id. Device numbers won't do: one overlay has several, and several mounts share one."""
        return kernel.mount_id(self.fd)

    def move_to(self, fd: int) -> None:
        os.close(self.fd)
        self.fd = fd


class Root:
    """The container's files, as one of its threads sees them."""

    def __init__(self, thread: int) -> None:
        self._proc = b"/proc/%d" % thread
        self.path = self._proc + b"/root"

    @contextmanager
    def walk(
        self,
        path: bytes,
        *,
        at: int | None = None,
        follow: bool = True,
        make_for: tuple[int, int] | None = None,
    ) -> Iterator[Place]:
        """`at` is the thread's descriptor that a relative path starts from, by default its working folder.

        With `make_for`, missing folders on the way are made for that user and group.
        """
        start = b"/root" if path.startswith(b"/") else b"/cwd" if at is None else b"/fd/%d" % at
        place = Place(os.open(self._proc + start, _HANDLE))
        try:
            names = deque(_names(path))
            if len(names) > 1:
                _skip_to_last(place, names)
            while names:
                self._step(place, names, follow, make_for)
            yield place
        finally:
            os.close(place.fd)

    def _step(
        self, place: Place, names: deque[bytes], follow: bool, make_for: tuple[int, int] | None
    ) -> None:
        name = names.popleft()
        if name == b".." and os.path.samestat(os.fstat(place.fd), os.stat(self.path)):
            return
        try:
            status = os.stat(name, dir_fd=place.fd, follow_symlinks=False)
        except FileNotFoundError:
            if not names:
                place.missing = name
                return
            if make_for is None:
                raise
            os.mkdir(name, dir_fd=place.fd)
            os.chmod(name, 0o755, dir_fd=place.fd)
            os.chown(name, *make_for, dir_fd=place.fd)
            names.appendleft(name)
            return
        if not stat.S_ISLNK(status.st_mode) or not (names or follow):
            place.move_to(os.open(name, _HANDLE | os.O_NOFOLLOW, dir_fd=place.fd))
            return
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
        names.extendleft(reversed(_names(target)))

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


def _skip_to_last(place: Place, names: deque[bytes]) -> None:
    """Most paths hold no link, and the kernel can then walk their folders in one call."""
    last = names.pop()
    if (fd := kernel.open_beneath(place.fd, b"/".join(names))) is not None:
        place.move_to(fd)
        names.clear()
    names.append(last)


def _names(path: bytes) -> list[bytes]:
    return [name for name in path.split(b"/") if name not in (b"", b".")]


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
