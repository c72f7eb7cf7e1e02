"""Working on a container's files by host paths, while no process runs in it.

No link is followed, since the host would resolve it among its own files. `root` is the host path of a container's root
or of a layer, and `path` is as the container sees it, with b"" for the root. `rootfs` is for following links.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Set

from sandbox.container.id_maps import Owner


def walk(root: bytes, skipped: Set[bytes] = frozenset()) -> Iterator[tuple[bytes, os.DirEntry[bytes]]]:
    """Each path with its entry, but for those at and below the `skipped` ones."""
    folders = [b""]
    while folders:
        folder = folders.pop()
        with os.scandir(root + folder + b"/") as entries:
            for entry in entries:
                if (path := folder + b"/" + entry.name) not in skipped:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(path)
                    yield path, entry


def above(path: bytes) -> list[bytes]:
    """The folders above a path, from the top, without the root."""
    return [path[:at] for at in range(1, len(path)) if path[at : at + 1] == b"/"]


def lstat(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError:
        return None


def is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def status_of(root: bytes, path: bytes) -> os.stat_result | None:
    """None if nothing is at the path, or if a link is on the way."""
    if all(is_folder(lstat(root + folder)) for folder in above(path)):
        return lstat(root + (path or b"/"))
    return None


def make_way(root: bytes, path: bytes, owner: Owner) -> None:
    """Puts a real folder in the place of whatever else is above the path."""
    for folder in above(path):
        if not is_folder(lstat(root + folder)):
            remove(root + folder)
            os.mkdir(root + folder)
            os.chmod(root + folder, 0o755)
            os.chown(root + folder, *owner)


def remove(path: bytes) -> None:
    """Takes a host path."""
    if is_folder(status := lstat(path)):
        shutil.rmtree(path)
    elif status:
        os.unlink(path)
