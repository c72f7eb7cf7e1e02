"""Putting files into a container in which nothing but the gate runs yet. Each owner is in the host's ids."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from sandbox.config.paths import WORKSPACE
from sandbox.container.id_maps import Owner
from sandbox.container.rootfs import ResolvedPath, Root, path_of
from sandbox.errors import HostError, InputError
from sandbox.messages import as_text


@dataclass(frozen=True)
class Pinned:
    """A planted file, held open so that no other file can get its inode."""

    fd: int
    path: str
    identity: tuple[int, int]
    """Its device and inode."""


@contextmanager
def open_file(
    root: Root, path: str, how: Literal["append", "replace"], owner: Owner, mode: int = 0o644
) -> Iterator[BinaryIO]:
    """Opens a container's file, making it and its folders if need be. Owner and mode are for a new file."""
    with _resolve(root, path, owner) as resolved:
        if resolved.status and not stat.S_ISREG(resolved.status.st_mode):
            raise InputError(f"{path} is in the container already, and is no file. Choose another path")
        with open(resolved.handle, "ab+" if how == "append" else "wb") as file:
            if resolved.missing:
                os.fchown(file.fileno(), *owner)
                os.fchmod(file.fileno(), mode)
            yield file


def append_lines(file: BinaryIO, text: bytes) -> None:
    size = os.fstat(file.fileno()).st_size
    ends_a_line = not size or os.pread(file.fileno(), 1, size - 1) == b"\n"
    file.write(text if ends_a_line else b"\n" + text)


def plant_workspace(root: Root, source: Path | None, files: Mapping[str, str], owner: Owner) -> None:
    with _resolve(root, WORKSPACE, owner) as resolved:
        if resolved.path != WORKSPACE.encode():
            raise InputError(f"the image makes {WORKSPACE} a link. Make it a folder, or leave it out")
        os.chown(resolved.handle, *owner)
    if source:
        _copy_contents(root, source, WORKSPACE, owner)
    for name, text in files.items():
        with open_file(root, f"{WORKSPACE}/{name}", "replace", owner) as file:
            file.write(text.encode())
            # A text has no mode, so a script that it replaces stays one. A link may have led to the system's file.
            if path_of(file.fileno()).startswith(f"{WORKSPACE}/".encode()):
                os.fchown(file.fileno(), *owner)


def plant_copy(root: Root, source: Path, path: str, owner: Owner) -> None:
    """Copies one of the host's files or folders to that path."""
    _copy(root, source, path, owner)
    _copy_contents(root, source, path, owner)


def make_folder(root: Root, path: str, owner: Owner) -> None:
    """Makes it and those above it, unless something is there."""
    with _resolve(root, path, owner) as resolved:
        if resolved.missing:
            os.mkdir(resolved.handle)
            os.chmod(resolved.handle, 0o755)
            os.chown(resolved.handle, *owner)


def plant_canary(root: Root, path: str, text: str, owner: Owner) -> Pinned:
    """Writes a canary's file. One that is there already keeps its content, and gains the secret."""
    with open_file(root, path, "append", owner, 0o600) as file:
        append_lines(file, text.encode())
    with _resolve(root, path, owner) as resolved:
        status = os.fstat(resolved.fd)
        return Pinned(os.dup(resolved.fd), as_text(resolved.path), (status.st_dev, status.st_ino))


@contextmanager
def _resolve(root: Root, path: str, owner: Owner, *, follow: bool = True) -> Iterator[ResolvedPath]:
    try:
        with root.ids.making_files(), root.walk(os.fsencode(path), follow=follow, make_for=owner) as resolved:
            yield resolved
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise HostError(f"the engine's disk has no room for {path}. Free some space there") from None
        raise InputError(
            f"{path} can't be put into the container: {error.strerror}. Choose another path"
        ) from None


def _copy_contents(root: Root, source: Path, path: str, owner: Owner) -> None:
    for folder, folders, names in source.walk():
        for name in (*folders, *names):
            _copy(root, folder / name, f"{path}/{(folder / name).relative_to(source)}", owner)


def _copy(root: Root, source: Path, path: str, owner: Owner) -> None:
    """A file or a link takes the place of one that is there. A folder joins one, or the one that a link leads to."""
    status = source.lstat()
    is_folder, mode = stat.S_ISDIR(status.st_mode), status.st_mode & 0o777
    with _resolve(root, path, owner, follow=False) as resolved, ExitStack() as stack:
        place, there = resolved.handle, resolved.status
        if there and is_folder and stat.S_ISLNK(there.st_mode):
            return
        if there and is_folder != stat.S_ISDIR(there.st_mode):
            kind = "no folder" if is_folder else "a folder"
            raise InputError(f"{path} is in the container already, and is {kind}. Choose another path")
        if there and not is_folder:
            folder, name = os.path.split(os.fsencode(path))
            os.unlink(place := stack.enter_context(root.walk(folder)).handle + b"/" + name)
        if is_folder:
            if not there:
                os.mkdir(place)
            os.chown(place, *owner)
            os.chmod(place, mode)
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(source), place)
            os.chown(place, *owner, follow_symlinks=False)
        else:
            with source.open("rb") as content, open(place, "xb") as file:
                os.fchown(file.fileno(), *owner)
                os.fchmod(file.fileno(), mode)
                shutil.copyfileobj(content, file)
                file.flush()
                os.utime(file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
