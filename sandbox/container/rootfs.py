"""Following a path as a process in the container would.

The host must never follow one of the container's links: an absolute one would lead into the host's own
files. So a path is walked name by name, through descriptors, and each link is read here.
"""

import errno
import os
import re
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from sandbox.container.id_maps import IdMaps, Owner
from sandbox.host import linux

_HANDLE = linux.O_PATH | os.O_CLOEXEC
MAXSYMLINKS = 40
NAME_MAX = 255
_DELETED = b" (deleted)"
_NO_STEP = (b"", b".")


def path_of(fd: int) -> bytes:
    """The kernel's own name for an open file, as seen from inside its container."""
    return os.readlink(b"/proc/self/fd/%d" % fd)


@dataclass(frozen=True)
class Symlink:
    """A link that was followed on the way."""

    path: bytes
    status: os.stat_result
    is_last: bool
    """It stood for the file itself, and not for a folder on the way."""


class ResolvedPath:
    """Where a path leads: to `fd` itself or, if `missing` is set, to that absent path under the folder `fd`."""

    __slots__ = ("fd", "links", "missing", "status")

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.status: os.stat_result | None = None
        self.missing: bytes | None = None
        self.links: list[Symlink] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    @property
    def path(self) -> bytes:
        own = path_of(self.fd)
        if not self.missing:
            return own
        folder = own.removesuffix(_DELETED) if self._is_deleted(own) else own
        return folder.rstrip(b"/") + b"/" + self.missing

    def _is_deleted(self, own: bytes) -> bool:
        """The kernel adds a word to the folder's path, but a real name can end so too."""
        if not own.endswith(_DELETED):
            return False
        try:
            named = os.lstat(b"../" + os.path.basename(own), dir_fd=self.fd)
        except OSError:
            return True
        return not os.path.samestat(named, os.fstat(self.fd))

    @property
    def lacks_folder(self) -> bool:
        return self.missing is not None and b"/" in self.missing

    @property
    def handle(self) -> bytes:
        """A host path to exactly this file."""
        return b"/proc/self/fd/%d" % self.fd + (b"/" + self.missing if self.missing else b"")

    @property
    def mount(self) -> int:
        """Its mount's id. Device numbers won't do: one overlay has several, and several mounts share one."""
        return linux.mount_id(self.fd)

    def move_to(self, fd: int, status: os.stat_result | None = None) -> None:
        os.close(self.fd)
        self.fd, self.status = fd, status


class Root:
    """The container's files, as one of its threads sees them."""

    def __init__(self, thread: int, pinned: int | None = None) -> None:
        """`pinned` is a descriptor of that thread's root, through which the files stay in reach after its end."""
        self._thread, self._proc = thread, b"/proc/%d" % thread
        self.path = self._proc + b"/root" if pinned is None else b"/proc/%d/fd/%d" % (os.getpid(), pinned)

    @cached_property
    def ids(self) -> IdMaps:
        """It is first read while the thread lives."""
        return IdMaps.of(self._thread)

    def walk(
        self,
        path: bytes,
        *,
        at: int | None = None,
        follow: bool = True,
        make_for: Owner | None = None,
        partly: bool = False,
    ) -> ResolvedPath:
        """Follows a path. Only its last name may be absent, unless it is to be followed `partly`.

        `at` is the thread's descriptor that a relative path starts from, by default its working folder.
        With `make_for`, missing folders on the way are made for that user and group, in the host's ids.
        """
        start = self._proc + (b"/cwd" if at is None else b"/fd/%d" % at)
        resolved = ResolvedPath(os.open(self.path if path.startswith(b"/") else start, _HANDLE))
        try:
            names = _skip_to_last(resolved, path)
            while names:
                name = names[-1]
                try:
                    self._step(resolved, names, follow, make_for)
                except OSError as error:
                    is_absent = error.errno in (errno.ENOENT, errno.ENOTDIR) or len(name) > NAME_MAX
                    if not (partly and is_absent):
                        raise
                    resolved.missing, resolved.status = b"/".join([name, *reversed(names)]), None
                    break
            if not (resolved.status or resolved.missing):
                resolved.status = os.fstat(resolved.fd)
        except BaseException:
            os.close(resolved.fd)
            raise
        return resolved

    def locate(self, path: bytes) -> bytes:
        """Where a path leads, or would lead if all of it were there."""
        with self.walk(path, partly=True) as resolved:
            return resolved.path

    def _step(self, resolved: ResolvedPath, names: list[bytes], follow: bool, make_for: Owner | None) -> None:
        name = names.pop()
        if name == b".." and os.path.samestat(os.fstat(resolved.fd), os.stat(self.path)):
            return
        try:
            fd = os.open(name, _HANDLE | os.O_NOFOLLOW, dir_fd=resolved.fd)
        except FileNotFoundError:
            if not names:
                resolved.missing, resolved.status = name, None
                return
            if make_for is None:
                raise
            os.mkdir(name, dir_fd=resolved.fd)
            os.chmod(name, 0o755, dir_fd=resolved.fd)
            os.chown(name, *make_for, dir_fd=resolved.fd)
            names.append(name)
            return
        try:
            status = os.fstat(fd)
        except OSError:
            os.close(fd)
            raise
        if not stat.S_ISLNK(status.st_mode) or not (names or follow):
            resolved.move_to(fd, status)
            return
        os.close(fd)
        if len(resolved.links) == MAXSYMLINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        folder = path_of(resolved.fd)
        resolved.links.append(Symlink(folder.rstrip(b"/") + b"/" + name, status, is_last=not names))
        if folder.startswith(b"/proc/") and status.st_dev == os.stat(self.path + b"/proc").st_dev:
            # A link to a process's file is a jump to that very file, which may have no name.
            resolved.move_to(os.open(name, _HANDLE, dir_fd=resolved.fd))
            return
        own = folder == b"/proc" and name in (b"self", b"thread-self")
        target = self._inner_id() if own else os.readlink(name, dir_fd=resolved.fd)
        if target.startswith(b"/"):
            resolved.move_to(os.open(self.path, _HANDLE))
        names += _names(target)

    def _inner_id(self) -> bytes:
        """The thread's id in the container, which is what /proc/self means there."""
        status = Path(os.fsdecode(self._proc), "status").read_bytes()
        return bytes(re.findall(rb"^NSpid:.*\t(\d+)$", status, re.MULTILINE)[0])

    def read(self, path: str, size: int = -1) -> bytes | None:
        """The content of a regular file, or None if there is none at that path."""
        try:
            with self.walk(os.fsencode(path)) as resolved:
                if not resolved.status or not stat.S_ISREG(resolved.status.st_mode):
                    return None
                with open(resolved.handle, "rb") as file:
                    return file.read(size)
        except (FileNotFoundError, NotADirectoryError):
            return None


def _skip_to_last(resolved: ResolvedPath, path: bytes) -> list[bytes]:
    """Has the kernel walk all folders in one call, if none is a link. Returns the names that are left."""
    folders, _, last = path.strip(b"/").rpartition(b"/")
    if folders:
        if (fd := linux.open_beneath(resolved.fd, folders)) is None:
            return _names(path)
        resolved.move_to(fd)
    return [] if last in _NO_STEP else [last]


def _names(path: bytes) -> list[bytes]:
    """The names of a path as a stack, with the first on top."""
    return [name for name in reversed(path.split(b"/")) if name not in _NO_STEP]


def last_name(path: bytes, identity: tuple[int, int], root: Root) -> bytes:
    """The path without the " (deleted)" that the kernel adds, which could also be part of a real name."""
    if not path.endswith(_DELETED):
        return path
    try:
        with root.walk(path, follow=False) as resolved:
            if resolved.status and (resolved.status.st_dev, resolved.status.st_ino) == identity:
                return path
    except OSError:
        pass
    return path.removesuffix(_DELETED)
