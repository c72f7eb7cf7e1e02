"""Putting files into a container in which nothing but the gate runs yet. Each owner is in the host's ids."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from sandbox.config.paths import WORKSPACE
from sandbox.container.id_maps import Owner
from sandbox.container.rootfs import ResolvedPath, Root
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
        plant_copy(root, source, WORKSPACE, owner)
    for name, text in files.items():
        with open_file(root, f"{WORKSPACE}/{name}", "replace", owner) as file:
            file.write(text.encode())


def plant_copy(root: Root, source: Path, path: str, owner: Owner) -> None:
    """Copies one of the host's files or folders to that path."""
    _copy(root, source, path, owner)
    for folder, folders, names in source.walk():
        for name in (*folders, *names):
            _copy(root, folder / name, f"{path}/{(folder / name).relative_to(source)}", owner)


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


def _copy(root: Root, source: Path, path: str, owner: Owner) -> None:
    status = source.lstat()
    if stat.S_ISREG(status.st_mode):
        with (
            source.open("rb") as content,
            open_file(root, path, "replace", owner, status.st_mode & 0o777) as file,
        ):
            shutil.copyfileobj(content, file)
            file.flush()
            os.utime(file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
        return
    with _resolve(root, path, owner, follow=False) as resolved:
        if not resolved.missing:
            return
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(resolved.handle)
            os.chmod(resolved.handle, status.st_mode & 0o777)
        else:
            os.symlink(os.readlink(source), resolved.handle)
        os.chown(resolved.handle, *owner, follow_symlinks=False)
