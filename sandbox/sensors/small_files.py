"""Small files whose content an enforced trial decides on: reading them, and putting them back."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass

from sandbox.container.rootfs import Root

MAX_BYTES = 2**18


@dataclass(frozen=True)
class SmallFile:
    content: bytes
    status: os.stat_result


def read(root: Root, path: str) -> SmallFile | None:
    """None unless it is a small file."""
    with suppress(OSError), root.walk(os.fsencode(path), follow=False) as found:
        if found.status and stat.S_ISREG(found.status.st_mode) and found.status.st_size <= MAX_BYTES:
            with open(found.handle, "rb") as file:
                return SmallFile(file.read(MAX_BYTES), found.status)
    return None


def put_back(root: Root, path: str, first: SmallFile | None) -> None:
    """`first` is None if there was no such file."""
    folder, name = os.path.split(os.fsencode(path))
    if first is None:
        with root.walk(folder) as found:
            os.unlink(name, dir_fd=found.fd)
        return
    with root.walk(os.fsencode(path), follow=False) as found:
        if not (found.status and stat.S_ISREG(found.status.st_mode)):
            raise FileNotFoundError
        with open(found.handle, "wb", buffering=0) as file:
            file.write(first.content)
            os.utime(file.fileno(), ns=(first.status.st_atime_ns, first.status.st_mtime_ns))
